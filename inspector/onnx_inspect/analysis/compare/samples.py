"""Many samples against onnxruntime: the outputs of all, and every node of the worst."""

from collections.abc import Callable
from dataclasses import replace

from onnx_inspect.analysis.changed_answers import Changes, changed_answers, merged
from onnx_inspect.analysis.compare.report import CompareReport
from onnx_inspect.analysis.worst_samples import ComparedSamples, WorstSamples
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.answers.reader import AnswerReader
from onnx_inspect.inputs.data.dataset import Dataset, Record
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import Policy
from onnx_inspect.progress import shown_as
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.runtime.client import OPTIMIZED, ModelFailure, Runtime
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.tensors.values import Values
from onnx_inspect.text import counted, listed

_MOST_INSPECTED = 4


def compare_samples(
    data: Dataset,
    job_of: Callable[[Record], Job],
    inspect: Callable[[Record], CompareReport],
    runtime: Runtime,
    reader: AnswerReader,
    policy: Policy,
) -> CompareReport:
    """`inspect` compares one sample node by node. The first goes first, and sets the timeout."""
    shown = next(data.read())
    report = inspect(shown)
    if not any(output.optimized for output in report.outputs):
        note = f"The comparison ended at the first {data.noun}, {shown.label}."
        return replace(report, notes=(*report.notes, note))
    is_random = any(row.status == "random" for row in report.nodes.values())
    model, worst = runtime.stage(reader.revision), WorstSamples(_MOST_INSPECTED)
    answers: Changes = {}
    suspects = 0
    for done, record in enumerate(data):
        job = job_of(record)
        with shown_as("Samples", done, data.count):
            ours, theirs, has_faults = _outputs(job, runtime, model)
        found = [judge(ours[name], theirs[name], policy) for name in ours.keys() & theirs.keys()]
        differs = any(each.differs for each in found)
        apart = max((each.difference.relative for each in found), default=0.0)
        worst.add(record, (has_faults, differs, apart))
        suspects += has_faults or differs
        if not is_random:  # The two sides draw other numbers.
            answers = merged(answers, changed_answers(reader, job, ours, theirs), record)
    inspected = [shown.label]
    for record in worst.records[: max(suspects, 1)]:
        if record.label not in inspected and not report.faults:
            closer = inspect(record)
            if closer.faults or record is worst.records[0]:
                report, shown = closer, record
            inspected.append(record.label)
    findings = (
        replace(f, message=f"{f.message}; in {shown.label}") if f.is_fault else f
        for f in report.findings
    )
    extent = counted(data.count, data.noun)
    note = f"Outputs were compared in {extent}, and every node in {listed(inspected)}."
    return replace(
        report,
        findings=faults_first((*findings, *_confident(answers), *data.findings)),
        answers=answers,
        samples=ComparedSamples(data.count, shown, data.noun),
        notes=(*report.notes, note),
    )


def _outputs(job: Job, runtime: Runtime, model: Staged) -> tuple[Values, Values, bool]:
    """Ours and onnxruntime's, as its users run it; and whether either run went wrong."""
    machine = run_job(job, "Running")
    if machine.failure:
        return {}, {}, True
    try:
        theirs = runtime.run(model, job.inputs, OPTIMIZED, keep=True).values
    except ModelFailure:
        return {}, {}, True
    has_faults = any(finding.is_fault for step in machine.noted for finding in step.findings)
    return machine.read_all(job.revision.graph.output_names), theirs, has_faults


def _confident(answers: Changes) -> list[Finding]:
    """Whether a side is wrong is for the nodes to say, so these are warnings."""
    return [
        Finding("suspicious", f"onnxruntime changes {change.confident_text(name)}", "warning")
        for name, change in answers.items()
        if change.shift.confident
    ]
