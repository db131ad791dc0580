"""What becomes of each node, once the ties and the readings are chosen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.engine.question import Question
from onnx_inspect.rewrite.rules.repairs.baked.candidates import LITERAL, Candidate
from onnx_inspect.rewrite.rules.repairs.baked.declarations import corrected, stale_sizes
from onnx_inspect.rewrite.rules.repairs.baked.doubts import Evidence
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import Key
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Given, Walk
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Override
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import SizePair
from onnx_inspect.rewrite.rules.repairs.baked.trials import Trial
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPairs


@dataclass(frozen=True)
class Change:
    """What becomes of one node. `declared` holds the right types of values that it can see."""

    operands: TensorPairs = ()
    tie: Candidate = LITERAL
    overrides: tuple[Override, ...] = ()
    declared: Mapping[str, ValueType] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """By node id. `traced` holds the sizes of the symbolic dimensions that the changes imply."""

    changes: Mapping[int, Change] = field(default_factory=dict)
    refusals: Mapping[int, str] = field(default_factory=dict)
    questions: tuple[Question, ...] = ()
    sources: Mapping[SizePair, tuple[Key, int]] = field(default_factory=dict)
    traced: Mapping[str, int] = field(default_factory=dict)
    guesses: tuple[str, ...] = ()


def plan_of(main: Graph, seen: Evidence, trial: Trial, given: Given) -> Plan:
    """Without its questions."""
    walk, sources = seen.walk, seen.walk.hypothesis.sources
    refusals = dict(_refusals(seen))
    changes = {
        step.node.id: Change(walk.operands[step], tie)
        for step, tie in seen.ties.items()
        if step.node.id not in refusals
    }
    for step, override in given.overrides:
        change = changes.get(step.node.id, Change(walk.operands.get(step, ())))
        changes[step.node.id] = replace(change, overrides=(*change.overrides, override))
        if not sources.keys() >= set(override.formula.product.factors):
            refusals[step.node.id] = "the chosen readings contradict each other"
    is_stale = any(stale_sizes(main, walk))
    if changes or (is_stale and not refusals):
        _redeclare(main, walk, trial, changes)
    return Plan(
        changes, refusals, (), sources, _right_at(seen, trial, given), tuple(_guesses(seen))
    )


def _right_at(seen: Evidence, trial: Trial, given: Given) -> dict[str, int]:
    """Sizes at which the original is right, whatever the other dimensions are, if it runs."""
    names = trial.names
    known = {size: n for size, n in seen.traced.items() if size in names}
    reread = (override for _, override in given.overrides)
    factors = {f for override in reread for fs, _ in override.equations for f in fs}
    is_enough = factors <= known.keys() or known.keys() == names.keys()
    return {names[size]: n for size, n in known.items()} if is_enough else {}


def _refusals(seen: Evidence) -> Iterator[tuple[int, str]]:
    conflicts = seen.walk.hypothesis.conflicts
    for step in conflicts:
        reason = (
            "its shapes do not agree at other sizes, and no constant that can be tied explains "
            "that; if constant folding has cut a table to the traced size, export without it"
        )
        yield step.node.id, reason
    clashing = {key for step in conflicts for key in step.inputs}
    for step in seen.ties:
        if clashing.intersection(step.outputs):
            yield step.node.id, "to tie its sizes would only move the clash to the next node"
    wrong = [name for name, _, size in seen.walk.hypothesis.stale if size.is_fixed]
    for step in [*seen.ties][-1:] if wrong else ():
        yield step.node.id, f"with its sizes tied, '{wrong[0]}' never has its declared shape"


def _redeclare(main: Graph, walk: Walk, trial: Trial, changes: dict[int, Change]) -> None:
    """A graph's declarations go with the first change in it, or else with a stale value."""
    for graph, types in corrected(main, walk, trial).items():
        changed = (node for node in graph.order if node.id in changes)
        stale = (node for node in graph.order if types.keys() & {*node.outputs, *node.inputs})
        if node := next(changed, None) or next(stale, None):
            changes[node.id] = replace(changes.get(node.id, Change()), declared=types)


def _guesses(seen: Evidence) -> Iterator[str]:
    """Patterns that may be chance, where the model would fail if they stayed."""
    for step, tie in seen.ties.items():
        if tie.pattern and tie.pattern.kind != "repeat":
            core = tie.pattern.core(seen.steps.stored[step.inputs[tie.input]].array)
            taken = f"'{step.node.inputs[tie.input]}' was taken for"
            if tie.pattern.kind == "triangle":
                window = f"a sliding window of {max(core.shape)} or more"
                yield f"{taken} a causal mask, but {window} looks the same"
            elif len(core) == 2:
                yield f"{taken} positions, on the evidence of only 0 and 1"
