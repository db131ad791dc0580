"""One step backward from an element, by operator."""

import math
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.leads import Because, Lead, Site, copy_of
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
from onnx_inspect.run.births import is_source
from onnx_inspect.tensors.values import is_float

_IN_PLACE = VIEWS | ops("Identity Dropout")
_MOST_NUMBERED = 50_000_000
_CHOOSERS = ops("Min Max Clip")
_KEEP_TRAIT = ops("Abs Neg Sqrt Exp Reciprocal Pow LeakyRelu Not")
_FEW = 16


def why_element(site: Site, index: int) -> Because:
    op = site.op
    if op in _IN_PLACE:
        return copy_of(site.element(0, index))
    if op in ELEMENTWISE:
        return _elementwise(site, index)
    if op in (COPYING - {"Gather"}) | {"Loop", "Scan"}:
        return _moved(site, index)
    match op:
        case "Shape":
            axes = range(len(site.shape(0)))[site.attribute("start") : site.attribute("end")]
            return copy_of(site.size(0, axes[index]))
        case "Size":
            return Because([site.size(0, axis) for axis in range(len(site.shape(0)))])
        case "Gather":
            return _gathered(site, index)
        case "Range":
            start = [site.element(0)] if site.tensor(0) else []
            return Because([site.element(1)], start) if index else copy_of(site.element(0))
        case "CumSum" if not is_float(site.tensor(0).dtype):
            return Because([site.size(0, site.tensor(1).item())])
        case _ if op in TOTALS and (zero := _one_of_zeros(site, index)):
            return Because([zero], act="gets only zeros")
        case "ReduceProd" | "ReduceSum" if math.prod(site.shape(0)) <= _FEW and _is_total(site):
            return Because(minor=[site.element(0, i) for i in range(math.prod(site.shape(0)))])
        case _ if op in EXTREMES and _is_total(site):
            data = site.tensor(0)
            return copy_of(site.element(0, int(data.argmax() if "Max" in op else data.argmin())))
    return Because()


def _is_total(site: Site) -> bool:
    return math.prod(site.result) == 1


def _one_of_zeros(site: Site, index: int) -> Lead | None:
    """The first element of a reduced row that holds nothing else, as an empty mask does."""
    data = site.tensor(0)
    axes = {axis % data.ndim for axis in site.integers(1, "axes") or range(data.ndim)}
    kept = [1 if axis in axes else size for axis, size in enumerate(data.shape)]
    if not data.size or math.prod(kept) != math.prod(site.result):
        return None
    at = np.unravel_index(index, kept)
    if data[tuple(slice(None) if axis in axes else i for axis, i in enumerate(at))].any():
        return None
    return site.element(0, int(np.ravel_multi_index(at, data.shape)) if at else 0)


def _gathered(site: Site, index: int) -> Because:
    shape, indices = site.shape(0), site.tensor(1)
    axis, at = site.attribute("axis", 0) % len(shape), np.unravel_index(index, site.result)
    row = indices[at[axis : axis + indices.ndim]] % shape[axis]
    source = (*at[:axis], row, *at[axis + indices.ndim :])
    return copy_of(site.element(0, int(np.ravel_multi_index(source, shape))))


def _moved(site: Site, index: int) -> Because:
    """Number the elements, let the node move the numbers, and see which one arrives."""
    if site.op == "Loop" and not site.inputs:  # The counter.
        trips = site.step.inputs[0]
        return Because([Lead(trips, "element")]) if trips.name else Because()
    # The cells of a Loop or a Scan come from its iterations, and not from its operands.
    is_stack = site.op in CONTROL_FLOW
    slots = [slot for slot in site.slots if is_stack or role_of(site.op, slot) == "data"]
    if not slots:
        return Because()
    ends = np.cumsum([math.prod(site.shape(slot)) for slot in slots])
    if (
        not site.cell.recipe
        or ends[-1] > _MOST_NUMBERED
        or site.attribute("reduction", "none") != "none"
    ):
        return Because()
    numbers = np.split(np.arange(1, ends[-1] + 1, dtype=np.int32), ends[:-1])
    numbered = {slot: n.reshape(site.shape(slot)) for slot, n in zip(slots, numbers, strict=True)}
    values = [numbered[s] if s in numbered else site.tensor(s) for s in range(len(site.inputs))]
    arrived = int(np.asarray(site.cell.recipe(values)).flat[index])
    if arrived < 1:  # A zero that the node filled in.
        return Because()
    part = int(np.searchsorted(ends, arrived))
    return copy_of(site.element(slots[part], arrived - int(numbers[part][0])))


