"""Delays and look-aheads: a sequence moved by k steps, with k other frames let in at one end."""

from dataclasses import dataclass

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.traits import END, SHAPE_READERS
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined, Unneeded
from onnx_inspect.rewrite.rules.builders import (
    concat,
    cut,
    fixed_size,
    proved_size,
    rank_of,
    slice_bounds,
)
from onnx_inspect.shapes.size import OPEN_END, Size
from onnx_inspect.text import counted


@dataclass(frozen=True)
class _Delay:
    join: Node
    sequence: str
    frames: tuple[str, ...]
    axis: int
    steps: int
    looks_ahead: bool

    def ordered(self, *frames: str) -> tuple[str, ...]:
        return (self.sequence, *frames) if self.looks_ahead else (*frames, self.sequence)

    def result(self, at: Context, joined: str) -> str:
        bounds = (self.steps,) if self.looks_ahead else (0, -self.steps)
        return cut(at, joined, self.axis, *bounds)

    def leftover(self, at: Context, joined: str) -> str:
        bounds = (0, self.steps) if self.looks_ahead else (-self.steps,)
        return cut(at, joined, self.axis, *bounds)


@rule(
    "repair-delay",
    "Concat",
    summary="Make a delay or a look-ahead right for sequences that are shorter than it.",
    effect="repairs",
)
def repair_delay(node: Node, at: Context) -> Patch | None:
    """Concat(frames, x[:-k])  ->  Concat(frames, x)[:-k]"""
    if not (delay := _sliced_then_joined(at, node)):
        return None
    length = proved_size(at, delay.sequence, delay.axis)
    if isinstance(length, int) and length >= delay.steps:
        raise Unneeded(f"the sequence always has {counted(length, 'step')}, which is enough")
    _tell_long_enough(at, delay)
    [joined] = at.copy(node, *delay.ordered(*delay.frames))
    return at.replace(node, delay.result(at, joined))


@rule(
    "expose-delay-state",
    "Concat",
    "Slice",
    summary="Give each delay an input and an output for its frames, to run a sequence in segments.",
    effect="repairs",
)
def expose_delay_state(node: Node, at: Context) -> Patch | None:
    """Concat(frames, x)[:-k]  ->  the same, with `frames` an input and the last k an output"""
    find = _sliced_then_joined if node.op == "Concat" else _joined_then_sliced
    if not (delay := find(at, node)):
        return None
    if _depends_on(at, delay.frames, delay.sequence):
        raise Declined("its initial frames come from the sequence, so a caller cannot supply them")
    kind, label = _state_type(at, delay), delay.join.name or delay.join.outputs[0]
    state = at.value(concat(at, delay.axis, *delay.frames))
    if state not in at.model_inputs:
        state = at.add_input(f"{label}_state_in", kind, was=state)
    elif node.op == "Slice" and _gives_leftover(at, delay):
        return None
    _tell_long_enough(at, delay)
    [joined] = at.copy(delay.join, *delay.ordered(state))
    at.add_output(f"{label}_state_out", delay.leftover(at, joined), kind)
    return at.replace(node, delay.result(at, joined))


def _sliced_then_joined(at: Context, join: Node) -> _Delay | None:
    """The form that exporters write."""
    refusal = None
    for looks_ahead in (False, True):
        kept, frames = _parts(join, looks_ahead)
        while copy := at.producer(kept, "Identity"):
            kept = copy.inputs[0]
        if frames and (trim := at.producer(kept, "Slice")):
            try:
                if dropped := _dropped(at, trim, join, looks_ahead):
                    axis, steps, sequence = dropped
                    _need_length(at, frames, axis, steps)
                    return _Delay(join, sequence, frames, axis, steps, looks_ahead)
            except Declined as error:  # The Slice may be the frames of the other direction.
                refusal = refusal or error
    if refusal:
        raise refusal
    return None


def _joined_then_sliced(at: Context, trim: Node) -> _Delay | None:
    """The repaired form."""
    join = at.producer(trim.inputs[0], "Concat")
    for looks_ahead in (False, True):
        if join and (dropped := _dropped(at, trim, join, looks_ahead)):
            (axis, steps, source), (sequence, frames) = dropped, _parts(join, looks_ahead)
            if source == trim.inputs[0] and _length(at, frames, axis) == steps:
                return _Delay(join, sequence, frames, axis, steps, looks_ahead)
    return None


