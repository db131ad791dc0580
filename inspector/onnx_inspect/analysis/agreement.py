"""Whether two values agree: by the user's tolerances, or else as far as rounding allows."""

import math
from dataclasses import dataclass

import numpy as np

from onnx_inspect.analysis.tolerance import Tolerance, precision_of
from onnx_inspect.run.noise import is_noise
from onnx_inspect.tensors.difference import Difference, gaps
from onnx_inspect.tensors.values import FLOAT32, Tensor, Value, is_float, is_numbers
from onnx_inspect.text import counted, listed

# A channel is lost when its error is this share of its own size.
_LOST = 0.5
_FEWEST_IN_CHANNEL = 4
# Channels are of another kind than the rest if all of those are so many times larger.
_GAP = 5
# Among those of its kind, a channel whose error is below this share of the largest hardly counts.
_MINOR = 0.1
# Below this share of the tensor's scale, a channel may be nothing but rounding error.
_FAINTEST_CHANNEL = 1e-6
# Noise explains no value that points in another direction.
_LEAST_COSINE = 0.9


@dataclass(frozen=True)
class LostChannel:
    """Slices of a tensor that are wrong on their own scale, though the whole is close."""

    axis: int
    channels: tuple[int, ...]
    error: float  # Of the worst, as a share of its own size.
    zeroed: bool


def rounding_of(*values: Value) -> float:
    """The share of the scale by which two right computations in these types may differ."""
    return Tolerance().relative(precision_of(values) or FLOAT32)


def allows(
    tolerance: Tolerance, found: Difference, rounding: float, noise: Difference | None = None
) -> bool:
    if tolerance.is_custom:
        return tolerance.accepts(found, None)
    is_alike = found.discrete or found.cosine is None or found.cosine > _LEAST_COSINE
    return found.within(rounding) or bool(noise and is_alike and is_noise(found, noise))


@np.errstate(all="ignore")
def lost_channel(reference: Value, other: Value, tolerance: Tolerance) -> LostChannel | None:
    """Small channels beside large ones, such as scores beside coordinates, that are wrong."""
    if not is_numbers(reference) or not is_numbers(other) or reference.shape != other.shape:
        return None
    sizes = np.nan_to_num(np.abs(reference.astype(np.float64)), posinf=0.0)
    # Probabilities are all of one kind, and the unlikely ones matter little.
    if not is_float(reference.dtype) or (reference.min() >= 0 and reference.max() <= 1):
        return None
    apart, found = gaps(reference, other), []
    least = max(tolerance.atol or 0.0, _FAINTEST_CHANNEL * sizes.max())
    for axis, count in enumerate(reference.shape):
        if count < 2 or reference.size < count * _FEWEST_IN_CHANNEL:
            continue
        rest = tuple(a for a in range(reference.ndim) if a != axis)
        error, size = (np.sqrt(np.square(t).mean(rest)) for t in (apart, sizes))
        small = _largest_small(size)
        is_hidden = (size <= small) & (np.minimum(error, size) > least) & (error < math.inf)
        shares = np.where(is_hidden, error / size, 0)
        lost = np.flatnonzero(shares > max(_LOST, tolerance.rtol or 0.0))
        if (error[lost] > _MINOR * small).any():
            zeroed = not other.take(lost, axis).any()
            found.append(LostChannel(axis, tuple(lost.tolist()), float(shares.max()), zeroed))
    # Channels lie along the shortest axis more often than positions do.
    return min(found, key=lambda lost: reference.shape[lost.axis], default=None)


def _largest_small(sizes: Tensor) -> float:
    """The size below a gap that is wider than the spread above it. Others are small by chance."""
    ordered = np.sort(sizes)
    below, above = ordered[:-1], ordered[1:]
    is_gap = above / below > np.maximum(_GAP, ordered[-1] / above)
    return float(below[is_gap].max(initial=0.0))


def lost_text(lost: LostChannel) -> str:
    count = len(lost.channels)
    which = f"{counted(count, 'channel')} of axis {lost.axis} ({listed(lost.channels, 4)})"
    if lost.zeroed:
        return f"{which} became all zero"
    if count == 1:
        return f"{which} is off by {lost.error:.0%} of its own size"
    return f"{which} are off by up to {lost.error:.0%} of their own size"
