"""One step backward from the size of an axis.

The shape rules say which sizes went into it. An operator has a rule here only to word what it did,
or to choose among them by the values of this run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.quantity import (
    Derivation,
    Quantity,
    TracedStep,
    copy_of,
)
from onnx_inspect.ops.traits import ELEMENTWISE, POOLS, RESIZING, SETTINGS, role_of
from onnx_inspect.shapes.facts import SMALL, Facts
from onnx_inspect.shapes.node import infer_node
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import OPEN_END, Size, evaluate, name_of, names_of, symbol

SizeStep = Callable[[TracedStep, int], Derivation]
_RULES: dict[str, SizeStep] = {}


def why_size(traced: TracedStep, axis: int) -> Derivation:
    return _RULES.get(traced.op, _by_formula)(traced, axis)


def unmatched(shape: Sequence[int], target: Sequence[int]) -> tuple[list[int], list[int]]:
    """The axes of a Reshape's data and target that are left once all that fits is paired off."""
    axes, places = list(range(len(shape))), list(range(len(target)))
    for _ in range(2):
        axes.reverse()
        places.reverse()
        while run := _common_run([shape[a] for a in axes], [target[p] for p in places]):
            del axes[: run[0]], places[: run[1]]
    for place in list(places):
        if twins := [axis for axis in axes if shape[axis] == target[place]]:
            axes.remove(twins[0])
            places.remove(place)
    return axes, places


def _common_run(left: list[int], right: list[int]) -> tuple[int, int] | None:
    """The lengths of the shortest beginnings that hold as many elements as each other."""
    runs = ((i, j) for i in range(1, len(left) + 1) for j in range(1, len(right) + 1))
    fits = (run for run in runs if min(run) == 1 and min(right[: run[1]]) > 0)
    return next(((i, j) for i, j in fits if math.prod(left[:i]) == math.prod(right[:j])), None)


def reshape_target(shape: Sequence[int], target: Sequence[int], allowzero: bool) -> list[int]:
    """The target with each 0 replaced by the size that it copies."""
    copies = range(0 if allowzero else len(shape))
    return [shape[i] if size == 0 and i in copies else size for i, size in enumerate(target)]


def _rule(*ops: str) -> Callable[[SizeStep], SizeStep]:
    def register(rule: SizeStep) -> SizeStep:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _by_formula(traced: TracedStep, axis: int) -> Derivation:
    """Give the operator's shape rule a symbol for each size, and see which of them come out."""
    node, quantities = traced.step.node, dict[str, tuple[Quantity, int]]()

    def named(quantity: Quantity, size: int) -> Size:
        quantities[name := str(len(quantities))] = quantity, size
        return symbol(name)

    def facts(slot: int) -> Facts:
        if slot not in traced.slots:
            return Facts()
        role, dtype = role_of(node.op, slot), traced.inputs[slot].dtype
        if role in SETTINGS and math.prod(traced.shape(slot)) <= SMALL:
            given = Facts.of_array(traced.tensor(slot))
            if role == "axes" or given.elements is None:
                return given
            elements = (
                named(traced.element(slot, i), n) for i, n in enumerate(traced.tensor(slot).flat)
            )
            return Facts(dtype, given.shape, tuple(elements))
        sizes = enumerate(traced.shape(slot))
        return Facts(dtype, tuple(named(traced.size(slot, a), size) for a, size in sizes))

    if not traced.op or node.subgraphs or traced.cell not in traced.step.outputs:
        return _same_size(traced, axis)
    inputs = [facts(slot) for slot in range(len(traced.inputs))]
    opset = traced.step.scope.opsets.get("", 1)
    outputs = infer_node(Operands(node, opset, inputs, likely=True))
    shape = outputs and outputs[traced.step.outputs.index(traced.cell)].shape
    sizes = {name: int(size) for name, (_, size) in quantities.items()}
    if (
        not shape
        or len(shape) != len(traced.result)
        or evaluate(shape[axis], sizes) != traced.result[axis]
    ):
        return _same_size(traced, axis)
    names = sorted(names_of(shape[axis]) or (), key=int)
    if len(names) == 1 and sizes[names[0]] != traced.result[axis]:
        return Derivation()  # The node scales the size, and so has a part in it.
    return Derivation([quantities[name][0] for name in names], copied=bool(name_of(shape[axis])))


def _same_size(traced: TracedStep, axis: int) -> Derivation:
    """Where no rule tells: an axis of an input that has this size, at best in this place."""
    size = traced.result[axis]
    twins = [
        (s, a) for s in traced.slots for a, other in enumerate(traced.shape(s)) if other == size
    ]
    if traced.slots and len(traced.shape(0)) == len(traced.result) and traced.op != "Einsum":
        twins = [(s, a) for s, a in twins if s or a == axis]  # Any other is a coincidence.
    twins.sort(key=lambda twin: (twin[0], twin[1] != axis))
    return copy_of(traced.size(*twins[0])) if twins else Derivation()


