"""Other valid inputs for the same model: other sizes, and the other value of each flag."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import Feed, make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.sizes import bind, solve
from onnx_inspect.model.revision import Revision
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True)
class Variation:
    """`changes` says how the request differs: a size by dimension, or a value by flag."""

    changes: Mapping[str, int | bool]
    request: InputRequest

    @property
    def label(self) -> str:
        """As in "batch=1" and "use_cache=false"."""
        return " ".join(f"{name}={str(value).lower()}" for name, value in self.changes.items())


def variations(
    revision: Revision, request: InputRequest, feed: Feed | None = None
) -> list[Variation]:
    """One change at a time from what `request` gives, and then all sizes at their smallest.

    Pass the request's `feed` if it is at hand. Given values that do not depend on any size, such
    as a sample rate, are kept; the rest are generated anew.
    """
    feed = feed or make_feed(revision, request)
    dimensions = Dimensions(revision)
    return [*_other_sizes(dimensions, request, feed), *_other_flags(dimensions, request, feed)]


def _other_sizes(dimensions: Dimensions, request: InputRequest, feed: Feed) -> Iterator[Variation]:
    shapes = {n: v.shape for n, v in feed.values.items() if isinstance(v, np.ndarray)}
    solved = solve(dimensions, {**feed.dims, **bind(dimensions, {}, shapes)[0]})
    present = {symbol: solved[symbol] for symbol in dimensions.choices}
    kept = {
        name: value
        for name, value in feed.values.items()
        if name not in feed.generated and _suits_any_size(dimensions, name, value)
    }
    # An input of unknown rank has only guessed axes, so what was given for it cannot be varied.
    varied = {axis for name, axes in dimensions.axes.items() if name not in kept for axis in axes}
    held = {
        axis for name, axes in dimensions.axes.items() if name in kept for axis in axes
    } - varied
    others = {s: sorted(set(c.others)) for s, c in dimensions.choices.items() if s not in held}
    changes = [{s: size} for s, sizes in others.items() for size in sizes if size != present[s]]
    smallest = {s: sizes[0] for s, sizes in others.items() if sizes and sizes[0] != present[s]}
    free = {symbol: size for symbol, size in present.items() if symbol not in held}
    for change in [*changes, smallest] if len(smallest) > 1 else changes:
        sizes = ChainMap(change, free)  # A copy for each would be quadratic.
        yield Variation(change, InputRequest(values=kept, dims=sizes, seed=request.seed))


def _suits_any_size(dimensions: Dimensions, name: str, value: Value) -> bool:
    if not (input := dimensions.inputs.get(name)):
        return True  # It overrides an initializer.
    if input.type.shape is None:
        return all(
            isinstance(axis, int) or dimensions.is_unnamed(axis) for axis in dimensions.axes[name]
        )
    is_fixed = all(isinstance(axis, int) for axis in dimensions.axes[name])
    return is_fixed and input.role not in ("lengths", "positions")


def _other_flags(dimensions: Dimensions, request: InputRequest, feed: Feed) -> Iterator[Variation]:
    for name, input in dimensions.inputs.items():
        value = feed.values[name]
        if input.is_flag and isinstance(value, np.ndarray) and value.size == 1:
            flipped = replace(request, values={**request.values, name: np.asarray(~value)})
            yield Variation({name: not value.item()}, flipped)
