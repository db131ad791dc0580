"""Showing the nodes of a model to rules, and applying what they answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import InvalidNode
from onnx_inspect.ops.operation import check_form
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.progress import giving_up_after, tick
from onnx_inspect.rewrite.engine.bodies import with_bodies
from onnx_inspect.rewrite.engine.context import Context, Seen, operator_of
from onnx_inspect.rewrite.engine.draft import Draft, DraftGraph
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.result import Applied, Match, Rewritten
from onnx_inspect.rewrite.engine.rule import INITIALIZER, SEARCHING, Rule
from onnx_inspect.rewrite.engine.splice import Declined, Unneeded
from onnx_inspect.text import bytes_text, listed

# Rules that need more matches than this for each node and initializer undo each other's work.
_MATCHES_PER_SUBJECT = 50
# Once a pass has added this many bytes, only matches that add no more than a shape are applied.
_MOST_GROWTH, _SMALL_GROWTH = 16_000_000, 1024
_MOST_SEARCH_STEPS = 100_000


@np.errstate(all="ignore")
def find_matches(revision: Revision, rules: Sequence[Rule]) -> list[Match]:
    """Every match and near miss, each as if it were the only one to be applied."""
    return [match for _, _, match in _Walk(Draft(revision), rules)]


def find_matches_soon(revision: Revision, rules: Sequence[Rule]) -> list[Match] | None:
    """For a hint or a list, which must not wait for a repair's long search. None if it is long."""
    with giving_up_after(_MOST_SEARCH_STEPS, SEARCHING):
        return find_matches(revision, rules)
    return None


@np.errstate(all="ignore")
def apply_one(
    revision: Revision, rules: Sequence[Rule], chosen: Callable[[Match], bool]
) -> Rewritten:
    """Apply the first of `find_matches` that is chosen."""
    applier = _Applier(revision, rules, None)
    draft = Draft(revision)
    for scope, rule, match in _Walk(draft, rules):
        if chosen(match) and match.patch:
            applier.apply(scope, rule, match, match.patch)
            return applier.result(draft.freeze())
        if chosen(match):
            applier.declined.append(match)
    return applier.result(revision)


@np.errstate(all="ignore")
def apply_all(revision: Revision, rules: Sequence[Rule], limit: int | None = None) -> Rewritten:
    """Apply rules until none matches, or stop after `limit` matches of that same sequence."""
    applier = _Applier(revision, rules, limit)
    revision = applier.settle(revision)
    if revision.functions and all(rule.simplify for rule in rules):
        declined = applier.declined
        revision, applier.declined = with_bodies(revision, applier.settle), declined
    return applier.result(revision)


class _Applier:
    def __init__(self, revision: Revision, rules: Sequence[Rule], limit: int | None) -> None:
        self.rules, self.limit = rules, limit
        self.applied: list[Applied] = []
        self.declined: list[Match] = []
        self.origins: dict[int, int | None] = {}
        self.made: set[tuple[str, int]] = set()
        self.stand_ins: dict[str, str] = {}
        self.right_at: dict[str, int] = {}
        self.doubts: dict[str, None] = {}
        self.growth = 0
        subjects = sum(len(g.nodes) + len(g.initializers) for g in revision.graphs())
        self.budget = _MATCHES_PER_SUBJECT * (subjects + 1)

    def result(self, revision: Revision) -> Rewritten:
        applied, declined = tuple(self.applied), tuple(self.declined)
        doubts = tuple(self.doubts)
        return Rewritten(revision, applied, declined, self.stand_ins, self.right_at, doubts)

    def settle(self, revision: Revision) -> Revision:
        while (after := self.round(revision)) is not revision:
            revision = after
        return revision

    def round(self, revision: Revision) -> Revision:
        """All that one inference of types allows. A repair makes types stale, so it walks once."""
        draft = Draft(revision)
        keeps_types = all(rule.effect == "keeps" for rule in self.rules)
        while self.walk(draft) and keeps_types:
            pass
        return draft.freeze()

    def walk(self, draft: Draft) -> bool:
        before, self.declined = len(self.applied), []
        for scope, rule, match in _Walk(draft, self.rules, self.made):
            if len(self.applied) == self.limit:
                break
            if match.patch and rule.simplify and not self.affords(match.patch):
                reason = f"the model would grow by over {bytes_text(_MOST_GROWTH)} in all"
                self.declined.append(replace(match, patch=None, reason=reason))
            elif match.patch:
                self.apply(scope, rule, match, match.patch)
            else:
                self.declined.append(match)
        return len(self.applied) > before

    def affords(self, patch: Patch) -> bool:
        """Count a patch toward the growth of the model, unless it would pass the bound."""
        growth = _bytes(patch.added, patch.added_weights)
        growth -= _bytes(patch.removed, patch.removed_weights)
        if growth > _SMALL_GROWTH and self.growth + growth > _MOST_GROWTH:
            return False
        self.growth += growth
        return True

    def apply(self, scope: DraftGraph, rule: Rule, match: Match, patch: Patch) -> None:
        subject = match.subject
        if isinstance(subject, Node):
            place, op = scope.places[subject.id], subject.op
            origin = self.origins.get(subject.id, subject.id)
        else:
            reader = next(iter(scope.readers[subject.name]), None)  # It runs when that does.
            place, op = (-1,), None
            origin = None if reader is None else self.origins.get(reader, reader)
        for node in patch.added:
            if node.id not in scope.draft.homes:
                self.origins[node.id] = origin
            if not rule.simplify and node.made_by == rule.name:
                self.made.add((rule.name, node.id))
        scope.apply(patch, place)
        self.stand_ins |= patch.stand_ins
        self.right_at |= patch.right_at
        self.doubts |= dict.fromkeys(patch.doubts)
        if rule.effect == "repairs":
            scope.forget_types_after(patch)
        self.applied.append(Applied(rule.name, match.label, op, origin))
        if len(self.applied) > self.budget:
            busiest = Counter(done.rule for done in self.applied[-_MATCHES_PER_SUBJECT:])
            raise InspectError(f"the model does not settle: {listed(busiest)} would match for ever")


