"""Indices, bounds, sizes and windows that fit at every size, but may come from the traced one."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from onnx_inspect.ops.traits import END, ops, role_of
from onnx_inspect.rewrite.rules.repairs.baked.derived import is_near
from onnx_inspect.rewrite.rules.repairs.baked.doubts import Doubt, Evidence, equation
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatNode
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Formula, Override
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import Product, SizePair, fixed
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs
from onnx_inspect.shapes.size import OPEN_END

GLOBAL_POOLS = {"AveragePool": "GlobalAveragePool", "MaxPool": "GlobalMaxPool"}
_END = Formula(Product(END))
_USUAL_RATIOS = tuple(map(Fraction, (1, 2, 4, 0.5)))
_FEW = 4  # So many places from the start of an axis are mostly meant as they are.
_COUNTING = ops("Loop Range TopK")
Fits = Callable[[FlatNode, Override], bool]


def doubtful_sizes(seen: Evidence, fits: Fits) -> Iterator[Doubt]:
    """`fits` tells whether the shapes still agree with one more override."""
    # The search has tried shapes and ends, so no answer about them would end a clash.
    roles = ("bound",) if seen.walk.hypothesis.conflicts else ("shape", "end", "bound")
    for step in seen.sound:
        operands = seen.walk.operands[step]
        if step.node.domain or not (data := operands[0]):
            continue
        if step.node.op == "Gather":
            yield from _of_gather(seen, step, data, operands[1])
        elif step.node.op == "Slice":
            yield from _of_slice(seen, step, data, operands, fits)
        elif step.node.op == "Resize":
            yield from _of_resize(seen, step, data)
            yield from _of_scales(seen, step, data, operands)
        elif step.node.op in GLOBAL_POOLS:
            yield from _of_pool(seen, step, data)
        elif step.node.op != "Reshape":
            if step.node.op == "Pad":
                yield from _of_pad(seen, step, data)
            elif step.node.op == "Trilu":
                yield from _of_diagonal(seen, step, data)
            for slot in range(len(operands)):
                is_count = step.node.op == "Loop" and not slot and step.kind == (step.node, "into")
                if is_count or role_of(step.node.op, slot) in roles:
                    for position, number in _numbers(seen, step, slot).items():
                        yield from _of_size(seen, step, slot, position, number, fits)


def _numbers(seen: Evidence, step: FlatNode, slot: int) -> dict[int, int]:
    """The entries of an input that are fixed and not tied, by position."""
    operands, tie = seen.walk.operands[step], seen.ties.get(step)
    operand = operands[slot] if slot < len(operands) else None
    tied = dict(tie.ties) if tie and tie.input == slot else {}
    entries = enumerate(operand.entries or () if operand else ())
    return {i: e.first for i, e in entries if e.is_fixed and i not in tied and e.first < OPEN_END}


def _axis(seen: Evidence, step: FlatNode, data: TensorPair, axis: int) -> Product | None:
    is_there = -len(data.shape) <= axis < len(data.shape)
    return seen.product(step, data.shape[axis]) if is_there else None


def _of_gather(
    seen: Evidence, step: FlatNode, data: TensorPair, indices: TensorPair | None
) -> Iterator[Doubt]:
    axis = step.node.attributes.get("axis", 0)
    size = _axis(seen, step, data, axis)
    if not size or not indices or (step in seen.ties and seen.ties[step].input == 1):
        return
    numbers, stored = _numbers(seen, step, 1), seen.steps.stored.get(step.inputs[1])
    traced = seen.when_traced(size)
    if len(indices.entries or ()) == 1:
        if numbers and (readings := _positions(seen, size, 1, 0, numbers[0], "index")):
            # A loop over a batch of 2 ends at 1, but so does many a choice from a sequence.
            is_optional = traced is None and numbers[0] < (2 if axis else 1)
            yield Doubt(step, f"the index {numbers[0]}", readings, is_optional)
        return
    values = stored.array if stored else np.array([*numbers.values()], int)
    if not values.size or not all(length.is_fixed for length in indices.shape):
        return
    count, readings = int(values.max()) + 1, {}
    if np.array_equal(values, np.arange(count)):
        every = Override("count", 1, 0, Formula(size), equation(size, count))
        readings = {f"all of {every.formula.spelled(seen.names)}": every}
    is_hinted = seen.is_frozen and count > _FEW
    if traced == count or (traced is None and (readings or is_hinted)):
        is_optional = traced is None and not is_hinted
        yield Doubt(step, f"the list of indices up to {count - 1}", readings, is_optional)


def _of_slice(
    seen: Evidence, step: FlatNode, data: TensorPair, operands: TensorPairs, fits: Fits
) -> Iterator[Doubt]:
    if len(operands) == 1:
        yield from _of_old_slice(seen, step, data)
        return
    starts, ends = _numbers(seen, step, 1), _numbers(seen, step, 2)
    axes = _numbers(seen, step, 3) if any(step.node.inputs[3:4]) else {i: i for i in starts | ends}
    for position, axis in axes.items():
        if size := _axis(seen, step, data, axis):
            yield from _of_stride(seen, step, size, position)
            for slot, noun, bounds in (1, "start", starts), (2, "end", ends):
                number = bounds.get(position, 0)
                if readings := _positions(seen, size, slot, position, number, noun):
                    is_hinted = seen.when_traced(size) or (seen.is_frozen and number > _FEW)
                    yield Doubt(
                        step, f"the {noun} {number} on axis {axis}", readings, not is_hinted
                    )
        elif not data.entries and starts.get(position) in (0, 1) and position in ends:
            is_cut = abs(axis + 0.5) < len(data.shape) and ends[position] < data.shape[axis].first
            if is_cut:
                yield from _of_size(seen, step, 2, position, ends[position], fits)


def _of_stride(seen: Evidence, step: FlatNode, size: Product, position: int) -> Iterator[Doubt]:
    """As in x[::n - 1], for the first and the last."""
    stride, traced = _numbers(seen, step, 4).get(position, 1), seen.when_traced(size)
    if stride > 2 and traced in (stride, stride + 1):
        formula = Formula(size, shift=stride - traced)
        override = Override("entry", 4, position, formula, equation(size, traced))
        yield Doubt(step, f"the step {stride}", {formula.spelled(seen.names): override})


def _of_old_slice(seen: Evidence, step: FlatNode, data: TensorPair) -> Iterator[Doubt]:
    """Before opset 10 the bounds are attributes, which cannot follow a size."""
    starts, ends = (step.node.attributes.get(name, ()) for name in ("starts", "ends"))
    axes = step.node.attributes.get("axes", range(len(starts)))
    for axis, start, end in zip(axes, starts, ends, strict=False):
        if (size := _axis(seen, step, data, axis)) and seen.when_traced(size):
            for noun, number in ("start", start), ("end", end):
                if _positions(seen, size, 0, 0, number, noun):
                    yield Doubt(step, f"the {noun} {number}, an attribute before opset 10,", {})


def _positions(
    seen: Evidence, size: Product, slot: int, position: int, number: int, noun: str
) -> dict[str, Override]:
    """A place on an axis that varies may be counted from the other end, or be its middle."""
    traced, name = seen.when_traced(size), Formula(size).spelled(seen.names)
    backwards = Product(-size.coefficient, size.factors)
    if traced is not None:
        lengths = [traced]
    else:
        lengths = [number, number + 1] if noun == "end" else [number + 1]
    readings = {}
    for length in (n for n in lengths if equation(size, n) and (traced or number > 0)):
        back, formulas = length - number, {}
        is_last = back == 1 and (noun == "index" or number > 1)
        if noun == "end" and not back:
            formulas[name] = _END
        elif is_last or (0 < back < number and number > 2):
            formulas[f"{name}-{back}"] = Formula(Product(-back))
        elif over := _share(number, length):
            formulas[f"{name}//{over}"] = Formula(size, over=over)
        elif -number == length > 2:
            formulas[f"-{name}"] = Formula(backwards)
        elif number < -3 and (over := _share(-number, length)):  # Fewer are mostly meant so.
            formulas[f"-({name}//{over})"] = Formula(backwards, over=over)
        for label, formula in formulas.items():
            readings[label] = Override("entry", slot, position, formula, equation(size, length))
    return readings


def _share(number: int, length: int) -> int | None:
    """By what the length was divided. Small numbers are everywhere, so they are no sign."""
    return next((over for over in (2, 3, 4, 8) if number == length // over > 2), None)


def _traced_axis(seen: Evidence, step: FlatNode, data: TensorPair, axis: int) -> int | None:
    size = _axis(seen, step, data, axis)
    return seen.when_traced(size) if size else None


def _of_pad(seen: Evidence, step: FlatNode, data: TensorPair) -> Iterator[Doubt]:
    """One that fills one side up to a round length, or to a multiple."""
    pads = _numbers(seen, step, 1) or dict(enumerate(step.node.attributes.get("pads", ())))
    axes = _numbers(seen, step, 3) or dict(enumerate(range(len(data.shape))))
    for position, axis in axes.items():
        sides = pads.get(position, 0), pads.get(position + len(axes), 0)
        if sides.count(0) == 1 and (traced := _traced_axis(seen, step, data, axis)):
            total = traced + sum(sides)
            if sum(sides) != traced and 0 in (total % 8, total % 10):
                yield Doubt(step, f"the padding {sum(sides)} of axis {axis}, up to {total},", {})


def _of_diagonal(seen: Evidence, step: FlatNode, data: TensorPair) -> Iterator[Doubt]:
    """One beside the main diagonal is a causal mask's. Any other may be a difference of sizes."""
    offset = _numbers(seen, step, 1).get(0, 0)
    lengths = {_traced_axis(seen, step, data, axis) for axis in (-2, -1)} - {None}
    if abs(offset) > 1 and lengths and abs(offset) not in lengths:
        yield Doubt(step, f"the diagonal {offset}", {})


