"""Measures of the difference between two values."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from onnx_inspect.blas import one_blas_thread
from onnx_inspect.tensors.values import (
    DType,
    Tensor,
    Value,
    describe,
    first_index,
    is_float,
    is_integer,
)
from onnx_inspect.text import shape_text

# Large tensors are measured in pieces, so that no temporary is as large as they are.
PIECE = 1 << 15
_IN_PIECES: Any = ("external_loop", "buffered", "zerosize_ok")
_FEW = 8
# The squares of float32 numbers that are this large do not vanish.
_SQUARABLE = 1e-12
# Masks hold -1e9 or the lowest float in place of -inf. As a scale, it would hide every difference.
_MASK_FILL = 1e8
# Of two pieces x and y: their distances, the largest magnitude, and the sums of xy, xx and yy.
_Piece = tuple[Tensor, float, tuple[float, float, float]]


@dataclass(frozen=True)
class Difference:
    """How far two values lie apart. Two NaNs are equal.

    `absolute` is infinite where the values cannot be set against each other (see `clash`), or where
    only one side is finite. For strings it is 0 or 1.
    """

    absolute: float = 0.0  # The largest difference of an element.
    scale: float = 0.0  # The largest finite magnitude on either side, leaving out a mask's fill.
    cosine: float | None = None  # Of the finite elements; None where a side is all zero.
    differing: int = 0
    size: int = 0
    worst: tuple[int, ...] | None = None  # In a sequence or a map, the item's position comes first.
    elements: tuple[Any, Any] | None = None  # Of the two sides, at `worst`.
    discrete: bool = False  # Integers, booleans or strings, which do not round.
    clash: str | None = None  # As in "float32[0] against float32[5]".

    @property
    def relative(self) -> float:
        """`absolute` as a share of `scale`."""
        return self.absolute / self.scale if self.scale else self.absolute

    @property
    def is_zero(self) -> bool:
        return not self.absolute

    def swapped(self) -> "Difference":
        """With the second value first."""
        clash = self.clash and re.sub(
            r"^(.*) against (.*?)( in item.*)?$", r"\2 against \1\3", self.clash
        )
        return replace(self, elements=self.elements and self.elements[::-1], clash=clash)

    def __str__(self) -> str:
        if self.clash or not self.elements:
            return self.clash or "equal"
        first, second = (f"{e:.7g}" if isinstance(e, float) else repr(e) for e in self.elements)
        pair = f"{first} against {second}" + (f" at {shape_text(self.worst)}" if self.worst else "")
        if self.discrete or math.isinf(self.absolute):
            return f"{pair}; {self.differing:,} of {self.size:,} elements differ"
        return f"{pair}, off by {self.absolute:.2g} ({self.relative:.2g} of its scale)"

    def to_json(self) -> dict[str, Any]:
        return {
            "absolute": json_element(self.absolute),
            "relative": json_element(self.relative),
            "cosine": self.cosine,
            "differing": self.differing,
            "size": self.size,
            "worst": None if self.worst is None else list(self.worst),
            "elements": self.elements and [json_element(e) for e in self.elements],
            "clash": self.clash,
        }


def json_element(element: Any) -> Any:
    """JSON has no NaN, infinity or complex number, so those become text."""
    is_special = isinstance(element, float) and not math.isfinite(element)
    return str(element) if is_special or isinstance(element, complex) else element


def difference(first: Value, second: Value, *, same_type: bool = True) -> Difference:
    """Without `same_type`, numbers of different types are compared by value."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.shape == second.shape and _is_text(first) == _is_text(second):
            if _is_text(first):
                return _of_text(first, second)
            if first.dtype == second.dtype or not same_type:
                if first.size > _FEW:
                    return _of_numbers(first, second)
                pair = (first.dtype, first.tobytes()), (second.dtype, second.tobytes())
                return _of_few(first.shape, *pair)
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        pairs = zip(first, second, strict=True)
        return _of_items([difference(a, b, same_type=same_type) for a, b in pairs])
    elif isinstance(first, dict) and isinstance(second, dict):
        if first.keys() != second.keys():
            return Difference(math.inf, clash="maps with different keys")
        ordered = np.array(list(first.values())), np.array([second[key] for key in first])
        return difference(*ordered, same_type=False)
    elif first is None and second is None:
        return Difference()
    return Difference(math.inf, clash=f"{describe(first)} against {describe(second)}")


@np.errstate(all="ignore")
def gaps(first: Tensor, second: Tensor) -> Tensor:
    """The distance of each pair of numbers: 0 for two NaNs, and infinite for one."""
    if _is_whole(first) and first.dtype == second.dtype and first.itemsize == 8:
        # float64 cannot tell large neighbours apart. Unsigned, the subtraction cannot overflow.
        high, low = np.maximum(first, second), np.minimum(first, second)
        return np.asarray(high.astype(np.uint64) - low.astype(np.uint64), np.float64)
    a, b = _wide(first), _wide(second)
    apart = np.asarray(np.abs(a - b))
    if (undefined := np.isnan(apart)).any():
        alike = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(undefined, np.where(alike, 0.0, np.inf), apart)
    return apart


def flat_numbers(value: Value) -> Tensor | None:
    """All the numbers of a tensor, a sequence or a map in one vector. None if it holds text."""
    if isinstance(value, dict):
        value = np.array([value[key] for key in sorted(value)])
    if isinstance(value, list):
        parts = [part for part in map(flat_numbers, value) if part is not None]
        return np.concatenate(parts) if parts else None
    if value is None or _is_text(value):
        return None
    is_narrow_float = is_float(value.dtype) and value.itemsize < 4
    return (value.astype(np.float32) if is_narrow_float else value).reshape(-1)