def _parts(join: Node, looks_ahead: bool) -> tuple[str, tuple[str, ...]]:
    inputs = join.inputs
    return (inputs[0], inputs[1:]) if looks_ahead else (inputs[-1], inputs[:-1])


def _dropped(at: Context, trim: Node, join: Node, from_front: bool) -> tuple[int, int, str] | None:
    """The axis of a Concat, the steps that a Slice drops there, and the data that it drops from.

    That is its input, cut along the other axes as the Slice cuts it.
    """
    data, bounds = trim.inputs[0], slice_bounds(at, trim)
    if not bounds:
        return None
    time, axes = join.attributes["axis"], [axis for axis, _, _ in bounds]
    if min(time, *axes) < 0 and axes != [time]:
        rank = rank_of(at, data, *join.inputs)
        time, axes = time % rank, [axis % rank for axis in axes]
    steps, source = 0, data
    for axis, (_, start, end) in zip(axes, bounds, strict=True):
        front, back = _margins(start, end, proved_size(at, data, axis))
        if axis == time:
            wanted, other = (front, back) if from_front else (back, front)
            steps = wanted if wanted and other == 0 else 0
        elif front != 0 or back != 0:
            if not isinstance(start, int) or not isinstance(end, int):
                return None
            source = cut(at, source, axis, start, end)
    return (time, steps, source) if steps else None


def _margins(start: Size, end: Size, size: Size | None) -> tuple[int | None, int | None]:
    """How many steps a range leaves out at the front and at the back, where that is fixed."""
    front = max(start, 0) if isinstance(start, int) and not -OPEN_END < start < 0 else None
    if isinstance(end, int) and not 0 <= end < OPEN_END:
        return front, max(-end, 0)
    back = None if size is None else size - end
    return front, max(back, 0) if isinstance(back, int) else None


def _length(at: Context, frames: tuple[str, ...], axis: int) -> int | None:
    sizes = [fixed_size(at, name, axis) for name in frames]
    fixed = [size for size in sizes if size is not None]
    return sum(fixed) if fixed == sizes else None


def _need_length(at: Context, frames: tuple[str, ...], axis: int, steps: int) -> None:
    if (length := _length(at, frames, axis)) != steps:
        added = "a number that is not fixed" if length is None else f"{length:,}"
        refusal = Declined if length is None else Unneeded
        raise refusal(f"it drops {counted(steps, 'step')} and adds {added}, so it is no delay")


def _depends_on(at: Context, names: tuple[str, ...], source: str) -> bool:
    """Whether the values of `source` count, and not just its shape."""
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) == source:
            return True
        if (node := at.producer(name)) and node.id not in seen and node.op not in SHAPE_READERS:
            seen.add(node.id)
            waiting += node.reads
    return False


def _gives_leftover(at: Context, delay: _Delay) -> bool:
    """Whether a second Slice takes the frames that the result leaves out."""
    wanted = (0, delay.steps) if delay.looks_ahead else (-delay.steps, END)
    slices = (reader for reader in at.readers(delay.join.outputs[0]) if reader.op == "Slice")
    return any(slice_bounds(at, node) == [(delay.axis, *wanted)] for node in slices)


def _state_type(at: Context, delay: _Delay) -> ValueType:
    names, symbols = (delay.sequence, *delay.frames), _symbols(at)
    kinds = (source(name) for source in (at.facts, at.declared, at.type) for name in names)
    if (dtype := next((kind.dtype for kind in kinds if kind.dtype is not None), None)) is None:
        raise Declined(f"the element type of '{delay.sequence}' is not known")
    shape = []
    for axis in range(rank_of(at, *names)):
        sizes = (proved_size(at, name, axis) for name in names)
        told = (size if isinstance(size, int) else symbols.get(size) for size in sizes)
        shape.append(next((size for size in told if size is not None), None))
    shape[delay.axis] = delay.steps
    return ValueType(dtype, tuple(shape))


def _tell_long_enough(at: Context, delay: _Delay) -> None:
    if symbol := _symbols(at).get(proved_size(at, delay.sequence, delay.axis)):
        at.was_right_at(symbol, delay.steps + 2)


def _symbols(at: Context) -> dict[Size | None, str]:
    """The names that the model's inputs have for their sizes."""
    return {
        size: symbol
        for name in at.model_inputs
        for size, symbol in zip(
            at.facts(name).shape or (), at.declared(name).shape or (), strict=False
        )
        if isinstance(symbol, str)
    }