def _of_scales(
    seen: Evidence, step: FlatNode, data: TensorPair, operands: TensorPairs
) -> Iterator[Doubt]:
    """An odd scale that gives a whole length may have been worked out from that length."""
    given = next((o for o in operands[2:3] or operands[1:] if o and o.elements), None)
    if not given or not given.elements:
        return
    axes = step.node.attributes.get("axes", range(len(data.shape)))
    for axis, scale, other in zip(axes, *given.elements, strict=False):
        traced = _traced_axis(seen, step, data, axis)
        is_odd = scale == other and scale % 1 and scale not in (0.5, 0.25, 0.125)
        if traced and is_odd and is_near(scale * traced, round(scale * traced)):
            yield Doubt(step, f"the scale {scale:g} of axis {axis}", {})


def _of_resize(seen: Evidence, step: FlatNode, data: TensorPair) -> Iterator[Doubt]:
    axes = step.node.attributes.get("axes", range(len(data.shape)))
    for position, number in _numbers(seen, step, 3).items():
        if position >= len(axes) or not (size := _axis(seen, step, data, axes[position])):
            continue
        traced, readings = seen.when_traced(size), {}
        for ratio in [Fraction(number, traced)] if traced else _USUAL_RATIOS:
            length = number / ratio if ratio else Fraction(0)
            implied = equation(size, int(length)) if length.denominator == 1 else ()
            if implied and ratio.denominator <= 8:
                scaled = Product(size.coefficient * ratio.numerator, size.factors)
                formula = Formula(scaled, over=ratio.denominator)
                override = Override("entry", 3, position, formula, implied)
                readings[formula.spelled(seen.names)] = override
        for factor in seen.walk.factors[step]:
            if seen.traced.get(factor, number) == number and _was_shrunk(factor, size.size):
                whole = Product(1, (factor,))
                override = Override("entry", 3, position, Formula(whole), equation(whole, number))
                readings[seen.names[factor]] = override
        if readings:
            is_optional = not traced and not seen.is_frozen
            yield Doubt(step, f"the size {number} of axis {axes[position]}", readings, is_optional)


