"""Axes of outputs whose size a constant sets, in place of a free dimension."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxis
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, TracedStep
from onnx_inspect.analysis.diagnose.frozen.record import Record
from onnx_inspect.inputs.conventions import NEUTRAL
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.ops.traits import BROADCASTING, PRODUCTS, RESIZING

_SETTERS = RESIZING | {"Reshape", "Slice"}


@dataclass(frozen=True)
class StuckAxis:
    """`setter` gives the output the size that `constant` states, whatever `free` is."""

    output: str
    quantity: Quantity
    setter: TracedStep
    constant: Quantity
    free: FreeAxis


def stuck_axes(record: Record) -> Iterator[StuckAxis]:
    if not any(record.steps(_SETTERS)):
        return
    for name, cell in record.outputs.items():
        rank = len(cell.shape or ())
        declared = record.graph.declared_type(name).shape or (None,) * rank
        for axis, size in enumerate(declared if len(declared) == rank else ()):
            if isinstance(size, int):
                continue
            quantity = Quantity(cell, "size", axis)
            stuck = _stuck(record, name, quantity, quantity)
            if stuck and _should_follow(record, stuck, size):
                yield stuck


def _stuck(record: Record, name: str, output: Quantity, start: Quantity) -> StuckAxis | None:
    """Of several nodes in a row that state the size, the first is the one that loses it."""
    trail = record.axes.trail(start)
    constant = trail[-1]
    if constant.aspect != "element" or not record.is_fixed(constant.cell):
        return None
    # In 4 * batch, the 4 looks like the whole of the size when the batch is 1.
    computed = (q.cell for q in trail if q.aspect == "element" and not record.is_fixed(q.cell))
    if any(cell.step and cell.step.node.op in BROADCASTING for cell in computed):
        return None
    made = [quantity for quantity in trail if quantity.aspect == "size"][-1]
    setter = record.view(made.cell.step) if made.cell.step else None
    if not setter or setter.op not in _SETTERS or not setter.shape(0):
        return None
    if setter.op == "Reshape" and made.at:  # Only the first axis is the same before and after.
        return None
    if free := record.axes.of(setter.inputs[0], made.at):
        return StuckAxis(name, output, setter, constant, free)
    return _stuck(record, name, output, setter.size(0, made.at))


def _should_follow(record: Record, stuck: StuckAxis, declared: DeclaredSize) -> bool:
    """An output may well have one size on purpose, so the model has to show that it did not."""
    setter, free, cell = stuck.setter, stuck.free, stuck.quantity.cell
    callers = (frame.caller for frame in setter.step.frame.stack())
    # Another branch may give another size, and so may whatever a size of 1 is broadcast to.
    is_in_branch = any(caller and caller.node.op == "If" for caller in callers)
    if is_in_branch or (cell.shape or ())[stuck.quantity.at] == 1:
        return False
    if setter.op == "Reshape":
        # In [3, batch, 8] the batch has only moved.
        others = (record.axes.of(cell, axis) for axis in range(len(cell.shape or ())))
        has_moved = any(other and other.name == free.name for other in others)
        is_lost = setter.result[0] != setter.shape(0)[0] and stuck.quantity.at == 0
        return free.is_batch and is_lost and not has_moved
    is_named = isinstance(declared, str) and not _is_made_up(declared)
    if setter.op == "Slice":
        axis = next(q.at for q in record.axes.trail(stuck.quantity) if q.cell is setter.cell)
        return is_named and setter.result[axis] < setter.shape(0)[axis]
    # A network that resizes to its own size does so before its first layer.
    return is_named or free.is_batch or record.comes_after(setter.inputs[0], PRODUCTS)


def _is_made_up(symbol: str) -> bool:
    """An exporter names the sizes that it could not infer, be they fixed or not."""
    return bool(NEUTRAL.fullmatch(symbol)) or symbol.rstrip("0123456789").endswith("_dim_")
