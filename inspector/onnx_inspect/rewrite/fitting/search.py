"""Choosing a way to lower each node that does not fit, until all do."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.applier import apply_all, find_matches
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.result import Match
from onnx_inspect.rewrite.engine.rule import Rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.fitting.limits import Limits
from onnx_inspect.rewrite.fitting.ways import ways_for
from onnx_inspect.rewrite.rules.simplify.folding import fold_constants
from onnx_inspect.text import counted, listed

# How a node came to be: the id of the model's own node, and each operator and way since.
Trail = tuple[int, tuple[tuple[str, str], ...]]


def misfits(revision: Revision, limits: Limits) -> list[Match]:
    """Each node that does not fit as it is, with the reason."""

    def judge(node: Node, at: Context) -> None:
        if reason := limits.misfit(node, at):
            raise Declined(reason)

    return find_matches(revision, [Rule("target", judge, (), "")])


def lowered(revision: Revision, limits: Limits, name: str) -> tuple[Revision, list[Match]]:
    """The model, and the nodes for which no way fits. `name` is that of the pass.

    A way that leads to such a node is a dead end, and the search starts again without it.
    """
    dead_ends: dict[Trail, str] = {}
    while True:
        attempt = _Attempt(limits, dead_ends)
        result, stuck = attempt.run(revision, name)
        trails = {attempt.trails.get(_id(miss)): miss.reason or "" for miss in stuck}
        if not (found := {trail: reason for trail, reason in trails.items() if trail}):
            return result, stuck
        dead_ends |= found


def refusal(goal: str, stuck: Iterable[Match]) -> InspectError:
    """It names every node, by reason."""
    labels = defaultdict(list)
    for miss in stuck:
        labels[miss.reason].append(miss.label)
    count = counted(sum(map(len, labels.values())), "node has", "nodes have")
    places = (f"{listed(names, len(names))} ({reason})" for reason, names in labels.items())
    return InspectError(f"cannot {goal}, since {count} no equal form there: {'; '.join(places)}")


def _id(match: Match) -> int:
    assert isinstance(match.subject, Node)
    return match.subject.id


def _folded(node: Node, at: Context) -> Patch | None:
    """A lowering computes with constants, and the next node may fit only on a constant."""
    with suppress(Declined):
        patch = fold_constants.function(node, at)
        return None if not patch or patch.added else patch
    return None


@dataclass
class _Attempt:
    limits: Limits
    dead_ends: dict[Trail, str]
    trails: dict[int, Trail] = field(default_factory=dict)
    # A node that was made in this round has to wait for its types.
    typed: set[int] = field(default_factory=set)

    def run(self, revision: Revision, name: str) -> tuple[Revision, list[Match]]:
        while True:
            self.typed = {node.id for node in revision.graph.walk()}
            done = apply_all(revision, [Rule(name, self._lower, (), "", "lowers")])
            if not done.applied:
                return revision, list(done.declined)
            revision = done.revision

    def _lower(self, node: Node, at: Context) -> Patch | None:
        if node.id not in self.typed:
            return None
        if not (reason := self.limits.misfit(node, at)):
            return _folded(node, at) if node.id in self.trails else None
        root, steps = self.trails.get(node.id, (node.id, ()))
        chosen, hindrance = None, None
        for name, way in ways_for(node, at, self.limits):
            trail = (root, (*steps, (node.op, name)))
            if trail in self.dead_ends:
                hindrance = hindrance or self.dead_ends[trail]
            elif (node.op, name) not in steps:
                with suppress(Declined):
                    patch = way(node, at)
                    if not patch or all(gone.id != node.id for gone in patch.removed):
                        continue
                    if all(map(self.limits.has_operator, patch.added)):
                        return self._noted(patch, trail)
                    chosen = chosen or (patch, trail)
        if chosen:
            return self._noted(*chosen)
        is_telling = hindrance and hindrance != reason and not steps
        raise Declined(f"{reason}; once it is lowered, {hindrance}" if is_telling else reason)

    def _noted(self, patch: Patch, trail: Trail) -> Patch:
        for added in patch.added:
            inner = (node for graph in added.subgraphs.values() for node in graph.walk())
            for node in (added, *inner):
                self.trails[node.id] = trail
                self.typed.discard(node.id)
        return patch
