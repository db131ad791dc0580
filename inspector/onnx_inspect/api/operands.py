"""What a node's operands are for."""

import inspect
from collections.abc import Mapping

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.ops.schema import formal_at, schema_of
from onnx_inspect.ops.traits import CONVOLUTIONS, MATMULS, role_of

# These names tell nothing that the operand's position does not.
_BLAND = frozenset(("a", "b", "c", "x", "y", "data", "data_0", "input", "inputs", "tensor"))


def operand_name(node: Node, slot: int, opsets: Mapping[str, int], is_constant: bool) -> str:
    """The operator's own word for it or, in place of a letter, its role. Empty for plain data."""
    name, role = _formal_name(node, slot, opsets), role_of(node.op, slot)
    if len(name) == 1 and role in ("weight", "bias"):
        # A product of two computed matrices, as in attention, has no weight.
        is_product = node.op in MATMULS or node.op == "Gemm"
        return role if is_constant or not is_product else ""
    return "" if name.lower() in _BLAND else name.removeprefix("input_")


def holds_filters(node: Node, name: str) -> bool:
    """Whether a value is the weight of this node, and that a convolution."""
    roles = (role_of(node.op, slot) for slot, read in enumerate(node.inputs) if read == name)
    return node.op in CONVOLUTIONS and "weight" in roles


def _formal_name(node: Node, slot: int, opsets: Mapping[str, int]) -> str:
    if schema := schema_of(node, opsets):
        is_taken = slot < schema.onnx.max_input
        return formal_at(schema.onnx.inputs, slot).name if is_taken else ""
    if definition := definition_of(node, opsets.get(node.domain, 1)):
        _, *parameters = inspect.signature(definition.function).parameters.values()
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        return names[slot].strip("_") if slot < len(names) else ""
    return ""