@_rule(*ELEMENTWISE)
def _broadcast(traced: TracedStep, axis: int) -> Derivation:
    back, size = axis - len(traced.result), traced.result[axis]
    # An activation has more to tell than the bias that is added to it.
    slots = sorted(traced.slots, key=lambda slot: -len(traced.shape(slot)))
    setters = [s for s in slots if len(traced.shape(s)) >= -back and traced.shape(s)[back] == size]
    return copy_of(traced.size(setters[0], back)) if setters else Derivation()


@_rule("Reshape")
def _reshape(traced: TracedStep, axis: int) -> Derivation:
    stated, shape = traced.integers(1, "shape") or [], traced.shape(0)
    target = reshape_target(shape, stated, traced.attribute("allowzero", 0))
    if stated[axis] != -1:
        return copy_of(
            traced.element(1, axis) if target[axis] == stated[axis] else traced.size(0, axis)
        )
    axes, places = unmatched(shape, target)
    sizes = [traced.size(0, other) for other in axes]
    divisors = [traced.element(1, place) for place in places if place != axis]
    if len(axes) == 1 and shape[axes[0]] == traced.result[axis]:
        # From [2,1,8] to [1,-1,8], a baked 1 may have pushed the batch into the next axis.
        pushed = len(shape) == len(target) and target[axes[0]] == 1 and axes[0] < axis
        return Derivation(sizes, [traced.element(1, axes[0])] if pushed else (), copied=True)
    return Derivation([*divisors, *sizes])


@_rule("Expand")
def _expand(traced: TracedStep, axis: int) -> Derivation:
    back, target = axis - len(traced.result), traced.tensor(1).ravel().tolist()
    if len(target) >= -back and target[back] == traced.result[axis] and not _keeps(traced, back):
        return copy_of(traced.element(1, len(target) + back))
    return copy_of(traced.size(0, back))


def _keeps(traced: TracedStep, back: int) -> bool:
    """PyTorch exports the -1 of `expand` as a Where that chooses a 1 from a ConstantOfShape."""
    chooser = traced.inputs[1].step
    if not chooser or chooser.node.op != "Where" or len(traced.shape(0)) < -back:
        return False
    is_chosen = np.broadcast_to(np.asarray(traced.read(chooser.inputs[0])), traced.shape(1))[back]
    return bool(is_chosen) and traced.tensor(1)[back] == 1


@_rule("Range")
def _range(traced: TracedStep, axis: int) -> Derivation:
    if traced.tensor(0) == 0 and traced.tensor(1) == traced.result[0]:
        return copy_of(traced.element(1))
    return Derivation([traced.element(1)], [traced.element(0), traced.element(2)])


@_rule("Tile")
def _tile(traced: TracedStep, axis: int) -> Derivation:
    if traced.tensor(1)[axis] == 1:
        return copy_of(traced.size(0, axis))
    if traced.shape(0)[axis] == 1:
        return copy_of(traced.element(1, axis))
    return Derivation([traced.element(1, axis), traced.size(0, axis)])


@_rule("Concat")
def _concat(traced: TracedStep, axis: int) -> Derivation:
    parts = [traced.size(slot, axis) for slot in traced.slots]
    if axis != traced.attribute("axis") % len(traced.result) or len(parts) == 1:
        return copy_of(parts[0])
    if len(parts) > 2 and all(traced.shape(slot)[axis] == 1 for slot in traced.slots):
        return Derivation(act=f"always joins {len(parts)} parts, as a loop does once it is traced")
    return Derivation(parts)


@_rule("Split")
def _split(traced: TracedStep, axis: int) -> Derivation:
    if axis != traced.attribute("axis", 0) % len(traced.result):
        return copy_of(traced.size(0, axis))
    if traced.has(1):
        return copy_of(traced.element(1, traced.step.node.outputs.index(traced.cell.name)))
    return Derivation() if traced.attribute("split") else Derivation([traced.size(0, axis)])


