"""Comparing two models: their structure, then their outputs, on as many inputs as it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile

from onnx_inspect.analysis.two_models import inputs_outputs
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.idle import IdleChanges
from onnx_inspect.analysis.two_models.outputs import Runs
from onnx_inspect.analysis.two_models.paired_values import PairedValues
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.analysis.two_models.samples import PairedData, over_samples
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import faults_first
from onnx_inspect.inputs.answers.reader import AnswerReader
from onnx_inspect.inputs.draws import at_thresholds, flipped, padded, redrawn
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.samples import OtherSamples, Sample
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.ops.precision import lower_precision
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import describe
from onnx_inspect.text import counted, listed

# One draw can leave a channel at zero. More are made only while a change is known to be idle.
_FEWEST_DRAWS, _MOST_DRAWS = 3, 21


def compare(
    first: Job,
    second: Job,
    inputs: Mapping[str, str],
    tolerance: Tolerance,
    current: Sample,
    reader: AnswerReader,
    data: PairedData | None = None,
) -> ModelsReport:
    """`inputs` gives, for the second model's inputs, those of the first with the same values."""
    ours, theirs = first.revision.graph, second.revision.graph
    diff = ModelDiff(first.revision, second.revision, inputs)
    outputs = inputs_outputs.pair_outputs(ours, theirs, diff.twins)
    if not outputs:
        raise InspectError(
            f"the models have no output in common: the first gives "
            f"{listed(map(repr, ours.output_names), 4) or 'none'}, and the second "
            f"{listed(map(repr, theirs.output_names), 4) or 'none'}"
        )
    required = [[info.name for info in graph.required_inputs] for graph in (ours, theirs)]
    unpaired = (
        *inputs_outputs.unpaired("input", required[0], required[1], inputs),
        *inputs_outputs.unpaired("output", ours.output_names, theirs.output_names, outputs),
    )
    notes = (*inputs_outputs.renamed("inputs", inputs), *inputs_outputs.renamed("outputs", outputs))
    if (before := first.revision.opsets.get("")) != (after := second.revision.opsets.get("")):
        notes += (f"the opset was {before}, and is {after}",)
    report = _Trials(first, second, diff, inputs, outputs, tolerance, current, reader).report(data)
    if report.faults:
        notes += tuple(inputs_outputs.swapped(outputs, diff.twins))
    return replace(
        report,
        findings=faults_first((*report.findings, *unpaired)),
        same_nodes=diff.same,
        nodes=tuple(diff.changes),
        weights=tuple(diff.weights.values()),
        notes=(*report.notes, *notes),
    )


class _Trials:
    def __init__(
        self,
        first: Job,
        second: Job,
        diff: ModelDiff,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        tolerance: Tolerance,
        current: Sample,
        reader: AnswerReader,
    ) -> None:
        self._first, self._second, self._current = first, second, current
        self._diff, self._inputs = diff, inputs
        self._runs = partial(
            Runs, diff=diff, inputs=inputs, outputs=outputs, tolerance=tolerance, reader=reader
        )
        self._values = partial(PairedValues, diff=diff, outputs=outputs)

    def report(self, data: PairedData | None) -> ModelsReport:
        """That of the data or the present inputs, unless other inputs show a fault."""
        is_coarse = lower_precision(self._first.revision, self._second.revision)
        idle = IdleChanges(self._diff, of_one_precision=not is_coarse)
        if data:
            report = over_samples(data, self._runs, idle)
        else:
            runs = self._runs(self._first, self._second)
            report = replace(runs.report(), values=self._values(self._first, self._second))
        if report.faults or not report.outputs or not self._diff.changes:
            return report
        if not data:
            idle.see(runs.first, runs.second)
        tried = 0
        for sample in self._samples(report, idle):
            if not (jobs := self._jobs(sample)):
                continue
            runs = self._runs(*jobs, without_padding=True)
            trial = runs.report()
            if trial.faults:
                if data:
                    trial = replace(trial, answers=report.answers, samples=report.samples)
                return _found_with(replace(trial, values=self._values(*jobs)), sample.label)
            if trial.outputs and not trial.unchecked:
                idle.see(runs.first, runs.second)
                report, tried = replace(report, unchecked=None), tried + 1
        notes = (f"the outputs agree on {counted(tried, 'other set')} of inputs too",)
        unchecked = report.unchecked or (str(idle) if idle else None)
        return replace(report, unchecked=unchecked, notes=report.notes + notes * bool(tried))

    def _samples(self, report: ModelsReport, idle: IdleChanges) -> Iterator[Sample]:
        revision, current = self._first.revision, self._current
        yield from flipped(current)
        yield from takewhile(lambda _: idle, at_thresholds(revision, current))
        if report.precision:  # A quantizer's ranges fit only real inputs.
            return
        yield from padded(revision, current)
        draws = islice(redrawn(revision, current), _MOST_DRAWS)
        if current.feed.generated or all(pair.status == "equal" for pair in report.outputs):
            yield from islice(draws, _FEWEST_DRAWS)
        sizes = OtherSamples(revision, current).together() if idle.nodes else ()
        yield from takewhile(lambda _: idle, chain(sizes, draws))

    def _jobs(self, sample: Sample) -> tuple[Job, Job] | None:
        """None if the second model cannot take the values. It may have frozen an input it lacks."""
        first, values = self._first, dict(sample.feed.values)
        for name in first.inputs.keys() - set(self._inputs.values()):
            if name in values and describe(values[name]) == describe(first.inputs[name]):
                values[name] = first.inputs[name]
        paired = inputs_outputs.renamed_feed(Feed(values, dims=sample.feed.dims), self._inputs)
        second = make_feed(self._second.revision, self._current.request, paired)
        if not paired.values.keys().isdisjoint(second.generated):
            return None
        return replace(first, inputs=values), replace(self._second, inputs=second.values)


def _found_with(report: ModelsReport, label: str) -> ModelsReport:
    fault, *others = report.findings
    fault = replace(fault, message=f"with {label}, {fault.message}")
    note = f"the outputs agree on the first inputs; the figures are those with {label}"
    return replace(report, findings=(fault, *others), notes=(*report.notes, note))