def _is_text(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "OUS"


def _is_whole(tensor: Tensor) -> bool:
    return tensor.dtype == bool or is_integer(tensor.dtype)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.astype(np.complex128 if tensor.dtype.kind == "c" else np.float64, copy=False)


def _located(found: Difference, first: Tensor, second: Tensor, index: Iterable[Any]) -> Difference:
    worst = tuple(map(int, index))
    a, b = (
        float(t[worst]) if is_float(t.dtype) else np.asarray(t[worst]).item()
        for t in (first, second)
    )
    return replace(found, worst=worst, elements=(a, b))


def _of_text(first: Tensor, second: Tensor) -> Difference:
    unequal = np.asarray(first != second)
    count = int(unequal.sum())
    found = Difference(float(count > 0), 1.0, None, count, first.size, discrete=True)
    return _located(found, first, second, first_index(unequal)) if count else found


@lru_cache(maxsize=1024)  # Most such tensors are shapes, and the same ones come again and again.
def _of_few(shape: tuple[int, ...], *sides: tuple[DType, bytes]) -> Difference:
    return _of_numbers(*(np.frombuffer(data, dtype).reshape(shape) for dtype, data in sides))


@np.errstate(all="ignore")
@one_blas_thread()
def _of_numbers(first: Tensor, second: Tensor) -> Difference:
    discrete = _is_whole(first) and _is_whole(second)
    absolute, scale, differing, worst = 0.0, 0.0, 0, 0
    products = np.zeros(3)
    # In the order of its memory, a large transposed weight is read several times as fast.
    axes = sorted(range(first.ndim), key=lambda axis: -abs(first.strides[axis]))
    sides = first.transpose(axes), second.transpose(axes)
    pieces = np.nditer(sides, _IN_PIECES, order="C", buffersize=PIECE)
    for x, y in pieces:
        apart, largest, sums = _close_floats(x, y) or _any_numbers(x, y)
        if count := np.count_nonzero(apart != 0):
            differing += int(count)
            at = int(apart.argmax())
            gap = abs(float(x[at]) - float(y[at])) if apart.itemsize == 4 else float(apart[at])
            if gap >= absolute:
                tied = pieces.iterindex + np.flatnonzero(apart == apart[at])
                place = _earliest(tied, first.shape, axes)
                absolute, worst = gap, place if gap > absolute else min(place, worst)
        scale = max(scale, largest)
        products += sums
    ratio = products[0] / (np.sqrt(products[1]) * np.sqrt(products[2]))
    cosine = min(1.0, max(-1.0, float(ratio))) if np.isfinite(ratio) else None
    found = Difference(absolute, scale, cosine, differing, first.size, discrete=discrete)
    if not differing:
        return found
    return _located(found, first, second, np.unravel_index(worst, first.shape))


def _earliest(places: Tensor, shape: tuple[int, ...], axes: list[int]) -> int:
    """The first flat index in a tensor, of these rising ones in its transpose by `axes`."""
    if axes == sorted(axes):
        return int(places[0])
    index = np.unravel_index(places, [shape[axis] for axis in axes])
    return int(np.ravel_multi_index([index[i] for i in np.argsort(axes)], shape).min())


def _close_floats(x: Tensor, y: Tensor) -> _Piece | None:
    """Most pieces are ordinary floats that nearly agree, and need no wider type."""
    if x.itemsize <= 2 and y.itemsize <= 2:  # float32 holds them exactly.
        x, y = x.astype(np.float32), y.astype(np.float32)
    if not x.dtype == y.dtype == np.float32:
        return None
    apart = x - y
    xx, yy, between = float(np.dot(x, x)), float(np.dot(y, y)), float(np.dot(apart, apart))
    if not between <= 1e-2 * xx < math.inf:
        return None
    largest = float(max(x.max(), -x.min(), y.max(), -y.min()))
    if not _SQUARABLE < largest < _MASK_FILL:
        return None
    # Their own product would round away all that tells the cosine from 1.
    return np.abs(apart, out=apart), largest, ((xx + yy - between) / 2, xx, yy)


def _any_numbers(x: Tensor, y: Tensor) -> _Piece:
    apart, a, b = gaps(x, y), _wide(x), _wide(y)
    magnitude = np.maximum(np.abs(a), np.abs(b))
    if not (largest := magnitude.max()) < _MASK_FILL:
        kept = np.isfinite(magnitude) & ((magnitude < _MASK_FILL) | (apart > 0))
        a, b, largest = a[kept], b[kept], magnitude[kept].max(initial=0.0)
    xy, xx, yy = (float(np.vdot(*pair).real) for pair in ((a, b), (a, a), (b, b)))
    return apart, float(largest), (xy, xx, yy)


def _of_items(items: list[Difference]) -> Difference:
    """The worst item stands for a sequence, each being judged on its own scale."""
    if not items:
        return Difference()
    position, item = max(enumerate(items), key=lambda pair: pair[1].relative)
    return replace(
        item,
        differing=sum(each.differing for each in items),
        size=sum(each.size for each in items),
        worst=None if item.worst is None else (position, *item.worst),
        clash=item.clash and f"{item.clash} in item {position}",
    )
