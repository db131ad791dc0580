"""Summaries of a tensor of any size, in bounded memory. Complex numbers count by magnitude."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnx_inspect.progress import tick
from onnx_inspect.tensors.values import Tensor, is_float

_CHUNK = 1 << 20

Index = tuple[int, ...]


@dataclass(frozen=True)
class Statistics:
    """The range, mean and deviation are those of the finite elements: None if there are none.

    `largest` is the position of the finite element of the largest magnitude.
    """

    count: int
    nans: int = 0
    infinities: int = 0
    zeros: int = 0
    minimum: float | None = None
    maximum: float | None = None
    mean: float | None = None
    deviation: float | None = None
    largest: Index | None = None
    first_nan: Index | None = None
    first_infinity: Index | None = None


def is_numeric(tensor: Tensor) -> bool:
    return tensor.dtype.kind not in "OUS"


def real(tensor: Tensor) -> Tensor:
    """The same numbers in a type that NumPy can order and sum. Integers stay exact."""
    if tensor.dtype.kind == "c":
        return np.abs(tensor)
    if tensor.dtype.kind in "iu" or tensor.dtype.char in "fd":
        return tensor
    return tensor.astype(np.float32 if is_float(tensor.dtype) else np.int8)


@np.errstate(all="ignore")
def statistics(tensor: Tensor) -> Statistics:
    if not is_numeric(tensor):
        return Statistics(tensor.size)
    nans = infinities = zeros = start = 0
    first_nan = first_infinity = None
    parts: list[_Part] = []
    for chunk in _chunks(tensor):
        finite = np.isfinite(chunk)
        if not finite.all():
            nan, infinite = np.isnan(chunk), np.isinf(chunk)
            if first_nan is None and nan.any():
                first_nan = start + int(nan.argmax())
            if first_infinity is None and infinite.any():
                first_infinity = start + int(infinite.argmax())
            nans, infinities = nans + int(nan.sum()), infinities + int(infinite.sum())
        zeros += chunk.size - int(np.count_nonzero(chunk))
        if finite.any():
            parts.append(_Part.of(chunk, finite, start))
        start += chunk.size

    def position(flat: int | None) -> Index | None:
        return None if flat is None else tuple(map(int, np.unravel_index(flat, tensor.shape)))

    mean, deviation = _moments(parts) if parts else (None, None)
    return Statistics(
        tensor.size,
        nans,
        infinities,
        zeros,
        min((part.minimum for part in parts), default=None),
        max((part.maximum for part in parts), default=None),
        mean,
        deviation,
        position(max(parts, key=lambda part: part.peak).peak_at if parts else None),
        position(first_nan),
        position(first_infinity),
    )


@np.errstate(all="ignore")
def peak(tensor: Tensor) -> float:
    """The largest magnitude, which is NaN or infinite if any element is. 0 for no elements."""
    ends = [float(end) for chunk in _chunks(tensor) for end in (chunk.min(), chunk.max())]
    return float(np.max(np.abs(ends), initial=0))


@np.errstate(all="ignore")
def histogram(tensor: Tensor, low: float, high: float, bins: int) -> Tensor:
    """How many finite elements fall in each of the equal bins from `low` to `high`."""
    counts = np.zeros(bins, np.int64)
    scale = max(abs(low), abs(high)) or 1.0  # So that the widest range does not overflow.
    span = (high / scale - low / scale) or 1.0
    for chunk in _chunks(tensor):
        places = (chunk[np.isfinite(chunk)].astype(np.float64) / scale - low / scale) / span * bins
        counts += np.bincount(places.astype(np.intp).clip(0, bins - 1), minlength=bins)
    return counts


@np.errstate(all="ignore")
def shrink(plane: Tensor, rows: int, columns: int) -> Tensor:
    """A matrix in at most this many blocks. Each keeps its extreme, so no outlier is lost."""
    low, high = extremes(plane, rows, columns)
    return np.where(-low > high, low, high)


def extremes(plane: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The least and the greatest element in each of at most this many blocks of a matrix."""
    height, width = plane.shape
    rows, columns = min(rows, height), min(columns, width)
    lefts = np.arange(columns) * width // columns
    low, high = np.empty((2, rows, columns))
    for row in range(rows):
        tick("Drawing", row, rows)
        band = real(plane[row * height // rows : (row + 1) * height // rows])
        low[row] = np.minimum.reduceat(band.min(axis=0), lefts)
        high[row] = np.maximum.reduceat(band.max(axis=0), lefts)
    return low, high


@dataclass(frozen=True)
class _Part:
    """The finite elements of one chunk. The moments are in units of `peak`."""

    count: int
    minimum: float
    maximum: float
    peak: float
    peak_at: int
    mean: float
    variance: float

    @classmethod
    def of(cls, chunk: Tensor, finite: Tensor, start: int) -> "_Part":
        values = chunk if finite.all() else chunk[finite]
        low, high = values.min().item(), values.max().item()
        extreme = low if -low > high else high
        scaled = values.astype(np.float64) / float(abs(extreme) or 1)
        at = start + int((chunk == extreme).argmax())
        return cls(values.size, low, high, abs(extreme), at, scaled.mean(), scaled.var())


def _moments(parts: list[_Part]) -> tuple[float, float]:
    unit = max(part.peak for part in parts) or 1
    counts = [part.count for part in parts]
    means = np.array([part.mean * (part.peak / unit) for part in parts])
    variances = np.array([part.variance * (part.peak / unit) ** 2 for part in parts])
    mean = float(np.average(means, weights=counts))
    variance = np.average(variances + (means - mean) ** 2, weights=counts)
    return mean * unit, math.sqrt(variance) * unit


def _chunks(tensor: Tensor) -> Iterator[Tensor]:
    done = 0
    for block in _blocks(tensor):
        tick("Measuring", done, tensor.size)
        yield real(block.ravel())
        done += block.size


def _blocks(tensor: Tensor) -> Iterator[Tensor]:
    """Views that cover the elements in order, so a strided tensor is never copied whole."""
    if tensor.size <= _CHUNK:
        yield from [tensor] if tensor.size else []
    elif rows := _CHUNK // (tensor.size // len(tensor)):
        yield from (tensor[start : start + rows] for start in range(0, len(tensor), rows))
    else:
        for row in tensor:
            yield from _blocks(row)
