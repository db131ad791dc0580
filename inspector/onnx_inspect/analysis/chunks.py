"""Whether a sequence that is run in chunks, with its state carried along, equals the whole."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.chunk_values import first_to_differ, joined, shape_of
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report
from onnx_inspect.inputs.dimensions import Dimensions, terms_of
from onnx_inspect.inputs.streaming import Pairs, carried, pairs_of
from onnx_inspect.model.locate import finding_at
from onnx_inspect.numerics.judge import Agreement, judge
from onnx_inspect.numerics.policy import CHUNKS
from onnx_inspect.run.execute import NodeFailure, execute
from onnx_inspect.run.job import Job
from onnx_inspect.run.noise import NoiseRuns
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
    total = next(shape_of(job.inputs[name])[axis] for name, axis in axes.items())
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
        name: judge(value, joined(pieces[name], value), CHUNKS, noise.of(name)).swapped()
        for name, value in whole.items()
    }
    timeless = [name for name in results if shape_of(pieces[name][-1]) == shape_of(whole[name])]
    if left_out := [name for name in timeless if judged[name].differs]:
        report = _not_applicable(report, left_out)
        if timeless == results:  # It takes a frame at a time, so its state differs by design too.
            return report
        judged = {name: each for name, each in judged.items() if name not in left_out}
    differing = {name: each for name, each in judged.items() if each.differs}
    firsts = first_to_differ(job, dimensions, pairs, cuts, differing) if differing else {}
    findings = tuple(_mismatch(job, n, each, firsts[n]) for n, each in differing.items())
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
        (shape_of(job.inputs[name]), dimensions.batch_axis(input))
        for name, input in dimensions.inputs.items()
    )
    batch = next((shape[axis] for shape, axis in places if shape and axis is not None), 1)
    return math.prod(shape_of(output)) == batch


def _axes_along(
    dimensions: Dimensions, dim: object, inputs: Mapping[str, Value], pairs: Pairs
) -> dict[str, int]:
    """For each input that is cut, the axis."""
    followers = (s for s, tie in dimensions.ties.items() if terms_of(tie) == [dim])
    same = {dim, *(symbol for symbol in followers if symbol not in dimensions.formulas)}
    return {
        name: position
        for name, axes in dimensions.axes.items()
        if name not in pairs.values() and len(shape_of(inputs[name])) == len(axes)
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


def _mismatch(job: Job, name: str, found: Agreement, first: str) -> Finding:
    message = f"'{name}' differs between the chunks and the whole: {found}"
    advice = "look for state that is not carried, or a layer that looks ahead"
    if node := job.revision.graph.producers.get(first):
        why = f"the chunks first leave the whole at this node's '{first}'"
        return finding_at(node, "mismatch", message, explanation=why, advice=advice)
    return Finding("mismatch", message, advice=advice)
