"""Which constants of a model to tie, and which to leave with a reason."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.sizes import solve
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.rules.repairs.baked.candidates import LITERAL, Candidate
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatGraph, FlatNode, Key
from onnx_inspect.rewrite.rules.repairs.baked.guesses import guesses
from onnx_inspect.rewrite.rules.repairs.baked.search import Hypothesis, TieSearch
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import Product, SizePair, solved
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs

# Networks that halve and double their resolution work only at multiples of some power of two.
_SCALES = (1, 64)
# Large enough for any window, and short of the 512 at which models often cut a sequence.
_SMALLEST = (200, 400)


@dataclass(frozen=True)
class Ties:
    """By node id. `traced` holds the sizes of the symbolic dimensions that the ties imply."""

    ties: Mapping[int, tuple[Candidate, TensorPairs]] = field(default_factory=dict)
    refusals: Mapping[int, str] = field(default_factory=dict)
    sources: Mapping[SizePair, tuple[Key, int]] = field(default_factory=dict)
    traced: Mapping[str, int] = field(default_factory=dict)
    outputs: Mapping[str, Mapping[int, str | None]] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()


@cached_while_alive
def plan_ties(revision: Revision) -> Ties:
    dimensions = Dimensions(revision)
    if not dimensions.symbols:
        return Ties()
    search = TieSearch(FlatGraph(revision))
    trials = [_TrialSizes(search, dimensions, scale) for scale in _SCALES]
    if any(trial.hypothesis({}).faults == (0, 0) for trial in trials):
        return Ties()
    attempts = []
    for trial in trials:
        attempts.append((hypothesis := trial.hypothesis(None), trial))
        if not hypothesis.conflicts:
            break
    hypothesis, trial = min(attempts, key=lambda attempt: len(attempt[0].conflicts))
    return _plan(trial, hypothesis)


class _TrialSizes:
    """Sizes for a model's symbolic dimensions that are multiples of `scale`."""

    def __init__(self, search: TieSearch, dimensions: Dimensions, scale: int) -> None:
        self.search, self.dimensions, self.scale = search, dimensions, scale
        free = [symbol for symbol in dimensions.symbols if symbol not in dimensions.ties]
        multiples = ((scale * prime for prime in _primes(least)) for least in _SMALLEST)
        first, second = (solve(dimensions, dict(zip(free, m, strict=False))) for m in multiples)
        self.symbols = {
            symbol: SizePair(first[symbol], second[symbol]) for symbol in dimensions.symbols
        }
        self.names = {size: symbol for symbol, size in reversed(self.symbols.items())}

    def hypothesis(self, only: Mapping[FlatNode, Candidate] | None) -> Hypothesis:
        inputs = {}
        for name, axes in self.dimensions.axes.items():
            kind: ValueType = self.dimensions.inputs[name].type
            if kind.dtype is not None and kind.shape is not None and not kind.containers:
                shape = (self.symbols[a] if isinstance(a, str) else SizePair(a, a) for a in axes)
                inputs[self.dimensions.scope.graph, name] = TensorPair(kind.dtype, tuple(shape))
        return self.search.best(inputs, self.symbols, only)


def _primes(least: int) -> Iterator[int]:
    numbers = itertools.count(least)
    return (n for n in numbers if all(n % d for d in range(2, math.isqrt(n) + 1)))


def _plan(trial: _TrialSizes, hypothesis: Hypothesis) -> Ties:
    ties, refusals = _needed(trial, hypothesis), {}
    for step in hypothesis.conflicts:
        refusals[step.node.id] = (
            "its shapes do not agree at other sizes, and no constant that can be tied explains that"
            "; if constant folding has cut a table to the traced size, export without it"
        )
    traced = solved([equation for tie in ties.values() for equation in tie.equations]) or {}
    if ties and _works_at_multiples(trial, ties):
        reason = "the model also works at multiples of this size, so it may be meant as it is"
        return Ties(refusals=refusals | {step.node.id: reason for step in ties})
    for step, rival in hypothesis.rivals.items() if ties else ():
        if step in ties or step not in hypothesis.chosen:
            either = (_told(trial, hypothesis, r) for r in (ties.pop(step, LITERAL), rival))
            refusals[step.node.id] = "it is ambiguous: the shapes agree if {}, and if {}".format(
                *either
            )
    clashing = {key for step in hypothesis.conflicts for key in step.inputs}
    for step in [step for step in ties if clashing.intersection(step.outputs)]:
        del ties[step]
        refusals[step.node.id] = "to tie its sizes would only move the clash to the next node"
    outputs: dict[str, dict[int, str | None]] = {}
    for name, axis, size in trial.hypothesis(ties).stale:
        if not size.is_fixed:
            outputs.setdefault(name, {})[axis] = trial.names.get(size)
    return Ties(
        {step.node.id: hypothesis.chosen[step] for step in ties},
        refusals,
        hypothesis.sources,
        {trial.names[size]: value for size, value in traced.items() if size in trial.names},
        outputs,
        tuple(guesses(trial.search, ties, traced)),
    )


def _needed(trial: _TrialSizes, hypothesis: Hypothesis) -> dict[FlatNode, Candidate]:
    """Without the ties to a dimension that the model gives no sign of having frozen."""
    ties = {step: candidate for step, (candidate, _) in hypothesis.chosen.items()}
    for factor in {f for factors, _ in hypothesis.equations for f in factors}:
        fewer = {s: r for s, r in ties.items() if all(factor not in fs for fs, _ in r.equations)}
        without = trial.hypothesis(fewer)
        if (
            set(without.conflicts) <= set(hypothesis.conflicts)
            and without.faults <= hypothesis.faults
        ):
            ties = fewer
    return ties


def _works_at_multiples(trial: _TrialSizes, ties: Mapping[FlatNode, Candidate]) -> bool:
    """As a model does that cuts a signal of any length into frames of one."""
    scale = math.lcm(*(value for tie in ties.values() for _, value in tie.equations))
    return _TrialSizes(trial.search, trial.dimensions, scale * trial.scale).hypothesis(
        {}
    ).faults == (0, 0)


def _told(trial: _TrialSizes, hypothesis: Hypothesis, candidate: Candidate) -> str:
    def named(factor: SizePair) -> str:
        (_, value), axis = hypothesis.sources.get(factor, ((None, "?"), 0))
        return trial.names.get(factor, f"{value}[{axis}]")

    def spelled(tie: Product) -> str:
        return "*".join([*map(named, tie.factors), *[str(tie.coefficient)] * (tie.coefficient > 1)])

    noun = "axis" if candidate.pattern else "entry"
    ties = (f"{noun} {position} is {spelled(tie)}" for position, tie in candidate.ties)
    return " and ".join(ties) or "it stays as it is"
