"""Rewriting a session's model: passes, edits by hand, the history, recipes and export.

Each step is checked and added to `session.history`. A node is given as itself or by its name.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.api.precision import aimed, evidence_of
from onnx_inspect.api.targets import MODEL, RECIPE, check_target
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike, is_same_file
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.samples import CURRENT, Sample
from onnx_inspect.model.graph import Node
from onnx_inspect.model.save import check_savable, save
from onnx_inspect.plugins import load_plugins
from onnx_inspect.rewrite.action import Action, ApplyPass, Edit
from onnx_inspect.rewrite.check.checker import Checker
from onnx_inspect.rewrite.check.expected import Expected
from onnx_inspect.rewrite.edits.address import address_of
from onnx_inspect.rewrite.engine.question import Question, Readings
from onnx_inspect.rewrite.engine.result import Match as Match
from onnx_inspect.rewrite.engine.rule import Rule
from onnx_inspect.rewrite.history import Entry
from onnx_inspect.rewrite.pass_list import PassInfo as PassInfo
from onnx_inspect.rewrite.pass_list import PassList as PassList
from onnx_inspect.rewrite.pass_list import pass_list_of
from onnx_inspect.rewrite.passes import all_passes, find_pass
from onnx_inspect.rewrite.recipe import check_text, read_recipe, write_recipe
from onnx_inspect.rewrite.steps import (
    RewriteReport,
    Source,
    standing_failures,
    take_step,
    take_steps,
)
from onnx_inspect.session import Session
from onnx_inspect.text import listed

Saved = Mapping[str, Any] | PathLike


def add_passes(session: Session, *rules: Rule | PathLike) -> None:
    """Add passes of your own: rules made by `onnx_inspect.rule`, or Python files that hold such."""
    own = (*session.history.rules, *load_plugins(rules, Rule))
    all_passes(own)  # It refuses a name that is taken.
    session.history.rules = own


def list_passes(session: Session, passes: str | Iterable[str] | None = None) -> PassList:
    """Every pass, or the named ones, with the matches and near misses in the current revision."""
    known = all_passes(session.history.rules)
    names = known if passes is None else _names(passes)
    return pass_list_of(session.revision, (find_pass(known, name)[0] for name in names))


def apply_passes(
    session: Session,
    passes: str | Iterable[str] = "simplify",
    *,
    check: bool = True,
    expected: Saved | None = None,
    readings: Readings | None = None,
    reference: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> RewriteReport:
    """Apply all matches of each pass in turn: "simplify", or "sort-nodes,convert-opset=17".

    "target=cpu" and "target=FILE.json" fit the model to a target.
    Without `check`, results are not compared. A repair must reproduce the `expected` results of
    the framework, which also answer its questions. So do `readings`, by the key of each.
    "to-float16" and "restore-precision" keep the outputs within `rtol` and `atol` on all of the
    session's data. The latter takes its parts from `reference`, the path of the float original.
    """
    known, actions = all_passes(session.history.rules), []
    for name in _names(passes):
        own = readings if find_pass(known, name)[0].asking else None
        actions.append(replace(ApplyPass.named(name), readings=dict(own or {})))
    return _take(session, aimed(actions, reference, rtol, atol), check, expected=expected)


def open_question(session: Session, name: str, readings: Readings | None = None) -> Question | None:
    """The next number that a repair cannot read without help, given the `readings` so far."""
    repair = find_pass(all_passes(session.history.rules), name)[0]
    questions = repair.questions(session.revision, readings or {})
    return next((question for question in questions if not question.is_optional), None)


def apply_match(session: Session, match: Match) -> Entry:
    """Apply one of the matches that `list_passes` gave."""
    if isinstance(match.subject, Node):
        action = ApplyPass(match.rule, node=address_of(session.revision, match.subject))
    else:
        action = ApplyPass(match.rule, initializer=match.subject.name)
    return take_step(session.history, action, _checker(session))


def undo(session: Session) -> Entry:
    session.check_files()
    return session.history.undo()


def redo(session: Session) -> Entry:
    session.check_files()
    return session.history.redo()


def jump(session: Session, position: int) -> Entry:
    """Go to a revision of `session.history.entries`; 0 is the original."""
    session.check_files()
    return session.history.jump(position)


def set_attribute(session: Session, node: Node | str, name: str, value: Any) -> Entry:
    """None takes the attribute away."""
    return _edit(session, "set-attribute", node=node, name=name, value=value)


def set_constant(session: Session, name: str, value: Any) -> Entry:
    """Change an initializer, or the output of a Constant. It keeps its element type."""
    return _edit(session, "set-constant", name=name, value=value)


def rename_node(session: Session, node: Node | str, to: str) -> Entry:
    return _edit(session, "rename-node", node=node, to=to)


def rename_value(session: Session, name: str, to: str) -> Entry:
    return _edit(session, "rename-value", name=name, to=to)


def bypass_node(session: Session, node: Node | str, input: int = 0) -> Entry:
    """Give the readers of a node's first output one of its inputs instead."""
    return _edit(session, "bypass", node=node, input=input)


