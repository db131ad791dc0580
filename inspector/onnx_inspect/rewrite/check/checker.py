"""Checking a rewrite: a valid graph, the same inputs and outputs, and the same results."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from itertools import islice
from typing import Literal

from onnx_inspect.findings import Finding, Severity, in_brief
from onnx_inspect.inputs.data.dataset import NoLongerFits
from onnx_inspect.inputs.draws import at_thresholds, flipped, padded, redrawn
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.samples import CURRENT, OtherSamples, Sample, overriding
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.progress import shown_as
from onnx_inspect.rewrite.check.outcomes import (
    Outcome,
    masked_nodes,
    passed,
    unseen_matches,
    watched_values,
)
from onnx_inspect.rewrite.check.outputs import compare_runs
from onnx_inspect.rewrite.check.parts import parts_of
from onnx_inspect.rewrite.check.runs import Run, run
from onnx_inspect.rewrite.check.verdict import Check, SampleVerdict, Verdict
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.rewrite.engine.rule import Effect
from onnx_inspect.rewrite.precision.aim import Evidence
from onnx_inspect.run.job import Job, Options
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Value

Intent = Effect | Literal["edits"]
# Further draws may cost this much, in the unit of `Run.work`, unless a match has yet to show.
_SPARE_WORK = 1_000_000
_MOST_REDRAWN = 10


class Checker:
    """Checks a sequence of rewrites, and runs each revision once on each sample.

    Without a `current` sample it runs nothing, and checks only validity, inputs and outputs.
    The `evidence` has the other samples that were given. A repair of precision measures on it.
    """

    def __init__(
        self,
        current: Sample | None,
        options: Options,
        evidence: Callable[[], Evidence] | None = None,
    ) -> None:
        self.evidence = evidence
        self._current, self._options = current, options
        self._runs: dict[tuple[Revision, str], Run] = {}

    def check(
        self, before: Revision, done: Rewritten, intent: Intent, redo: Callable[[int], Rewritten]
    ) -> Check:
        """`redo` applies only the first so many matches, to find the one that did harm."""
        if harm := self._harm_to_form(before, done.revision, intent):
            guilty = _guilty(done, redo, lambda r: self._harm_to_form(before, r.revision, intent))
            return _failed(harm, guilty, (), intent)
        remaining = check_validity(done.revision)
        if not self._current:
            return Check("unchecked", "results were not compared", remaining=remaining)
        self._runs = {key: kept for key, kept in self._runs.items() if key[0] is before}
        outcomes: list[Outcome] = []
        repeats = 0
        for outcome in self._outcomes(before, done, intent, self._current, outcomes):
            if outcome.is_repeat:  # These are only counted, or memory would grow with the data.
                repeats += outcome.trial.verdict != "unchecked"
                continue
            outcomes.append(outcome)
            if outcome.trial.verdict == "different":
                break
        trials, last = tuple(outcome.trial for outcome in outcomes), outcomes[-1]
        remaining = remaining or tuple(_unsound(outcomes, intent))
        if intent == "edits" and not remaining:
            remaining = tuple(self._try_freed(before, done.revision, outcomes[0].sample))
        if last.trial.verdict == "different":
            harm = f"on {last.trial.inputs}, {last.trial.detail}"
            if intent == "edits":
                return Check("different", harm, trials, remaining=remaining)

            def is_harmful(part: Rewritten) -> bool:
                if last.is_part:
                    sought = {match.origin for match in part.applied}
                    found = self._try_parts(before, part, sought, last.sample)
                else:
                    found = iter([self._try(before, part, intent, last.sample)])
                return any(outcome.trial.verdict == "different" for outcome in found)

            return _failed(harm, _guilty(done, redo, is_harmful), trials, intent)
        return replace(passed(before, done, outcomes, repeats), trials=trials, remaining=remaining)

    def _harm_to_form(self, before: Revision, after: Revision, intent: Intent) -> str | None:
        if intent in ("keeps", "lowers") and _ports(before) != _ports(after):
            return "the model's inputs or outputs change"
        if intent == "repairs" and not {p[:2] for p in _ports(before)} <= {
            p[:2] for p in _ports(after)
        }:
            return "the model loses an input or an output"
        found = check_validity(after)
        # One fault can hide others, so only a model that was valid is sure to have been harmed.
        known = check_validity(before) if found else ()
        if (
            found
            and not any(fault.is_fault for fault in known)
            and (found[0].is_fault or not known)
        ):
            place = f" at {found[0].op} {found[0].node}" if found[0].node else ""
            return f"the model becomes invalid{place}: {found[0].message}"
        return None

    def _outcomes(
        self,
        before: Revision,
        done: Rewritten,
        intent: Intent,
        current: Sample,
        seen: list[Outcome],
    ) -> Iterator[Outcome]:
        """The caller adds each to `seen`, which decides how many more are needed."""
        current = replace(current, feed=make_feed(before, current.request, current.feed))
        yield self._try(before, done, intent, current)
        yield from self._on_data(before, done, intent)
        others, is_stuck = OtherSamples(before, current), False
        defaults = sorted(before.overridable & done.revision.overridable)
        overridden, tried = overriding(current, defaults, before), set()
        for sample in (*others.together(), *others.at(done.right_at), *overridden):
            if sample.label not in tried:
                tried.add(sample.label)
                yield (outcome := self._try(before, done, intent, sample))
                is_stuck |= bool(outcome.old.failure)
        if is_stuck or intent == "repairs":
            for sample in others.apart():
                if sample.label not in tried:
                    yield self._try(before, done, intent, sample)
        if intent in ("keeps", "lowers"):  # The others are meant to change results.
            yield from self._on_other_draws(before, done, intent, current, seen)
            yield from self._on_parts(before, done, current, others, seen)

    def _on_data(self, before: Revision, done: Rewritten, intent: Intent) -> Iterator[Outcome]:
        """The given samples after the first, which is the current one."""
        if not self.evidence or (evidence := self.evidence()).data.count == 1:
            return
        known = set()
        for number, record in islice(enumerate(evidence.data), 1, None):
            try:
                feed = make_feed(before, record.request, evidence.feed_of(record))
            except NoLongerFits:
                continue
            sample = Sample(record.label, record.request, feed)
            with shown_as("Samples", number, evidence.data.count):
                outcome = self._try(before, done, intent, sample)
            self._runs = {key: kept for key, kept in self._runs.items() if key[1] != sample.label}
            yield replace(outcome, is_repeat=outcome.lesson in known)
            known.add(outcome.lesson)

    def _on_other_draws(
        self,
        before: Revision,
        done: Rewritten,
        intent: Intent,
        current: Sample,
        seen: list[Outcome],
    ) -> Iterator[Outcome]:
        """A wrong change need not have an effect on each draw."""
        # A fused operator may give anything at padded positions, so a lowering need not match it.
        for sample in padded(before, current) if intent == "keeps" else ():
            yield self._try(before, done, intent, sample)
        tried = {outcome.sample.label for outcome in seen}
        draws = (sample for sample in _draws(before, current) if sample.label not in tried)
        for sample in islice(draws, _affordable(seen[:1])):
            yield self._try(before, done, intent, sample)
        if any(outcome.masked for outcome in seen):
            yield from (self._try(before, done, intent, sample) for sample in draws)

    def _on_parts(
        self,
        before: Revision,
        done: Rewritten,
        current: Sample,
        others: OtherSamples,
        seen: list[Outcome],
    ) -> Iterator[Outcome]:
        masked = {node for outcome in seen for node in outcome.masked}
        if not (sought := {match.origin for match in unseen_matches(before, done, seen)} - masked):
            return
        yield from (first := list(self._try_parts(before, done, sought, current)))
        for sample in (*others.together(), *islice(_draws(before, current), _affordable(first))):
            yield from self._try_parts(before, done, sought, sample)

    def _try_parts(
        self, before: Revision, done: Rewritten, sought: Set[int | None], sample: Sample
    ) -> Iterator[Outcome]:
        options = replace(self._options, seed=sample.request.seed)
        whole = (Job(revision, sample.feed.values, options) for revision in (before, done.revision))
        changed, watched = {match.origin for match in done.applied}, watched_values(before, done)
        for part in parts_of(next(whole), next(whole), changed, sought, "what can run"):
            old, new = run(part.old, watched=watched), run(part.new, watched=watched)
            if old.failure:
                continue
            trial = SampleVerdict(
                f"{sample.label}, in {part.label}", *_compare(old, new, part.names)
            )
            masked = masked_nodes(watched, old, new)
            shown = old.exercised & part.shows
            yield Outcome(trial, sample, old, new, shown=shown, masked=masked, is_part=True)

    def _try(self, before: Revision, done: Rewritten, intent: Intent, sample: Sample) -> Outcome:
        after = done.revision
        ports = (*(i.name for i in after.graph.required_inputs), *after.graph.output_names)
        was = {name: done.stand_ins.get(name, name) for name in ports}
        inner = set(was.values()) - {*sample.feed.values, *before.graph.output_names}
        key = (before, sample.label)
        watched = watched_values(before, done) if intent in ("keeps", "lowers") else {}
        kept = self._runs.get(key)
        is_known = kept and watched.keys() & kept.kinds.keys() <= kept.glimpses.keys()
        if inner or not (kept and is_known and _same_inputs(kept, sample)):
            self._runs[key] = run(Job(before, sample.feed.values, self._options), inner, watched)
        old = self._runs[key]
        known = {**old.outputs, **sample.feed.values}
        given = {n: known[was.get(n, n)] for n in after.graph.input_names if was.get(n, n) in known}
        inputs: Mapping[str, Value] = given
        if done.stand_ins or not _take_the_same(before.graph, after.graph):
            inputs = make_feed(after, sample.request, replace(sample.feed, values=given)).values
        new = self._runs[after, sample.label] = run(Job(after, inputs, self._options), (), watched)
        shared = {name: was[name] for name in after.graph.output_names if was[name] in old.outputs}
        verdict: Verdict = "unchecked"
        if old.failure:
            return _against_declared(sample, old, new)
        if not _includes(given, inputs):
            detail = "the new model takes other inputs"
        else:
            verdict, detail = _compare(old, new, shared)
        if (
            verdict == "different"
            and intent == "repairs"
            and self._was_wrong(sample, old, new, done)
        ):
            return _against_declared(sample, old, new)
        trial, masked = (
            SampleVerdict(sample.label, verdict, detail),
            masked_nodes(watched, old, new),
        )
        return Outcome(trial, sample, old, new, shown=old.exercised, masked=masked)

    def _try_freed(self, before: Revision, after: Revision, current: Sample) -> Iterator[Finding]:
        """Run the new model alone at other sizes of the dimensions that an edit has freed."""
        if before.graph.inputs == after.graph.inputs:
            return
        feed = make_feed(after, current.request, current.feed)
        others = OtherSamples(after, replace(current, feed=feed))
        for sample in others.apart(feed.dims.keys() - current.feed.dims.keys()):
            if failure := run(Job(after, sample.feed.values, self._options)).failure:
                message = f"on {sample.label}, {failure.message}"
                yield replace(failure, message=message, severity="warning", fix="unbake-dims")
                return

    def _was_wrong(self, sample: Sample, old: Run, new: Run, done: Rewritten) -> bool:
        """A repair may change results where the original is wrong, and nowhere else."""
        dims = sample.feed.dims
        if old.misfit(dims) or any(found.is_fault for found in check_validity(old.job.revision)):
            return True
        # Outputs of the right shape can still be wrong, where a frozen size happens to fit.
        is_reshaped = any(new.kinds.get(name, kind) != kind for name, kind in old.kinds.items())
        must_hold = done.right_at and all(dims.get(d) == n for d, n in done.right_at.items())
        may_differ = is_reshaped or done.rereads
        return may_differ and not (must_hold or new.failure or new.misfit(dims))


def _draws(revision: Revision, current: Sample) -> Iterator[Sample]:
    yield from flipped(current)
    yield from at_thresholds(revision, current)
    yield from islice(redrawn(revision, current), _MOST_REDRAWN)


def _affordable(outcomes: list[Outcome]) -> int:
    """How often such runs can be repeated at little cost."""
    work = sum(outcome.old.work for outcome in outcomes)
    return _SPARE_WORK // work if work else 0


def _compare(old: Run, new: Run, names: Mapping[str, str]) -> tuple[Verdict, str]:
    if not new.failure:
        return compare_runs(old, new, names)
    verdict: Verdict = "unchecked" if new.failure.kind == "unsupported" else "different"
    return verdict, f"the new model fails at {in_brief(new.failure)}"


def _against_declared(sample: Sample, old: Run, new: Run) -> Outcome:
    """Where the original gives no right result, there is only the declaration to go by."""
    flaw = f"it fails at {in_brief(new.failure)}" if new.failure else new.misfit(sample.feed.dims)
    original = "does not run" if old.failure else "is wrong"
    state = f"in the new model, {flaw}" if flaw else "the new outputs have their declared shapes"
    trial = SampleVerdict(sample.label, "unchecked", f"the original {original} here; {state}")
    return Outcome(trial, sample, old, new, is_mended=not flaw)


def _failed(harm: str, guilty: Applied, trials: tuple[SampleVerdict, ...], intent: Intent) -> Check:
    failure = Finding(
        "mismatch",
        f"after {guilty.rule if intent != 'edits' else 'this edit'}, {harm}",
        node=guilty.label if guilty.op else None,
        op=guilty.op,
        causes=(guilty.label,),
        explanation=str(guilty),
        node_id=guilty.origin,
    )
    return Check("different", f"{guilty}: {harm}", trials, failure=failure, guilty=guilty)


def _guilty(
    done: Rewritten, redo: Callable[[int], Rewritten], is_harmful: Callable[[Rewritten], object]
) -> Applied:
    counts = range(1, len(done.applied))
    if counts and redo(0).applied:  # Such a pass cannot stop part of the way.
        return Applied(done.applied[0].rule, "the whole model")
    return done.applied[bisect_left(counts, True, key=lambda n: bool(is_harmful(redo(n))))]


def _unsound(outcomes: list[Outcome], intent: Intent) -> Iterator[Finding]:
    """What stays wrong. It is a fault where the rewrite was meant to give a sound model."""
    is_promised = intent in ("repairs", "lowers")
    if failure := outcomes[0].new.failure:
        # A lowering does not answer for inputs that the original cannot take either.
        before = outcomes[0].old.failure
        is_inherited = intent == "lowers" and before is not None and before.kind == "error"
        is_fault = is_promised and failure.kind != "unsupported" and not is_inherited
        yield replace(failure, severity="fault" if is_fault else "warning")
    for outcome in outcomes if is_promised else ():
        is_wrong = outcome.trial.verdict == "unchecked" and not outcome.is_part
        if is_wrong and (misfit := outcome.new.misfit(outcome.sample.feed.dims)):
            severity: Severity = "fault" if outcome.sample.label == CURRENT else "warning"
            yield Finding("shape", f"on {outcome.sample.label}, {misfit}", severity)
            return


def _ports(revision: Revision) -> list[tuple[str, str, ValueType]]:
    graph = revision.graph
    ports = {"input": graph.required_inputs, "output": graph.outputs}
    return [
        (kind, info.name, ValueType.of(info.type))
        for kind, infos in ports.items()
        for info in {info.name: info for info in infos}.values()
    ]


def _take_the_same(old: Graph, new: Graph) -> bool:
    return (old.inputs, old.required_inputs) == (new.inputs, new.required_inputs)


def _same_inputs(earlier: Run, sample: Sample) -> bool:
    inputs = earlier.job.inputs
    return len(inputs) == len(sample.feed.values) and _includes(inputs, sample.feed.values)


def _includes(whole: Mapping[str, Value], part: Mapping[str, Value]) -> bool:
    if not part.keys() <= whole.keys():
        return False
    pairs = ((whole[name], value) for name, value in part.items())
    return all(one is other or difference(one, other).is_zero for one, other in pairs)