class _Walk:
    """One walk in running order. The caller may apply each match before it asks for the next."""

    def __init__(
        self, draft: Draft, rules: Sequence[Rule], made: set[tuple[str, int]] | None = None
    ) -> None:
        self.draft, self.made = draft, set() if made is None else made
        self.seen: Seen = {}
        self.visited = 0

        @cache
        def rules_for(op: str) -> list[Rule]:
            return [r for r in rules if op in r.ops or (not r.ops and op != INITIALIZER)]

        self.rules_for = rules_for

    def __iter__(self) -> Iterator[tuple[DraftGraph, Rule, Match]]:
        return self._walk(self.draft.root)

    def _walk(self, scope: DraftGraph) -> Iterator[tuple[DraftGraph, Rule, Match]]:
        for rule in self.rules_for(INITIALIZER):
            for name in list(scope.weights):
                is_open = name in scope.weights and scope.is_fixed(name)
                if is_open and (match := self._ask(rule, scope, scope.weights[name])):
                    yield scope, rule, match
        waiting = scope.ordered()[::-1]
        while waiting:
            if (node_id := waiting.pop()) not in scope.nodes:
                continue
            self.visited += 1
            tick("Matching", self.visited, max(self.visited, len(self.draft.homes)))
            node = scope.node(node_id)
            for rule in self.rules_for(operator_of(node)):
                if (rule.name, node_id) in self.made or not (match := self._ask(rule, scope, node)):
                    continue
                yield scope, rule, match
                if match.patch and not scope.holds(node):
                    waiting += [new.id for new in reversed(match.patch.added)]
                    break
            else:
                for inner in scope.inner.get(node_id, {}).values():
                    yield from self._walk(inner)

    def _ask(self, rule: Rule, scope: DraftGraph, subject: Node | Weight) -> Match | None:
        try:
            patch = rule.function(subject, Context(scope, subject, rule.name, self.seen))
            if patch is not None and not isinstance(patch, Patch):
                raise TypeError("a rule returns at.replace(...), at.patch(...) or None")
            if patch and isinstance(subject, Node):
                _refuse_broken(scope, subject)
        except Declined as refusal:
            is_unneeded = isinstance(refusal, Unneeded)
            return Match(rule.name, subject, reason=str(refusal), is_unneeded=is_unneeded)
        except (InspectError, MemoryError):
            raise
        except Exception as error:
            if isinstance(subject, Node) and (fault := _fault_of(subject, self.draft.base)):
                return Match(rule.name, subject, reason=fault)
            label = Match(rule.name, subject).label
            raise InspectError(
                f"the pass {rule.name} failed at {label}: {type(error).__name__}: {error}"
            ) from error
        return Match(rule.name, subject, patch) if patch else None


def _bytes(nodes: Iterable[Node], weights: Iterable[Weight]) -> int:
    held = (v for node in nodes for v in node.attributes.values() if isinstance(v, Weight))
    return sum(weight.size * weight.dtype.itemsize for weight in (*weights, *held))


def _refuse_broken(scope: DraftGraph, node: Node) -> None:
    for name in (*node.inputs, *node.outputs):
        if name in scope.owner(name).broken:
            raise Declined(f"'{name}' is defined twice, or through a cycle")


def _fault_of(node: Node, revision: Revision) -> str | None:
    if schema := schema_of(node, revision.opsets):
        try:
            check_form(node, schema)
        except InvalidNode as error:
            return error.message
    return None
