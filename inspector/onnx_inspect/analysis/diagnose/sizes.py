"""One step backward from the size of an axis, by operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.leads import Because, Lead, Site, copy_of
from onnx_inspect.ops.traits import ELEMENTWISE, REDUCTIONS

Rule = Callable[[Site, int], Because]
_RULES: dict[str, Rule] = {}
# An end this far out means "to the end", whatever the size.
_OPEN_END = 2**31 - 1


def why_size(site: Site, axis: int) -> Because:
    return _RULES.get(site.op, _same_size)(site, axis)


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


def _same_size(site: Site, axis: int) -> Because:
    """For any other operator: an axis of an input that has this size, at best in this place."""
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


@_rule("Transpose")
def _transpose(site: Site, axis: int) -> Because:
    perm = site.attribute("perm")
    return copy_of(site.size(0, perm[axis] if perm else -1 - axis))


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


@_rule("Flatten")
def _flatten(site: Site, axis: int) -> Because:
    axes, split = range(len(site.shape(0))), site.attribute("axis", 1)
    merged = [site.size(0, other) for other in (axes[split:] if axis else axes[:split])]
    return Because(merged, copied=len(merged) == 1)


@_rule("Unsqueeze")
def _unsqueeze(site: Site, axis: int) -> Because:
    added = {other % len(site.result) for other in site.integers(1, "axes") or ()}
    return (
        Because() if axis in added else copy_of(site.size(0, axis - sum(a < axis for a in added)))
    )


@_rule("Squeeze", "ArgMax", "ArgMin", *REDUCTIONS)
def _fewer_axes(site: Site, axis: int) -> Because:
    shape = site.shape(0)
    if len(shape) == len(site.result):
        return copy_of(site.size(0, axis)) if shape[axis] == site.result[axis] else Because()
    named = [site.attribute("axis", 0)] if site.op.startswith("Arg") else site.integers(1, "axes")
    gone = {a % len(shape) for a in named or (a for a, size in enumerate(shape) if size == 1)}
    return copy_of(site.size(0, [a for a in range(len(shape)) if a not in gone][axis]))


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


@_rule("ConstantOfShape")
def _filled(site: Site, axis: int) -> Because:
    return copy_of(site.element(0, axis))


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
    if had < end < _OPEN_END and start == 0:
        act = f"asks for {end} along axis {axis} and gets the {size} that there are"
        return Because([whole], list(bounds.values())[1:], copied=had == size, act=act)
    if start == 0 and end == size and bounds:
        return copy_of(bounds[2])
    if had == size:
        return copy_of(whole)
    cuts = [lead for slot, lead in bounds.items() if 0 < abs((start, end)[slot - 1]) < _OPEN_END]
    span = f"{start}:{end if abs(end) < _OPEN_END else ''}"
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


@_rule("Gather")
def _gather(site: Site, axis: int) -> Because:
    first, count = site.attribute("axis", 0) % len(site.shape(0)), len(site.shape(1))
    if first <= axis < first + count:
        return copy_of(site.size(1, axis - first))
    return copy_of(site.size(0, axis if axis < first else axis - count + 1))


@_rule("GatherElements")
def _like_indices(site: Site, axis: int) -> Because:
    return copy_of(site.size(1, axis))


@_rule("TopK")
def _top_k(site: Site, axis: int) -> Because:
    if axis != site.attribute("axis", -1) % len(site.result):
        return copy_of(site.size(0, axis))
    return copy_of(site.element(1)) if site.has(1) else Because()


@_rule("MatMul", "MatMulInteger")
def _matmul(site: Site, axis: int) -> Because:
    back = axis - len(site.result)
    if min(len(site.shape(0)), len(site.shape(1))) < 2:
        return _same_size(site, axis)
    return copy_of(site.size(back + 2, back)) if back >= -2 else _broadcast(site, axis)


@_rule("Gemm")
def _gemm(site: Site, axis: int) -> Because:
    is_transposed = bool(site.attribute("transB" if axis else "transA", 0))
    return copy_of(site.size(axis, axis ^ is_transposed))


@_rule("Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")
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


@_rule("Resize", "Upsample")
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
