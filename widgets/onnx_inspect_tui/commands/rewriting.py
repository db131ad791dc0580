"""Passes, the history, recipes and export."""

from collections.abc import Callable
from pathlib import Path

from onnx_inspect.api import rewriting
from onnx_inspect.api.overview import info
from onnx_inspect.api.precision import is_measured, repair_of, takes_reference
from onnx_inspect.api.rewriting import Match
from onnx_inspect.api.snapshot import Entry
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.parsing import parse_number
from onnx_inspect.model.save import note_on_leftovers
from onnx_inspect.present.blocks import Line
from onnx_inspect.present.info import describe_fit
from onnx_inspect.present.rewrite import describe_step, describe_steps, size_change
from onnx_inspect.session import Session
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.commands import faults, navigation, stepping
from onnx_inspect_tui.commands.files import as_path, ask_target, beside_model, confirm
from onnx_inspect_tui.completion import PATHS
from onnx_inspect_tui.dialogs import Choice, Field, Form
from onnx_inspect_tui.panes.rewrites import PassChoice
from onnx_inspect_tui.state import Location
from onnx_inspect_tui.workspace import Workspace


async def take_step(workspace: Workspace, step: Callable[[Session], Entry]) -> Entry:
    """Change the model, and say what the check found."""
    snapshot = workspace.state.snapshot
    before = snapshot.history[snapshot.position]
    entry = await workspace.work(step)
    if not (check := entry.check):
        reason = next((f": {miss.reason}" for miss in entry.declined), "")
        raise InspectError(f"{entry.title} matches nothing{reason}")
    lines = [block.text for block in describe_step(entry) if isinstance(block, Line)]
    lines.append(size_change(before, entry))
    if check.failure:
        lines.append(f"{check.failure.message}. u undoes it.")
    workspace.say("\n".join(lines), is_error=bool(check.failure))
    return entry


async def _apply_all(workspace: Workspace, name: str) -> Entry:
    """Apply a pass, once the user has chosen a reading for each number that it cannot settle."""
    readings: dict[str, str] = {}
    while question := await workspace.read(lambda s: rewriting.open_question(s, name, readings)):
        choices = [Choice(reading, reading) for reading in question.readings]
        hint = f"At {question.node}, {question.text}."
        readings[question.key] = await workspace.pick(f"{name}: which is meant?", choices, hint)
    return await take_step(
        workspace, lambda session: rewriting.apply_passes(session, [name], readings=readings).end
    )


async def _repair_precision(workspace: Workspace, name: str) -> Entry:
    """The form stays open after a miss, so that the tolerance can be widened."""
    fields = {"Relative tolerance": Field(example="what rounding explains")}
    if takes_reference(name):
        fields = {"The float original": Field(example="model.onnx", completes=PATHS), **fields}
    form = Form(name, fields)

    async def accept() -> Entry:
        *paths, text = form.answers
        if not all(paths):
            raise InspectError("name a file, or press esc")
        reference = as_path(paths[0]) if paths else None
        rtol = parse_number(text) if text else None
        return await take_step(
            workspace, lambda s: rewriting.apply_passes(s, name, reference=reference, rtol=rtol).end
        )

    return await workspace.converse(form, accept)


async def apply_pass(workspace: Workspace, choice: PassChoice) -> None:
    if is_measured(choice.name):
        await _repair_precision(workspace, choice.name)
    elif choice.argument:
        title = f"{choice.name}: {choice.argument.lower()}"
        await workspace.ask(
            title, lambda text: _apply_all(workspace, f"{choice.name}={text}"), Field()
        )
    else:
        await _apply_all(workspace, choice.name)


async def list_misfits(workspace: Workspace) -> None:
    report = await workspace.ask(
        "The target: cpu, or a JSON file",
        lambda text: workspace.read(lambda session: info(session, target=text.strip())),
        Field("cpu", is_default=True, completes=PATHS),
    )
    workspace.show_results("Target", describe_fit(report, "the pass `target`"))


async def apply_match(workspace: Workspace, match: Match) -> None:
    if await workspace.read(lambda session: rewriting.open_question(session, match.rule)):
        await _apply_all(workspace, match.rule)
    elif match.reason:
        raise InspectError(f"{match.rule} declines: {match.reason}")
    else:
        await take_step(workspace, lambda session: rewriting.apply_match(session, match))


def go_to_match(workspace: Workspace) -> None:
    match, graph_index = workspace.rewrites.subject, workspace.state.graph_index
    if not isinstance(match, Match) or not (found := graph_index.named(match.label)):
        raise InspectError("open a pass with →, and choose one of its matches")
    navigation.go(workspace, Location(*found))


async def fix(workspace: Workspace) -> None:
    name = next(filter(None, map(repair_of, faults.findings_in_view(workspace))), None)
    if not name:
        raise InspectError("no finding names a rewrite that mends it")
    apply = _repair_precision if takes_reference(name) else _apply_all
    entry = await apply(workspace, name)
    if entry.check and not entry.check.failure:
        workspace.close_report()
        await stepping.run(workspace, Session.resume)


async def undo(workspace: Workspace) -> None:
    await _travel(workspace, rewriting.undo)


async def redo(workspace: Workspace) -> None:
    await _travel(workspace, rewriting.redo)


async def jump(workspace: Workspace, position: int) -> None:
    await _travel(workspace, lambda session: rewriting.jump(session, position))


async def export(workspace: Workspace) -> None:
    workspace.state.snapshot.job.revision.check_files()
    if failures := await workspace.read(rewriting.failed_checks):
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
        Field(beside_model(workspace, ".recipe.json"), is_default=True, completes=PATHS),
    )
    workspace.show_results("Recipe", describe_steps(report))


async def reload_and_replay(workspace: Workspace) -> None:
    report = await workspace.work(rewriting.reload_and_replay)
    workspace.show_results("Reloaded", describe_steps(report))


async def load_passes(workspace: Workspace) -> None:
    await workspace.ask(
        "Add the passes of a Python file",
        lambda text: workspace.read(lambda session: rewriting.add_passes(session, as_path(text))),
        Field(example="my_passes.py", completes=PATHS),
    )
    workspace.rewrites.forget()
    workspace.focus_on(workspace.rewrites)


async def _travel(workspace: Workspace, move: Callable[[Session], Entry]) -> None:
    entry = await workspace.work(move)
    position = workspace.state.snapshot.position
    workspace.say(
        f"At revision {position}, {entry.title}: {counted(entry.revision.node_count, 'node')}"
    )
