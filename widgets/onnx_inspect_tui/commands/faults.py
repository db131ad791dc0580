"""From a finding to its cause and its repair."""

from dataclasses import replace

from onnx_inspect.api.diagnosing import Record, Trial, diagnose, node_of_cause
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.present.blocks import Findings
from onnx_inspect.present.run import describe_run
from onnx_inspect.session import Session
from onnx_inspect_tui.commands import stepping
from onnx_inspect_tui.commands.navigation import go
from onnx_inspect_tui.state import Location
from onnx_inspect_tui.workspace import Workspace


def findings_in_view(workspace: Workspace) -> list[Finding]:
    """The one under the cursor, else that of the selected cause or node, then all others."""
    state, subject = workspace.state, workspace.report.subject if workspace.report else None
    own = state.findings.at(state.location.node) if state.location else []
    if state.at_cause and state.at_cause[0] in state.findings.merged:
        own = [state.at_cause[0], *own]
    return [subject] if isinstance(subject, Finding) else [*own, *state.findings.merged]


def go_to_finding(workspace: Workspace, finding: Finding) -> None:
    graph_index = workspace.state.graph_index
    if finding.node_id is not None and finding.node_id in graph_index.nodes:
        go(workspace, Location(graph_index.nodes[finding.node_id]))
    elif found := graph_index.named(finding.node or next(iter(finding.causes), "")):
        go(workspace, Location(*found))
    else:
        raise InspectError("this finding is about the model as a whole")


async def go_to_cause(workspace: Workspace) -> None:
    """The likeliest cause or, from one, the next."""
    state, graph_index = workspace.state, workspace.state.graph_index
    finding = next((finding for finding in findings_in_view(workspace) if finding.causes), None)
    if not finding:
        raise InspectError("no finding names a cause")
    at = state.at_cause
    index = (at[1] + 1) % len(finding.causes) if at and at[0] == finding else 0
    cause = finding.causes[index]
    node = await workspace.read(lambda session: node_of_cause(session, finding, cause))
    if cause in graph_index.main.inputs:
        go(workspace, Location(graph_index.main.inputs[cause]))
    elif node and node.id in graph_index.nodes:
        go(workspace, Location(graph_index.nodes[node.id], cause if cause in node.inputs else None))
    else:
        raise InspectError(f"'{cause}' is not in the graph")
    state.at_cause = finding, index
    onward = (f"g goes on to {name}." for name in finding.causes[index + 1 :][:1])
    workspace.say("\n".join(filter(None, (finding.explanation, *onward))))


async def sweep(workspace: Workspace) -> None:
    await _diagnose(workspace, "Sweep", "trial", sweep=True)


async def run_samples(workspace: Workspace) -> None:
    await _diagnose(workspace, "Samples", "sample", sweep=False)


async def _diagnose(workspace: Workspace, title: str, row: str, *, sweep: bool) -> None:
    state = workspace.state
    try:
        report = await workspace.work(lambda session: diagnose(session, sweep=sweep))
    finally:
        state.follow()
    state.findings = replace(state.findings, explained=report.findings)
    # The findings have their own pane, and here would push the trials out of sight.
    blocks = (block for block in describe_run(report) if not isinstance(block, Findings))
    workspace.show_results(title, blocks, f"enter runs a {row} · ! lists the findings")


async def run_trial(workspace: Workspace, trial: Trial | Record) -> None:
    await workspace.work(lambda session: session.request_inputs(trial.request))
    workspace.close_report()
    await stepping.run(workspace, Session.resume)
