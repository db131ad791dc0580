"""One step backward from an element, by operator."""

import math
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.quantity import (
    Derivation,
    Quantity,
    TracedStep,
    copy_of,
)
from onnx_inspect.ops.traits import (
    CONTROL_FLOW,
    COPYING,
    ELEMENTWISE,
    EXTREMES,
    TOTALS,
    VIEWS,
    ops,
    role_of,
)
from onnx_inspect.tensors.values import is_float

_IN_PLACE = VIEWS | ops("Identity Dropout")
_MOST_NUMBERED = 50_000_000
_CHOOSERS = ops("Min Max Clip")
_KEEP_TRAIT = ops("Abs Neg Sqrt Exp Reciprocal Pow LeakyRelu Not")
_FEW = 16


def why_element(traced: TracedStep, index: int) -> Derivation:
    op = traced.op
    if op in _IN_PLACE:
        return copy_of(traced.element(0, index))
    if op in ELEMENTWISE:
        return _elementwise(traced, index)
    if op in (COPYING - {"Gather"}) | {"Loop", "Scan"}:
        return _moved(traced, index)
    match op:
        case "Shape":
            axes = range(len(traced.shape(0)))[traced.attribute("start") : traced.attribute("end")]
            return copy_of(traced.size(0, axes[index]))
        case "Size":
            return Derivation([traced.size(0, axis) for axis in range(len(traced.shape(0)))])
        case "Gather":
            return _gathered(traced, index)
        case "Range":
            start = [traced.element(0)] if traced.tensor(0) else []
            return Derivation([traced.element(1)], start) if index else copy_of(traced.element(0))
        case "CumSum" if not is_float(traced.tensor(0).dtype):
            return Derivation([traced.size(0, traced.tensor(1).item())])
        case _ if op in TOTALS and (zero := _one_of_zeros(traced, index)):
            return Derivation([zero], act="gets only zeros")
        case "ReduceProd" | "ReduceSum" if math.prod(traced.shape(0)) <= _FEW and _is_total(traced):
            return Derivation(
                minor=[traced.element(0, i) for i in range(math.prod(traced.shape(0)))]
            )
        case _ if op in EXTREMES and _is_total(traced):
            data = traced.tensor(0)
            return copy_of(traced.element(0, int(data.argmax() if "Max" in op else data.argmin())))
    return Derivation()


def _is_total(traced: TracedStep) -> bool:
    return math.prod(traced.result) == 1


def _one_of_zeros(traced: TracedStep, index: int) -> Quantity | None:
    """The first element of a reduced row that holds nothing else, as an empty mask does."""
    data = traced.tensor(0)
    axes = {axis % data.ndim for axis in traced.integers(1, "axes") or range(data.ndim)}
    kept = [1 if axis in axes else size for axis, size in enumerate(data.shape)]
    if not data.size or math.prod(kept) != math.prod(traced.result):
        return None
    at = np.unravel_index(index, kept)
    if data[tuple(slice(None) if axis in axes else i for axis, i in enumerate(at))].any():
        return None
    return traced.element(0, int(np.ravel_multi_index(at, data.shape)) if at else 0)


def _gathered(traced: TracedStep, index: int) -> Derivation:
    shape, indices = traced.shape(0), traced.tensor(1)
    axis, at = traced.attribute("axis", 0) % len(shape), np.unravel_index(index, traced.result)
    row = indices[at[axis : axis + indices.ndim]] % shape[axis]
    source = (*at[:axis], row, *at[axis + indices.ndim :])
    return copy_of(traced.element(0, int(np.ravel_multi_index(source, shape))))


def _moved(traced: TracedStep, index: int) -> Derivation:
    """Number the elements, let the node move the numbers, and see which one arrives."""
    if traced.op == "Loop" and not traced.inputs:  # The counter.
        trips = traced.step.inputs[0]
        return Derivation([Quantity(trips, "element")]) if trips.name else Derivation()
    # The cells of a Loop or a Scan come from its iterations, and not from its operands.
    is_stack = traced.op in CONTROL_FLOW
    slots = [slot for slot in traced.slots if is_stack or role_of(traced.op, slot) == "data"]
    if not slots:
        return Derivation()
    ends = np.cumsum([math.prod(traced.shape(slot)) for slot in slots])
    if (
        not traced.cell.recipe
        or ends[-1] > _MOST_NUMBERED
        or traced.attribute("reduction", "none") != "none"
    ):
        return Derivation()
    numbers = np.split(np.arange(1, ends[-1] + 1, dtype=np.int32), ends[:-1])
    numbered = {slot: n.reshape(traced.shape(slot)) for slot, n in zip(slots, numbers, strict=True)}
    values = [numbered[s] if s in numbered else traced.tensor(s) for s in range(len(traced.inputs))]
    arrived = int(np.asarray(traced.cell.recipe(values)).flat[index])
    if arrived < 1:  # A zero that the node filled in.
        return Derivation()
    part = int(np.searchsorted(ends, arrived))
    return copy_of(traced.element(slots[part], arrived - int(numbers[part][0])))


