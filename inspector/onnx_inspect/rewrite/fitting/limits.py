"""What a model must fit, and why a node does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.rewrite.engine.context import Context, operator_of
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.fitting.spelling import check_types, respelled, schema_in
from onnx_inspect.rewrite.rules.builders import known_type

# Given a node and the types of its inputs, why a runtime cannot run it.
Kernels = Callable[[Node, Context, Sequence[ValueType]], str | None]


@dataclass(frozen=True)
class Limits:
    """Each is None where there is no such limit. `opset` is one that is older than the model's."""

    opset: int | None = None
    operators: frozenset[str] | None = None
    kernels: Kernels | None = None

    def lists(self, node: Node) -> bool:
        """An operator of another domain may go by its bare name, unless ONNX has one like it."""
        if self.operators is None or operator_of(node) in self.operators:
            return True
        is_bare = node.op in self.operators and not onnx.defs.has(node.op)
        return is_bare or f"{node.domain or 'ai.onnx'}.{node.op}" in self.operators

    def has_operator(self, node: Node) -> bool:
        """In some form."""
        return self.lists(node) and bool(not self.opset or schema_in(node.op, self.opset))

    def misfit(self, node: Node, at: Context) -> str | None:
        if not self.lists(node):
            return f"the target does not list {operator_of(node)}"
        schema = schema_of(node, at.revision.opsets) if node.domain and self.opset else None
        if schema and schema.has_body:
            return f"{operator_of(node)} is defined in the operators of a newer opset"
        try:
            if self.opset:
                respelled(node, at, self.opset)
        except Declined as refusal:
            return str(refusal)
        return self.missing_type(node, at, port_types(node, at))

    def missing_type(self, node: Node, at: Context, types: Sequence[ValueType]) -> str | None:
        try:
            if self.opset:
                check_types(node, at, self.opset, types)
        except Declined as refusal:
            return str(refusal)
        return self.kernels(node, at, types[: len(node.inputs)]) if self.kernels else None


def port_types(node: Node, at: Context) -> list[ValueType]:
    """Of the inputs, and then of the outputs."""
    return [known_type(at, name) for name in (*node.inputs, *node.outputs)]
