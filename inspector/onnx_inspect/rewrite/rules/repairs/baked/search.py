"""One walk over a model that keeps every hypothesis about its constants that still fits."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.model.graph import Graph
from onnx_inspect.ops.traits import (
    ARRANGING,
    ATTENTION,
    NORMALIZATIONS,
    PRODUCTS,
    SETTINGS,
    SOFTMAXES,
    role_of,
)
from onnx_inspect.progress import tick
from onnx_inspect.rewrite.engine.rule import SEARCHING
from onnx_inspect.rewrite.rules.repairs.baked.candidates import (
    LITERAL,
    Candidate,
    candidates,
    resizings,
    twins,
)
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatGraph, FlatNode, Key, truth
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Given, Hypothesis, Walk
from onnx_inspect.rewrite.rules.repairs.baked.overrides import overridden
from onnx_inspect.rewrite.rules.repairs.baked.patterns import pattern_of
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import (
    SizePair,
    factored,
    fixed,
    solved,
)
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import Conflict, TensorPair, TensorPairs

_MOST_HYPOTHESES = 200
# A wrong hypothesis pays again at each layer, so one that is this far behind seldom catches up.
_MOST_BEHIND = 6
# A search may follow this many candidates, and so many more for each node that it has passed.
_MOST_TRIES, _TRIES_PER_NODE = 20_000, 150
_MOVERS = ARRANGING - {"Concat", "Expand", "Tile"} | {"Cast"}
_LAYERS = (PRODUCTS | NORMALIZATIONS) - SOFTMAXES - ATTENTION - {"Einsum"}


class TooLong(Exception):
    def __init__(self, step: FlatNode) -> None:
        self.step = step


class TieSearch:
    def __init__(self, steps: FlatGraph) -> None:
        self.steps = steps
        self._tries = 0
        self._bound = math.inf  # A hypothesis of a higher penalty would not outlast this step.
        self._walk: Walk | None = None
        self._results: dict[tuple[Hashable, TensorPairs], TensorPairs | None] = {}
        self._solved = cache(solved)
        self._candidates = cache(candidates)
        self._pattern = cache(lambda key: pattern_of(steps.stored[key].array))

    def walk(
        self,
        inputs: Mapping[Key, TensorPair],
        symbols: Mapping[str, SizePair],
        given: Given,
        ties: Mapping[FlatNode, Candidate],
    ) -> Walk:
        """With these ties, and all other steps read literally."""
        walk = self._walk = Walk(Hypothesis({}, {}), self.steps.constants, dict(inputs), {}, {})
        try:
            return replace(walk, hypothesis=self._best(inputs, symbols, given, ties, 0))
        finally:
            self._walk = None

    def best(
        self,
        inputs: Mapping[Key, TensorPair],
        symbols: Mapping[str, SizePair],
        given: Given,
    ) -> Hypothesis:
        """The unlikely hypotheses are followed only if all the likely ones come to a conflict."""
        likely = self._best(inputs, symbols, given, None, _MOST_BEHIND)
        if likely.conflicts:
            with suppress(TooLong):
                return self._best(inputs, symbols, given, None, math.inf)
        return likely

    @gc_paused()
    def _best(
        self,
        inputs: Mapping[Key, TensorPair],
        symbols: Mapping[str, SizePair],
        given: Given,
        only: Mapping[FlatNode, Candidate] | None,
        most_behind: float,
    ) -> Hypothesis:
        """With `only`, those steps are read so and all others literally."""
        implied = frozenset(e for _, override in given.overrides for e in override.equations)
        hypotheses = [_seeing(Hypothesis(inputs, {}, equations=implied), inputs)]
        self._tries = _MOST_TRIES
        for position, step in enumerate(self.steps.all):
            self._tries += _TRIES_PER_NODE if most_behind < math.inf else 0
            fitting: list[Hypothesis] = []
            self._bound, is_clash = math.inf, False
            for hypothesis in hypotheses:
                afters = [*self._continued(hypothesis, step, position, symbols, given, only)]
                is_clash |= not afters
                for after in filter(None, afters):
                    fitting.append(after)
                    self._bound = min(self._bound, after.penalty + most_behind)
            if not fitting:
                fitting = [self._after(hypothesis, step, position, ()) for hypothesis in hypotheses]
                if is_clash:
                    fitting = [replace(s, conflicts=(*s.conflicts, step)) for s in fitting]
            hypotheses = _pruned([each for each in fitting if each.penalty <= self._bound])
        best, *others = hypotheses
        for other in others:
            best = best.beside(other) if other.cost == best.cost else best
        return best

    def _continued(
        self,
        hypothesis: Hypothesis,
        step: FlatNode,
        position: int,
        symbols: Mapping[str, SizePair],
        given: Given,
        only: Mapping[FlatNode, Candidate] | None,
    ) -> Iterator[Hypothesis | None]:
        """None where it loses sight of the shapes, which is no way to escape a conflict."""

        def known(key: Key) -> TensorPair | None:
            return hypothesis.live.get(key) or self.steps.constants.get(key)

        if any(truth(known(condition)) == (not taken) for condition, taken in step.guards):
            yield self._after(hypothesis, step, position, ())
            return
        own = (override for other, override in given.overrides if other is step)
        operands = overridden(tuple(map(known, step.inputs)), own)
        if self._walk:
            self._walk.operands[step] = operands
            self._walk.factors[step] = _in_sight(hypothesis, step)
        options = (
            self._options(hypothesis, step, operands) if only is None else [only.get(step, LITERAL)]
        )
        pinned = dict(given.pinned).get(step) if only is None else None
        for candidate in options:
            penalty = hypothesis.penalty + candidate.penalty_after(hypothesis.joined)
            if penalty > self._bound or (pinned and not pinned.is_like(candidate)):
                continue
            tick(SEARCHING, position, len(self.steps.all))
            equations = hypothesis.equations | candidate.equations
            if len(equations) > len(hypothesis.equations) and self._solved(equations) is None:
                continue
            self._tries -= 1
            if self._tries < 0:
                raise TooLong(step)
            results = self._computed(step, candidate.applied(operands))
            if results is None or (stale := _against_outputs(step, results, symbols)) is None:
                continue
            if not any(results):
                yield from [] if candidate.ties else [None]
                continue
            after = self._after(hypothesis, step, position, results)
            if candidate is LITERAL and not stale:
                yield after
                continue
            yield replace(
                after,
                chosen={**hypothesis.chosen, step: (candidate, operands)}
                if candidate.ties
                else hypothesis.chosen,
                equations=equations,
                stale=(*hypothesis.stale, *stale),
                penalty=penalty,
                joined=candidate.joined_after(hypothesis.joined),
            )

    def _options(
        self, hypothesis: Hypothesis, step: FlatNode, operands: TensorPairs
    ) -> Iterator[Candidate]:
        traced = self._solved(hypothesis.equations) or {}
        factors = tuple((factor, traced.get(factor)) for factor in _in_sight(hypothesis, step))
        yield from self._candidates(step.node, operands, factors)
        resized: list[Candidate] = []
        for position, key in enumerate(step.inputs):
            if not (weight := self.steps.stored.get(key)) or not _may_resize(step, position):
                continue
            pattern = self._pattern(key)
            # Any bias repeats itself along an axis of 1, so that alone is no sign.
            is_moved = step.node.op == "Scan" or (step.node.op in _MOVERS and position == 0)
            is_filled = weight.size > 1 and not pattern.varied
            is_striking = pattern.kind != "repeat" or (is_filled and is_moved)
            if is_striking or self._computed(step, operands) is None:
                resized += resizings(position, weight.shape, pattern, factors)
        yield from (*resized, *twins(resized))

    def _computed(self, step: FlatNode, operands: TensorPairs) -> TensorPairs | None:
        """None at a conflict."""
        if (key := (step.kind, operands)) not in self._results:
            try:
                self._results[key] = step.compute(operands)
            except Conflict:
                self._results[key] = None
        return self._results[key]

    def _after(
        self, hypothesis: Hypothesis, step: FlatNode, position: int, results: TensorPairs
    ) -> Hypothesis:
        made = {key: known for key, known in zip(step.outputs, results, strict=False) if known}
        if self._walk:
            self._walk.values.update(made)
        live = {**hypothesis.live, **made}
        for key in self.steps.spent[position]:
            live.pop(key, None)
        return _seeing(replace(hypothesis, live=live), made)


def _in_sight(hypothesis: Hypothesis, step: FlatNode) -> tuple[SizePair, ...]:
    return tuple(size for size, ((home, _), _) in hypothesis.sources.items() if home in step.scopes)


def _may_resize(step: FlatNode, position: int) -> bool:
    """Not the weights of a layer, which have the sizes that they have whatever they hold."""
    op, role = step.node.op, role_of(step.node.op, position)
    if op in _LAYERS:
        return role == "state"
    return role not in SETTINGS and op != "Reshape"


def _seeing(hypothesis: Hypothesis, values: Mapping[Key, TensorPair]) -> Hypothesis:
    sources = hypothesis.sources
    for key, known in values.items():
        for axis, size in enumerate(known.shape):
            if size.is_fixed or min(size) < 2:
                continue
            visible = [s for s, ((home, _), _) in sources.items() if _sees(key, home)]
            if not factored(size, visible):
                sources = {**sources, size: (key, axis)}
    return hypothesis if sources is hypothesis.sources else replace(hypothesis, sources=sources)


def _sees(key: Key, home: Graph) -> bool:
    return key[0] is home or key[0] in home.graphs()


def _against_outputs(
    step: FlatNode, results: TensorPairs, symbols: Mapping[str, SizePair]
) -> list[tuple[str, int, SizePair]] | None:
    """The stale axes among the model's outputs, or None if one contradicts its declaration."""
    main, stale = step.scopes[-1], []
    for (home, name), known in zip(step.outputs, results, strict=False):
        if known and home is main and name in main.output_names:
            declared = main.declared_type(name).shape or ()
            for axis, (promised, size) in enumerate(zip(declared, known.shape, strict=False)):
                if isinstance(promised, str) and symbols.get(promised, size) != size:
                    return None
                if isinstance(promised, int) and fixed(promised) != size:
                    stale.append((name, axis, size))
    return stale


def _pruned(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Of two that have come to the same, the one that assumes more stays only if it costs less."""
    if len(hypotheses) == 1:
        return list(hypotheses)
    groups: defaultdict[Hashable, list[Hypothesis]] = defaultdict(list)
    for hypothesis in sorted(
        hypotheses, key=lambda hypothesis: (hypothesis.cost, len(hypothesis.equations))
    ):
        group = groups[frozenset(hypothesis.live.items())]
        better = next((i for i, s in enumerate(group) if s.equations <= hypothesis.equations), None)
        if better is None:
            group.append(hypothesis)
        elif group[better].cost == hypothesis.cost:
            group[better] = group[better].beside(hypothesis)
    kept = (hypothesis for group in groups.values() for hypothesis in group)
    return sorted(kept, key=lambda hypothesis: hypothesis.cost)[:_MOST_HYPOTHESES]
