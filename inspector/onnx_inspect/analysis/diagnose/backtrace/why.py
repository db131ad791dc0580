"""One step backward from any quantity."""

from dataclasses import replace

from onnx_inspect.analysis.diagnose.backtrace.elements import why_element
from onnx_inspect.analysis.diagnose.backtrace.quantity import (
    Derivation,
    Quantity,
    Read,
    TracedStep,
    copy_of,
)
from onnx_inspect.analysis.diagnose.backtrace.sizes import why_size
from onnx_inspect.run.tape import Cell


def why(quantity: Quantity, read: Read) -> Derivation:
    """One step backward. Nothing is said of a cell that no node computed."""
    cell = quantity.cell
    if cell.step is None or cell.is_constant or cell.shape is None:
        return Derivation()
    traced = TracedStep(cell.step, cell, read, cell.sources)
    if traced.op == "SequenceAt" and (item := _item(traced)):
        return copy_of(replace(quantity, cell=item))
    match quantity.aspect:
        case "size":
            return why_size(traced, quantity.at)
        case "element":
            return why_element(traced, quantity.at)
        case "rank":
            return _why_rank(traced)
        case "type":
            return _why_type(traced)


def _item(traced: TracedStep) -> Cell | None:
    """The cell that a SequenceAt takes, where the sequence was built by appending."""
    sequence, appended = traced.inputs[0], []
    while (
        sequence.step and sequence.step.node.op == "SequenceInsert" and len(sequence.sources) == 2
    ):
        sequence, item = sequence.sources
        appended.append(item)
    if not sequence.step or sequence.step.node.op not in ("SequenceConstruct", "SequenceEmpty"):
        return None
    return [*sequence.sources, *reversed(appended)][int(traced.tensor(1).item())]


def _why_rank(traced: TracedStep) -> Derivation:
    rank = len(traced.result)
    if traced.op in ("Reshape", "Flatten", "ConstantOfShape") or not traced.slots:
        return Derivation()
    if same := [slot for slot in traced.slots if len(traced.shape(slot)) == rank]:
        return copy_of(Quantity(traced.inputs[same[0]], "rank"))
    data = [Quantity(traced.inputs[traced.slots[0]], "rank")]
    if traced.op == "Squeeze" and not traced.integers(1, "axes"):
        return Derivation(data, act="has no axes, so it drops every axis that happens to be 1")
    return Derivation(data, shrink=f"turns rank {len(traced.shape(traced.slots[0]))} into {rank}")


def _why_type(traced: TracedStep) -> Derivation:
    same = [cell for cell in traced.inputs if str(cell.dtype) == str(traced.cell.dtype)]
    if same and traced.op not in ("Cast", "Shape", "Size", "ConstantOfShape"):
        return copy_of(Quantity(same[0], "type"))
    return Derivation()