def delete_node(session: Session, node: Node | str) -> Entry:
    """Remove a node and all that depends on it, outputs of the model included."""
    return _edit(session, "delete", node=node)


def reconnect(session: Session, node: Node | str, input: int, value: str) -> Entry:
    """Make one input of a node read another value."""
    return _edit(session, "reconnect", node=node, input=input, value=value)


def mark_output(session: Session, value: str) -> Entry:
    return _edit(session, "mark-output", value=value)


def cut(session: Session, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Entry:
    """Keep only the part between some values. Either end may be left as the model has it."""
    ends = {"inputs": inputs, "outputs": outputs}
    return _edit(session, "cut", **{k: [v] if isinstance(v, str) else v for k, v in ends.items()})


def fix_dimension(session: Session, name: str, size: int) -> Entry:
    """Give a symbolic dimension one size."""
    return _edit(session, "fix-dimension", name=name, size=size)


def set_dimension(session: Session, input: str, axis: int, size: int | str) -> Entry:
    """Fix one axis of an input with a number, or free it with a name."""
    return _edit(session, "set-dimension", input=input, axis=axis, size=size)


def save_recipe(session: Session, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the steps that lead to the current revision.

    A recipe that was replayed keeps its steps that matched nothing. It takes `overwrite` to replace
    a file of another kind.
    """
    check_target(session, Path(path), RECIPE, overwrite)
    write_recipe(Path(path), _steps(session, Path(path).resolve()))


def replay_recipe(
    session: Session,
    path: PathLike,
    *,
    check: bool = True,
    expected: Saved | None = None,
    reference: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> RewriteReport:
    """Take a recipe's steps. One that no longer matches is skipped, with a warning.

    If one cannot be done, none is taken. `reference`, `rtol` and `atol` replace the recipe's own.
    """
    actions = aimed(read_recipe(Path(path)), reference, rtol, atol)
    before = copy(session.history), dict(session.skipped_steps)
    try:
        return _replay(session, actions, Path(path).resolve(), check, expected)
    except InspectError:
        session.history, session.skipped_steps = before
        raise


def reload_and_replay(session: Session) -> RewriteReport:
    """Read the file again, and take the steps of the history on it, as those of a recipe."""
    before, steps = (
        (session.history, session.skipped_steps),
        _steps(session, *session.skipped_steps),
    )
    session.reload()
    try:
        return _replay(session, steps, None, check=True)
    except BaseException:
        session.history, session.skipped_steps = before  # Or a cancel would lose the steps.
        raise


def export(
    session: Session, path: PathLike, *, force: bool = False, overwrite: bool = False
) -> tuple[Path, ...]:
    """Write the current revision, and return the files: the model, and perhaps its data.

    It takes `force` after a step that failed its check, and `overwrite` to replace the source or
    a file that is no model.
    """
    revision, target = session.revision, Path(path)
    if not force and (failures := failed_checks(session)):
        raise InspectError(f"{failures[0].message}; undo that step, or force the export")
    check_export(session, target, overwrite=overwrite)
    written = save(revision, target)
    session.history.exported = revision
    return written


def check_export(session: Session, path: PathLike, *, overwrite: bool = False) -> None:
    """Refuse a path that `export` would refuse, before any work is done."""
    source = session.revision.source
    if not overwrite and source and is_same_file(Path(path), source):
        raise InspectError(f"{path} is the source; choose another name, or ask to overwrite it")
    check_savable(session.revision, Path(path))
    check_target(session, Path(path), MODEL, overwrite)


def failed_checks(session: Session) -> tuple[Finding, ...]:
    """The failures of the steps so far that `export` must be forced past."""
    return tuple(standing_failures(session.history))


def has_unexported_changes(session: Session) -> bool:
    return session.revision not in (session.history.exported, session.history.original)


def _names(passes: str | Iterable[str]) -> list[str]:
    texts = passes.split(",") if isinstance(passes, str) else passes
    if not (names := [text.strip() for text in texts if text.strip()]):
        raise InspectError("no pass is named; rewrite --list shows them")
    return names


def _steps(session: Session, *recipes: Path | None) -> list[Action]:
    """Those of the history, and in their places those skipped of these recipes or on a reload."""
    steps = [(at, entry.action) for at, entry in enumerate(session.history.done) if entry.action]
    skipped = [
        step
        for recipe, own in session.skipped_steps.items()
        if recipe in (None, *recipes)
        for step in own
    ]
    return [action for _, action in sorted([*skipped, *steps], key=lambda step: step[0])]


def _replay(
    session: Session,
    actions: Sequence[Action],
    recipe: Path | None,
    check: bool,
    expected: Saved | None = None,
) -> RewriteReport:
    position = session.history.position
    # Until the steps are known to be in the history, all count as skipped: a cancel loses none.
    session.skipped_steps[recipe] = [(position, action) for action in actions]
    report = _take(session, actions, check, "recipe" if recipe else "reload", expected)
    skipped = session.skipped_steps[recipe] = []
    for action, step in zip(actions, report.steps, strict=True):
        if step.check:
            position += 1
        else:
            skipped.append((position, action))
    return report


def _take(
    session: Session,
    actions: Sequence[Action],
    check: bool,
    source: Source = "user",
    expected: Saved | None = None,
) -> RewriteReport:
    passes = all_passes(session.history.rules)
    for action in actions:  # A slip in the last name should not cost the steps before it.
        if isinstance(action, ApplyPass):
            find_pass(passes, action.name)
    about_inputs = session.feed.findings if check else ()
    results = None if expected is None else _results(session, expected)
    report = take_steps(session.history, actions, _checker(session, check), source, results)
    session.check_files()  # Or a change would pass for steps that did not match.
    return replace(report, findings=faults_first((*report.findings, *about_inputs)))


def _results(session: Session, expected: Saved) -> Expected:
    # Few rewrites need the comparing code, and the screen's first frame would wait for it.
    from onnx_inspect.analysis.expected.results import outputs_by_array
    from onnx_inspect.analysis.expected.saved import read_saved
    from onnx_inspect.api.matching import refuse_many_samples

    refuse_many_samples(session)
    graph = session.revision.graph
    saved = read_saved(expected, graph)
    if generated := session.feed.generated:
        raise InspectError(
            "the expected results cannot be checked on generated inputs; give the "
            f"{listed(map(repr, generated), 3)} that they were computed from, with "
            "--inputs FILE.npz"
        )
    places = outputs_by_array(saved, graph.output_names)
    places |= {name: name for name in saved if name in graph.output_names}
    if not places and len(saved) == len(graph.output_names) == 1:
        places = dict(zip(saved, graph.output_names, strict=True))
    if not places:
        raise InspectError(
            f"no expected array ({listed(map(repr, saved), 3)}) is named for an output; "
            f"those are {listed(map(repr, graph.output_names), 3)}"
        )
    outputs = {output: saved[name] for name, output in places.items()}
    return Expected(session.feed.values, outputs, session.feed.dims, session.options)


def _checker(session: Session, runs: bool = True) -> Checker:
    session.check_files()
    current = Sample(CURRENT, session.request, session.feed) if runs else None
    return Checker(current, session.options, lambda: evidence_of(session))


def _edit(session: Session, edit: str, /, **arguments: Any) -> Entry:
    plain = {
        key: address_of(session.revision, value) if isinstance(value, Node) else _plain(value)
        for key, value in arguments.items()
    }
    check_text(plain)
    return take_step(session.history, Edit(edit, plain), _checker(session))


def _plain(value: Any) -> Any:
    """As JSON can hold it, which has no NaN and no infinity."""
    if isinstance(value, np.ndarray | np.generic):
        if 0 in value.shape[:-1]:
            raise InspectError(f"a recipe cannot hold an empty tensor of shape {list(value.shape)}")
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
