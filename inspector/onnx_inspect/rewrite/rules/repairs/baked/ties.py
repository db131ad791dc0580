"""Which constants of a model to tie, which to ask about, and which to leave with a reason."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.edits.address import address_of
from onnx_inspect.rewrite.engine.question import AS_IT_IS, Question
from onnx_inspect.rewrite.rules.repairs.baked.candidates import Candidate
from onnx_inspect.rewrite.rules.repairs.baked.declarations import stale_sizes
from onnx_inspect.rewrite.rules.repairs.baked.doubtful_sizes import doubtful_sizes
from onnx_inspect.rewrite.rules.repairs.baked.doubtful_values import doubtful_values
from onnx_inspect.rewrite.rules.repairs.baked.doubts import Doubt, Evidence, equation
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatNode
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Given, Hypothesis, Walk
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Formula, Override
from onnx_inspect.rewrite.rules.repairs.baked.plan import Plan, plan_of
from onnx_inspect.rewrite.rules.repairs.baked.search import TooLong
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import SizePair, factored, solved
from onnx_inspect.rewrite.rules.repairs.baked.trials import Trial, trial_of
from onnx_inspect.text import counted

NAME = "unbake-dims"
# Networks that halve and double their resolution work only at multiples of some power of two.
_SCALES = (1, 64)
# Numbers beyond so many are asked about without a walk to see whether the shapes settle them.
_MOST_PROBES = 50
_Chosen = dict[FlatNode, Candidate]


@cached_while_alive
def plan_ties(revision: Revision, is_thorough: bool, *readings: tuple[str, str]) -> Plan:
    """Only a thorough plan has the optional questions, which can take a search of their own."""
    if not Dimensions(revision).symbols:
        return Plan()
    planner = _Planner(revision, dict(readings), is_thorough or bool(readings))
    try:
        return planner.plan()
    except TooLong as stop:
        reason = (
            "the sizes up to here can be read in too many ways, so the search gave up; fix the "
            "dimensions that need not vary with fix-dimension, or export again with dynamo=True"
        )
        return Plan(refusals={stop.step.node.id: reason})


class _Planner:
    """Takes the readings that it is given one by one, and searches again after each."""

    def __init__(
        self,
        revision: Revision,
        readings: Mapping[str, str],
        is_thorough: bool,
        scales: Sequence[int] = _SCALES,
    ) -> None:
        self.revision, self.readings, self.is_thorough = revision, readings, is_thorough
        self.given = Given()
        self.questions: dict[str, tuple[Question, FlatNode]] = {}
        self.probes = 0
        self.trials = [trial_of(revision, scale) for scale in scales]
        self.sound = next((t for t in self.trials if self._is_sound(t)), None)
        self.trial = self.sound or self.trials[0]
        # What an earlier repair left as it is was either settled then, or not the traced size.
        self.was_repaired = any(node.made_by == NAME for node in revision.nodes())
        self.is_hinted = not self.was_repaired and bool(self._stated(self.trial.walk({}, Given())))

    def plan(self) -> Plan:
        if not self.sound and self.trial.best(self.given).conflicts:
            self.trial = min(self.trials, key=lambda trial: len(trial.best(self.given).conflicts))
        while True:
            self.questions, given = {}, self.given
            ties = self._ties()
            if ties is None:
                return Plan()
            if self.given is not given:
                continue
            seen = self._evidence(ties)
            if self.trial is not self.trials[-1] and seen.walk.is_too_small:
                return _Planner(self.revision, self.readings, self.is_thorough, _SCALES[1:]).plan()
            if self.is_settled:
                self._ask_about_numbers(seen)
            if self.given is given:
                return self._finished(seen)

    @property
    def is_settled(self) -> bool:
        return all(question.is_optional for question, _ in self.questions.values())

    def _is_sound(self, trial: Trial) -> bool:
        return trial.walk({}, Given()).hypothesis.faults == (0, 0)

    def _answer(
        self, step: FlatNode, what: str, why: str, readings: Iterable[str], is_optional: bool
    ) -> str | None:
        """The reading that was chosen. Without one, the question is noted as open."""
        if is_optional and not self.is_thorough:
            return None
        key, readings = f"{address_of(self.revision, step.node)}: {what}", tuple(readings)
        if self.readings.get(key) in readings:
            return self.readings[key]
        is_optional &= key not in self.readings
        self.questions[key] = Question(key, step.node.label, why, readings, is_optional), step
        return None

    def _ties(self) -> _Chosen | None:
        """None if the user holds that the model is meant as it is."""
        is_calm = bool(self.sound) and not self.given.overrides
        given, is_optional = self.given, is_calm and not self.is_hinted
        try:
            if is_optional and not self.is_thorough:
                return {}
            best = self.trial.best(self.given)
        except TooLong:
            if is_optional:
                return {}
            raise
        ties = {step: candidate for step, (candidate, _) in best.chosen.items()}
        for factor in sorted({factor for factors, _ in best.equations for factor in factors}):
            ties = self._if_frozen(best, ties, factor, is_optional)
            if self.given is not given:
                return ties
        if ties and not is_calm and not self.given.overrides and self._works_at_multiples(ties):
            step, tie = next(iter(ties.items()))
            told = self._told(best, tie)
            why = "the model also works at multiples of this size, so it may be meant as it is"
            why += f", or that {told}"
            if self._answer(step, "its sizes", why, (AS_IT_IS, told), False) == AS_IT_IS:
                return None
        if ties and self.is_settled and not best.conflicts:  # A rival would clash as well.
            self._ask_about_rivals(best, ties)
        return ties

    def _stated(self, walk: Walk) -> list[tuple[SizePair, int]]:
        """Sizes that vary, with the number that the model declares or declared for them."""
        symbols = self.trial.symbols
        freed = [(symbols[name], size) for name, size in self.revision.freed if name in symbols]
        return list(dict.fromkeys([*freed, *stale_sizes(self.revision.graph, walk)]))

    def _if_frozen(
        self, best: Hypothesis, ties: _Chosen, factor: SizePair, is_optional: bool
    ) -> _Chosen:
        """Ties to a dimension that no clash calls for stay only if they are chosen."""
        fewer = {s: t for s, t in ties.items() if all(factor not in fs for fs, _ in t.equations)}
        dropped = ties.keys() - fewer.keys()
        if not dropped or dropped & dict(self.given.pinned).keys():
            return ties
        without = self.trial.walk(fewer, self.given).hypothesis
        if not set(without.conflicts) <= set(best.conflicts) or without.faults > best.faults:
            return ties
        step = next(step for step in ties if step not in fewer)
        told = self._readings(best, step)
        told.pop(AS_IT_IS, None)
        why = f"the shapes agree as it is, and if {', and if '.join(told)}"
        answer = self._answer(step, "its target", why, (AS_IT_IS, *told), is_optional)
        if answer in told:
            self.given = self.given.pinning(step, told[answer])
        return fewer

    def _works_at_multiples(self, ties: _Chosen) -> bool:
        """As a model does that cuts a signal of any length into frames of one."""
        scale = math.lcm(*(value for tie in ties.values() for _, value in tie.equations))
        return self._is_sound(trial_of(self.revision, scale * self.trial.scale))

    def _ask_about_rivals(self, best: Hypothesis, ties: _Chosen) -> None:
        """The first, since its answer often settles the others."""
        for step in self.trial.search.steps.all:
            if step in best.rivals and (step in ties or step not in best.chosen):
                told = self._readings(best, step)
                why = f"it is ambiguous: the shapes agree if {', and if '.join(told)}"
                why = why.replace(f"if {AS_IT_IS}", AS_IT_IS)
                if answer := self._answer(step, "its shape", why, told, False):
                    self.given = self.given.pinning(step, told[answer])
                return

    def _readings(self, best: Hypothesis, step: FlatNode) -> dict[str, Candidate]:
        rivals = sorted({best.candidate(step), *best.rivals.get(step, ())}, key=lambda c: c.ties)
        return {self._told(best, rival): rival for rival in rivals}

    def _evidence(self, ties: _Chosen) -> Evidence:
        walk = self.trial.walk(ties, self.given)
        return Evidence(
            self.trial.search.steps, walk, ties, self._traced(walk), self._names(walk.hypothesis)
        )

    def _traced(self, walk: Walk) -> dict[SizePair, int]:
        """From the ties, from stale declarations, and from a walk at the sizes that those give."""
        equations, sources = set(walk.hypothesis.equations), walk.hypothesis.sources
        for size, declared in self._stated(walk):
            implied = equation(parts, declared) if (parts := factored(size, sources)) else ()
            if solved({*equations, *implied}) is not None:
                equations.update(implied)
        traced = dict(solved(equations) or {})
        names = self.trial.names
        known = sorted((names[size], n) for size, n in traced.items() if size in names)
        if known and sources.keys() - traced.keys() - names.keys():
            values = trial_of(self.revision, self.trial.scale, *known).walk({}, Given()).values
            for size, (key, axis) in sources.items():
                shape = values[key].shape[axis : axis + 1] if key in values else ()
                if shape and shape[0].is_fixed and size not in names:
                    traced.setdefault(size, shape[0].first)
        return traced

    def _ask_about_numbers(self, seen: Evidence) -> None:
        """One question serves all nodes that have the same number in the same place."""

        def fits(step: FlatNode, override: Override) -> bool:
            self.probes += 1
            if self.probes > _MOST_PROBES:
                return True
            after = self.trial.walk(seen.ties, self.given.overriding(step, override)).hypothesis
            # An output that is declared with this number settles nothing: tracing wrote both.
            return len(after.conflicts) <= len(seen.walk.hypothesis.conflicts)

        self.probes = 0
        groups: defaultdict[tuple[object, ...], list[Doubt]] = defaultdict(list)
        # No other value would end a clash, so to ask about one would promise too much.
        values = () if seen.walk.hypothesis.conflicts else doubtful_values(seen)
        for doubt in (*doubtful_sizes(seen, fits), *values):
            groups[doubt.step.node.op, doubt.what, *doubt.readings].append(doubt)
        is_repaired = self.was_repaired and not seen.ties and not self.given.overrides
        given, changed = self.given, {step for step, _ in self.given.overrides}
        for doubts in groups.values():
            first = doubts[0]
            is_optional = is_repaired or all(
                d.is_optional and d.step not in changed for d in doubts
            )
            readings = (AS_IT_IS, *first.readings)
            answer = self._answer(first.step, first.what, _why(doubts), readings, is_optional)
            for doubt in doubts if answer and answer != AS_IT_IS else ():
                self.given = self.given.overriding(doubt.step, doubt.readings[answer or ""])
            if self.given is not given:
                return  # What this reading implies may change the other questions.

    def _finished(self, seen: Evidence) -> Plan:
        plan, names = plan_of(self.revision.graph, seen, self.trial, self.given), self.trial.names
        asked = {step.node.id: q.text for q, step in self.questions.values() if not q.is_optional}
        sizes = {names[size]: n for size, n in seen.traced.items() if size in names}
        questions = [replace(question, traced=sizes) for question, _ in self.questions.values()]
        questions.sort(key=lambda question: question.is_optional)
        return replace(plan, refusals={**plan.refusals, **asked}, questions=tuple(questions))

    def _names(self, hypothesis: Hypothesis) -> dict[SizePair, str]:
        places = hypothesis.sources.items()
        return {size: f"{key[1]}[{axis}]" for size, (key, axis) in places} | self.trial.names

    def _told(self, hypothesis: Hypothesis, candidate: Candidate) -> str:
        noun, names = "axis" if candidate.pattern else "entry", self._names(hypothesis)
        ties = (f"{noun} {at} is {Formula(tie).spelled(names)}" for at, tie in candidate.ties)
        return " and ".join(ties) + " in both inputs" * bool(candidate.twin) or AS_IT_IS


def _why(doubts: Sequence[Doubt]) -> str:
    first = doubts[0]
    others = f", here and in {counted(len(doubts) - 1, 'more node')}," if doubts[1:] else ""
    meaning = (
        f"stand for {' or '.join(first.readings)}" if first.readings else "come from a traced size"
    )
    return f"{first.what}{others} may be meant as it is, or {meaning}"
