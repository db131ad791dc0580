"""All the findings of one run, with their causes."""

from collections.abc import Iterable
from dataclasses import replace

from onnx_inspect.analysis.diagnose.advice import advised
from onnx_inspect.analysis.diagnose.case import Case
from onnx_inspect.analysis.diagnose.causes import leads_of
from onnx_inspect.analysis.diagnose.declared import shape_cases
from onnx_inspect.analysis.diagnose.suspicious import output_cases, training_cases
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.source import source_of
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.run.masks import is_discarded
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
        advised(debugger, case, feed) if case.trails or place < _MOST_TRACED else case.finding
        for place, case in enumerate(investigate(debugger))
    ]
    return faults_first((*sourced(debugger.job.revision, found), *(feed.findings if feed else ())))


def sourced(revision: Revision, found: list[Finding]) -> list[Finding]:
    wanted = {finding.node_id for finding in found}
    nodes = revision.nodes() if found else ()
    sources: dict[int | None, str | None]
    sources = {node.id: source_of(node) for node in nodes if node.id in wanted}
    return [replace(f, source=f.source or sources.get(f.node_id)) for f in found]


def investigate(debugger: Debugger) -> list[Case]:
    """What breaks the rules comes first, and then what the run met, in the order that it did."""
    static = check_validity(debugger.job.revision)
    met = _met(debugger, {f.node_id for f in static if f.is_fault})
    shapes = shape_cases(debugger)
    faults = [case for case in met if case.finding.is_fault]

    def turn(case: Case) -> int:
        """A wrong shape goes before a fault only if it led to that fault."""
        number = case.step.number if case.step else 0
        is_aside = case.finding.kind == "shape" and not _leads_to(case, faults)
        return number + is_aside * (len(debugger.tape) + 1)

    cases = [*sorted([*met, *shapes], key=turn), *training_cases(debugger)]
    if debugger.current is None:
        cases += output_cases(debugger)
    if any(case.finding.is_fault for case in shapes):  # The checker only says the same again.
        static = tuple(finding for finding in static if finding.is_fault)
    return sorted([*map(Case, static), *cases], key=lambda case: not case.finding.is_fault)


def _leads_to(shape: Case, faults: list[Case]) -> bool:
    is_stale = shape.finding.code == "stale declaration"
    return not is_stale and any(fault.follows_from(shape) for fault in faults)


def _met(debugger: Debugger, invalid: set[int | None]) -> list[Case]:
    """The findings that steps made themselves, once for each node and kind."""
    cases: dict[tuple[int, str, str], Case] = {}
    traced = 0
    for step in debugger.noted:
        for finding in step.findings:
            key = (step.node.id, finding.kind, finding.severity)
            is_known = step.node.id in invalid and finding.kind == "invalid"
            if key in cases or is_known or _is_harmless(debugger, step, finding):
                continue
            cases[key] = Case(finding, step)
            if finding.is_fault and (traced < _MOST_TRACED or step is debugger.machine.failure):
                traced += 1
                cases[key] = cases[key].traced(debugger, leads_of(debugger, step, finding))
    return _once_each(cases.values())


def _once_each(cases: Iterable[Case]) -> list[Case]:
    """Many nodes can give the very same warning, as when their operator has no kernel here."""
    groups: dict[object, list[Case]] = {}
    for place, case in enumerate(cases):
        groups.setdefault(place if case.finding.is_fault else case.finding.message, []).append(case)
    return [first.and_more(len(others)) for first, *others in groups.values()]


def _is_harmless(debugger: Debugger, step: Step, finding: Finding) -> bool:
    """A breakpoint can stop where a mask is made, or cast and dropped, but it is no news."""
    if finding.kind == "suspicious" and step.node.op == "Cast":
        is_infinite = not all_finite(debugger.read(step.inputs[0]))
        return is_infinite and is_discarded(step.scope, step.node.inputs[0])
    return finding.kind == "non-finite" and not finding.is_fault and step.node.op != "Softmax"


def node_of_cause(debugger: Debugger, finding: Finding, cause: str) -> Node | None:
    """Names may repeat and weights be shared, so a node on the finding's own trail comes first."""
    cases = [case for case in investigate(debugger) if case.finding.node_id == finding.node_id]
    steps = {step for case in cases for trail in case.trails for step in trail.steps}
    steps.update(case.step for case in cases if case.step)
    nodes = [step.node for step in sorted(steps, key=lambda step: step.number)]
    nodes += debugger.job.revision.nodes()
    named = (node for node in nodes if node.label == cause)
    readers = (node for node in nodes if cause in node.inputs)
    return next(named, None) or next(readers, None)
