"""One step backward from the size of an axis.

The shape rules say which sizes went into it. An operator has a rule here only to word what it did,
or to choose among them by the values of this run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.leads import Because, Lead, Site, copy_of
from onnx_inspect.ops.traits import ELEMENTWISE, POOLS, RESIZING, SETTINGS, role_of
from onnx_inspect.shapes.facts import SMALL, Facts
from onnx_inspect.shapes.node import infer_node
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import OPEN_END, Size, evaluate, name_of, names_of, symbol

Rule = Callable[[Site, int], Because]
_RULES: dict[str, Rule] = {}


def why_size(site: Site, axis: int) -> Because:
    return _RULES.get(site.op, _by_formula)(site, axis)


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


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _by_formula(site: Site, axis: int) -> Because:
    """Give the operator's shape rule a symbol for each size, and see which of them come out."""
    node, leads = site.step.node, dict[str, tuple[Lead, int]]()

    def named(lead: Lead, size: int) -> Size:
        leads[name := str(len(leads))] = lead, size
        return symbol(name)

    def facts(slot: int) -> Facts:
        if slot not in site.slots:
            return Facts()
        role, dtype = role_of(node.op, slot), site.inputs[slot].dtype
        if role in SETTINGS and math.prod(site.shape(slot)) <= SMALL:
            given = Facts.of_array(site.tensor(slot))
            if role == "axes" or given.elements is None:
                return given
            elements = (
                named(site.element(slot, i), n) for i, n in enumerate(site.tensor(slot).flat)
            )
            return Facts(dtype, given.shape, tuple(elements))
        sizes = enumerate(site.shape(slot))
        return Facts(dtype, tuple(named(site.size(slot, a), size) for a, size in sizes))

    if not site.op or node.subgraphs or site.cell not in site.step.outputs:
        return _same_size(site, axis)
    inputs = [facts(slot) for slot in range(len(site.inputs))]
    opset = site.step.scope.opsets.get("", 1)
    outputs = infer_node(Operands(node, opset, inputs, likely=True))
    shape = outputs and outputs[site.step.outputs.index(site.cell)].shape
    sizes = {name: int(size) for name, (_, size) in leads.items()}
    if (
        not shape
        or len(shape) != len(site.result)
        or evaluate(shape[axis], sizes) != site.result[axis]
    ):
        return _same_size(site, axis)
    names = sorted(names_of(shape[axis]) or (), key=int)
    if len(names) == 1 and sizes[names[0]] != site.result[axis]:
        return Because()  # The node scales the size, and so has a part in it.
    return Because([leads[name][0] for name in names], copied=bool(name_of(shape[axis])))


def _same_size(site: Site, axis: int) -> Because:
    """Where no rule tells: an axis of an input that has this size, at best in this place."""
    size = site.result[axis]
    twins = [(s, a) for s in site.slots for a, other in enumerate(site.shape(s)) if other == size]
    if site.slots and len(site.shape(0)) == len(site.result) and site.op != "Einsum":
        twins = [(s, a) for s, a in twins if s or a == axis]  # Any other is a coincidence.
    twins.sort(key=lambda twin: (twin[0], twin[1] != axis))
    return copy_of(site.size(*twins[0])) if twins else Because()


@_rule(*ELEMENTWISE)
def _broadcast(site: Site, axis: int) -> Because:
    back, size = axis - len(site.result), site.result[axis]
    # An activation has more to tell than the bias that is added to it.
    slots = sorted(site.slots, key=lambda slot: -len(site.shape(slot)))
    setters = [s for s in slots if len(site.shape(s)) >= -back and site.shape(s)[back] == size]
    return copy_of(site.size(setters[0], back)) if setters else Because()


