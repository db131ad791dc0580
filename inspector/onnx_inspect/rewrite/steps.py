"""Taking steps: each is performed, checked and added to the history."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.action import Action, ApplyPass
from onnx_inspect.rewrite.check.checker import Checker
from onnx_inspect.rewrite.history import Entry, History
from onnx_inspect.rewrite.passes import SIMPLIFY, all_passes, find_pass
from onnx_inspect.text import counted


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

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "nodes": {"before": self.start.nodes, "after": self.end.nodes},
            "steps": [step.to_json() for step in self.steps],
            "written": [str(path) for path in self.written],
        }


def take_step(history: History, action: Action, checker: Checker) -> Entry:
    """A step that matches nothing gives an entry without a check, which is not added."""
    before, passes = history.current, all_passes(history.rules)
    if isinstance(action, ApplyPass):
        done = action.perform(before, passes)
        effect = find_pass(passes, action.name)[0].effect
        check = done.applied and checker.check(
            before, done, effect, lambda limit: action.perform(before, passes, limit)
        )
    else:
        done = action.perform(before)
        check = checker.check(before, done, "edits", lambda limit: done)
    if check and done.doubts:
        summary = f"{check.summary}; {counted(len(done.doubts), 'guess', 'guesses')}"
        check = replace(check, summary=summary, doubts=done.doubts)
    entry = Entry(done.revision, action, done.applied, done.declined, check or None)
    if check:
        history.add(entry)
    return entry


def take_steps(
    history: History, actions: Iterable[Action], checker: Checker, *, expected: bool = False
) -> RewriteReport:
    """Steps that are `expected` to match, as those of a recipe, are reported where they do not."""
    start, steps, findings = history.entries[history.position], [], []
    for number, action in enumerate(actions, 1):
        try:
            steps.append(take_step(history, action, checker))
        except InspectError as refusal:
            if not expected:
                raise
            message = f"step {number} ({action}) was skipped: {refusal}"
            findings.append(Finding("suspicious", message, "warning"))
            steps.append(Entry(history.current, action))
            continue
        if expected and not steps[-1].applied:
            message = f"step {number} ({action}) no longer matches"
            findings.append(Finding("suspicious", message, "warning"))
        findings += _doubts(steps[-1]) + _near_misses(steps[-1])
    last = next((step.check for step in reversed(steps) if step.check), None)
    remaining = last.remaining if last else check_validity(history.current)
    failures = tuple(standing_failures(history))
    found = faults_first((*failures, *remaining, *findings))
    return RewriteReport(found, start, tuple(steps), failures)


def standing_failures(history: History) -> list[Finding]:
    """What forbids an export. An edit that broke the graph is forgiven once it is valid again."""
    failed = [(e.action, e.check.failure) for e in history.done if e.check and e.check.failure]
    is_broken = bool(failed) and bool(check_validity(history.current))
    return [failure for action, failure in failed if isinstance(action, ApplyPass) or is_broken]


def _doubts(step: Entry) -> list[Finding]:
    doubts = step.check.doubts if step.check else ()
    return [Finding("suspicious", f"after {step.title}, {doubt}", "warning") for doubt in doubts]


def _near_misses(step: Entry) -> list[Finding]:
    """Those of a pass that was asked for by name, as it has then left its job undone."""
    by_name = step.title != SIMPLIFY
    return [
        finding_at(
            miss.subject, "suspicious", f"{miss.rule} declined: {miss.reason}", severity="warning"
        )
        for miss in step.declined
        if by_name and isinstance(miss.subject, Node)
    ]
