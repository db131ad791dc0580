"""What happens to an input's elements on their way to the nodes that use them."""

import math

from onnx_inspect.inputs.uses import Use, follow
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import (
    CONTROL_FLOW,
    CONVERSIONS,
    CONVOLUTIONS,
    COPYING,
    ELEMENTWISE,
    EXTREMES,
    INDEXED_TABLES,
    NORMALIZATIONS,
    POOLS,
    RECURRENT,
    slot_of,
)

_KEEP_ELEMENTS = COPYING | EXTREMES | {"Cast", "CastLike", "SequenceAt", "Where"}
_KEEP_RANK = (
    ELEMENTWISE | CONVERSIONS | NORMALIZATIONS | {"Dropout", "DynamicQuantizeLinear", "Pad"}
)


def indexed_table(use: Use) -> tuple[int, int] | None:
    """For indices along one axis: the slot of their table, and that axis."""
    if use.role != "indices" or use.node.op in ("GatherND", "ScatterND"):
        return None
    table, axis = INDEXED_TABLES.get(use.place, (0, 0))
    return table, use.integer("axis", use.integer("gather_axis", axis))


def offset_after(use: Use, offset: int) -> int | None:
    """What has been added to the input's elements, for as long as they are still its own."""
    op = use.node.op
    if op in _KEEP_ELEMENTS and use.role == "data":
        return offset
    if (op == "Add" and use.slot < 2) or use.place == ("Sub", 0):
        added = use.number(1 - use.slot)
        if added is not None and math.isfinite(added):
            return offset + int(added if op == "Add" else -added)
    return None


def offset_after_sums(use: Use, offset: int) -> int | None:
    """Also past what keeps positive elements positive, as the degrees of a graph's nodes do."""
    return offset if use.place == ("ReduceSum", 0) else offset_after(use, offset)


def starts_fields(use: Use) -> bool:
    """Whether each column gets an offset of its own into one table, as in recommenders."""
    if use.node.op != "Add" or use.slot > 1 or math.prod(use.stored_shape(1 - use.slot)) < 2:
        return False
    later = (follow(use.scope, output, 0, offset_after) for output in use.node.outputs)
    return any(indexed_table(other) for uses in later for other, _ in uses)


def likely_rank(scope: Scope, name: str) -> int:
    """For an input that declares none."""
    for use, _ in follow(scope, name, True, _keeps_rank):
        op = use.node.op
        if (op in CONTROL_FLOW and use.role == "condition") or op == "Range":
            return 0
        weight = use.stored_shape(slot_of(op, "weight") or 1)
        if use.slot == 0 and op in CONVOLUTIONS and weight:
            return len(weight)
        if use.slot == 0 and (op in POOLS or op in RECURRENT):
            return 2 + (len(use.integers("kernel_shape")) or 1)
        if op == "Transpose" and use.integers("perm"):
            return len(use.integers("perm"))
    return 2


def _keeps_rank(use: Use, state: bool) -> bool | None:
    return state if use.node.op in _KEEP_RANK and use.role == "data" else None