def _elementwise(traced: TracedStep, index: int) -> Derivation:
    op, at = traced.op, np.unravel_index(index, traced.result)
    result = np.asarray(traced.read(traced.cell)).item(index)
    operands: list[tuple[Quantity, float]] = []
    for slot in traced.slots[: 1 if op == "CastLike" else None]:
        shape = traced.shape(slot)
        own = [i % size for i, size in zip(at[len(at) - len(shape) :], shape, strict=True)]
        place = int(np.ravel_multi_index(own, shape)) if shape else 0
        operands.append((traced.element(slot, place), traced.tensor(slot).item(place)))
    if any(isinstance(value, str | complex) for _, value in operands) or isinstance(result, str):
        return Derivation([quantity for quantity, _ in operands])
    first, value = operands[0]
    if op == "Where":
        chosen = operands[1 if value else 2][0]
        # Where a mask is at fault, the condition says more than the -inf.
        return copy_of(chosen) if math.isfinite(result) else Derivation([first], [chosen])
    if isinstance(result, bool):
        deciding = [o for o in operands if op not in ("And", "Or") or o[1] == result]
        return Derivation(
            [quantity for quantity, _ in deciding if not _is_scalar_constant(quantity)]
        )
    if not math.isfinite(result):
        return Derivation(
            [quantity for quantity, operand in operands if not math.isfinite(operand)]
        )
    if op in ("Cast", "CastLike", "Floor", "Ceil", "Round"):
        if math.isclose(result, value, rel_tol=0.01 if op.startswith("Cast") else 0):
            return copy_of(first)
        return Derivation([first], act=f"turns {value:.6g} into {result:.6g}")
    if op in _CHOOSERS:
        # Where the data ties with its bound, the bound was there to prevent this value.
        return Derivation(
            [quantity for quantity, other in operands[::-1] if other == result], copied=True
        )
    if op in _KEEP_TRAIT or (op == "Relu" and value == result):
        return Derivation([first], copied=value == result)
    if op in ("Add", "Sub", "Sum"):
        return _sum(op, operands, result)
    if op in ("Mul", "Div", "Mod"):
        return _product(op, operands, result)
    return Derivation()


def _is_scalar_constant(quantity: Quantity) -> bool:
    return quantity.cell.is_source and np.size(quantity.cell.value) == 1  # type: ignore[arg-type]


def _sum(op: str, operands: list[tuple[Quantity, float]], result: float) -> Derivation:
    """The term that outweighs the others gave the sum its sign and its size."""
    ranked = sorted(operands, key=lambda operand: (-abs(operand[1]), not operand[0].cell.is_source))
    quantities = [quantity for quantity, value in ranked if value]
    if not quantities:
        return Derivation([quantity for quantity, _ in ranked], copied=True)
    if len(quantities) == 1 and ranked[0][1] == result:
        return copy_of(quantities[0])
    if not result or (op == "Sub" and result < 0 < min(value for _, value in operands)):
        sign = " - " if op == "Sub" else " + "
        act = f"computes {sign.join(f'{value:.6g}' for _, value in operands)} = {result:.6g}"
        return Derivation(minor=quantities, act=act)
    return Derivation(quantities[:1], quantities[1:] if isinstance(result, int) else ())


def _product(op: str, operands: list[tuple[Quantity, float]], result: float) -> Derivation:
    (left, a), (right, b) = operands
    if op != "Mod" and (b == 1 or not a):
        return copy_of(left)
    if op == "Mul" and (a == 1 or not b):
        return copy_of(right)
    if isinstance(result, int):
        both = Derivation(minor=[left, right] if op != "Mul" or abs(a) >= abs(b) else [right, left])
        is_rounded = op == "Div" and result * b != a
        return replace(both, act=f"rounds {a} / {b} to {result}") if is_rounded else both
    if not result:
        return Derivation(minor=[left, right], act=f"makes 0 of {a:.6g} and {b:.6g}")
    factors = [(left, a), (right, 1 / b if op == "Div" else b)]
    factors.sort(key=lambda factor: -abs(factor[1]))
    return Derivation(
        [quantity for quantity, factor in factors if factor < 0 or quantity is factors[0][0]]
    )
