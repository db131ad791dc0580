"""The inputs on which a rewrite is checked, and what a run on them shows."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.variations import Variation, variations
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.tensors.values import Tensor, Value, describe, is_float

CURRENT = "current inputs"
_MOST_VARIATIONS = 12
_EMPTY_AXIS = re.compile(r"[\[,]0[,\]]")


@dataclass(frozen=True, eq=False)
class Case:
    label: str
    request: InputRequest
    feed: Feed


@dataclass(frozen=True, eq=False)
class Run:
    """`kinds` holds the type and shape of each computed value, as first seen.

    `exercised` holds the ids of the nodes that gave a value with elements in it. `draws` gives,
    for each random draw, the node of the main graph that made it.
    """

    job: Job
    failure: Finding | None
    outputs: Mapping[str, Value]
    kinds: Mapping[str, str]
    exercised: frozenset[int]
    draws: Mapping[tuple[object, ...], Node]

    def misfit(self, dims: Mapping[str, int]) -> str | None:
        """How the first output that contradicts its declaration does so."""
        for info in self.job.revision.graph.outputs:
            value, declared = self.outputs.get(info.name), ValueType.of(info.type)
            if isinstance(value, np.ndarray) and not _fits(value, declared, dims):
                return f"'{info.name}' is {describe(value)}, but is declared {declared}"
        return None


def run(job: Job, also: Iterable[str] = ()) -> Run:
    """Run to the end, and keep the outputs and the values of the main graph named in `also`."""
    wider = job.revision.exposing(name for name in also if name in job.revision.graph.defined)
    failure = None
    machine = Machine.start(replace(job, revision=wider), {}, recording=False)
    try:
        if step := machine.finish("Checking"):
            failure = step.findings[0]
    except InspectError as error:
        failure = Finding("unsupported", str(error))
    names = () if failure else wider.graph.output_names
    outputs = machine.read_all(names)
    if missing := [name for name in names if name not in outputs]:
        failure = Finding("invalid", f"nothing defines the output '{missing[0]}'")
    kinds: dict[str, str] = {}
    exercised, fixed, draws = set(), set(), {}
    for step in machine.tape:
        if step.frame is machine.root:
            outermost = step.node
        # A value that no input bears on has shown all that it can, even if it is empty.
        sources = (c.step in fixed if c.step else c.name not in job.inputs for c in step.inputs)
        if not step.node.subgraphs and all(sources):
            fixed.add(step)
        for name, cell in zip(step.node.outputs, step.outputs, strict=False):
            kinds.setdefault(name, kind := cell.description)
            if name and (step in fixed or not _EMPTY_AXIS.search(kind)):
                exercised.add(step.node.id)
        if step.is_random:
            draws[*step.scope.seed, step.node.outputs[0]] = outermost
    return Run(job, failure, outputs, kinds, frozenset(exercised), draws)


def overriding(current: Case, names: Iterable[str], revision: Revision) -> Iterator[Case]:
    """The current inputs, with other values for the floats and flags among these defaults."""
    others: dict[str, Value] = {}
    for name in names:
        default = revision.graph.weights[name].array
        if default.dtype == bool:
            others[name] = np.asarray(~default)
        elif is_float(default.dtype):
            others[name] = np.asarray(default * 0.75 + 0.25 * (not default.any()), default.dtype)
    if others.keys() - current.feed.values.keys():
        feed = replace(current.feed, values={**others, **current.feed.values})
        yield replace(current, label="other values of the defaults", feed=feed)


class OtherCases:
    """Other sizes of the symbolic dimensions, and the other value of each flag."""

    def __init__(self, revision: Revision, current: Case) -> None:
        self.revision = revision
        found = variations(revision, current.request, current.feed)
        self._flags = [v for v in found if any(isinstance(c, bool) for c in v.changes.values())]
        self._sized = [v for v in found if v not in self._flags]
        self._sizes: defaultdict[str, list[int]] = defaultdict(list)
        for variation in self._sized:
            for dim, size in variation.changes.items():
                self._sizes[dim].append(size)
        self._present = current.feed.dims

    def together(self) -> list[Case]:
        """Few runs that move every size: to small ones that differ, and to the smallest."""
        mixed: dict[str, int] = {}
        for dim, sizes in self._sizes.items():
            mixed[dim] = min(sizes, key=lambda size: (size == 1, size in mixed.values(), size))
        smallest = {dim: min(sizes) for dim, sizes in self._sizes.items()}
        changes = [mixed] if mixed == smallest else [mixed, smallest]
        return list(self._cases([*(self._with(c) for c in changes if c), *self._flags]))

    def apart(self, only: Container[str] | None = None) -> Iterator[Case]:
        """One size at a time, each dimension's first choice before any second one."""
        ranked = [
            (rank, dim, size)
            for dim, sizes in self._sizes.items()
            if only is None or dim in only
            for rank, size in enumerate(dict.fromkeys(sizes))
        ]
        chosen = sorted(ranked, key=lambda entry: entry[0])[:_MOST_VARIATIONS]
        return self._cases([self._with({dim: size}) for _, dim, size in chosen])

    def at(self, sizes: Mapping[str, int]) -> Iterator[Case]:
        known = {dim: size for dim, size in sizes.items() if dim in self._sizes}
        is_new = any(self._present.get(dim) != size for dim, size in known.items())
        return self._cases([self._with(known)] if is_new else [])

    def _with(self, sizes: Mapping[str, int]) -> Variation:
        # Each variation differs from the present sizes in its own changes alone.
        present = {
            dim: size
            for variation in self._sized
            for dim, size in variation.request.dims.items()
            if dim not in variation.changes
        }
        request = self._sized[0].request
        unchanged = {**request.dims, **present}
        return Variation(sizes, replace(request, dims={**unchanged, **sizes}))

    def _cases(self, chosen: Iterable[Variation]) -> Iterator[Case]:
        for variation in chosen:
            with suppress(InspectError):  # These sizes contradict each other, or are too large.
                feed = make_feed(self.revision, variation.request)
                yield Case(variation.label, variation.request, feed)


def _fits(value: Tensor, declared: ValueType, dims: Mapping[str, int]) -> bool:
    if declared.dtype is not None and declared.dtype != value.dtype:
        return False
    if declared.shape is None:
        return True
    sizes = [dims.get(size) if isinstance(size, str) else size for size in declared.shape]
    pairs = zip(sizes, value.shape, strict=False)
    return len(sizes) == value.ndim and all(size in (None, actual) for size, actual in pairs)
