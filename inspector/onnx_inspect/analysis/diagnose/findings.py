"""All the findings of one run, with their causes."""

from collections.abc import Iterable
from dataclasses import replace

from onnx_inspect.analysis.diagnose.advice import advised
from onnx_inspect.analysis.diagnose.causes import suspect_quantities
from onnx_inspect.analysis.diagnose.declared_shapes import diagnose_shapes
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.analysis.diagnose.frozen.signs import diagnose_frozen
from onnx_inspect.analysis.diagnose.suspicious import diagnose_outputs, diagnose_training
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.source_lines import source_of
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.run.non_finite.masks import is_discarded
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.finite import all_finite

# Later faults mostly follow from the first ones, so they are listed without a search.
_MOST_TRACED = 10


def diagnose(subject: Job | Debugger, feed: Feed | None = None) -> Report:
    """Run to the end or the failure. Pass a debugger to keep the record of the run."""
    debugger = subject if isinstance(subject, Debugger) else Debugger(subject)
    run_through(debugger)
    return Report(explain(debugger, feed))


def run_through(debugger: Debugger) -> None:
    breakpoints, debugger.breakpoints = debugger.breakpoints, []
    try:
        debugger.resume(through_faults=True)
    finally:
        debugger.breakpoints = breakpoints


def explain(debugger: Debugger, feed: Feed | None = None) -> tuple[Finding, ...]:
    """The findings up to the cursor, the root fault first. Nothing further runs.

    With the feed, a fault that may come from a generated input says so.
    """
    found = [
        advised(debugger, diagnosis, feed)
        if diagnosis.backtraces or place < _MOST_TRACED
        else diagnosis.finding
        for place, diagnosis in enumerate(diagnoses_of(debugger))
    ]
    return faults_first((*sourced(debugger.job.revision, found), *(feed.findings if feed else ())))


def sourced(revision: Revision, found: list[Finding]) -> list[Finding]:
    wanted = {finding.node_id for finding in found}
    nodes = revision.nodes() if found else ()
    sources: dict[int | None, str | None]
    sources = {node.id: source_of(node) for node in nodes if node.id in wanted}
    return [replace(f, source=f.source or sources.get(f.node_id)) for f in found]


def diagnoses_of(debugger: Debugger) -> list[Diagnosis]:
    """What breaks the rules comes first, and then what the run met, in the order that it did."""
    static = check_validity(debugger.job.revision)
    met = _met(debugger, {f.node_id for f in static if f.is_fault})
    shapes = diagnose_shapes(debugger)
    faults = [diagnosis for diagnosis in met if diagnosis.finding.is_fault]

    def turn(diagnosis: Diagnosis) -> int:
        """A wrong shape goes before a fault only if it led to that fault."""
        number = diagnosis.step.number if diagnosis.step else 0
        is_aside = diagnosis.finding.kind == "shape" and not _leads_to(diagnosis, faults)
        return number + is_aside * (len(debugger.tape) + 1)

    diagnoses = [*sorted([*met, *shapes], key=turn), *diagnose_training(debugger)]
    if debugger.current is None:
        diagnoses += diagnose_outputs(debugger)
        # After a fault, sizes are wrong for a reason that is already told.
        if not any(f.is_fault for f in (*static, *(each.finding for each in diagnoses))):
            diagnoses += diagnose_frozen(debugger)
    if any(
        diagnosis.finding.is_fault for diagnosis in shapes
    ):  # The checker only says the same again.
        static = tuple(finding for finding in static if finding.is_fault)
    return sorted(
        [*map(Diagnosis, static), *diagnoses], key=lambda diagnosis: not diagnosis.finding.is_fault
    )


def _leads_to(shape: Diagnosis, faults: list[Diagnosis]) -> bool:
    is_stale = shape.finding.code == "stale declaration"
    return not is_stale and any(fault.follows_from(shape) for fault in faults)


def _met(debugger: Debugger, invalid: set[int | None]) -> list[Diagnosis]:
    """The findings that steps made themselves, once for each node and kind."""
    diagnoses: dict[tuple[int, str, str], Diagnosis] = {}
    traced = 0
    for step in debugger.noted:
        for finding in step.findings:
            key = (step.owner.node.id, finding.kind, finding.severity)
            is_known = step.node.id in invalid and finding.kind == "invalid"
            if key in diagnoses or is_known or _is_harmless(debugger, step, finding):
                continue
            diagnoses[key] = Diagnosis(finding, step)
            if finding.is_fault and (traced < _MOST_TRACED or step is debugger.machine.failure):
                traced += 1
                diagnoses[key] = diagnoses[key].traced(
                    debugger, suspect_quantities(debugger, step, finding)
                )
    return _once_each(diagnoses.values())


def _once_each(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    """Many nodes can give the very same warning, as when their operator has no kernel here."""
    groups: dict[object, list[Diagnosis]] = {}
    for place, diagnosis in enumerate(diagnoses):
        groups.setdefault(
            place if diagnosis.finding.is_fault else diagnosis.finding.message, []
        ).append(diagnosis)
    return [first.and_more(len(others)) for first, *others in groups.values()]


def _is_harmless(debugger: Debugger, step: Step, finding: Finding) -> bool:
    """A breakpoint can stop where a mask is made, or cast and dropped, but it is no news."""
    if finding.kind == "suspicious" and step.node.op == "Cast":
        is_infinite = not all_finite(debugger.read(step.inputs[0]))
        return is_infinite and is_discarded(step.scope, step.node.inputs[0])
    is_news = finding.is_fault or finding.code == "thrown away" or step.node.op == "Softmax"
    return finding.kind == "non-finite" and not is_news


def node_of_cause(debugger: Debugger, finding: Finding, cause: str) -> Node | None:
    """Names may repeat and weights be shared, so nodes on the finding's backtrace come first."""
    diagnoses = [
        diagnosis
        for diagnosis in diagnoses_of(debugger)
        if diagnosis.finding.node_id == finding.node_id
    ]
    steps = {
        step
        for diagnosis in diagnoses
        for backtrace in diagnosis.backtraces
        for step in backtrace.steps
    }
    steps.update(diagnosis.step for diagnosis in diagnoses if diagnosis.step)
    nodes = [step.node for step in sorted(steps, key=lambda step: step.number)]
    nodes += debugger.job.revision.nodes()
    named = (node for node in nodes if node.label == cause)
    readers = (node for node in nodes if cause in node.inputs)
    return next(named, None) or next(readers, None)
