"""Whether a decoder gives a token the same result with its cache as in one pass."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.follow import copies
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.analysis.diagnose.frozen.record import EXPORT_AGAIN, Record
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Reason
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.streaming import Pairs, carried, continued, pairs_of
from onnx_inspect.model.locate import finding_at
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import CHUNKS
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.execute import execute
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Cell, Step, upstream
from onnx_inspect.tensors.values import Value, is_integer, is_numbers

# A frozen mask hides too much only from a cache that is longer than the traced one.
_PASTS = (3, 29)


def diagnose_cache(job: Job, seed: int) -> tuple[Debugger, Diagnosis] | None:
    """Two tokens run together, and one after the other. The debugger holds the second alone.

    A model may look ahead by design, so a difference counts only if positions are behind it.
    """
    dimensions = Dimensions(job.revision)
    past, sequence = dimensions.past, dimensions.sequence
    if not past or not isinstance(sequence, str) or past == sequence:
        return None
    if not (pairs := _pairs(dimensions)):
        return None
    for length in _PASTS:
        with suppress(InspectError, MemoryError):  # The sweep's own runs tell of a failure.
            request = InputRequest(dims={past: length, sequence: 1}, seed=seed)
            first = replace(job, inputs=make_feed(job.revision, request).values)
            whole, alone = _both_ways(first, dimensions, pairs)
            if whole.machine.finish() or alone.machine.finish():
                continue
            if found := _Tokens(whole, alone).diagnosis(f"{past} = {length + 1}"):
                return alone, found
    return None


def _pairs(dimensions: Dimensions) -> Pairs:
    """Whatever its name, an output that appends to a cache is that cache's next value."""
    graph = dimensions.scope.graph
    caches = {name for name, input in dimensions.inputs.items() if input.role == "cache"}
    appended = {}
    for output in graph.output_names:
        name = output
        while (node := graph.producers.get(name)) and node.op in ("Concat", "Identity"):
            name = node.inputs[0]
        if name in caches and name != output:
            appended[output] = name
    with suppress(InspectError):
        return pairs_of(dimensions, appended)
    return {}


def _both_ways(first: Job, dimensions: Dimensions, pairs: Pairs) -> tuple[Debugger, Debugger]:
    before = {**first.inputs, **carried(dimensions, {}, {})}
    state = carried(dimensions, pairs, execute(replace(first, inputs=before)))
    after = before | continued(dimensions, before, state)
    both = dict(before)
    for name, input in dimensions.inputs.items():
        axes = dimensions.axes[name]
        if input.role == "mask":
            both[name] = after[name]
        elif dimensions.sequence in axes and is_numbers(before[name]):
            tokens = [np.asarray(values[name]) for values in (before, after)]
            both[name] = np.concatenate(tokens, axes.index(dimensions.sequence))
    return Debugger(replace(first, inputs=both)), Debugger(replace(first, inputs=after))


class _Tokens:
    """Sets the last token of the `whole` against that token `alone`, value by value."""

    def __init__(self, whole: Debugger, alone: Debugger) -> None:
        self._whole, self._alone = whole, alone

    def diagnosis(self, where: str) -> Diagnosis | None:
        whole, alone = Record(self._whole.machine), Record(self._alone.machine)
        for name, cell in alone.outputs.items():
            trail = self._to_positions(whole.outputs.get(name, cell), cell)
            if not trail or not (step := trail[-1].step):
                continue
            message = (
                f"a token's '{name}' with the cache differs from the same token's in one pass, "
                f"since '{trail[-1].name}' does not move on with the cache ({where})"
            )
            finding = finding_at(
                step.node,
                "mismatch",
                message,
                path=step.scope.path,
                causes=(step.node.label,),
                advice=EXPORT_AGAIN,
                reason=Reason("frozen size"),
            )
            for cell in reversed(trail):
                if cell.step and (offsets := [*self._offsets(alone, cell.step)]):
                    return Diagnosis(finding, cell.step).traced(self._alone, offsets[:1])
            return Diagnosis(finding, step)
        return None

    def _to_positions(self, whole: Cell, alone: Cell) -> list[Cell]:
        """A trail of values that differ, and that the inputs' sizes decide alone, latest first."""
        unvisited, seen = [(whole, alone)], set[Cell]()
        trail: list[Cell] = []
        while unvisited:
            whole, alone = unvisited.pop()
            if alone in seen or not self._differs(whole, alone):
                continue
            seen.add(alone)
            if trail or (whole.shape != alone.shape and not self._reads_inputs(alone)):
                trail.append(alone)
                unvisited.clear()
            pairs = [*zip(whole.sources, alone.sources, strict=False)][::-1]
            unvisited += [(a, b) for a, b in pairs if not trail or a.shape != b.shape]
        return trail

    def _differs(self, whole: Cell, alone: Cell) -> bool:
        if not whole.step or not alone.step or whole.step.node.id != alone.step.node.id:
            return False
        single = self._alone.read(alone)
        last = _last_token(self._whole.read(whole), single)
        return last is not None and judge(last, single, CHUNKS).differs

    def _reads_inputs(self, cell: Cell) -> bool:
        def values(other: Cell) -> tuple[Cell, ...]:
            is_shape = other.step and other.step.node.op in SHAPE_READERS
            return () if is_shape else tuple(other.sources)

        inputs = self._alone.job.inputs
        return any(not other.step and other.name in inputs for other in upstream([cell], values))

    def _offsets(self, record: Record, step: Step) -> Iterator[Quantity]:
        """The stated numbers at which a step starts to count."""
        slots = {"Range": [0], "Slice": [1], "Trilu": [1], "Add": [0, 1], "Sub": [0, 1]}
        for slot in slots.get(step.node.op, ()):
            cell = step.inputs[slot] if slot < len(step.inputs) else None
            if cell and cell.dtype is not None and is_integer(cell.dtype):
                for index in np.flatnonzero(np.asarray(record.read(cell)))[:4]:
                    quantity = Quantity(cell, "element", int(index))
                    origin = copies(quantity, record.read)[-1]
                    if origin.aspect == "element" and record.is_fixed(origin.cell):
                        yield quantity


def _last_token(whole: Value, single: Value) -> Value | None:
    """What stands for the single token in a value of two, or None where that cannot be told."""
    if not is_numbers(whole) or not is_numbers(single) or whole.ndim != single.ndim:
        return None
    grown = [axis for axis, size in enumerate(single.shape) if whole.shape[axis] != size]
    if not grown:
        return whole
    [axis, *others] = grown
    if others or whole.shape[axis] != 2 * single.shape[axis]:
        return None
    # Where the batch and the tokens share an axis, the tokens count fastest.
    return whole.take(range(1, whole.shape[axis], 2), axis)
