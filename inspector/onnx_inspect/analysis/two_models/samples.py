"""Two models over many samples: how their answers differ in all, and the report of the worst."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from onnx_inspect.analysis.changed_answers import Changes, merged
from onnx_inspect.analysis.two_models.idle import IdleChanges
from onnx_inspect.analysis.two_models.layer_effects import ranked_by_effect
from onnx_inspect.analysis.two_models.outputs import Runs
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.analysis.worst_samples import ComparedSamples, WorstSamples
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.data.dataset import Dataset, Record
from onnx_inspect.numerics.answers import total
from onnx_inspect.progress import shown_as
from onnx_inspect.run.job import Job
from onnx_inspect.text import counted

# These samples rank the layers first, since they hold most of the divergence.
_MOST_RANKED = 32


@dataclass(frozen=True)
class PairedData:
    dataset: Dataset
    jobs_of: Callable[[Record], tuple[Job, Job]]


def over_samples(
    data: PairedData, run: Callable[[Job, Job], Runs], idle: IdleChanges
) -> ModelsReport:
    """One sample is held at a time. `idle` sees them all."""
    dataset, worst = data.dataset, WorstSamples(_MOST_RANKED)
    answers: Changes = {}
    faulty, blank, first_blank = 0, 0, ""
    for done, record in enumerate(dataset):
        with shown_as("Samples", done, dataset.count):
            runs = run(*data.jobs_of(record))
            found = runs.report(layers=[])
            if found.outputs and idle:
                idle.see(runs.first, runs.second)
        answers = merged(answers, found.answers, record)
        faulty += bool(found.faults)
        if found.unchecked:
            blank, first_blank = blank + 1, first_blank or f"{record.label}: {found.unchecked}"
        worst.add(record, _badness(found))
        is_coarse = bool(runs.precision)
        del runs
    labels = {record.label for record in worst.records}
    others = (record for record in dataset if record.label not in labels)
    records = chain(worst.records, others) if is_coarse else ()
    each = (run(*data.jobs_of(record)) for record in records)
    layers = ranked_by_effect(runs for runs in each if not runs.has_failed)
    record = worst.records[0]
    report = run(*data.jobs_of(record)).report(layers, answers)
    more = f" and {counted(faulty - 1, f'more {dataset.noun}')}" if faulty > 1 else ""
    findings = [
        replace(f, message=f"{f.message}; in {record.label}{more}")
        if f.is_fault and f.code != "changed answers"
        else f
        for f in report.findings
    ]
    if blank:
        message = (
            f"{blank:,} of {counted(dataset.count, dataset.noun)} went unchecked, as {first_blank}"
        )
        findings.append(Finding("suspicious", message, "warning"))
    return replace(
        report,
        findings=faults_first((*findings, *dataset.findings)),
        answers=answers,
        samples=ComparedSamples(dataset.count, record, dataset.noun),
    )


def _badness(report: ModelsReport) -> tuple[float, ...]:
    moved = total(change.shift for change in report.answers.values()).mean
    apart = max((output.difference.relative for output in report.outputs), default=0.0)
    # Where one model fails there are no outputs, and nothing is worse than that.
    fails = bool(report.faults) and not report.outputs
    return fails, bool(report.faults), not report.unchecked, moved, apart
