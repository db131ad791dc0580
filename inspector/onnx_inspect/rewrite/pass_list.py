"""What each pass would do to a revision."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from onnx_inspect.findings import Report
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.applier import find_matches, find_matches_soon
from onnx_inspect.rewrite.engine.result import Match
from onnx_inspect.rewrite.engine.rule import Effect
from onnx_inspect.rewrite.passes import Pass
from onnx_inspect.rewrite.precision.aim import MEASURED


@dataclass(frozen=True)
class PassInfo:
    """`count` is of the matches that there are now; applying them can uncover more.

    A pass of the whole model, such as sort-nodes, has a count but no `matches` to choose from.
    One that takes an `argument` has no count, nor has a repair whose search was too long.
    """

    name: str
    summary: str
    effect: Effect
    in_simplify: bool
    argument: str | None
    count: int | None
    matches: tuple[Match, ...] = ()
    near_misses: tuple[Match, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "summary": self.summary,
            "effect": self.effect,
            "in_simplify": self.in_simplify,
            "argument": self.argument,
            "matches": self.count,
            "changes": [
                {"node": match.label, "before": list(match.before), "after": list(match.after)}
                for match in self.matches
            ],
            "declined": [{"node": miss.label, "reason": miss.reason} for miss in self.near_misses],
        }


@dataclass(frozen=True)
class PassList(Report):
    passes: tuple[PassInfo, ...]

    def __getitem__(self, name: str) -> PassInfo:
        return {info.name: info for info in self.passes}[name]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"passes": [info.to_json() for info in self.passes]}


def pass_list_of(revision: Revision, passes: Iterable[Pass]) -> PassList:
    passes = list(passes)
    # A repair that is asked for alone may take its time.
    repairs = [p for p in passes if p.effect == "repairs" and p.rules and len(passes) > 1]
    rules = dict.fromkeys(rule for p in passes if p not in repairs for rule in p.rules)
    searched = {p.name: find_matches_soon(revision, p.rules) for p in repairs}
    uncounted = {name for name, matches in searched.items() if matches is None}
    found = chain(find_matches(revision, list(rules)), *filter(None, searched.values()))
    by_rule = defaultdict(list)
    for match in found:
        by_rule[match.rule].append(match)

    def info(one: Pass) -> PassInfo:
        own = [
            match for name in dict.fromkeys(r.name for r in one.rules) for match in by_rule[name]
        ]
        matches = tuple(match for match in own if match.patch)
        misses = tuple(match for match in own if not match.patch)
        count = len(one.apply(revision).applied if one.whole and not one.argument else matches)
        is_part = any(rule.simplify and rule.name == one.name for rule in one.rules)
        known = None if one.argument or one.name in (*uncounted, *MEASURED) else count
        return PassInfo(
            one.name, one.summary, one.effect, is_part, one.argument, known, matches, misses
        )

    return PassList((), tuple(map(info, passes)))
