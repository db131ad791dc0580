"""The signs of a frozen size that one sound run shows, and the sizes that would show more."""

import math
from collections.abc import Iterator
from dataclasses import replace

from onnx_inspect.analysis.diagnose.backtrace.free_axes import dropped_by_chance
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.analysis.diagnose.frozen.outputs import stuck_axes
from onnx_inspect.analysis.diagnose.frozen.record import Record, warning
from onnx_inspect.analysis.diagnose.frozen.unread import cutoffs
from onnx_inspect.analysis.diagnose.frozen.windows import global_windows
from onnx_inspect.ops.traits import PRODUCTS
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.text import shape_text

# A model may cut its input to a longest length, before the first layer.
_SHORTEST_LIMIT = 32


def diagnose_frozen(debugger: Debugger) -> list[Diagnosis]:
    """One warning of each kind stands for all the nodes like it."""
    record = Record(debugger.machine)
    diagnoses: list[Diagnosis] = []
    for search in (_unread, _corners, _stuck_outputs, _squeezed):
        told = {diagnosis.step for diagnosis in diagnoses}
        found = {d.step: d for d in reversed([*search(debugger, record)]) if d.step not in told}
        if found:
            first = min(found.values(), key=lambda d: d.step.number if d.step else 0)
            diagnoses.append(first.and_more(len(found) - 1))
    return diagnoses


def telling_sizes(debugger: Debugger) -> Iterator[dict[str, int]]:
    """Sizes just past what the constants allow for, at which a run would leave a part unread."""
    record = Record(debugger.machine)
    for cutoff in cutoffs(record):
        is_limit = cutoff.stop >= _SHORTEST_LIMIT and not record.comes_after(cutoff.cell, PRODUCTS)
        if 0 < cutoff.size <= cutoff.stop and not is_limit:
            scale = math.ceil(cutoff.free.size / cutoff.size)
            yield {cutoff.free.name: cutoff.free.size + (cutoff.stop + 1 - cutoff.size) * scale}
    pools: dict[int, dict[str, int]] = {}
    for window in global_windows(record):
        if window.is_summary and not window.reads_a_corner:
            scale = math.ceil(window.free.size / window.size)
            sizes = pools.setdefault(window.pool.step.node.id, {})
            sizes[window.free.name] = window.width * 3 // 2 * scale
    yield from pools.values()


def _unread(debugger: Debugger, record: Record) -> Iterator[Diagnosis]:
    for cutoff in cutoffs(record):
        if cutoff.size > cutoff.stop:
            diagnosis = Diagnosis(warning(cutoff.step, cutoff.loss), cutoff.step)
            suspects = [cutoff.last, cutoff.free.quantity] if cutoff.last else []
            yield diagnosis.traced(debugger, suspects)


def _corners(debugger: Debugger, record: Record) -> Iterator[Diagnosis]:
    for window in global_windows(record):
        if window.reads_a_corner:
            pool, step = window.pool, window.pool.step
            kernel = shape_text(pool.attribute("kernel_shape"))
            message = (
                f"its one window of {kernel} reads only a part of '{pool.inputs[0].name}' "
                f"{shape_text(pool.shape(0))}"
            )
            advice = "if this was a global pool, export it as an adaptive pool to 1, or as a mean"
            finding = replace(
                warning(step, message, advice),
                causes=(step.node.label,),
                explanation=f"its kernel_shape is fixed, where the data has "
                f"{window.free.name} = {window.free.size}",
            )
            yield Diagnosis(finding, step)


def _stuck_outputs(debugger: Debugger, record: Record) -> Iterator[Diagnosis]:
    for stuck in stuck_axes(record):
        step, axis = stuck.setter.step, stuck.quantity.at
        size = (stuck.quantity.cell.shape or ())[axis]
        message = (
            f"axis {axis} of the output '{stuck.output}' is {size} whatever {stuck.free.name} is, "
            "since this node is given a fixed size"
        )
        diagnosis = Diagnosis(warning(step, message), step)
        yield diagnosis.traced(debugger, [stuck.constant, stuck.free.quantity])


def _squeezed(debugger: Debugger, record: Record) -> Iterator[Diagnosis]:
    for squeeze in record.steps(["Squeeze"]):
        step, readers = squeeze.step, record.readers[squeeze.cell]
        is_reshaped = readers and all(reader.node.op == "Reshape" for reader in readers)
        if is_reshaped and squeeze.cell not in record.outputs.values():
            continue
        if free := dropped_by_chance(squeeze, record.axes):
            message = (
                f"it has no axes, so it also drops the one that follows {free.name}: "
                f"{shape_text(squeeze.shape(0))} becomes {shape_text(squeeze.result)}"
            )
            advice = "name the axis to drop, as in squeeze(1)"
            finding = warning(step, message, advice)
            yield Diagnosis(replace(finding, causes=(step.node.label,)), step)
