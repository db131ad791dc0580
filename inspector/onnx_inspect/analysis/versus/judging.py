"""Whether two values agree: by the user's tolerances, or else as far as rounding allows."""

import math
from dataclasses import dataclass

import numpy as np

from onnx_inspect.analysis.versus.likeness import is_numbers
from onnx_inspect.analysis.versus.report import LostChannel
from onnx_inspect.errors import InspectError
from onnx_inspect.run.noise import is_noise
from onnx_inspect.tensors.difference import Difference, float_limits, gaps
from onnx_inspect.tensors.values import DType, Value, is_float, tensors_in
from onnx_inspect.text import counted, listed

# A channel is lost when its error is this share of its own size.
_LOST = 0.5
_FEWEST_IN_CHANNEL = 4
# Larger channels than this share of the largest show in the tensor's own difference.
_SMALL_CHANNEL = 0.1
# Below this share of the tensor's scale, a channel may be nothing but rounding error.
_FAINTEST_CHANNEL = 1e-6
# Noise explains no value that points in another direction.
_LEAST_COSINE = 0.9


@dataclass(frozen=True)
class Tolerance:
    """`rtol` is a share of the tensor's scale. Either, when given, replaces our own judgement."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not 0 <= limit < math.inf:
                raise InspectError(f"{name} is {limit}, and must be a number from 0 up")

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def allows(self, found: Difference, rounding: float, noise: Difference | None = None) -> bool:
        if self.is_given:
            return found.within(self.rtol or 0.0, self.atol or 0.0)
        is_alike = found.discrete or found.cosine is None or found.cosine > _LEAST_COSINE
        return found.within(rounding) or bool(noise and is_alike and is_noise(found, noise))

    @np.errstate(all="ignore")
    def lost_channel(self, reference: Value, other: Value, scale: float) -> LostChannel | None:
        """Small channels beside large ones, such as scores beside coordinates, that are wrong."""
        if not is_numbers(reference) or not is_numbers(other) or reference.shape != other.shape:
            return None
        if not is_float(reference.dtype):
            return None
        apart = gaps(reference, other)
        sizes = np.nan_to_num(np.abs(reference.astype(np.float64)), posinf=0.0)
        least, found = max(self.atol or 0.0, _FAINTEST_CHANNEL * scale), []
        for axis, count in enumerate(reference.shape):
            if count < 2 or reference.size < count * _FEWEST_IN_CHANNEL:
                continue
            rest = tuple(a for a in range(reference.ndim) if a != axis)
            error, size = (np.sqrt(np.square(t).mean(rest)) for t in (apart, sizes))
            is_hidden = (size < _SMALL_CHANNEL * size.max()) & (np.minimum(error, size) > least)
            shares = np.where(is_hidden & (error < math.inf), error / size, 0)
            if (lost := np.flatnonzero(shares > max(_LOST, self.rtol or 0.0))).size:
                zeroed = not other.take(lost, axis).any()
                found.append(LostChannel(axis, tuple(lost.tolist()), float(shares.max()), zeroed))
        # Channels lie along the shortest axis more often than positions do.
        return min(found, key=lambda lost: reference.shape[lost.axis], default=None)


def lost_text(lost: LostChannel) -> str:
    count = len(lost.channels)
    which = f"{counted(count, 'channel')} of axis {lost.axis} ({listed(lost.channels, 4)})"
    if lost.zeroed:
        return f"{which} became all zero"
    if count == 1:
        return f"{which} is off by {lost.error:.0%} of its own size"
    return f"{which} are off by up to {lost.error:.0%} of their own size"


def rounding_of(*values: Value) -> float:
    """The share of the scale by which two right computations in these types may differ."""
    dtypes = {tensor.dtype for value in values for tensor in tensors_in(value)}
    return max(map(rounding_in, dtypes), default=rounding_in(np.dtype(np.float32)))


def rounding_in(dtype: DType) -> float:
    if not is_float(dtype) and dtype.kind != "c":
        return 0.0
    epsilon = float(float_limits(dtype).eps)
    # Wide types sum in their own precision, and narrow ones in float32.
    return max(84 * epsilon, 1e-12) if dtype.itemsize >= 4 else min(8 * epsilon, 0.125)
