"""The end of a free dimension that nothing reads, since constants say where to stop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxis, slice_bounds
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, TracedStep
from onnx_inspect.analysis.diagnose.frozen.record import Record
from onnx_inspect.analysis.recording import ancestry
from onnx_inspect.ops.traits import ATTENTION, SOFTMAXES, VIEWS, ops
from onnx_inspect.run.tape import Cell, Step, upstream
from onnx_inspect.shapes.size import OPEN_END

# A class token and a distillation token are two, and no loop.
_SHORTEST_LOOP = 3
# RoBERTa and OPT keep two rows of their long tables of positions for padding.
_SPARE_ROWS, _LONG_TABLE = 2, 32
_KEEP_ORDER = VIEWS | ops("Cast Expand Gather GatherElements Identity Transpose")


@dataclass(frozen=True)
class _Part:
    """The positions that one step takes. `last` is the constant that says where they end."""

    step: Step
    start: int
    stop: int
    last: Quantity | None


@dataclass(frozen=True)
class Cutoff:
    """However long `axis` of `cell` is, its readers stop at `stop`."""

    cell: Cell
    axis: int
    free: FreeAxis
    stop: int
    step: Step
    last: Quantity | None
    is_loop: bool  # Whether it is read one position at a time.

    @property
    def loss(self) -> str:
        return (
            f"nothing reads '{self.cell.name}' past the first {self.stop} of its {self.size} "
            f"along axis {self.axis}, which follows {self.free.name}"
        )

    @property
    def size(self) -> int:
        return (self.cell.shape or ())[self.axis]


def cutoffs(record: Record) -> list[Cutoff]:
    """Those past which an input has no other way to the outputs, at this size or a larger one."""
    pickers = record.steps(("Gather", "Slice", "SplitToSequence"))
    cells = dict.fromkeys(traced.inputs[0] for traced in pickers)
    found = [cutoff for cell in cells for cutoff in _cutoffs_of(record, cell)]
    used = ancestry(record.outputs.values()) if found else set()
    kept = []
    for free in dict.fromkeys(cutoff.free for cutoff in found):
        own = [cutoff for cutoff in found if cutoff.free == free]
        cut = {cutoff.cell for cutoff in found if cutoff.free.name == free.name}
        if free.quantity.cell not in ancestry(record.outputs.values(), cut):
            kept += [cutoff for cutoff in own if cutoff.cell in used]
    return kept


def _cutoffs_of(record: Record, cell: Cell) -> Iterator[Cutoff]:
    if record.is_fixed(cell) or cell in record.outputs.values():
        return
    for axis in range(len(cell.shape or ())):
        taken = [_parts(record, step, axis) for step in record.readers[cell]]
        parts = [part for some in taken for part in some]
        if not parts or not all(taken) or not (free := record.axes.of(cell, axis)):
            continue
        final = max(parts, key=lambda part: part.stop)
        if free.is_batch or not _is_on_purpose(record, cell, parts, final):
            is_loop = len(parts) > 1 and all(part.stop - part.start == 1 for part in parts)
            yield Cutoff(cell, axis, free, final.stop, final.step, final.last, is_loop)


def _parts(record: Record, step: Step, axis: int) -> list[_Part]:
    """Nothing where the step reads the whole axis, or a part that may move with its size."""
    traced = record.view(step)
    if not traced or not all(map(record.is_fixed, step.inputs[1:])):
        return []
    if traced.op == "Slice":
        bounds = slice_bounds(traced)
        start, end, stride = bounds.get(axis, (0, OPEN_END, 1))
        if not 0 <= start < end < OPEN_END or stride < 0:
            return []
        last = traced.element(2, list(bounds).index(axis)) if traced.has(2) else None
        return [_Part(step, start, end, last)]
    if traced.attribute("axis", 0) % len(traced.shape(0)) != axis:
        return []
    if traced.op == "Gather":
        return _indexed(traced)
    if traced.op == "SplitToSequence" and not traced.has(1):
        items = [_item(record, reader) for reader in record.readers[traced.cell]]
        return [part for item in items for part in item] if all(items) else []
    return []


def _item(record: Record, step: Step) -> list[_Part]:
    traced = record.view(step)
    is_item = traced and traced.op == "SequenceAt" and record.is_fixed(step.inputs[1])
    return _indexed(traced) if traced and is_item else []


def _indexed(traced: TracedStep) -> list[_Part]:
    indices = np.ravel(traced.tensor(1))
    if not indices.size or indices.min() < 0:
        return []
    last = traced.element(1, int(indices.argmax()))
    return [_Part(traced.step, int(indices.min()), int(indices.max()) + 1, last)]


def _is_on_purpose(record: Record, cell: Cell, parts: list[_Part], final: _Part) -> bool:
    """As are the first token, a crop, the best few, a summary after attention, and a cut to the
    length of a table."""
    starts = {part.start for part in parts}
    if final.stop - final.start == 1 and final.stop <= 2 and len(starts) == 1:
        return True
    if final.stop - final.start > 1 and 0 not in starts:
        return True
    if _is_ranking(cell):
        return True
    is_last_step = final.stop - final.start == 1 and final.stop >= _SHORTEST_LOOP
    if not is_last_step and record.comes_after(cell, SOFTMAXES | ATTENTION):
        return True
    tables = (traced.inputs[0] for traced in record.steps(("Gather", "Slice")))
    lengths = {size for t in tables if record.is_fixed(t) for size in (t.shape or ())[:-1]}
    spare = _SPARE_ROWS if final.stop >= _LONG_TABLE else 0
    return final.stop - final.start > 1 and any(0 <= n - final.stop <= spare for n in lengths)


def _is_ranking(cell: Cell) -> bool:
    """Whether it was sorted, or picked in a sorted order, and has only been moved since."""

    def moved_from(other: Cell) -> Sequence[Cell]:
        return other.sources if other.step and other.step.node.op in _KEEP_ORDER else ()

    return any(c.step and c.step.node.op == "TopK" for c in upstream([cell], moved_from))
