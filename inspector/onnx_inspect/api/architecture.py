"""The modules of a graph, and what each costs."""

from collections.abc import Iterable, Set
from functools import cached_property

from onnx_inspect.analysis.architecture.gist import census, gist
from onnx_inspect.analysis.architecture.helpers import by_reader, quantizing_pairs, shape_nodes
from onnx_inspect.analysis.architecture.modules import LARGE, Module, Part, module_tree, nodes_of
from onnx_inspect.analysis.architecture.multiply_adds import MultiplyAdds, multiply_adds
from onnx_inspect.analysis.architecture.parameters import Parameters
from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.model.graph import Node
from onnx_inspect.model.inference import Types
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import family_of

__all__ = ["LARGE", "Architecture", "Module", "Part", "census", "family_of", "gist", "nodes_of"]


class Architecture:
    """Of one graph. `constants` has the ids of the nodes that only make constants.

    Those, the nodes that only compute shapes, and Quantize/Dequantize `pairs` are its `helpers`.
    """

    def __init__(self, scope: Scope, constants: Set[int]) -> None:
        self._scope = scope
        self.pairs = quantizing_pairs(scope.graph) - constants
        self.helpers = self.pairs | shape_nodes(scope, constants)
        self.helpers |= {node.id for node in scope.graph.nodes if node.id in constants}
        self.parameters = Parameters(scope, constants, self.helpers)

    @cached_property
    def root(self) -> Module:
        """It has every node but the helpers."""
        nodes = [node for node in self._scope.graph.order if node.id not in self.helpers]
        with gc_paused():
            return module_tree(nodes, self.parameters)

    @cached_property
    def helpers_of(self) -> dict[int | None, list[Node]]:
        """By the id of the node that they serve. None has those that serve no node."""
        return by_reader(self._scope.graph, self.helpers)

    def multiply_adds(self, nodes: Iterable[Node], types: Types) -> MultiplyAdds:
        return multiply_adds(nodes, self._scope, types)
