"""What the trials of one check have shown, and which matches they have not."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass

from onnx_inspect.inputs.samples import Sample
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.check.outputs import changed_values
from onnx_inspect.rewrite.check.runs import Run
from onnx_inspect.rewrite.check.verdict import Check, SampleVerdict, Verdict
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.text import counted, listed

_WORST_FIRST: tuple[Verdict, ...] = ("different", "within rounding", "equal", "unchecked")


@dataclass(frozen=True, eq=False)
class Outcome:
    """`shown` holds the old nodes that it has tested, and `masked` those whose change it hid."""

    trial: SampleVerdict
    sample: Sample
    old: Run
    new: Run
    is_mended: bool = False
    shown: Set[int] = frozenset()
    masked: Set[int] = frozenset()
    is_part: bool = False
    is_repeat: bool = False  # Whether another sample of the data had the same `lesson`.

    @property
    def lesson(self) -> Hashable:
        """All that a verdict takes from it."""
        flaws = self.old.failure, self.new.failure, self.new.misfit(self.sample.feed.dims)
        return self.trial.verdict, frozenset(self.shown), frozenset(self.masked), *map(bool, flaws)


def watched_values(before: Revision, done: Rewritten) -> dict[str, int]:
    """The results of the nodes that the matches started from, with the id of each one's node."""
    origins = {match.origin for match in done.applied}
    nodes = (node for node in before.graph.walk() if node.id in origins)
    uses = Counter(name for graph in before.graph.graphs() for name in graph.producers)
    return {name: node.id for node in nodes for name in node.outputs if uses[name] == 1}


def masked_nodes(watched: Mapping[str, int], old: Run, new: Run) -> set[int]:
    return {watched[name] for name in changed_values(old, new) if name in watched}


def unseen_matches(
    before: Revision, done: Rewritten, outcomes: list[Outcome]
) -> tuple[Applied, ...]:
    """The matches that no comparison has tested, or whose change never reached an output."""
    compared = [outcome for outcome in outcomes if outcome.trial.verdict != "unchecked"]
    if not compared:
        return done.applied
    shown = {None, *(node for outcome in compared for node in outcome.shown)}
    # A branch that was dropped with its If has left nothing to test.
    holders = [node for node in done.revision.graph.walk() if node.subgraphs]
    made = {(node.op, node.outputs) for node in holders}
    left = {node.id for node in holders}
    left.update(node.id for node in before.graph.walk() if (node.op, node.outputs) in made)
    for node in before.graph.walk():
        if node.subgraphs and node.id in shown and node.id not in left:
            shown.update(inner.id for body in node.subgraphs.values() for inner in body.walk())
    # A match at a node with bodies may have changed any of them.
    for node in before.graph.walk():
        bodies = (body for body in node.subgraphs.values() if body.nodes)
        if node.id in left and any(shown.isdisjoint(n.id for n in b.nodes) for b in bodies):
            shown.discard(node.id)
    # So may one that has put a function's bodies in place of its call.
    if not {node.id for node in holders} <= {node.id for node in before.graph.walk()}:
        shown -= _calls_with_idle_bodies(before, shown)
    shown -= {node for outcome in compared for node in outcome.masked}
    return tuple(match for match in done.applied if match.origin not in shown)


def _calls_with_idle_bodies(revision: Revision, shown: Set[int | None]) -> set[int]:
    return {
        node.id
        for node in revision.graph.walk()
        if revision.function_of(node)
        for body in revision.graphs_under(node)
        if body.nodes and shown.isdisjoint(inner.id for inner in body.nodes)
    }


def passed(before: Revision, done: Rewritten, outcomes: list[Outcome], repeats: int = 0) -> Check:
    """`repeats` counts the further samples that were compared."""
    compared = [outcome for outcome in outcomes if outcome.trial.verdict != "unchecked"]
    if not compared:
        return Check("unchecked", outcomes[0].trial.detail, unchecked=done.applied)
    unchecked = unseen_matches(before, done, outcomes)
    why = "never ran, or only on empty values"
    if any(outcome.masked for outcome in compared):
        why = "changed a value that reached no output, or never ran"
    unseen = f"{counted(len(unchecked), 'match', 'matches')} {why}"
    if len(unchecked) == len(done.applied):
        return Check("unchecked", unseen, unchecked=unchecked)
    verdict = min((outcome.trial.verdict for outcome in compared), key=_WORST_FIRST.index)
    sets = len({outcome.sample.label for outcome in compared}) + repeats
    notes = [f"on {counted(sets, 'set')} of inputs"]
    if any(outcome.is_part for outcome in compared):
        notes.append("on cut-out parts where the whole does not run")
    if mended := [outcome.sample.label for outcome in outcomes if outcome.is_mended]:
        notes.append(f"mended for {listed(mended, 3)}")
    return Check(verdict, "; ".join(notes + [unseen] * bool(unchecked)), unchecked=unchecked)
