"""Setting forms of a model against its precise one, in our executor and in onnxruntime."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.draws import at_thresholds, flipped, padded, redrawn
from onnx_inspect.inputs.samples import Sample
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import Policy, Tolerance
from onnx_inspect.rewrite.precision.aim import Evidence
from onnx_inspect.run.execute import NodeFailure, execute
from onnx_inspect.run.job import Job
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, Runtime
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.runtime.worker import RuntimeFailure
from onnx_inspect.tensors.values import Values, is_float

# An engine is ours, or a level of onnxruntime's optimizations.
NUMPY = "NumPy"
_ENGINES = {NUMPY: NUMPY, UNOPTIMIZED: "onnxruntime", OPTIMIZED: "optimized onnxruntime"}
_REDRAWS = 2
_MOST_REMEMBERED = 16


@dataclass(frozen=True)
class Trial:
    sample: Sample
    engine: str = NUMPY

    def __str__(self) -> str:
        return f"{self.sample.label}, in {_ENGINES[self.engine]}"


@dataclass(frozen=True)
class Score:
    """`error` is the largest of an output, as a share of its scale. `flaw` tells of a miss."""

    trial: Trial
    error: float
    flaw: str | None = None
    is_blank: bool = False

    @property
    def rank(self) -> tuple[bool, float]:
        return self.flaw is not None, self.error


class Trials:
    """`model` is the one that the evidence feeds. With `varies`, masks and flags change too."""

    def __init__(
        self,
        model: Revision,
        precise: Revision,
        evidence: Evidence,
        default: Policy,
        tolerance: Tolerance,
        runtime: Runtime,
        varies: bool = False,
    ) -> None:
        self.precise, self.policy = precise, tolerance.instead_of(default)
        self._tolerance = tolerance
        self.runtime_refusal: str | None = None
        self._model, self._evidence, self._runtime, self._varies = model, evidence, runtime, varies
        self._wanted: dict[str, tuple[Values, NoiseRuns]] = {}
        self._staged: dict[Revision, Staged] = {}

    def samples(self) -> Iterator[Sample]:
        """Those of the data, then others made from the first, where the precise model runs."""
        data, feed_of = self._evidence.data, self._evidence.feed_of
        given = (Sample(record.label, record.request, feed_of(record)) for record in data)
        yield (first := next(given))
        yield from given
        others = []
        if self._varies:
            others += [*padded(self._model, first), *flipped(first)]
            others += at_thresholds(self._model, first)
        if len(first.feed.generated) == len(first.feed.values):
            others += islice(redrawn(self._model, first), _REDRAWS)
        yield from filter(self._can_run, others)

    def job(self, revision: Revision, sample: Sample) -> Job:
        """A float16 copy may take float16 where its original takes float32."""
        inputs = dict(sample.feed.values)
        for name, value in inputs.items():
            dtype = revision.graph.declared_type(name).dtype
            if isinstance(value, np.ndarray) and dtype is not None and is_float(dtype):
                inputs[name] = value.astype(dtype, copy=False)
        return Job(revision, inputs, self._evidence.options)

    def everywhere(self, revision: Revision) -> Iterator[Score]:
        """The score on each sample, in each engine."""
        for engine in _ENGINES:
            for sample in self.samples():
                if score := self.score(revision, Trial(sample, engine), self.policy):
                    yield score

    def worst(self, revision: Revision, trials: Sequence[Trial], policy: Policy) -> Score:
        scores = (self.score(revision, trial, policy) for trial in trials)
        return max(filter(None, scores), key=lambda score: score.rank)

    def score(self, revision: Revision, trial: Trial, policy: Policy) -> Score | None:
        """None where onnxruntime cannot run even the precise model."""
        wanted, _ = self.wanted(trial.sample)
        try:
            score = self._judged(trial, wanted, self._run(revision, trial), policy)
        except (NodeFailure, RuntimeFailure) as failure:
            score = Score(trial, math.inf, f"it fails: {failure}")
        if not score.flaw or trial.engine == NUMPY:
            return score
        # Where onnxruntime departs from us on the precise model too, precision is not to blame.
        try:
            theirs = self._run(self.precise, trial)
        except RuntimeFailure as failure:
            self.runtime_refusal = str(failure)
            return None
        if not self._judged(trial, wanted, theirs, policy).flaw:
            return score
        try:
            return self._judged(trial, theirs, self._run(revision, trial), policy)
        except RuntimeFailure:
            return score

    def wanted(self, sample: Sample) -> tuple[Values, NoiseRuns]:
        if not (known := self._wanted.get(sample.label)):
            job = self.job(self.precise, sample)
            outputs = execute(job)
            known = outputs, NoiseRuns(job, outputs, foreign=True)
            if len(self._wanted) == _MOST_REMEMBERED:
                del self._wanted[next(iter(self._wanted))]
            self._wanted[sample.label] = known
        return known

    def _judged(self, trial: Trial, wanted: Values, got: Values, policy: Policy) -> Score:
        _, noise = self.wanted(trial.sample)
        found = {
            name: judge(wanted[name], value, policy, noise.of(name), same_type=False)
            for name, value in got.items()
        }
        error = max((each.difference.relative for each in found.values()), default=0.0)
        flaws = (f"'{name}' differs: {each}" for name, each in found.items() if each.differs)
        flaw = next(flaws, None)
        if not flaw and not self._tolerance.is_given:
            job = self.job(self.precise, trial.sample)
            flaw = self._evidence.changed_answers(job, wanted, {**wanted, **got})
        return Score(trial, error, flaw, all(f.status == "unchecked" for f in found.values()))

    def _can_run(self, sample: Sample) -> bool:
        try:
            self.wanted(sample)
        except InspectError:
            return False
        return True

    def _run(self, revision: Revision, trial: Trial) -> Values:
        job = self.job(revision, trial.sample)
        if trial.engine == NUMPY:
            return execute(job)
        if revision not in self._staged:
            self._staged = {r: s for r, s in self._staged.items() if r is self.precise}
            self._staged[revision] = self._runtime.stage(revision)
        return self._runtime.run(self._staged[revision], job.inputs, trial.engine, keep=True).values


def stricter(policy: Policy, share: float) -> Policy:
    shares = tuple(share * own for own in policy.shares)
    return replace(policy, shares=shares, absolute=share * policy.absolute)
