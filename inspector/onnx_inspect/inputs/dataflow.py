"""What happens to an input's elements on their way to the nodes that use them."""

import math

from onnx_inspect.inputs.uses import Use, follow, inferred_shape, uses_of
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import (
    ARITHMETIC,
    ARRANGING,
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
    SCALAR_SETTINGS,
    SETTINGS,
    VIEWS,
    role_of,
    slot_of,
)

_KEEP_ELEMENTS = COPYING | EXTREMES | {"Cast", "CastLike", "SequenceAt", "Where"}
_COMPUTE_SIZES = ARRANGING | ARITHMETIC | {"Cast", "Ceil", "Floor", "Max", "Min", "Neg"}
_JOINING = VIEWS | {"Cast", "Concat", "Identity"}
_MOST_STEPS = 32
_KEEP_RANK = (
    ELEMENTWISE | CONVERSIONS | NORMALIZATIONS | {"Dropout", "DynamicQuantizeLinear", "Pad"}
)


def indexed_table(use: Use) -> tuple[int, int] | None:
    """For indices along one axis: the slot of their table, and that axis."""
    if use.role != "indices" or use.node.op in ("GatherND", "ScatterND"):
        return None
    table, axis = INDEXED_TABLES.get(use.place, (0, 0))
    return table, use.integer("axis", use.integer("gather_axis", axis))


def after_arranging(scope: Scope, name: str) -> str:
    """What an input has become at its first use that does more than cast, reshape or join it."""
    for _ in range(_MOST_STEPS):
        if len(scope.graph.consumers.get(name, ())) != 1:
            break
        match list(uses_of(scope, name)):
            case [use] if use.node.op in _JOINING and use.role == "data" and use.node.outputs:
                name = use.node.outputs[0]
            case _:
                break
    return name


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


def settings_from(scope: Scope, name: str) -> list[Use]:
    """Where the input's elements become a shape, a bound or axes."""
    return [use for use, _ in follow(scope, name, True, _computes_sizes) if use.role in SETTINGS]


def _computes_sizes(use: Use, state: bool) -> bool | None:
    return state if use.node.op in _COMPUTE_SIZES and use.role == "data" else None


def setting_length(scope: Scope, name: str) -> int | None:
    """How many elements suit the node that takes the input for a shape, bounds or axes."""
    for use, _ in follow(scope, name, True, _keeps_rank):
        if use.role not in SETTINGS or not use.node.outputs:
            continue
        node, axes = use.node, slot_of(use.node.op, "axes")
        data = inferred_shape(use.scope, node.inputs[0]) if role_of(node.op, 0) == "data" else None
        result = use.scope.declared(node.outputs[0]).shape
        if node.op == "Split":
            return len(node.outputs)
        if use.role == "axes" and data is not None and result is not None:
            return abs(len(data) - len(result)) or 1
        if node.op == "Slice":
            stored = (use.stored_shape(slot) for slot in range(1, len(node.inputs)))
            return next((shape[0] for shape in stored if shape), 1)
        if use.role == "axes" or node.op in ("SplitToSequence", "TopK"):
            return 1
        count = len(use.integers("axes") or result or data or ()) or 2
        if axes is not None and use.operand(axes):
            count = math.prod(use.stored_shape(axes))
        return 2 * count if use.place in (("Pad", 1), ("Resize", 1)) else count
    return None


def likely_rank(scope: Scope, name: str) -> int:
    """For an input that declares none."""
    for use, _ in follow(scope, name, True, _keeps_rank):
        op = use.node.op
        if op in CONTROL_FLOW and use.role == "condition":
            return 0
        if use.role in SETTINGS:
            return 0 if use.place in SCALAR_SETTINGS else 1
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
