"""Finding, among many tensors, those that look like a given one."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from onnx_inspect.tensors.values import Tensor, Value, is_float, is_numbers

Key = TypeVar("Key")

_SKETCH = 64
# A search looks at this many sketches to either side, so that it does not grow with the graph.
_REACH = 256
_MASK_FILL = 1e30


def is_distinctive(value: Value) -> bool:
    """Whether its agreeing with another value could be no chance, as that of a mask could."""
    if not is_numbers(value) or not is_float(value.dtype):
        return False
    sample = _plain(value.flat[:: value.size // 1021 + 1])
    return len(np.unique(sample)) > 2 or (value.size <= 2 and bool((sample % 1).any()))


@np.errstate(all="ignore")
def distance(reference: Tensor, other: Tensor) -> float:
    """The root mean square of the error, as a share of that of the reference."""
    a, b = _plain(reference), _plain(other)
    if (np.isfinite(reference).reshape(-1) > np.isfinite(other).reshape(-1))[a != 0].any():
        return math.inf
    error, size = float(np.linalg.norm(a - b)), float(np.linalg.norm(a))
    return error / size if size else float(error > 0)


class SimilarityIndex(Generic[Key]):
    """Keeps a short random projection of each tensor, sorted along one more."""

    def __init__(self, values: Iterable[tuple[Key, Value]]) -> None:
        by_size: defaultdict[int, list[tuple[Key, Tensor]]] = defaultdict(list)
        for key, value in values:
            if is_numbers(value):
                by_size[value.size].append((key, _sketch(value)))
        self._groups = {}
        for size, members in by_size.items():
            sketches = np.stack([sketch for _, sketch in members])
            heights = sketches @ _weights(sketches.shape[1])
            order = np.argsort(heights, kind="stable")
            self._groups[size] = [members[i][0] for i in order], sketches[order], heights[order]

    def near(self, value: Tensor, count: int = 4, within: float = math.inf) -> list[Key]:
        """Tensors of as many elements, the closest first. `within` is a rough `distance`."""
        if value.size not in self._groups:
            return []
        keys, sketches, heights = self._groups[value.size]
        sketch = _sketch(value)
        middle = int(np.searchsorted(heights, sketch @ _weights(sketch.size)))
        start = max(middle - _REACH, 0)
        apart = np.linalg.norm(sketches[start : middle + _REACH] - sketch, axis=1)
        limit = within * (float(np.linalg.norm(sketch)) or 1.0)
        return [keys[start + i] for i in np.argsort(apart)[:count] if apart[i] <= limit]


def _plain(tensor: Tensor) -> Tensor:
    """Flat float64, with zeros for NaN, infinities and the fill of masks."""
    flat = tensor.astype(np.float64, order="C").reshape(-1)
    flat[~(np.abs(flat) < _MASK_FILL)] = 0
    return flat


def _sketch(tensor: Tensor) -> Tensor:
    flat = _plain(tensor)
    if flat.size <= _SKETCH:
        return flat
    rows, rest = divmod(flat.size, _SKETCH)
    sketch: Tensor = _weights(rows) @ flat[rest:].reshape(rows, _SKETCH)
    sketch[:rest] += flat[:rest]
    return sketch


@lru_cache(maxsize=64)
def _weights(count: int) -> Tensor:
    return np.random.default_rng(0).standard_normal(count)