def _was_shrunk(earlier: SizePair, size: SizePair) -> bool:
    """By strides, which round, so that no multiple of the size gives the earlier one back."""
    runs = list(zip(earlier, size, strict=True))
    return any(all(abs(a / 2**k - b) < 1 for a, b in runs) for k in range(1, 6))


def _of_pool(seen: Evidence, step: FlatNode, data: TensorPair) -> Iterator[Doubt]:
    """A global or an adaptive pool is exported with the window that the traced size gave it."""
    node, result = step.node, seen.walk.values.get(step.outputs[0])
    window = tuple(node.attributes.get("kernel_shape", ()))
    if not result or len(window) != len(data.shape) - 2 or any(node.attributes.get("pads", ())):
        return
    axes = list(zip(data.shape[2:], window, strict=True))
    varying = [(size, width) for axis, width in axes if (size := seen.product(step, axis))]
    if not varying or max(window) == 1:
        return
    what = f"the window {'x'.join(map(str, window))}"
    # How many windows went into each axis when it was traced.
    counts = {traced / width for size, width in varying if (traced := seen.when_traced(size))}
    counts = counts or {seen.traced[size] for size in result.shape[2:] if size in seen.traced}
    is_whole = all(not axis.is_fixed or axis == fixed(width) for axis, width in axes)
    if counts <= {1} and is_whole and not any(node.outputs[1:]):
        implied = tuple(e for size, width in varying for e in equation(size, width))
        whole = Override("window", equations=implied, window=tuple(map(fixed, window)))
        yield Doubt(step, what, {"the whole input": whole}, not counts and not seen.is_frozen)
    elif counts and all(count % 1 == 0 for count in counts):
        is_tiled = tuple(node.attributes.get("strides", ())) == window
        is_halving = max(window) == 2 and min(counts) > 2
        if counts == {1} or (is_tiled and not is_halving):
            yield Doubt(step, what, {})


def _of_size(
    seen: Evidence, step: FlatNode, slot: int, position: int, number: int, fits: Fits
) -> Iterator[Doubt]:
    is_bound = role_of(step.node.op, slot) == "bound"
    readings = {}
    for factor in seen.walk.factors[step] if abs(number) >= (3 if is_bound else 2) else ():
        traced, whole = seen.traced.get(factor, 0), Product(-1 if number < 0 else 1, (factor,))
        over = _share(abs(number), traced) if step.node.op in _COUNTING else None
        if traced == abs(number) or over:
            override = Override("entry", slot, position, Formula(whole, over=over or 1))
            if fits(step, override):
                name = seen.names[factor] + (f"//{over}" if over else "")
                readings["-" * (number < 0) + name] = override
    if readings:
        yield Doubt(step, f"the {number} in entry {position} of input {slot}", readings)
