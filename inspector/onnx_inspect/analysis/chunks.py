"""Whether a sequence that is run in chunks, with its state carried along, equals the whole."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report
from onnx_inspect.inputs.dimensions import Dimensions, terms_of
from onnx_inspect.inputs.streaming import Pairs, carried, pairs_of
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.numerics.judge import Agreement, judge
from onnx_inspect.numerics.policy import CHUNKS
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.run.execute import NodeFailure, execute
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import listed


@dataclass(frozen=True)
class ChunkReport(Report):
    """`differences` sets each output of the chunks, joined, against that of the whole.

    An output that has no axis to join, and does not end as the whole does, is `unchecked`.
    """

    dim: str
    lengths: tuple[int, ...]
    pairs: Pairs
    differences: Mapping[str, Difference]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "dim": self.dim,
            "lengths": list(self.lengths),
            "pairs": dict(self.pairs),
            "differences": {name: found.to_json() for name, found in self.differences.items()},
        }


def check_chunks(job: Job, size: int, dim: str | None, chosen: Pairs | None) -> ChunkReport:
    dimensions = Dimensions(job.revision)
    pairs = pairs_of(dimensions, chosen)
    along = dim or dimensions.sequence
    axes = _axes_along(dimensions, along, job.inputs, pairs)
    if not isinstance(along, str) or not axes:
        free = listed(dimensions.choices) or "none"
        raise InspectError(f"say along which dimension to cut the inputs; they have {free}")
    total = next(_shape(job.inputs[name])[axis] for name, axis in axes.items())
    if not 0 < size < total:
        raise InspectError(f"chunks of {size} do not cut up {along} = {total}")
    spans = [range(start, min(start + size, total)) for start in range(0, total, size)]
    report = ChunkReport((), along, tuple(map(len, spans)), pairs, {})
    results = [name for name in job.revision.graph.output_names if name not in pairs]
    where, whole, state = "", dict[str, Value](), dict[str, Value]()
    cuts = [_cut(dimensions, job, axes, span, total) for span in spans]
    pieces: dict[str, list[Value]] = {}
    try:
        whole |= execute(job)
        for number, cut in enumerate(cuts, 1):
            where = f", in chunk {number} of {len(spans)}"
            outputs = execute(replace(job, inputs=cut | state))
            state |= carried(dimensions, pairs, outputs)
            for name, value in outputs.items():
                if name in pairs:  # Only the last state counts, and a cache is large.
                    pieces[name] = [state.get(pairs[name], value)]
                else:
                    pieces.setdefault(name, []).append(value)
    except NodeFailure as failure:
        if whole and results and all(_is_one_step(dimensions, job, whole[n]) for n in results):
            return _not_applicable(report, results)
        failed = replace(failure.finding, message=failure.finding.message + where)
        return replace(report, findings=(failed,))
    noise = NoiseRuns(job, whole)
    judged = {
        name: judge(value, _joined(pieces[name], value), CHUNKS, noise.of(name)).swapped()
        for name, value in whole.items()
    }
    timeless = [name for name in results if _shape(pieces[name][-1]) == _shape(whole[name])]
    if left_out := [name for name in timeless if judged[name].differs]:
        report = _not_applicable(report, left_out)
        if timeless == results:  # It takes a frame at a time, so its state differs by design too.
            return report
        judged = {name: each for name, each in judged.items() if name not in left_out}
    differing = {name: each for name, each in judged.items() if each.differs}
    inner = _InnerValues(job, dimensions, pairs, cuts) if differing else None
    findings = tuple(inner.mismatches(differing)) if inner else ()
    differences = {name: each.difference for name, each in judged.items()}
    return replace(report, findings=findings, differences=differences)


def _not_applicable(report: ChunkReport, names: Sequence[str]) -> ChunkReport:
    quoted = listed((f"'{name}'" for name in names), 3)
    verb = "has" if len(names) == 1 else "have"
    reason = f"the test of chunks does not apply to {quoted}, which {verb} no time axis to join"
    return replace(report, unchecked=reason)


def _is_one_step(dimensions: Dimensions, job: Job, output: Value) -> bool:
    """Whether it holds one element for each of the batch, which no chunks can add up to."""
    places = (
        (_shape(job.inputs[name]), dimensions.batch_axis(input))
        for name, input in dimensions.inputs.items()
    )
    batch = next((shape[axis] for shape, axis in places if shape and axis is not None), 1)
    return math.prod(_shape(output)) == batch


def _axes_along(
    dimensions: Dimensions, dim: object, inputs: Mapping[str, Value], pairs: Pairs
) -> dict[str, int]:
    """For each input that is cut, the axis."""
    followers = (s for s, tie in dimensions.ties.items() if terms_of(tie) == [dim])
    same = {dim, *(symbol for symbol in followers if symbol not in dimensions.formulas)}
    return {
        name: position
        for name, axes in dimensions.axes.items()
        if name not in pairs.values() and len(_shape(inputs[name])) == len(axes)
        for position, axis in reversed(list(enumerate(axes)))
        if isinstance(axis, str) and axis in same
    }


def _cut(
    dimensions: Dimensions, job: Job, axes: Mapping[str, int], span: range, total: int
) -> dict[str, Value]:
    values = dict(job.inputs)
    for name, input in dimensions.inputs.items():
        value = values[name]
        if not isinstance(value, np.ndarray) or input.says("encoder"):
            continue
        # A decoder's mask spans its cache too, which holds the chunks before.
        spans_cache = input.role == "mask" and dimensions.past and value.ndim
        if name in axes and not (spans_cache and axes[name] == value.ndim - 1):
            value = value.take(span, axes[name])
        if spans_cache:
            value = value[..., : value.shape[-1] - (total - span.stop)]
        elif input.role == "lengths" and not input.says("past"):
            value = np.asarray(value.clip(span.start, span.stop) - span.start)
        values[name] = value
    return values


def _joined(pieces: Sequence[Value], whole: Value) -> Value:
    """Along the axis on which they fall short of the whole. If none does, the last one counts."""
    shape, shapes = _shape(whole), [_shape(piece) for piece in pieces]
    for axis in range(len(shape)) if shapes[-1] != shape else ():
        rest = shape[:axis] + shape[axis + 1 :]
        if all(len(s) == len(shape) and s[:axis] + s[axis + 1 :] == rest for s in shapes):
            return np.concatenate([np.asarray(piece) for piece in pieces], axis)
    return pieces[-1]


def _shape(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else ()


class _InnerValues:
    """The runs again, with all values of the main graph, to find where a difference begins."""

    def __init__(
        self, job: Job, dimensions: Dimensions, pairs: Pairs, cuts: Sequence[dict[str, Value]]
    ) -> None:
        self._graph, self._whole = job.revision.graph, _values_of(job)
        self._chunks: list[dict[str, Value]] = []
        state: dict[str, Value] = {}
        for cut in cuts:
            self._chunks.append(values := _values_of(replace(job, inputs=cut | state)))
            state |= carried(dimensions, pairs, values)
            for name in pairs:  # A cache is large, and has no part in what is joined.
                del values[name]
        self._noise = NoiseRuns(job, self._whole)
        self._turns = {name: turn for turn, name in enumerate(self._whole)}

    def mismatches(self, differing: Mapping[str, Agreement]) -> Iterator[Finding]:
        advice = "look for state that is not carried, or a layer that looks ahead"
        counts = [count for name in differing if (count := self._agreeing(name)) is not None]
        sound = min(counts, default=len(self._chunks))
        for name, found in differing.items():
            message = f"'{name}' differs between the chunks and the whole: {found}"
            first = self._first_to_differ(name, sound)
            if not (node := self._graph.producers.get(first)):
                yield Finding("mismatch", message, advice=advice)
                continue
            why = f"the chunks first leave the whole at this node's '{first}'"
            yield finding_at(node, "mismatch", message, explanation=why, advice=advice)

    def _first_to_differ(self, output: str, sound: int) -> str:
        """Back to the values that agree, and through those that cannot be joined.

        A value is meant to differ if it does before one that agrees, as positions do before their
        offset, or already in the first `sound` chunks, in which the outputs still agree.
        """
        first, seen, left = output, {output}, [output]
        while left:
            node = self._graph.producers.get(left.pop())
            for name in _sources(node) - seen if node else ():
                seen.add(name)
                if (agreeing := self._agreeing(name)) is None:
                    left.append(name)
                elif sound <= agreeing < len(self._chunks):
                    first = min(first, name, key=self._turns.__getitem__)
                    left.append(name)
        return first

    def _agreeing(self, name: str) -> int | None:
        """For how many chunks a value agrees. None if they do not join up to the whole."""
        if name not in self._graph.producers or name not in self._chunks[-1]:
            return None
        whole, pieces = self._whole[name], [chunk[name] for chunk in self._chunks]
        joined = _joined(pieces, whole)
        if joined is pieces[-1] or _shape(joined) != _shape(whole):
            return None
        axis = next(i for i, size in enumerate(_shape(pieces[-1])) if size != _shape(whole)[i])

        def differs_within(count: int) -> bool:
            start = (slice(None),) * axis + (slice(sum(_shape(p)[axis] for p in pieces[:count])),)
            mixed = np.array(whole)
            mixed[start] = np.asarray(joined)[start]
            return judge(whole, mixed, CHUNKS, self._noise.of(name)).differs

        return bisect_left(range(1, len(pieces) + 1), True, key=differs_within)


def _sources(node: Node) -> set[str]:
    return set() if node.op in SHAPE_READERS else set(node.reads)


def _values_of(job: Job) -> dict[str, Value]:
    """In running order."""
    values = dict(job.inputs)

    def keep(step: Step, name: str, value: Value) -> None:
        if job.revision.graph.producers.get(name) is step.node:
            values[name] = value

    machine = run_job(job, "Finding where the chunks differ", on_result=keep)
    return values | machine.read_all(job.revision.graph.output_names)
