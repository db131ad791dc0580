"""From a finding to its cause and its repair."""

from dataclasses import replace

from onnx_inspect.api.diagnosing import diagnose, node_of_cause
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect_tui.commands.navigation import go
from onnx_inspect_tui.dialogs import Choice
from onnx_inspect_tui.state import Place
from onnx_inspect_tui.workspace import Workspace


def findings_in_view(workspace: Workspace) -> list[Finding]:
    """The one under the cursor, those of the selected node, then all others."""
    state, subject = workspace.state, workspace.report.subject if workspace.report else None
    own = state.ledger.at(state.place.node) if state.place else []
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
    atlas = workspace.state.atlas
    finding = next((finding for finding in findings_in_view(workspace) if finding.causes), None)
    if not finding:
        raise InspectError("no finding names a cause")
    cause, *others = finding.causes
    if others:
        cause = await workspace.pick(
            "Causes, the likeliest first", [Choice(c, c) for c in finding.causes]
        )
    node = await workspace.read(lambda session: node_of_cause(session, finding, cause))
    if cause in atlas.main.inputs:
        go(workspace, Place(atlas.main.inputs[cause]))
    elif node and node.id in atlas.nodes:
        go(workspace, Place(atlas.nodes[node.id], cause if cause in node.inputs else None))
    else:
        raise InspectError(f"'{cause}' is not in the graph")
    workspace.say(finding.explanation or "")


async def sweep(workspace: Workspace) -> None:
    state = workspace.state
    try:
        report = await workspace.work(lambda session: diagnose(session, sweep=True))
    finally:
        state.follow()
    state.ledger = replace(state.ledger, explained=report.findings)
    workspace.focus_on(workspace.findings)
