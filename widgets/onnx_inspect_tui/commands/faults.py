"""From a finding to its cause and its repair."""

from dataclasses import replace

from onnx_inspect.api.diagnosing import diagnose, node_of_cause
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.run.debugger import Debugger
from onnx_inspect_tui.commands import stepping
from onnx_inspect_tui.commands.navigation import go
from onnx_inspect_tui.panes.results import Result
from onnx_inspect_tui.state import Place
from onnx_inspect_tui.workspace import Workspace


def findings_in_view(workspace: Workspace) -> list[Finding]:
    """The one under the cursor, else that of the selected cause or node, then all others."""
    state, subject = workspace.state, workspace.report.subject if workspace.report else None
    own = state.ledger.at(state.place.node) if state.place else []
    if state.at_cause and state.at_cause[0] in state.ledger.findings:
        own = [state.at_cause[0], *own]
    return [subject] if isinstance(subject, Finding) else [*own, *state.ledger.findings]


def go_to_finding(workspace: Workspace, finding: Finding) -> None:
    atlas = workspace.state.atlas
    if finding.node_id is not None and finding.node_id in atlas.nodes:
        go(workspace, Place(atlas.nodes[finding.node_id]))
    elif found := atlas.named(finding.node or next(iter(finding.causes), "")):
        go(workspace, Place(*found))
    else:
        raise InspectError("this finding is about the model as a whole")


async def go_to_cause(workspace: Workspace) -> None:
    """The likeliest cause or, from one, the next."""
    state, atlas = workspace.state, workspace.state.atlas
    finding = next((finding for finding in findings_in_view(workspace) if finding.causes), None)
    if not finding:
        raise InspectError("no finding names a cause")
    at = state.at_cause
    index = (at[1] + 1) % len(finding.causes) if at and at[0] == finding else 0
    cause = finding.causes[index]
    node = await workspace.read(lambda session: node_of_cause(session, finding, cause))
    if cause in atlas.main.inputs:
        go(workspace, Place(atlas.main.inputs[cause]))
    elif node and node.id in atlas.nodes:
        go(workspace, Place(atlas.nodes[node.id], cause if cause in node.inputs else None))
    else:
        raise InspectError(f"'{cause}' is not in the graph")
    state.at_cause = finding, index
    onward = (f"g goes on to {name}." for name in finding.causes[index + 1 :][:1])
    workspace.say("\n".join(filter(None, (finding.explanation, *onward))))


async def sweep(workspace: Workspace) -> None:
    state = workspace.state
    try:
        report = await workspace.work(lambda session: diagnose(session, sweep=True))
    finally:
        state.follow()
    state.ledger = replace(state.ledger, explained=report.findings)
    results = []
    for trial in report.trials:
        verdict = ("fails  ", "fault") if trial.fault else ("skipped", "")
        why = trial.fault.title if trial.fault else trial.skipped
        words = f"{trial.label}: {why}" if why else trial.label
        results.append(
            Result(("works  ", "good") if trial.works else verdict, words, trial.request)
        )
    workspace.present(
        "Sweep", "enter runs the model on one of these; ! lists the findings.", results
    )


async def run_on(workspace: Workspace, request: InputRequest) -> None:
    await workspace.work(lambda session: session.request_inputs(request))
    workspace.close_report()
    await stepping.run(workspace, Debugger.resume)


def as_result(finding: Finding) -> Result:
    return Result(
        (finding.title, "fault" if finding.is_fault else "warning"), finding.message, finding
    )
