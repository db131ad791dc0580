"""Moving the run, and its breakpoints."""

from collections.abc import Callable
from dataclasses import replace

from onnx_inspect.api.diagnosing import explain
from onnx_inspect.api.snapshot import Breakpoint
from onnx_inspect.api.stepping import backward, forward
from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.session import Session
from onnx_inspect_tui.completion import Names
from onnx_inspect_tui.dialogs import Choice, Field, Form
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.workspace import Workspace


async def run(workspace: Workspace, move: Callable[[Session], object]) -> None:
    """Move the run, select where it stops, and explain what it has met."""
    state = workspace.state
    try:
        await workspace.work(move)
    finally:
        state.follow()
    stop = state.snapshot.stop
    if stop.finding and workspace.report:
        workspace.close_report()
    if stop.reason in ("fault", "finished"):
        await workspace.catch_up()
        explained = await workspace.read(explain)
        state.findings = replace(state.findings, explained=explained)
    if stop.reason == "finished" and (found := state.findings.merged):
        workspace.say(f"{found[0].title}. ! lists the findings.", is_error=found[0].is_fault)


async def step_over(workspace: Workspace) -> None:
    hidden = workspace.state.outline.hidden
    await run(workspace, lambda session: forward(session, Session.step_over, hidden))


async def step_into(workspace: Workspace) -> None:
    hidden = workspace.state.outline.hidden
    await run(workspace, lambda session: forward(session, Session.step, hidden))


async def step_out(workspace: Workspace) -> None:
    if not workspace.state.snapshot.stack:
        raise InspectError("the run is not inside an If, a Loop, a Scan or a function")
    await run(workspace, Session.step_out)


async def back_over(workspace: Workspace) -> None:
    hidden = workspace.state.outline.hidden
    await run(workspace, lambda session: backward(session, Session.back_over, hidden))


async def back_into(workspace: Workspace) -> None:
    hidden = workspace.state.outline.hidden
    await run(workspace, lambda session: backward(session, Session.back, hidden))


async def resume(workspace: Workspace) -> None:
    await run(workspace, Session.resume)


async def resume_through_faults(workspace: Workspace) -> None:
    await run(workspace, lambda session: session.resume(through_faults=True))


async def run_to_selected(workspace: Workspace) -> None:
    node = selected_operator(workspace)
    await run(workspace, lambda session: session.debugger.run_to(node))


async def restart(workspace: Workspace) -> None:
    await run(workspace, Session.restart)


async def toggle_breakpoint(workspace: Workspace) -> None:
    node = selected_operator(workspace)
    if present := workspace.state.breakpoints_at(node):
        await remove_breakpoints(workspace, present)
    else:
        await _add(workspace, Breakpoint(node=node.label, node_id=node.id))


async def edit_breakpoints(workspace: Workspace) -> None:
    state = workspace.state
    node = (
        state.location.node
        if state.location and not is_input_or_output(state.location.node)
        else None
    )
    suggested = [Breakpoint(non_finite=True), *([Breakpoint(op=node.op)] if node else [])]
    present = state.snapshot.breakpoints
    choices: list[Choice[Breakpoint | None]] = [
        Choice(None, "Break on a name pattern, an iteration or a condition…"),
        *(Choice(point, f"Break on {point}") for point in suggested if point not in present),
        *(Choice(point, f"Remove {point}") for point in present),
    ]
    point = await workspace.pick("Breakpoints", choices)
    if point is None:
        await _ask_for_breakpoint(workspace, node)
    elif point in present:
        await remove_breakpoints(workspace, [point])
    else:
        await _add(workspace, point)


async def remove_breakpoints(workspace: Workspace, points: list[Breakpoint]) -> None:
    def remove(session: Session) -> None:
        session.breakpoints[:] = [point for point in session.breakpoints if point not in points]

    await workspace.work(remove)


def selected_operator(workspace: Workspace) -> Node:
    location = workspace.state.location
    if not location or is_input_or_output(location.node):
        raise InspectError("select a node first; an input or an output is none")
    return location.node


async def _ask_for_breakpoint(workspace: Workspace, node: Node | None) -> None:
    nodes = workspace.state.graph_index.nodes.values()
    operators = [each for each in nodes if not is_input_or_output(each)]
    labels, ops = Names(n.label for n in operators), Names(n.op for n in operators)
    fields = {
        "Node name or pattern": Field(
            example=node.label if node else "/encoder/*", completes=labels
        ),
        "Op type": Field(example="MatMul", completes=ops),
        "Iteration": Field(example="3"),
        "Condition on the outputs, where y is the first": Field(example="abs(y) > 1e4"),
    }
    form = Form("Break where all of these hold", fields, "tab moves on. Empty fields do not count.")

    async def accept() -> None:
        name, op, iteration, condition = form.answers
        if not any(form.answers):
            raise InspectError("fill in at least one field")
        if iteration and not iteration.isdecimal():
            raise InspectError(f"the iteration '{iteration}' is not a number from 0 up")
        is_exact = any(node.label == name for node in nodes)
        point = Breakpoint(
            node=name if is_exact else None,
            pattern=None if is_exact else name or None,
            op=op or None,
            iteration=int(iteration) if iteration else None,
            condition=condition or None,
        )
        await _add(workspace, point)

    await workspace.converse(form, accept)


async def _add(workspace: Workspace, point: Breakpoint) -> None:
    await workspace.work(lambda session: session.breakpoints.append(point))
