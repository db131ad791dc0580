"""One graph as the alignment sees it: constants by their content, and conversions passed over."""

from collections import ChainMap
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.ops.traits import CONVERSIONS


class Constant(NamedTuple):
    """An initializer, or the value of a Constant node."""

    name: str
    stored: Weight


class GraphView:
    """`nodes` is in running order, and leaves out the Constant nodes, which count as weights."""

    def __init__(self, scope: Scope, outer: "GraphView | None" = None) -> None:
        self.scope, self.graph = scope, scope.graph
        self._roots: ChainMap[str, str] = outer._roots.new_child() if outer else ChainMap()
        self.nodes = [node for node in self.graph.order if not node.constant]
        for node in self.nodes:
            if node.op in CONVERSIONS and node.inputs and node.outputs:
                self._roots[node.outputs[0]] = self.root(node.inputs[0])

    def root(self, name: str) -> str:
        """The value that this one is a copy of, in another type or the same."""
        return self._roots.get(name, name)

    def constant(self, name: str) -> Constant | None:
        stored = self.scope.constant(root := self.root(name))
        return Constant(root, stored) if stored else None

    def data(self, node: Node) -> list[str]:
        """The computed values that a node reads."""
        return [self.root(name) for name in node.inputs if name and not self.constant(name)]

    def weights(self, node: Node) -> list[Constant]:
        return [constant for name in node.inputs if (constant := self.constant(name))]

    def defaults(self, node: Node) -> Mapping[str, Any]:
        """The values of the attributes that it need not set."""
        schema = schema_of(node, self.scope.revision.opsets)
        return schema.defaults if schema else {}

    def body(self, scope: Scope) -> "GraphView":
        return GraphView(scope, self if scope.outer else None)


def attributes_of(node: Node, defaults: Mapping[str, Any] | None = None) -> dict[str, Hashable]:
    """A tensor is its digest, and all else its text."""
    return {
        name: value.digest if isinstance(value, Weight) else _text(value)
        for name, value in sorted({**(defaults or {}), **node.attributes}.items())
    }


def _text(value: Any) -> str:
    return str(np.float32(value)) if isinstance(value, float) else repr(value)
