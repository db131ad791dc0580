"""Operators that take a part of an axis."""

from dataclasses import dataclass

from onnx_inspect.shapes.facts import numbers
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rule
from onnx_inspect.shapes.size import (
    LONGEST,
    OPEN_END,
    Shape,
    Size,
    floor_divide,
    minimum,
    symbols_of,
    unknown,
)


@dataclass(frozen=True)
class Cut:
    """What a Slice takes from one axis."""

    start: Size
    end: Size
    step: Size

    def is_whole(self, size: Size) -> bool:
        return self.step == 1 and self.length(size) == size

    def length(self, size: Size) -> Size:
        start, end, step = self.start, self.end, self.step
        if (start, end, step) == (0, size, 1):
            return size
        if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
            return unknown()
        if step == 0 or (step < 0 and end >= LONGEST):  # Runtimes disagree on the latter.
            return unknown()
        if isinstance(size, int):
            first = max(start, -size)  # Backwards too, a start before the axis is its first index.
            return len(range(size)[first:end:step])
        forwards = (start, step) == (0, 1) and end >= LONGEST
        backwards = (start, step) == (-1, -1) and end < -LONGEST
        return size if forwards or backwards else unknown()


def cuts(x: Operands) -> dict[int, Cut]:
    """A Slice's cuts, by their axes counted from the front."""
    rank = len(x.shape(0))
    starts, ends = x.sizes("starts", 1), x.sizes("ends", 2)
    axes = x.integers("axes", 3, range(len(starts)))
    steps = x.sizes("steps", 4, [1] * len(starts))
    found = {a % rank: Cut(*c) for a, *c in zip(axes, starts, ends, steps, strict=False) if rank}
    is_sound = {len(starts), len(ends), len(steps), len(axes)} == {len(found)}
    if not is_sound or not all(-rank <= axis < rank for axis in axes):
        raise Unproved
    return found


@shape_rule("Slice")
def slice_(x: Operands) -> Shape:
    shape = list(x.shape(0))
    for axis, cut in cuts(x).items():
        whole, shape[axis] = shape[axis], cut.length(shape[axis])
        if x.likely and symbols_of(shape[axis]):
            likely = _likely_length(x, cut, whole)
            shape[axis] = shape[axis] if likely is None else likely
    return tuple(shape)


def _likely_length(x: Operands, cut: Cut, size: Size) -> Size | None:
    """Bounds lie within the axis, but for a fixed one that serves as a limit, as in x[:512]."""

    def position(bound: Size) -> Size | None:
        if isinstance(bound, int) and bound >= OPEN_END:
            return size
        if x.is_natural(bound):
            return bound
        return size + bound if x.is_natural(0 - bound) else None

    start, end = position(cut.start), position(cut.end)
    if start is None or end is None or not isinstance(cut.step, int) or cut.step < 1:
        return None
    if isinstance(length := end - start, int) and length > 1:
        if isinstance(cut.end, int) and 0 < cut.end < OPEN_END:
            length = minimum(size, end) - start
        elif isinstance(cut.start, int) and cut.start < 0:
            length = minimum(size, 0 - cut.start) - (size - end)
    return floor_divide(length + cut.step - 1, cut.step) if x.is_natural(length) else None


@shape_rule("Split")
def split(x: Operands) -> list[Shape]:
    shape, count = x.shape(0), len(x.node.outputs)
    axis = x.attribute("axis", 0) % len(shape)
    if not (sizes := x.sizes("split", 1)):
        x.assume()
        part = floor_divide(shape[axis] + count - 1, count)
        sizes = [*[part] * (count - 1), shape[axis] - part * (count - 1)]
    elif numbers((*sizes, shape[axis])):
        x.equal(sum(sizes), shape[axis])
    return [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]


@shape_rule("SplitToSequence")
def split_to_sequence(x: Operands) -> Shape:
    if x.has(1) and x.shape(1):
        x.equal(sum(x.integers("split", 1)), x.shape(0)[x.attribute("axis", 0)])
    raise Unproved


@shape_rule("TopK")
def top_k(x: Operands) -> list[Shape]:
    shape, axis = list(x.shape(0)), x.attribute("axis", -1)
    (k,) = x.elements(1) if x.has(1) else (x.attribute("k"),)
    x.at_least(shape[axis], k)
    shape[axis] = k
    return [tuple(shape)] * 2