@_rule("Reshape")
def _reshape(site: Site, axis: int) -> Because:
    stated, shape = site.integers(1, "shape") or [], site.shape(0)
    target = reshape_target(shape, stated, site.attribute("allowzero", 0))
    if stated[axis] != -1:
        return copy_of(
            site.element(1, axis) if target[axis] == stated[axis] else site.size(0, axis)
        )
    axes, places = unmatched(shape, target)
    sizes = [site.size(0, other) for other in axes]
    divisors = [site.element(1, place) for place in places if place != axis]
    if len(axes) == 1 and shape[axes[0]] == site.result[axis]:
        # From [2,1,8] to [1,-1,8], a baked 1 may have pushed the batch into the next axis.
        pushed = len(shape) == len(target) and target[axes[0]] == 1 and axes[0] < axis
        return Because(sizes, [site.element(1, axes[0])] if pushed else (), copied=True)
    return Because([*divisors, *sizes])


@_rule("Expand")
def _expand(site: Site, axis: int) -> Because:
    back, target = axis - len(site.result), site.tensor(1).ravel().tolist()
    if len(target) >= -back and target[back] == site.result[axis] and not _keeps(site, back):
        return copy_of(site.element(1, len(target) + back))
    return copy_of(site.size(0, back))


def _keeps(site: Site, back: int) -> bool:
    """PyTorch exports the -1 of `expand` as a Where that chooses a 1 from a ConstantOfShape."""
    chooser = site.inputs[1].step
    if not chooser or chooser.node.op != "Where" or len(site.shape(0)) < -back:
        return False
    is_chosen = np.broadcast_to(np.asarray(site.read(chooser.inputs[0])), site.shape(1))[back]
    return bool(is_chosen) and site.tensor(1)[back] == 1


@_rule("Range")
def _range(site: Site, axis: int) -> Because:
    if site.tensor(0) == 0 and site.tensor(1) == site.result[0]:
        return copy_of(site.element(1))
    return Because([site.element(1)], [site.element(0), site.element(2)])


@_rule("Tile")
def _tile(site: Site, axis: int) -> Because:
    if site.tensor(1)[axis] == 1:
        return copy_of(site.size(0, axis))
    if site.shape(0)[axis] == 1:
        return copy_of(site.element(1, axis))
    return Because([site.element(1, axis), site.size(0, axis)])


@_rule("Concat")
def _concat(site: Site, axis: int) -> Because:
    parts = [site.size(slot, axis) for slot in site.slots]
    if axis != site.attribute("axis") % len(site.result) or len(parts) == 1:
        return copy_of(parts[0])
    if len(parts) > 2 and all(site.shape(slot)[axis] == 1 for slot in site.slots):
        return Because(act=f"always joins {len(parts)} parts, as a loop does once it is traced")
    return Because(parts)


@_rule("Split")
def _split(site: Site, axis: int) -> Because:
    if axis != site.attribute("axis", 0) % len(site.result):
        return copy_of(site.size(0, axis))
    if site.has(1):
        return copy_of(site.element(1, site.step.node.outputs.index(site.cell.name)))
    return Because() if site.attribute("split") else Because([site.size(0, axis)])


@_rule("Slice")
def _slice(site: Site, axis: int) -> Because:
    whole, had, size = site.size(0, axis), site.shape(0)[axis], site.result[axis]
    starts, ends = site.integers(1, "starts") or [], site.integers(2, "ends") or []
    axes = [a % len(site.result) for a in site.integers(3, "axes") or range(len(starts))]
    if axis not in axes:
        return copy_of(whole)
    place = axes.index(axis)
    start, end = starts[place], ends[place]
    bounds = {slot: site.element(slot, place) for slot in (1, 2) if site.has(slot)}
    if had < end < OPEN_END and start == 0:
        act = f"asks for {end} along axis {axis} and gets the {size} that there are"
        return Because([whole], list(bounds.values())[1:], copied=had == size, act=act)
    if start == 0 and end == size and bounds:
        return copy_of(bounds[2])
    if had == size:
        return copy_of(whole)
    cuts = [lead for slot, lead in bounds.items() if 0 < abs((start, end)[slot - 1]) < OPEN_END]
    span = f"{start}:{end if abs(end) < OPEN_END else ''}"
    if not size:
        return Because([*cuts, whole], act=f"finds nothing in {span} of a size of {had}")
    shrink = f"keeps {span} of a size of {had}"
    return Because(cuts) if 0 <= start < end <= had else Because([whole], cuts, shrink=shrink)


