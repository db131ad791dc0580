"""Checking a rewrite: a valid graph, the same inputs and outputs, and the same results."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from onnx_inspect.findings import Finding, Severity, in_brief
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.samples import CURRENT, OtherSamples, Sample, overriding
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.check.outputs import compare_runs
from onnx_inspect.rewrite.check.runs import Run, run
from onnx_inspect.rewrite.check.verdict import Check, SampleVerdict, Verdict
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.rewrite.engine.rule import Effect
from onnx_inspect.run.job import Job, Options
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import counted, listed

Intent = Effect | Literal["edits"]
_WORST_FIRST: tuple[Verdict, ...] = ("different", "within rounding", "equal", "unchecked")


@dataclass(frozen=True, eq=False)
class _Outcome:
    trial: SampleVerdict
    sample: Sample
    old: Run
    new: Run
    is_mended: bool = False


class Checker:
    """Checks a sequence of rewrites, and runs each revision once on each sample.

    Without a `current` sample it runs nothing, and checks only validity, inputs and outputs.
    """

    def __init__(self, current: Sample | None, options: Options) -> None:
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
        outcomes = []
        for outcome in self._outcomes(before, done, intent, self._current):
            outcomes.append(outcome)
            if outcome.trial.verdict == "different":
                break
        trials, last = tuple(outcome.trial for outcome in outcomes), outcomes[-1]
        remaining = remaining or tuple(_unsound(outcomes, intent))
        if intent == "edits" and not remaining:
            remaining = tuple(self._try_freed(before, done.revision, outcomes[0].sample))
        if last.trial.verdict == "different":
            harm = f"on {last.sample.label}, {last.trial.detail}"
            if intent == "edits":
                return Check("different", harm, trials, remaining=remaining)

            def is_harmful(part: Rewritten) -> bool:
                return self._try(before, part, intent, last.sample).trial.verdict == "different"

            return _failed(harm, _guilty(done, redo, is_harmful), trials, intent)
        return replace(_passed(done, outcomes), trials=trials, remaining=remaining)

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
        self, before: Revision, done: Rewritten, intent: Intent, current: Sample
    ) -> Iterator[_Outcome]:
        current = replace(current, feed=make_feed(before, current.request, current.feed))
        yield self._try(before, done, intent, current)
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

    def _try(self, before: Revision, done: Rewritten, intent: Intent, sample: Sample) -> _Outcome:
        after = done.revision
        ports = (*(i.name for i in after.graph.required_inputs), *after.graph.output_names)
        was = {name: done.stand_ins.get(name, name) for name in ports}
        inner = set(was.values()) - {*sample.feed.values, *before.graph.output_names}
        key = (before, sample.label)
        if inner or key not in self._runs or not _same_inputs(self._runs[key], sample):
            self._runs[key] = run(Job(before, sample.feed.values, self._options), inner)
        old = self._runs[key]
        known = {**old.outputs, **sample.feed.values}
        given = {n: known[was.get(n, n)] for n in after.graph.input_names if was.get(n, n) in known}
        inputs = make_feed(after, sample.request, replace(sample.feed, values=given)).values
        new = self._runs[after, sample.label] = run(Job(after, inputs, self._options))
        shared = {name: was[name] for name in after.graph.output_names if was[name] in old.outputs}
        verdict: Verdict = "unchecked"
        if old.failure:
            return _against_declared(sample, old, new)
        if not _includes(given, inputs):
            detail = "the new model takes other inputs"
        elif new.failure:
            verdict = "unchecked" if new.failure.kind == "unsupported" else "different"
            detail = f"the new model fails at {in_brief(new.failure)}"
        else:
            verdict, detail = compare_runs(old, new, shared)
        if (
            verdict == "different"
            and intent == "repairs"
            and self._was_wrong(sample, old, new, done)
        ):
            return _against_declared(sample, old, new)
        return _Outcome(SampleVerdict(sample.label, verdict, detail), sample, old, new)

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
        return is_reshaped and not (must_hold or new.failure or new.misfit(dims))


def _against_declared(sample: Sample, old: Run, new: Run) -> _Outcome:
    """Where the original gives no right result, there is only the declaration to go by."""
    flaw = f"it fails at {in_brief(new.failure)}" if new.failure else new.misfit(sample.feed.dims)
    original = "does not run" if old.failure else "is wrong"
    state = f"in the new model, {flaw}" if flaw else "the new outputs have their declared shapes"
    trial = SampleVerdict(sample.label, "unchecked", f"the original {original} here; {state}")
    return _Outcome(trial, sample, old, new, is_mended=not flaw)


def _passed(done: Rewritten, outcomes: list[_Outcome]) -> Check:
    compared = [outcome for outcome in outcomes if outcome.trial.verdict != "unchecked"]
    if not compared:
        return Check("unchecked", outcomes[0].trial.detail, unchecked=done.applied)
    exercised = {None, *(node for outcome in compared for node in outcome.old.exercised)}
    unchecked = tuple(match for match in done.applied if match.origin not in exercised)
    unseen = f"{counted(len(unchecked), 'match', 'matches')} never ran, or only on empty values"
    if len(unchecked) == len(done.applied):
        return Check("unchecked", unseen, unchecked=unchecked)
    verdict = min((outcome.trial.verdict for outcome in compared), key=_WORST_FIRST.index)
    notes = [f"on {counted(len(compared), 'set')} of inputs"]
    if mended := [outcome.sample.label for outcome in outcomes if outcome.is_mended]:
        notes.append(f"mended for {listed(mended, 3)}")
    return Check(verdict, "; ".join(notes + [unseen] * bool(unchecked)), unchecked=unchecked)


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


def _unsound(outcomes: list[_Outcome], intent: Intent) -> Iterator[Finding]:
    """What stays wrong. It is a fault where the rewrite was meant to give a sound model."""
    is_promised = intent in ("repairs", "lowers")
    if failure := outcomes[0].new.failure:
        # A lowering does not answer for inputs that the original cannot take either.
        before = outcomes[0].old.failure
        is_inherited = intent == "lowers" and before is not None and before.kind == "error"
        is_fault = is_promised and failure.kind != "unsupported" and not is_inherited
        yield replace(failure, severity="fault" if is_fault else "warning")
    for outcome in outcomes if is_promised else ():
        is_wrong = outcome.trial.verdict == "unchecked"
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


def _same_inputs(earlier: Run, sample: Sample) -> bool:
    inputs = earlier.job.inputs
    return len(inputs) == len(sample.feed.values) and _includes(inputs, sample.feed.values)


def _includes(whole: Mapping[str, Value], part: Mapping[str, Value]) -> bool:
    return all(n in whole and difference(whole[n], value).is_zero for n, value in part.items())
