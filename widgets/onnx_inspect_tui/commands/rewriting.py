"""Passes, the history, recipes and export."""

from collections.abc import Callable
from pathlib import Path

from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.save import note_on_leftovers
from onnx_inspect.rewrite.engine.result import Match
from onnx_inspect.rewrite.history import Entry
from onnx_inspect.rewrite.steps import RewriteReport, standing_failures
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.session import Session
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.commands import faults, navigation, stepping
from onnx_inspect_tui.commands.files import as_path, ask_target, beside_model, confirm
from onnx_inspect_tui.dialogs import Field
from onnx_inspect_tui.panes.results import Result
from onnx_inspect_tui.panes.rewrites import Offer
from onnx_inspect_tui.state import Place
from onnx_inspect_tui.workspace import Workspace


async def take_step(workspace: Workspace, step: Callable[[Session], Entry]) -> Entry:
    """Change the model, and say what the check found."""
    snapshot = workspace.state.snapshot
    before = snapshot.history[snapshot.position].nodes
    entry = await workspace.work(step)
    if not (check := entry.check):
        reason = next((f": {miss.reason}" for miss in entry.declined), "")
        raise InspectError(f"{entry.title} matches nothing{reason}")
    sizes = f"{counted(before, 'node')} to {entry.nodes:,}"
    if entry.nodes != workspace.state.atlas.node_count:
        sizes += ", besides Constants"
    detail = f"{check.failure.message}. u undoes it." if check.failure else check.summary
    workspace.say(
        f"{entry.title}: {sizes}; {check.verdict}, {detail}", is_error=bool(check.failure)
    )
    return entry


async def apply_pass(workspace: Workspace, offer: Offer) -> None:
    async def apply(name: str) -> None:
        await take_step(workspace, lambda session: rewriting.apply_passes(session, name).end)

    if offer.argument:
        title = f"{offer.name}: {offer.argument.lower()}"
        await workspace.ask(title, lambda text: apply(f"{offer.name}={text}"), Field())
    else:
        await apply(offer.name)


async def apply_match(workspace: Workspace, match: Match) -> None:
    if match.reason:
        raise InspectError(f"{match.rule} declines: {match.reason}")
    await take_step(workspace, lambda session: rewriting.apply_match(session, match))


def go_to_match(workspace: Workspace) -> None:
    match, atlas = workspace.rewrites.subject, workspace.state.atlas
    if not isinstance(match, Match) or not (found := atlas.named(match.label)):
        raise InspectError("open a pass with →, and choose one of its matches")
    navigation.go(workspace, Place(*found))


async def fix(workspace: Workspace) -> None:
    name = next(filter(None, (f.fix for f in faults.findings_in_view(workspace))), None)
    if not name:
        raise InspectError("no finding names a rewrite that mends it")
    entry = await take_step(workspace, lambda session: rewriting.apply_passes(session, name).end)
    if entry.check and not entry.check.failure:
        workspace.close_report()
        await stepping.run(workspace, Debugger.resume)


async def undo(workspace: Workspace) -> None:
    await _travel(workspace, rewriting.undo)


async def redo(workspace: Workspace) -> None:
    await _travel(workspace, rewriting.redo)


async def jump(workspace: Workspace, position: int) -> None:
    await _travel(workspace, lambda session: rewriting.jump(session, position))


async def export(workspace: Workspace) -> None:
    workspace.state.snapshot.job.revision.check_files()
    if failures := await workspace.read(lambda session: standing_failures(session.history)):
        await confirm(workspace, "A step failed its check", "export anyway", failures[0].message)

    async def write(path: Path, overwrite: bool) -> tuple[Path, ...]:
        return await workspace.work(
            lambda session: rewriting.export(session, path, force=True, overwrite=overwrite)
        )

    suggestion = beside_model(workspace, ".rewritten.onnx")
    written = await ask_target(workspace, "Export the model to", suggestion, write)
    workspace.say(f"Exported {listed(written)}\n{note_on_leftovers(written)}")


async def save_recipe(workspace: Workspace) -> None:
    async def write(path: Path, overwrite: bool) -> None:
        await workspace.read(lambda s: rewriting.save_recipe(s, path, overwrite=overwrite))
        workspace.say(f"Saved {path}. Replay it here, or with rewrite --recipe.")

    suggestion = beside_model(workspace, ".recipe.json")
    await ask_target(workspace, "Save the history as a recipe", suggestion, write)


async def replay_recipe(workspace: Workspace) -> None:
    report = await workspace.ask(
        "Replay the recipe",
        lambda text: workspace.work(lambda s: rewriting.replay_recipe(s, as_path(text))),
        Field(beside_model(workspace, ".recipe.json"), is_suggestion=True),
    )
    _present(workspace, "Recipe", report)


async def reload_and_replay(workspace: Workspace) -> None:
    _present(workspace, "Reloaded", await workspace.work(rewriting.reload_and_replay))


def _present(workspace: Workspace, title: str, report: RewriteReport) -> None:
    results = [
        Result((step.check.verdict, "good") if step.check else ("no match", "warning"), step.title)
        for step in report.steps
    ]
    results += map(faults.as_result, report.findings)
    sizes = f"{counted(report.start.nodes, 'node')} to {report.end.nodes:,}."
    workspace.present(title, sizes, results)


async def load_passes(workspace: Workspace) -> None:
    await workspace.ask(
        "Add the passes of a Python file",
        lambda text: workspace.read(lambda session: rewriting.add_passes(session, as_path(text))),
        Field(example="my_passes.py"),
    )
    workspace.rewrites.forget()
    workspace.focus_on(workspace.rewrites)


async def _travel(workspace: Workspace, move: Callable[[Session], Entry]) -> None:
    entry = await workspace.work(move)
    position = workspace.state.snapshot.position
    workspace.say(f"At revision {position}, {entry.title}: {counted(entry.nodes, 'node')}")
