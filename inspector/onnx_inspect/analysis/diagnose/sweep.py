"""Running a model at other sizes, and with its flags the other way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.diagnose.advice import advised
from onnx_inspect.analysis.diagnose.backtrace.follow import Blame, Origin
from onnx_inspect.analysis.diagnose.batch_rows import row_finding
from onnx_inspect.analysis.diagnose.causes import ends_of, symbol_of
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.analysis.diagnose.findings import diagnoses_of, explain, run_through, sourced
from onnx_inspect.analysis.diagnose.frozen.cache import diagnose_cache
from onnx_inspect.analysis.diagnose.frozen.signs import telling_sizes
from onnx_inspect.analysis.diagnose.skip_connections import as_needed_multiple
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.variations import Variation, variations
from onnx_inspect.progress import tick
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job

_ORDER = ("invalid", "unsupported", "error", "overflow", "non-finite", "shape", "mismatch")
# A constant above this is no size at which a model was traced.
_LARGEST_BAKED = 1024
# A Slice that ends later than this is likelier a limit on the length.
_LONGEST_TELLING = 256
# At fewer sizes, random indices might keep in step with a dimension by chance.
_FEWEST_FOR_LIMIT = 4


@dataclass(frozen=True)
class Trial:
    """One run of a sweep. `changes` gives a size by dimension, or a value by flag.

    `fault` is its first fault, or the warning that stands for it. `skipped` says why it could
    not be run.
    """

    changes: Mapping[str, int | bool]
    fault: Finding | None = None
    skipped: str | None = None
    request: InputRequest = field(default_factory=InputRequest, compare=False, repr=False)

    @property
    def works(self) -> bool:
        return not self.fault and not self.skipped

    @property
    def label(self) -> str:
        return Variation(self.changes, self.request).label or "the present inputs"

    def to_json(self) -> dict[str, Any]:
        fault = self.fault and {"kind": self.fault.kind, "node": self.fault.node}
        changes = dict(self.changes)
        return {"changes": changes, "works": self.works, "fault": fault, "skipped": self.skipped}


@dataclass(frozen=True)
class Sweep:
    """The first trial is the run that the sweep started from."""

    findings: tuple[Finding, ...]
    trials: tuple[Trial, ...]


def sweep(debugger: Debugger, request: InputRequest, feed: Feed) -> Sweep:
    """Vary a run that is over. Each fault is reported once, and an error before a wrong shape."""
    sweeper = _Sweeper(debugger.job)
    sweeper.record(Variation({}, request), debugger, feed)
    others = variations(debugger.job.revision, request, feed)
    sweeper.run([*_at_baked_sizes(debugger, others), *others])
    start, *rest = sweeper.trials
    # Where the start fails, so do most of its variations, and they say nothing of their own size.
    if start.fault and (sound := next((trial for trial in rest if trial.works), None)):
        del sweeper.trials[1:]
        sweeper.trials += [t for t in rest if t.changes.keys() <= sound.changes.keys()]
        sweeper.run(
            [
                replace(other, changes={**sound.changes, **other.changes})
                for other in variations(debugger.job.revision, sound.request)
                if other.changes.keys().isdisjoint(sound.changes)
            ]
        )
    if not start.fault:
        tried = [trial.changes for trial in sweeper.trials]
        telling = (v for v in _at_telling_sizes(debugger, others) if v.changes not in tried)
        sweeper.run(list(telling), is_probe=True)
    if any(trial.works for trial in sweeper.trials):
        sweeper.check_cache(request.seed)
    return Sweep(sweeper.findings, (*sweeper.trials, *sweeper.limits()))


def _precedence(finding: Finding) -> int:
    return _ORDER.index(finding.kind) if finding.is_fault else len(_ORDER)


def _symbols(debugger: Debugger, origins: Sequence[Origin]) -> list[str]:
    symbols = (symbol_of(debugger, origin.quantity) for origin in origins)
    return list(dict.fromkeys(filter(None, symbols)))


def _at_baked_sizes(debugger: Debugger, others: Sequence[Variation]) -> Iterator[Variation]:
    """If a constant stands where the data has a free size, the model may work at that one."""
    faults = [diagnosis for diagnosis in diagnoses_of(debugger) if diagnosis.finding.is_fault]
    size = _baked_size(debugger, faults[0]) if faults else None
    if not isinstance(size, int) or not 0 < size <= _LARGEST_BAKED:
        return
    for symbol in _symbols(debugger, ends_of(faults[0].backtraces))[:2]:
        if all(other.changes != {symbol: size} for other in others):
            yield from _at({symbol: size}, others)


def _at_telling_sizes(debugger: Debugger, others: Sequence[Variation]) -> Iterator[Variation]:
    """A constant may lose a part of the data only at a size that no other trial has."""
    for sizes in map(dict, dict.fromkeys(tuple(s.items()) for s in telling_sizes(debugger))):
        if max(sizes.values()) <= _LONGEST_TELLING:
            yield from _at(sizes, others)


def _at(sizes: Mapping[str, int], others: Sequence[Variation]) -> Iterator[Variation]:
    """The variation with these sizes, if the sweep may vary them."""
    like = {min(other.changes): other.request for other in others if len(other.changes) == 1}
    if sizes.keys() <= like.keys():
        request = like[min(sizes)]
        yield Variation(sizes, replace(request, dims={**request.dims, **sizes}))


def _baked_size(debugger: Debugger, fault: Diagnosis) -> object:
    """The number that the model states or, failing that, the size that it declares."""
    for origin in ends_of(fault.backtraces):
        quantity, is_stated = origin.quantity, origin.blame in (Blame.STATED, Blame.STORED)
        # A node that did something of note stands for a size only if it set the size itself.
        if is_stated and quantity.aspect == "size" and (origin.is_same or not origin.act):
            return (quantity.cell.shape or ())[quantity.at]
        if is_stated and quantity.aspect == "element" and not origin.act:
            return np.asarray(debugger.read(quantity.cell)).item(quantity.at)
    if not fault.claim or not fault.step:
        return None
    name, declared = fault.claim
    shape = fault.step.outputs[fault.step.node.outputs.index(name)].shape or ()
    pairs = zip(declared, shape, strict=False)
    return next(
        (wanted for wanted, size in pairs if isinstance(wanted, int) and wanted != size), None
    )


def _spare_rows(debugger: Debugger) -> dict[str, int]:
    """For each stored table, how many of its rows lie past the last that a Gather or Slice took."""
    spare: dict[str, int] = {}
    for step in debugger.tape:
        if step.node.op not in ("Gather", "Slice") or len(step.inputs) < 2 or not step.outputs:
            continue
        table, taken = step.inputs[0], step.outputs[0].shape
        is_stored = table.is_constant or not (table.step or table.name in debugger.job.inputs)
        if not (is_stored and (shape := table.shape) and taken and all(taken)):
            continue
        last = int(np.max(np.asarray(debugger.read(step.inputs[1]))))
        if step.node.op == "Gather":
            left = shape[step.node.attributes.get("axis", 0)] - last - 1
        else:
            left = sum(shape) - sum(taken) - last
        spare[table.name] = min(spare.get(table.name, left), left)
    return spare


class _Sweeper:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.trials: list[Trial] = []
        self._findings: list[Finding] = []
        self._told: set[tuple[str | None, ...]] = set()
        self._batch = Dimensions(job.revision).sure_batch_axes
        self._headroom: list[tuple[Variation, Mapping[str, int], dict[str, int]]] = []

    @property
    def findings(self) -> tuple[Finding, ...]:
        """A constant that makes an error at one size may only make a wrong shape at another."""
        erring = {f.causes[:1] for f in self._findings if f.kind == "error"}
        erring -= {(), *((name,) for name in self.job.inputs)}
        news = (f for f in self._findings if f.kind != "shape" or f.causes[:1] not in erring)
        return tuple(sorted(news, key=_precedence))

    def limits(self) -> Iterator[Trial]:
        """Where a table loses one spare row for each step of a dimension, it sets the limit.

        That is no fault, since the model does not say how long an input it is meant to take.
        """
        for symbol in self._headroom[0][1] if self._headroom else ():
            runs = [
                (sizes[symbol], spare)
                for variation, sizes, spare in self._headroom
                if variation.changes.keys() <= {symbol} and symbol in sizes
            ]
            if len({size for size, _ in runs}) < _FEWEST_FOR_LIMIT:
                continue
            tables = set.intersection(*(set(spare) for _, spare in runs))
            ends = {table: {size + spare[table] for size, spare in runs} for table in tables}
            if steady := [(min(end), table) for table, end in ends.items() if len(end) == 1]:
                limit, table = min(steady)
                yield Trial({symbol: limit + 1}, skipped=f"'{table}' has rows for up to {limit}")

    def run(self, others: Sequence[Variation], *, is_probe: bool = False) -> None:
        """A probe may be at a size that the model is not meant for, so its failure is no news."""
        for done, variation in enumerate(others):
            tick("Sweeping", done, len(others))
            try:
                feed = make_feed(self.job.revision, variation.request)
                debugger = Debugger(replace(self.job, inputs=feed.values))
                run_through(debugger)
            except (InspectError, MemoryError) as error:
                self.trials.append(Trial(variation.changes, None, str(error), variation.request))
            else:
                if not (is_probe and any(d.finding.is_fault for d in diagnoses_of(debugger))):
                    self.record(variation, debugger, replace(feed, findings=()))

    def check_cache(self, seed: int) -> None:
        if found := diagnose_cache(self.job, seed):
            debugger, diagnosis = found
            self._findings += sourced(self.job.revision, [advised(debugger, diagnosis, None)])

    def record(self, variation: Variation, debugger: Debugger, feed: Feed) -> None:
        found = list(explain(debugger, feed))
        fault = next((finding for finding in found if finding.is_fault), None)
        if fault and (needed := _needed_multiple(debugger, variation)):
            [fault] = found = sourced(self.job.revision, [needed])
        self.trials.append(Trial(variation.changes, fault, None, variation.request))
        if not fault:
            self._headroom.append((variation, feed.dims, _spare_rows(debugger)))
        rows = (np.shape(feed.values[name])[axis] for name, axis in self._batch.items())  # type: ignore[arg-type]
        if not fault and max(rows, default=0) > 1:
            mixing = row_finding(debugger, self._batch)
            found += sourced(self.job.revision, [mixing] if mixing else [])
            self._batch = {}
        symbols = {
            (diagnosis.finding.kind, diagnosis.finding.node_id): _symbols(
                debugger, ends_of(diagnosis.backtraces)
            )
            for diagnosis in (diagnoses_of(debugger) if fault else ())
        }
        earlier = set(self._told)
        for finding in found:
            marks = _marks(finding, symbols.get((finding.kind, finding.node_id), []), feed)
            if earlier.isdisjoint(marks):
                self._told |= marks
                change = f"with {variation.label}, " if variation.changes else ""
                self._findings.append(replace(finding, message=change + finding.message))


def _needed_multiple(debugger: Debugger, variation: Variation) -> Finding | None:
    """The user chose the sizes of the start, and the sweep only those that it changes."""
    faults = [d for d in diagnoses_of(debugger) if d.finding.is_fault] if variation.changes else []
    return as_needed_multiple(debugger, faults[0], variation.changes) if len(faults) == 1 else None


def _marks(finding: Finding, symbols: Sequence[str], feed: Feed) -> set[tuple[str | None, ...]]:
    """A finding that shares one of these with an earlier run's says nothing new."""
    kind = finding.kind
    if finding.reason and finding.code == "needed multiple":  # Once for each dimension.
        return {(kind, finding.code, str(finding.reason.sizes))}
    marks: set[tuple[str | None, ...]] = {(kind, finding.severity, finding.node or finding.message)}
    # One constant can make a different node fail at each size, and so can an unrolled loop.
    marks.update((kind, "cause", c) for c in finding.causes[:1] if c not in feed.values)
    marks.update((kind, "size", finding.op, symbol) for symbol in symbols[:1] if kind == "error")
    return marks
