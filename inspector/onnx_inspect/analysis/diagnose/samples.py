"""A run of every sample, and of every frame of a sound, with what goes wrong in which."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from onnx_inspect.analysis.diagnose.findings import diagnose
from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.inputs.data.dataset import Dataset, Record
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.inputs.streaming import carried, suggested_pairs
from onnx_inspect.progress import shown_as
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.tensors.files import arrays_of
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import Value, describe
from onnx_inspect.text import counted

Outputs = Mapping[str, Value]
RunWatcher = Callable[[str, Job, Outputs], None]  # Gets the label of each run that ends.

_MOST_KEPT = 20


@dataclass(frozen=True)
class SampleRuns:
    """`faulty` counts the samples with a fault, and `first_faulty` holds some, ready to feed."""

    findings: tuple[Finding, ...]
    count: int
    frames: int
    finished: bool
    faulty: int
    first_faulty: tuple[Record, ...]

    def to_json(self) -> dict[str, Any]:
        labels = [record.label for record in self.first_faulty]
        return {
            "count": self.count,
            "frames": self.frames,
            "faulty": self.faulty,
            "first_faulty": labels,
        }

    def with_findings(self, of_first: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """These findings, and what else was found from the first sample, as by a sweep."""
        known = set(map(_key, self.findings))
        return faults_first((*self.findings, *(f for f in of_first if _key(f) not in known)))


def run_samples(
    job: Job,
    data: Dataset,
    feed_of: Callable[[Record], Feed],
    on_outputs: Callable[[Outputs], None] | None = None,
    on_run: RunWatcher | None = None,
) -> SampleRuns:
    """`on_outputs` gets those of each sample or, of one sound alone, those of each frame."""
    runs = _Runs(job, data.count, on_run)
    for done, record in enumerate(data):
        feed = feed_of(record)
        results = runs.of(record, feed, done)
        if on_outputs and feed.frames and data.count > 1:
            results = _stacked(list(results))
        for outputs in results:
            if on_outputs:
                on_outputs(_as_row(outputs, feed) if data.has_rows else outputs)
    findings = (*runs.findings(), *data.findings)
    return SampleRuns(
        findings, data.count, runs.frames, runs.finished, runs.faulty, tuple(runs.first_faulty)
    )


class _Runs:
    def __init__(self, job: Job, count: int, on_run: RunWatcher | None) -> None:
        self._job, self._count, self._on_run = job, count, on_run
        self.frames, self.faulty, self.finished = 0, 0, True
        self.first_faulty: list[Record] = []
        self._first: dict[Hashable, tuple[str, Finding]] = {}
        self._counts: Counter[Hashable] = Counter()
        self._explained: dict[int, tuple[Finding, ...]] = {}

    @cached_property
    def _dimensions(self) -> Dimensions:
        return Dimensions(self._job.revision)

    def of(self, record: Record, feed: Feed, done: int) -> Iterator[Outputs]:
        """The outputs of each run of one sample, up to one that fails."""
        found = {_key(finding): (record.label, finding) for finding in feed.findings}
        state: Outputs = {}
        is_faulty = False
        for index, (run, values) in enumerate(self._turns(record, feed)):
            inputs = {**feed.values, **values, **state}
            progress = "Samples", done, self._count
            if feed.frames and self._count == 1:
                progress = "Frames", index, len(feed.frames)
            with shown_as(*progress):
                outputs, findings = self._run(replace(feed, values=inputs, findings=()))
            gc.collect(1)  # The run's record is cyclic, and young enough for this quick pass.
            for finding in findings:
                found.setdefault(_key(finding), (run, finding))
            if not is_faulty and (is_faulty := any(finding.is_fault for finding in findings)):
                self.faulty += 1
                request = replace(record.request, file=None, values=inputs) if values else None
                self.first_faulty.append(Record(run, request or record.request))
                del self.first_faulty[_MOST_KEPT:]
            if outputs is None:
                self.finished = False
                break
            if self._on_run:
                self._on_run(run, replace(self._job, inputs=inputs), outputs)
            if feed.frames:
                state = carried(self._dimensions, suggested_pairs(self._dimensions), outputs)
            yield outputs
        for key, first in found.items():
            self._first.setdefault(key, first)
        self._counts.update(found.keys())

    def _turns(self, record: Record, feed: Feed) -> Iterator[tuple[str, Outputs]]:
        """A label for each run, and its frame."""
        if not (frames := feed.frames):
            yield record.label, {}
            return
        for index, frame in enumerate(frames):
            self.frames += 1
            sample = "" if self._count == 1 else f"{record.label}, "
            yield sample + frames.label(index), {frames.name: frame}

    def _run(self, feed: Feed) -> tuple[Outputs | None, tuple[Finding, ...]]:
        """A run is recorded and explained only if none before it had its shapes and its signs."""
        job = replace(self._job, inputs=feed.values)
        machine = run_job(job, "Running")
        noted = filter(None, (*machine.noted, machine.failure))
        signs = frozenset(_key(finding) for step in noted for finding in step.findings)
        names = job.revision.graph.output_names
        outputs = machine.read_all(names) if machine.finished else {}
        shapes = tuple(map(describe, (*feed.values.values(), *outputs.values())))
        finite = tuple(map(all_finite, outputs.values()))
        if (course := hash((shapes, signs, finite))) not in self._explained:
            self._explained[course] = diagnose(job, feed).findings
        is_whole = machine.finished and outputs.keys() == set(names)
        return outputs if is_whole else None, self._explained[course]

    def findings(self) -> Iterator[Finding]:
        """Each once, in the order that they were met, with the first sample that shows it."""
        for key, count in self._counts.items():
            label, finding = self._first[key]
            if count < self._count or finding.is_fault:
                more = f" and {counted(count - 1, 'more sample')}" if count > 1 else ""
                finding = replace(finding, message=f"{finding.message}; in {label}{more}")
            yield finding


def _key(finding: Finding) -> Hashable:
    """The same for what is one finding in two samples, though their numbers differ."""
    about = finding.node_id if finding.node else (finding.causes, finding.advice or finding.message)
    return finding.kind, finding.severity, finding.code, about


def _as_row(outputs: Outputs, feed: Feed) -> Outputs:
    """Without the batch axis that the sample was given. A fixed batch holds copies of the row."""
    sizes = {len(v) for v in feed.values.values() if isinstance(v, np.ndarray) and v.ndim > 1}
    batch = min(sizes, default=1)

    def row(value: Value) -> Value:
        if isinstance(value, np.ndarray):
            return value[0, ...] if value.shape[:1] == (batch,) else value
        return value[0] if isinstance(value, list) and len(value) == batch else value

    return {name: row(value) for name, value in outputs.items()}


def _stacked(frames: list[Outputs]) -> Iterator[Outputs]:
    arrays: dict[str, list[Value]] = {}
    for outputs in frames:
        for name, value in outputs.items():
            for key, array in arrays_of(name, value):
                arrays.setdefault(key, []).append(array)
    is_even = {key: len(set(map(describe, each))) == 1 for key, each in arrays.items()}
    yield {key: np.array(each) if is_even[key] else each for key, each in arrays.items()}
