"""The inputs on which two forms of a model are set against each other."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.variations import Variation, variations
from onnx_inspect.model.revision import Revision
from onnx_inspect.tensors.values import Value, is_float

CURRENT = "current inputs"

_MOST_VARIATIONS = 12


@dataclass(frozen=True, eq=False)
class Sample:
    label: str
    request: InputRequest
    feed: Feed


def overriding(current: Sample, names: Iterable[str], revision: Revision) -> Iterator[Sample]:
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


class OtherSamples:
    """Other sizes of the symbolic dimensions, and the other value of each flag."""

    def __init__(self, revision: Revision, current: Sample) -> None:
        self.revision = revision
        found = variations(revision, current.request, current.feed)
        self._flags = [v for v in found if any(isinstance(c, bool) for c in v.changes.values())]
        self._sized = [v for v in found if v not in self._flags]
        self._sizes: defaultdict[str, list[int]] = defaultdict(list)
        for variation in self._sized:
            for dim, size in variation.changes.items():
                self._sizes[dim].append(size)
        self._present = current.feed.dims

    def together(self) -> list[Sample]:
        """Few runs that move every size: to small ones that differ, and to the smallest."""
        mixed: dict[str, int] = {}
        for dim, sizes in self._sizes.items():
            mixed[dim] = min(sizes, key=lambda size: (size == 1, size in mixed.values(), size))
        smallest = {dim: min(sizes) for dim, sizes in self._sizes.items()}
        changes = [mixed] if mixed == smallest else [mixed, smallest]
        return list(self._feeds([*(self._with(c) for c in changes if c), *self._flags]))

    def apart(self, only: Container[str] | None = None) -> Iterator[Sample]:
        """One size at a time, each dimension's first choice before any second one."""
        ranked = [
            (rank, dim, size)
            for dim, sizes in self._sizes.items()
            if only is None or dim in only
            for rank, size in enumerate(dict.fromkeys(sizes))
        ]
        chosen = sorted(ranked, key=lambda entry: entry[0])[:_MOST_VARIATIONS]
        return self._feeds([self._with({dim: size}) for _, dim, size in chosen])

    def at(self, sizes: Mapping[str, int]) -> Iterator[Sample]:
        known = {dim: size for dim, size in sizes.items() if dim in self._sizes}
        is_new = any(self._present.get(dim) != size for dim, size in known.items())
        return self._feeds([self._with(known)] if is_new else [])

    def _with(self, sizes: Mapping[str, int]) -> Variation:
        # Each variation differs from the present sizes in its own changes alone.
        first = self._sized[0]
        other = next((v for v in self._sized if v.changes.keys().isdisjoint(first.changes)), first)
        undone = {dim: other.request.dims[dim] for dim in first.changes}
        dims = {**first.request.dims, **undone, **sizes}
        return Variation(sizes, replace(first.request, dims=dims))

    def _feeds(self, chosen: Iterable[Variation]) -> Iterator[Sample]:
        for variation in chosen:
            with suppress(InspectError):  # These sizes contradict each other, or are too large.
                feed = make_feed(self.revision, variation.request)
                yield Sample(variation.label, variation.request, feed)
