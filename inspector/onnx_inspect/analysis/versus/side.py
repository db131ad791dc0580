"""One graph as the alignment sees it: constants by their content, and conversions passed over."""

from collections import ChainMap
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.ops.traits import CONVERSIONS


class Constant(NamedTuple):
    """An initializer, or the value of a Constant node."""

    name: str
    stored: Weight


class Side:
    """`nodes` is in running order, and leaves out the Constant nodes, which count as weights."""

    def __init__(self, revision: Revision, graph: Graph, outer: "Side | None" = None) -> None:
        self.revision, self.graph = revision, graph
        constants = {name: Constant(name, weight) for name, weight in graph.weights.items()}
        roots: dict[str, str] = {}
        self.constants: Mapping[str, Constant] = constants
        self._roots: Mapping[str, str] = roots
        if outer:
            self.constants = ChainMap(constants, outer.constants)  # type: ignore[arg-type]
            self._roots = ChainMap(roots, outer._roots)  # type: ignore[arg-type]
        self.nodes: list[Node] = []
        for node in graph.order:
            if node.constant and node.outputs:
                name = node.outputs[0]
                constants[name] = Constant(name, node.constant)
                continue
            self.nodes.append(node)
            if node.op in CONVERSIONS and node.inputs and node.outputs:
                roots[node.outputs[0]] = self.root(node.inputs[0])

    def root(self, name: str) -> str:
        """The value that this one is a copy of, in another type or the same."""
        return self._roots.get(name, name)

    def constant(self, name: str) -> Constant | None:
        return self.constants.get(self.root(name))

    def data(self, node: Node) -> list[str]:
        """The computed values that a node reads."""
        return [self.root(name) for name in node.inputs if name and not self.constant(name)]

    def weights(self, node: Node) -> list[Constant]:
        return [constant for name in node.inputs if (constant := self.constant(name))]

    def defaults(self, node: Node) -> Mapping[str, Any]:
        """The values of the attributes that it need not set."""
        schema = schema_of(node, self.revision.opsets)
        return schema.defaults if schema else {}

    def bodies(self, node: Node) -> Mapping[str, Graph]:
        function = self.revision.function_of(node)
        return {**node.subgraphs, "": function.body} if function else node.subgraphs


def attributes_of(node: Node, defaults: Mapping[str, Any] | None = None) -> dict[str, Hashable]:
    """A tensor is its digest, and all else its text."""
    return {
        name: value.digest if isinstance(value, Weight) else _text(value)
        for name, value in sorted({**(defaults or {}), **node.attributes}.items())
    }


def _text(value: Any) -> str:
    return str(np.float32(value)) if isinstance(value, float) else repr(value)