def _elementwise(site: Site, index: int) -> Because:
    op, at = site.op, np.unravel_index(index, site.result)
    result = np.asarray(site.read(site.cell)).item(index)
    operands: list[tuple[Lead, float]] = []
    for slot in site.slots[: 1 if op == "CastLike" else None]:
        shape = site.shape(slot)
        own = [i % size for i, size in zip(at[len(at) - len(shape) :], shape, strict=True)]
        place = int(np.ravel_multi_index(own, shape)) if shape else 0
        operands.append((site.element(slot, place), site.tensor(slot).item(place)))
    if any(isinstance(value, str | complex) for _, value in operands) or isinstance(result, str):
        return Because([lead for lead, _ in operands])
    first, value = operands[0]
    if op == "Where":
        chosen = operands[1 if value else 2][0]
        # Where a mask is at fault, the condition says more than the -inf.
        return copy_of(chosen) if math.isfinite(result) else Because([first], [chosen])
    if isinstance(result, bool):
        deciding = [o for o in operands if op not in ("And", "Or") or o[1] == result]
        return Because([lead for lead, _ in deciding if not _is_scalar_constant(lead)])
    if not math.isfinite(result):
        return Because([lead for lead, operand in operands if not math.isfinite(operand)])
    if op in ("Cast", "CastLike", "Floor", "Ceil", "Round"):
        if math.isclose(result, value, rel_tol=0.01 if op.startswith("Cast") else 0):
            return copy_of(first)
        return Because([first], act=f"turns {value:.6g} into {result:.6g}")
    if op in _CHOOSERS:
        # Where the data ties with its bound, the bound was there to prevent this value.
        return Because([lead for lead, other in operands[::-1] if other == result], copied=True)
    if op in _KEEP_TRAIT or (op == "Relu" and value == result):
        return Because([first], copied=value == result)
    if op in ("Add", "Sub", "Sum"):
        return _sum(op, operands, result)
    if op in ("Mul", "Div", "Mod"):
        return _product(op, operands, result)
    return Because()


def _is_scalar_constant(lead: Lead) -> bool:
    return is_source(lead.cell) and np.size(lead.cell.value) == 1  # type: ignore[arg-type]


def _sum(op: str, operands: list[tuple[Lead, float]], result: float) -> Because:
    """The term that outweighs the others gave the sum its sign and its size."""
    ranked = sorted(
        operands, key=lambda operand: (-abs(operand[1]), not is_source(operand[0].cell))
    )
    leads = [lead for lead, value in ranked if value]
    if not leads:
        return Because([lead for lead, _ in ranked], copied=True)
    if len(leads) == 1 and ranked[0][1] == result:
        return copy_of(leads[0])
    if not result or (op == "Sub" and result < 0 < min(value for _, value in operands)):
        sign = " - " if op == "Sub" else " + "
        act = f"computes {sign.join(f'{value:.6g}' for _, value in operands)} = {result:.6g}"
        return Because(minor=leads, act=act)
    return Because(leads[:1], leads[1:] if isinstance(result, int) else ())


def _product(op: str, operands: list[tuple[Lead, float]], result: float) -> Because:
    (left, a), (right, b) = operands
    if op != "Mod" and (b == 1 or not a):
        return copy_of(left)
    if op == "Mul" and (a == 1 or not b):
        return copy_of(right)
    if isinstance(result, int):
        both = Because(minor=[left, right] if op != "Mul" or abs(a) >= abs(b) else [right, left])
        is_rounded = op == "Div" and result * b != a
        return replace(both, act=f"rounds {a} / {b} to {result}") if is_rounded else both
    if not result:
        return Because(minor=[left, right], act=f"makes 0 of {a:.6g} and {b:.6g}")
    factors = [(left, a), (right, 1 / b if op == "Div" else b)]
    factors.sort(key=lambda factor: -abs(factor[1]))
    return Because([lead for lead, factor in factors if factor < 0 or lead is factors[0][0]])
