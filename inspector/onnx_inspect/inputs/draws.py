"""Other values for the inputs, to reach what the present ones leave idle."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import combinations, count, islice

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.conventions import inputs_of
from onnx_inspect.inputs.dataflow import after_arranging, offset_after
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.samples import Sample
from onnx_inspect.inputs.uses import follow
from onnx_inspect.model.names import NameList
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import COMPARISONS
from onnx_inspect.tensors.values import Tensor, Value, is_float, is_numbers

_MOST_CHOICES = 16
# Larger numbers pass the bound of a Clip, and smaller ones come near an epsilon.
_FACTORS = (1, 1, 8, 1, 1 / 8, 1, 64)


def flipped(current: Sample) -> Iterator[Sample]:
    """Each flag turned over, then each two of them, and so on."""
    flags = {name: v for name, v in _single(current).items() if v.dtype == bool}
    groups = (group for size in range(len(flags)) for group in combinations(flags, size + 1))
    for group in islice(groups, _MOST_CHOICES):
        yield _with(current, {name: np.asarray(~flags[name]) for name in group})


def at_thresholds(revision: Revision, current: Sample) -> Iterator[Sample]:
    """An input of one number, at each constant that it is compared with and to either side."""
    scope = Scope.of(revision)

    @cache
    def thresholds(name: str) -> list[float]:
        found = []
        for use, offset in follow(scope, name, 0, offset_after):
            if use.node.op in COMPARISONS and (bound := use.number(1 - use.slot)) is not None:
                found += [bound - offset + step for step in (0, -1, 1)]
        return list(dict.fromkeys(found))

    numbers = (name for name, value in _single(current).items() if value.dtype != bool)
    choices = ((n, number) for n in numbers for number in thresholds(after_arranging(scope, n)))
    for name, number in islice(choices, _MOST_CHOICES):
        present = _single(current)[name]
        yield _with(current, {name: np.full(present.shape, number).astype(present.dtype)})


def padded(revision: Revision, current: Sample) -> Iterator[Sample]:
    """The last position marked as padding, since a mask of ones has no effect."""
    masks = {}
    for input in inputs_of(revision.graph).values():
        mask = current.feed.values.get(input.name)
        if input.role != "mask" or not is_numbers(mask) or mask.ndim != 2:
            continue
        if mask.shape[1] > 1 and (mask == 1).all():
            masks[input.name] = np.concatenate([mask[:, :-1], np.zeros_like(mask[:, -1:])], 1)
    if masks:
        feed = replace(current.feed, values={**current.feed.values, **masks})
        yield replace(current, label="the last position masked", feed=feed)


def redrawn(revision: Revision, current: Sample) -> Iterator[Sample]:
    """The data anew, at the same sizes, each time with the next seed."""
    values, generated = current.feed.values, current.feed.generated
    dimensions = Dimensions(revision)
    inputs = dimensions.inputs
    data = NameList(n for n, input in inputs.items() if n in generated or input.role == "data")
    kept = {name: value for name, value in values.items() if name not in data}
    shapes = {name: v.shape for name in data if isinstance(v := values[name], np.ndarray)}
    with suppress(InspectError):  # Nothing can be generated at the given sizes.
        for trial in count() if data else ():
            request = InputRequest(None, kept, {}, shapes, current.request.seed + trial + 1)
            feed = make_feed(revision, request, dimensions=dimensions)
            factor = _FACTORS[trial % len(_FACTORS)]
            scaled = {name: _times(feed.values[name], factor) for name in data}
            label = f"inputs drawn with seed {request.seed}"
            label += f", times {factor:g}" if factor != 1 else ""
            yield Sample(label, request, replace(feed, values={**feed.values, **scaled}))


def _single(sample: Sample) -> dict[str, Tensor]:
    return {name: v for name, v in sample.feed.values.items() if is_numbers(v) and v.size == 1}


def _with(current: Sample, values: dict[str, Tensor]) -> Sample:
    label = " ".join(f"{name}={str(value.item()).lower()}" for name, value in values.items())
    feed = replace(current.feed, values={**current.feed.values, **values})
    return replace(current, label=label, feed=feed)


def _times(value: Value, factor: float) -> Value:
    if is_numbers(value) and is_float(value.dtype):
        return np.asarray(value * factor, value.dtype)
    return value
