"""Taking steps: each is performed, checked and added to the history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.action import Action, ApplyPass
from onnx_inspect.rewrite.check.checker import Checker
from onnx_inspect.rewrite.check.expected import Expected
from onnx_inspect.rewrite.check.verdict import Check, SampleVerdict
from onnx_inspect.rewrite.edits.address import NoMatch
from onnx_inspect.rewrite.history import Entry, History
from onnx_inspect.rewrite.passes import SIMPLIFY, Pass, all_passes, find_pass
from onnx_inspect.rewrite.precision.repair import repair
from onnx_inspect.rewrite.settle import settled
from onnx_inspect.text import counted

# Where steps come from: named one by one, a recipe, or the history of a model that was reloaded.
Source = Literal["user", "recipe", "reload"]


@dataclass(frozen=True)
class RewriteReport(Report):
    """`steps` has an entry for each step, also for one that matched nothing.

    `failures` are the findings that forbid an export.
    """

    start: Entry
    steps: tuple[Entry, ...]
    failures: tuple[Finding, ...] = ()
    written: tuple[Path, ...] = ()

    @property
    def end(self) -> Entry:
        return self.steps[-1] if self.steps else self.start

    @property
    def declined(self) -> int:
        """The places where a pass that was asked for by name has left its job undone."""
        by_name = (step for step in self.steps if step.title != SIMPLIFY)
        misses = (miss for step in by_name for miss in step.declined if not miss.is_unneeded)
        return sum(isinstance(miss.subject, Node) for miss in misses)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "nodes": {"before": self.start.nodes, "after": self.end.nodes},
            "steps": [step.to_json() for step in self.steps],
            "written": [str(path) for path in self.written],
        }


def take_step(
    history: History, action: Action, checker: Checker, expected: Expected | None = None
) -> Entry:
    """A step that matches nothing gives an entry without a check, which is not added."""
    before, passes = history.current, all_passes(history.rules)
    check: Check | None
    if isinstance(action, ApplyPass) and action.aim:
        assert checker.evidence
        done, check = repair(action.name, before, action.aim, checker.evidence())
    elif isinstance(action, ApplyPass):
        done = action.perform(before, passes)
        effect = find_pass(passes, action.name)[0].effect
        redo = partial(action.perform, before, passes)
        check = checker.check(before, done, effect, redo) if done.applied else None
    else:
        done = action.perform(before)
        check = checker.check(before, done, "edits", lambda limit: done)
    if check and done.doubts:
        summary = f"{check.summary}; {counted(len(done.doubts), 'guess', 'guesses')}"
        check = replace(check, summary=summary, doubts=done.doubts)
    if expected:
        check = _held_to(expected, action, done.revision, check)
    entry = Entry(done.revision, action, done.applied, done.declined, check)
    if check:
        history.add(entry)
    return entry


def take_steps(
    history: History,
    actions: Sequence[Action],
    checker: Checker,
    source: Source = "user",
    expected: Expected | None = None,
) -> RewriteReport:
    """A saved step that no longer matches is skipped, and one that cannot be done is refused.

    After a reload the latter is a fault instead, since there is no old file to go back to.
    The `expected` results must come from the last repair, or else from the last step.
    """
    passes = all_passes(history.rules)
    repairs = [n for n, action in enumerate(actions, 1) if _is_repair(action, passes)]
    held = repairs[-1] if repairs else len(actions)
    start, steps, findings = history.entries[history.position], [], []
    for number, action in enumerate(actions, 1):
        try:
            if expected and isinstance(action, ApplyPass) and not action.aim:
                later = [actions[n - 1] for n in repairs if n > number]
                action = _settled(action, later, history.current, passes, expected)
            steps.append(take_step(history, action, checker, expected if number == held else None))
        except InspectError as refusal:
            if source == "user":
                raise
            if is_gone := isinstance(refusal, NoMatch):
                message = f"step {number} ({action}) was skipped: {refusal}"
                findings.append(Finding("suspicious", message, "warning"))
            else:
                message = f"step {number} ({action}) cannot be done: {refusal}"
                if source == "recipe":
                    raise InspectError(message) from None
                findings.append(Finding("error", message))
            steps.append(Entry(history.current, action, has_failed=not is_gone))
            continue
        if source != "user" and not steps[-1].applied:
            message = f"step {number} ({action}) no longer matches"
            findings.append(Finding("suspicious", message, "warning"))
        findings += _doubts(steps[-1]) + _near_misses(steps[-1])
    last = next((step.check for step in reversed(steps) if step.check), None)
    remaining = last.remaining if last else check_validity(history.current)
    failures = tuple(standing_failures(history))
    found = faults_first((*failures, *remaining, *findings))
    unchecked = next(filter(None, map(_unchecked, steps)), None)
    if not unchecked and not expected:
        unchecked = next(filter(None, (_unconfirmed(step, passes) for step in steps)), None)
    return RewriteReport(found, start, tuple(steps), failures, unchecked=unchecked)


def standing_failures(history: History) -> list[Finding]:
    """What forbids an export. An edit that broke the graph is forgiven once it is valid again."""
    failed = [(e.action, e.check.failure) for e in history.done if e.check and e.check.failure]
    is_broken = bool(failed) and bool(check_validity(history.current))
    return [failure for action, failure in failed if isinstance(action, ApplyPass) or is_broken]


def _is_repair(action: Action, passes: Mapping[str, Pass]) -> bool:
    return isinstance(action, ApplyPass) and find_pass(passes, action.name)[0].effect == "repairs"


def _settled(
    action: ApplyPass,
    later: Sequence[Action],
    revision: Revision,
    passes: Mapping[str, Pass],
    expected: Expected,
) -> ApplyPass:
    """A reading is judged after the `later` repairs, since the model may have other faults."""

    def shortfall(repaired: Revision) -> str | None:
        for other in later:
            if isinstance(other, ApplyPass) and other.name != action.name:
                repaired = other.perform(repaired, passes).revision
        return expected.shortfall(repaired)

    return settled(action, revision, passes, shortfall, expected.dims)


def _held_to(
    expected: Expected, action: Action, revision: Revision, check: Check | None
) -> Check | None:
    flaw = expected.shortfall(revision)
    harm = f"the model does not give the expected results: {flaw}"
    if not check and flaw:
        raise InspectError(f"{action} matches nothing, and {harm}")
    if not check or check.failure:
        return check
    trial = SampleVerdict(
        "expected results", "different" if flaw else "within rounding", flaw or ""
    )
    check = replace(check, trials=(*check.trials, trial))
    if flaw:
        failure = Finding("mismatch", f"after {action}, {harm}")
        return replace(check, verdict="different", summary=harm, failure=failure, unchecked=())
    if check.verdict == "unchecked":
        return replace(
            check, verdict=trial.verdict, summary="on the expected results", unchecked=()
        )
    return replace(check, summary=f"{check.summary}; gives the expected results")


def _unchecked(step: Entry) -> str | None:
    if not (check := step.check):
        return None
    if check.verdict == "unchecked":
        return f"{step.title} was not checked"
    if check.unchecked:
        return f"{counted(len(check.unchecked), 'match', 'matches')} of {step.title} went unchecked"
    return None


def _unconfirmed(step: Entry, passes: Mapping[str, Pass]) -> str | None:
    """Any constant may come from a traced size, as log n does. Only the framework can tell."""
    action, trials = step.action, step.check.trials if step.check else ()
    asks = isinstance(action, ApplyPass) and find_pass(passes, action.name)[0].asking
    if asks and any(trial.verdict == "unchecked" for trial in trials):
        return (
            f"after {step.title} the model runs at other sizes; --expected checks its values there"
        )
    return None


def _doubts(step: Entry) -> list[Finding]:
    doubts = step.check.doubts if step.check else ()
    return [Finding("suspicious", f"after {step.title}, {doubt}", "warning") for doubt in doubts]


def _near_misses(step: Entry) -> list[Finding]:
    return [
        finding_at(
            miss.subject, "suspicious", f"{miss.rule} declined: {miss.reason}", severity="warning"
        )
        for miss in step.declined
        if step.title != SIMPLIFY and isinstance(miss.subject, Node)
    ]
