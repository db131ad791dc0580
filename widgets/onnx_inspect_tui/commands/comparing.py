"""Setting the run against another."""

from dataclasses import replace

from onnx_inspect.api.comparing import compare, providers
from onnx_inspect_tui.comparison import Comparison, with_runtime
from onnx_inspect_tui.dialogs import Choice
from onnx_inspect_tui.workspace import Workspace


async def compare_with(workspace: Workspace) -> None:
    names = await workspace.read(lambda session: providers())
    provider = await workspace.pick(
        "Compare with", [Choice(n, f"onnxruntime on {n}") for n in names]
    )
    report = await workspace.work(lambda session: compare(session, provider=provider))
    _show(workspace, with_runtime(report))


def _show(workspace: Workspace, comparison: Comparison) -> None:
    state = workspace.state
    state.comparison, state.ledger = comparison, replace(state.ledger, compared=comparison.findings)
    workspace.focus_on(workspace.compare)
