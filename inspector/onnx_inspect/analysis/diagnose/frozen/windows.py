"""Pools that stand for a global one, with the traced size as their window."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxis
from onnx_inspect.analysis.diagnose.backtrace.quantity import TracedStep
from onnx_inspect.analysis.diagnose.frozen.record import Record
from onnx_inspect.ops.traits import BROADCASTING, ELEMENTWISE, POOLS, RESIZING, VIEWS, ops
from onnx_inspect.run.tape import Cell

# Smaller windows are how networks shrink an image, and they drop a last row by design.
_SMALLEST_WINDOW = 4
_POINTWISE = ELEMENTWISE | ops("BatchNormalization Dropout Identity")


@dataclass(frozen=True)
class Window:
    """One axis of such a pool. It `is_summary` if later nodes use it as one value per channel."""

    pool: TracedStep
    axis: int
    free: FreeAxis
    width: int
    is_summary: bool

    @property
    def size(self) -> int:
        return self.pool.shape(0)[self.axis]

    @property
    def reads_a_corner(self) -> bool:
        return set(self.pool.result[2:]) == {1} and self.size > self.width


def global_windows(record: Record) -> Iterator[Window]:
    for pool in record.steps(POOLS):
        kernel = list(pool.attribute("kernel_shape", ()))
        is_padded = any(pool.attribute("pads", ())) or pool.attribute("ceil_mode")
        is_padded = is_padded or pool.attribute("auto_pad", "").startswith("SAME")
        if is_padded or kernel != list(pool.attribute("strides", ())):
            continue
        if max(kernel, default=0) < _SMALLEST_WINDOW:
            continue
        is_summary = _is_summary(record, pool.cell)
        if is_summary or pool.cell in record.outputs.values():
            for axis, width in enumerate(kernel, 2):
                if width > 1 and (free := record.axes.of(pool.inputs[0], axis)):
                    yield Window(pool, axis, free, width, is_summary)


def _is_summary(record: Record, pooled: Cell) -> bool:
    """Whether it is flattened or spread over an image, with no window or reduction between."""
    unvisited, seen = [pooled], {pooled}
    while unvisited:
        cell = unvisited.pop()
        for traced in filter(None, map(record.view, record.readers[cell])):
            op, result = traced.op, traced.result
            if op in RESIZING and traced.has(3) and not record.is_fixed(traced.inputs[3]):
                return True
            if op == "Expand" or (op in VIEWS and len(result) <= 2):
                return True
            if op in BROADCASTING and result[2:] != (cell.shape or ())[2:]:
                return True
            is_pointwise = op in _POINTWISE or (op == "Conv" and set(traced.shape(1)[2:]) == {1})
            if (is_pointwise or op == "Squeeze") and traced.cell not in seen:
                seen.add(traced.cell)
                unvisited.append(traced.cell)
    return False
