"""The panes, the palette and the program itself."""

from dataclasses import replace
from inspect import isawaitable

from onnx_inspect.api.diagnosing import Record, Trial
from onnx_inspect.api.rewriting import Match
from onnx_inspect.api.snapshot import Breakpoint
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.present.blocks import ValueAt
from onnx_inspect_tui.action import Action
from onnx_inspect_tui.commands import faults, navigation, rewriting, stepping, values
from onnx_inspect_tui.commands.files import confirm
from onnx_inspect_tui.dialogs import Choice
from onnx_inspect_tui.node_values import ShownValue
from onnx_inspect_tui.panes.node import Attribute
from onnx_inspect_tui.panes.rewrites import HistoryPosition, PassChoice
from onnx_inspect_tui.panes.rows import Document
from onnx_inspect_tui.panes.run import Watch
from onnx_inspect_tui.state import Location
from onnx_inspect_tui.style import DARK, LIGHT
from onnx_inspect_tui.tensor.view import ViewSettings
from onnx_inspect_tui.workspace import Pane, Workspace


def move(distance: int, workspace: Workspace) -> None:
    workspace.pane.move(distance)


def turn_page(pages: int, workspace: Workspace) -> None:
    workspace.pane.move(pages * workspace.pane.page)


def move_across(distance: int, workspace: Workspace) -> None:
    workspace.pane.move_across(distance)


def next_pane(distance: int, workspace: Workspace) -> None:
    others: list[Pane] = (
        [workspace.report] if workspace.report else [workspace.node, workspace.tensor]
    )
    panes = [workspace.graph, *others, *([workspace.run] if workspace.run.count else [])]
    position = panes.index(workspace.pane) if workspace.pane in panes else 0
    workspace.focus_on(panes[(position + distance) % len(panes)])


def zoom(workspace: Workspace) -> None:
    workspace.is_zoomed = not workspace.is_zoomed


def leave(workspace: Workspace) -> None:
    """One level out of whatever has been entered."""
    state, tensor = workspace.state, workspace.tensor
    if workspace.is_zoomed:
        workspace.is_zoomed = False
    elif workspace.pane is tensor and tensor.settings.subscripts:
        tensor.set_view(ViewSettings(tensor.settings.subscripts[:-1]))
    elif workspace.report or workspace.pane is not workspace.graph:
        workspace.close_report()
    elif state.outline.folds.only is not None:
        state.fold(replace(state.outline.folds, only=None, reason=""))
        if state.location:
            state.reveal(state.location)


async def enter(workspace: Workspace) -> None:
    pane, state = workspace.pane, workspace.state
    match pane.subject if isinstance(pane, Document) else None:
        case Location() as location if pane is not workspace.node:
            navigation.go(workspace, location)
        case int() | str() | ValueAt() as subject:
            if not (found := state.locate(subject)):
                raise InspectError("that is not in this model's graph")
            navigation.go(workspace, found)
        case Finding() as finding:
            faults.go_to_finding(workspace, finding)
        case Attribute(name, weight):
            state.asked = ShownValue(name, await workspace.read(lambda session: weight.array))
            workspace.focus_on(workspace.tensor)
        case Watch(expression):
            del state.watches[expression]
        case Breakpoint() as point:
            await stepping.remove_breakpoints(workspace, [point])
        case PassChoice() as choice:
            await rewriting.apply_pass(workspace, choice)
        case Match() as match:
            await rewriting.apply_match(workspace, match)
        case HistoryPosition(index):
            await rewriting.jump(workspace, index)
        case Trial() | Record() as trial:
            await faults.run_trial(workspace, trial)
        case Action() as action:
            workspace.close_report()
            await _perform(workspace, action)
        case _ if pane is workspace.tensor and state.shown.absent is None:
            values.open_item(workspace)
        case _ if pane is workspace.graph and workspace.graph.unfold():
            pass
        case _ if pane in (workspace.graph, workspace.node, workspace.tensor):
            if pane is workspace.graph and (at := state.location) and not at.port:
                state.select(Location(at.node, next(filter(None, at.node.outputs), None)))
                await workspace.catch_up()
            await values.open_value(workspace)
            workspace.focus_on(workspace.tensor)


async def palette(workspace: Workspace) -> None:
    offered = [action for action in workspace.actions if action.applies_in(workspace.pane.id)]
    choices = [
        Choice(a, a.title, " ".join(a.key_names)) for a in offered if a.command is not palette
    ]
    await _perform(workspace, await workspace.pick("Commands", choices))


def toggle_help(workspace: Workspace) -> None:
    workspace.toggle(workspace.help)


def toggle_findings(workspace: Workspace) -> None:
    workspace.toggle(workspace.findings)


def toggle_overview(workspace: Workspace) -> None:
    workspace.toggle(workspace.overview)


def toggle_rewrites(workspace: Workspace) -> None:
    workspace.toggle(workspace.rewrites)


def copy_selected(workspace: Workspace) -> None:
    pane = workspace.pane
    if isinstance(pane, Document) and isinstance(finding := pane.subject, Finding):
        _copy(workspace, "\n".join((finding.title, *finding.details)))
    else:
        _copy(workspace, navigation.selected(workspace).node.label)


def copy_value_name(workspace: Workspace) -> None:
    _copy(workspace, workspace.state.shown.name)


def toggle_theme(workspace: Workspace) -> None:
    workspace.app.theme = (LIGHT if workspace.app.current_theme.dark else DARK).name


async def reload(workspace: Workspace) -> None:
    history = await workspace.read(lambda session: session.history)
    if not history.done:
        await _reload_afresh(workspace)
        return
    unexported = (
        "The rewrites are not exported. " if history.current is not history.exported else ""
    )
    choices = [
        Choice(None, "No"),
        Choice(rewriting.reload_and_replay, "Reload, and take the rewrites again"),
        Choice(_reload_afresh, "Yes, reload and lose the rewrites"),
    ]
    if chosen := await workspace.pick(f"{unexported}Reload?", choices):
        await chosen(workspace)


async def _reload_afresh(workspace: Workspace) -> None:
    await workspace.work(lambda session: session.reload())
    workspace.say("Reloaded. The run starts afresh.")


async def leave_program(workspace: Workspace) -> None:
    if workspace.state.snapshot.is_unexported:
        question = "The rewrites are not exported. Quit anyway?"
        await confirm(workspace, question, "quit and lose them", "E exports the model.")
    workspace.app.exit()


async def _perform(workspace: Workspace, action: Action) -> None:
    if isawaitable(pending := action.command(workspace)):
        await pending


def _copy(workspace: Workspace, text: str) -> None:
    workspace.app.copy_to_clipboard(text)
    workspace.say(f"Copied {text}")