@_rule("Slice")
def _slice(traced: TracedStep, axis: int) -> Derivation:
    whole, had, size = traced.size(0, axis), traced.shape(0)[axis], traced.result[axis]
    starts, ends = traced.integers(1, "starts") or [], traced.integers(2, "ends") or []
    axes = [a % len(traced.result) for a in traced.integers(3, "axes") or range(len(starts))]
    if axis not in axes:
        return copy_of(whole)
    place = axes.index(axis)
    start, end = starts[place], ends[place]
    bounds = {slot: traced.element(slot, place) for slot in (1, 2) if traced.has(slot)}
    if had < end < OPEN_END and start == 0:
        act = f"asks for {end} along axis {axis} and gets the {size} that there are"
        return Derivation([whole], list(bounds.values())[1:], copied=had == size, act=act)
    if start == 0 and end == size and bounds:
        return copy_of(bounds[2])
    if had == size:
        return copy_of(whole)
    cuts = [
        quantity for slot, quantity in bounds.items() if 0 < abs((start, end)[slot - 1]) < OPEN_END
    ]
    span = f"{start}:{end if abs(end) < OPEN_END else ''}"
    if not size:
        return Derivation([*cuts, whole], act=f"finds nothing in {span} of a size of {had}")
    shrink = f"keeps {span} of a size of {had}"
    return Derivation(cuts) if 0 <= start < end <= had else Derivation([whole], cuts, shrink=shrink)


@_rule("Pad")
def _pad(traced: TracedStep, axis: int) -> Derivation:
    had, size = traced.shape(0)[axis], traced.result[axis]
    if had == size:
        return copy_of(traced.size(0, axis))
    axes = [a % len(traced.result) for a in traced.integers(3, "axes") or range(len(traced.result))]
    places = [axes.index(axis), axes.index(axis) + len(axes)] if traced.has(1) else []
    pads = [traced.element(1, place) for place in places if traced.tensor(1).flat[place]]
    return Derivation([traced.size(0, axis)], pads, shrink=f"pads {had} to {size}")


@_rule("MatMul", "MatMulInteger")
def _matmul(traced: TracedStep, axis: int) -> Derivation:
    is_batch = axis < len(traced.result) - 2 and min(len(traced.shape(0)), len(traced.shape(1))) > 1
    return _broadcast(traced, axis) if is_batch else _by_formula(traced, axis)


@_rule(*POOLS, "Conv", "ConvInteger", "ConvTranspose")
def _windows(traced: TracedStep, axis: int) -> Derivation:
    had, size = traced.shape(0)[axis], traced.result[axis]
    if axis == 1 and traced.op.startswith("Conv"):
        return Derivation(
            [traced.size(1, traced.op == "ConvTranspose")], copied=size in traced.shape(1)
        )
    if had == size:
        return copy_of(traced.size(0, axis))
    stride = traced.attribute("strides", [1] * axis)[axis - 2]
    if had * stride == size or had == size * stride:
        return Derivation([traced.size(0, axis)])
    shrink = f"turns {had} into {size}"
    if had % stride and traced.op != "ConvTranspose":
        shrink += f", since its stride of {stride} does not divide {had}"
    return Derivation([traced.size(0, axis)], shrink=shrink)


@_rule(*RESIZING)
def _resize(traced: TracedStep, axis: int) -> Derivation:
    had, size = traced.shape(0)[axis], traced.result[axis]
    axes = [a % len(traced.result) for a in traced.attribute("axes", range(len(traced.result)))]
    if axis in axes and traced.has(3) and traced.tensor(3).size:
        return copy_of(traced.element(3, axes.index(axis)))
    if had == size:
        return copy_of(traced.size(0, axis))
    scales = [
        traced.element(slot, axes.index(axis)) for slot in traced.slots[1:] if traced.shape(slot)[0]
    ]
    is_rounded = size and max(had, size) % min(had, size)
    shrink = f"scales {had} to {size}" if is_rounded else None
    return Derivation([traced.size(0, axis)], scales[-1:], shrink=shrink)


@_rule("Loop", "Scan")
def _stacked(traced: TracedStep, axis: int) -> Derivation:
    """The stack of what each iteration gave, or the slice that a Scan hands to one."""
    given = replace(traced, inputs=traced.step.inputs)
    if traced.slots and len(traced.shape(0)) < len(traced.result) and axis:
        return _same_size(traced, axis)
    if traced.op == "Loop" and given.has(0) and given.tensor(0) == traced.result[axis]:
        return copy_of(given.element(0))
    return _same_size(given, axis) if traced.op == "Scan" else Derivation()


@_rule("Shape")
def _rank_as_size(traced: TracedStep, axis: int) -> Derivation:
    return Derivation([Quantity(traced.inputs[0], "rank")])


@_rule("NonZero", "Compress", "NonMaxSuppression", "Unique")
def _counted(traced: TracedStep, axis: int) -> Derivation:
    along = {"NonZero": 1, "NonMaxSuppression": 0}.get(traced.op, traced.attribute("axis", 0))
    if axis != along % len(traced.result):
        return _same_size(traced, axis)
    return Derivation(act=f"selects {traced.result[axis]} by the values of its inputs")