@_rule("Pad")
def _pad(site: Site, axis: int) -> Because:
    had, size = site.shape(0)[axis], site.result[axis]
    if had == size:
        return copy_of(site.size(0, axis))
    axes = [a % len(site.result) for a in site.integers(3, "axes") or range(len(site.result))]
    places = [axes.index(axis), axes.index(axis) + len(axes)] if site.has(1) else []
    pads = [site.element(1, place) for place in places if site.tensor(1).flat[place]]
    return Because([site.size(0, axis)], pads, shrink=f"pads {had} to {size}")


@_rule("MatMul", "MatMulInteger")
def _matmul(site: Site, axis: int) -> Because:
    is_batch = axis < len(site.result) - 2 and min(len(site.shape(0)), len(site.shape(1))) > 1
    return _broadcast(site, axis) if is_batch else _by_formula(site, axis)


@_rule(*POOLS, "Conv", "ConvInteger", "ConvTranspose")
def _windows(site: Site, axis: int) -> Because:
    had, size = site.shape(0)[axis], site.result[axis]
    if axis == 1 and site.op.startswith("Conv"):
        return Because([site.size(1, site.op == "ConvTranspose")], copied=size in site.shape(1))
    if had == size:
        return copy_of(site.size(0, axis))
    stride = site.attribute("strides", [1] * axis)[axis - 2]
    if had * stride == size or had == size * stride:
        return Because([site.size(0, axis)])
    shrink = f"turns {had} into {size}"
    if had % stride and site.op != "ConvTranspose":
        shrink += f", since its stride of {stride} does not divide {had}"
    return Because([site.size(0, axis)], shrink=shrink)


@_rule(*RESIZING)
def _resize(site: Site, axis: int) -> Because:
    had, size = site.shape(0)[axis], site.result[axis]
    axes = [a % len(site.result) for a in site.attribute("axes", range(len(site.result)))]
    if axis in axes and site.has(3) and site.tensor(3).size:
        return copy_of(site.element(3, axes.index(axis)))
    if had == size:
        return copy_of(site.size(0, axis))
    scales = [
        site.element(slot, axes.index(axis)) for slot in site.slots[1:] if site.shape(slot)[0]
    ]
    is_rounded = size and max(had, size) % min(had, size)
    shrink = f"scales {had} to {size}" if is_rounded else None
    return Because([site.size(0, axis)], scales[-1:], shrink=shrink)


@_rule("Loop", "Scan")
def _stacked(site: Site, axis: int) -> Because:
    """The stack of what each iteration gave, or the slice that a Scan hands to one."""
    given = replace(site, inputs=site.step.inputs)
    if site.slots and len(site.shape(0)) < len(site.result) and axis:
        return _same_size(site, axis)
    if site.op == "Loop" and given.has(0) and given.tensor(0) == site.result[axis]:
        return copy_of(given.element(0))
    return _same_size(given, axis) if site.op == "Scan" else Because()


@_rule("Shape")
def _rank_as_size(site: Site, axis: int) -> Because:
    return Because([Lead(site.inputs[0], "rank")])


@_rule("NonZero", "Compress", "NonMaxSuppression", "Unique")
def _counted(site: Site, axis: int) -> Because:
    along = {"NonZero": 1, "NonMaxSuppression": 0}.get(site.op, site.attribute("axis", 0))
    if axis != along % len(site.result):
        return _same_size(site, axis)
    return Because(act=f"selects {site.result[axis]} by the values of its inputs")
