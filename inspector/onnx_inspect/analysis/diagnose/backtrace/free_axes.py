"""Which free dimension of the inputs an axis follows."""

from dataclasses import dataclass

from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, Read, TracedStep
from onnx_inspect.analysis.diagnose.backtrace.why import why
from onnx_inspect.inputs.conventions import BATCH
from onnx_inspect.model.graph import Graph
from onnx_inspect.run.tape import Cell
from onnx_inspect.shapes.size import OPEN_END


@dataclass(frozen=True)
class FreeAxis:
    """An axis of an input that the model declares with a name, or with no size at all."""

    name: str
    quantity: Quantity

    @property
    def size(self) -> int:
        return (self.quantity.cell.shape or ())[self.quantity.at]

    @property
    def is_batch(self) -> bool:
        return bool(BATCH.fullmatch(self.name))


class FreeAxes:
    """Follows a size for as long as it comes from one other, as through a view or a stride."""

    def __init__(self, graph: Graph, read: Read) -> None:
        self._graph, self._read = graph, read
        self._earlier: dict[Quantity, Quantity | None] = {}

    def of(self, cell: Cell, axis: int) -> FreeAxis | None:
        end = self.trail(Quantity(cell, "size", axis))[-1]
        name = end.cell.name
        if end.aspect != "size" or end.cell.step or name not in self._graph.input_names:
            return None
        declared = self._graph.declared_type(name).shape or ()
        if end.at >= len(declared) or isinstance(size := declared[end.at], int):
            return None
        return FreeAxis(size or f"{name}[{end.at}]", end)

    def trail(self, start: Quantity) -> list[Quantity]:
        trail = [start]
        while True:
            if trail[-1] not in self._earlier:
                self._earlier[trail[-1]] = self._source(trail[-1])
            if not (earlier := self._earlier[trail[-1]]):
                return trail
            trail.append(earlier)

    def _source(self, quantity: Quantity) -> Quantity | None:
        cell = quantity.cell
        if quantity.aspect == "size" and cell.step and cell.step.node.op == "Slice":
            bounds = slice_bounds(TracedStep(cell.step, cell, self._read, cell.sources))
            start, end, _ = bounds.get(quantity.at, (0, OPEN_END, 1))
            if start < 0 and (end < 0 or end >= OPEN_END):
                return None  # The last few are as many at every length.
        derivation = why(quantity, self._read)
        sources = derivation.sources
        if len(sources) == 1 or (sources and derivation.copied):
            return sources[0]
        return None


def slice_bounds(traced: TracedStep) -> dict[int, tuple[int, int, int]]:
    """The start, end and step of a Slice, by axis."""
    starts, ends = traced.integers(1, "starts") or [], traced.integers(2, "ends") or []
    axes = traced.integers(3, "axes") or range(len(starts))
    steps = traced.integers(4, "steps") or [1] * len(starts)
    rank = len(traced.shape(0))
    return {
        axis % rank: (start, end, step)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=False)
    }


def dropped_by_chance(traced: TracedStep, axes: FreeAxes) -> FreeAxis | None:
    """The free dimension that a Squeeze without axes drops, because it is 1 in this run."""
    if traced.op != "Squeeze" or traced.integers(1, "axes"):
        return None
    ones = (axis for axis, size in enumerate(traced.shape(0)) if size == 1)
    return next(filter(None, (axes.of(traced.inputs[0], axis) for axis in ones)), None)
