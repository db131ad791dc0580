"""Channels that are lost, though their tensor as a whole is close."""

import math
from dataclasses import dataclass

import numpy as np

from onnx_inspect.numerics.policy import (
    Policy,
)
from onnx_inspect.tensors.difference import gaps
from onnx_inspect.tensors.values import Tensor, Value, is_float, is_numbers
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


@dataclass(frozen=True)
class LostChannel:
    """Slices of a tensor that are wrong on their own scale, though the whole is close."""

    axis: int
    channels: tuple[int, ...]
    error: float  # Of the worst, as a share of its own size.
    zeroed: bool

    def __str__(self) -> str:
        count = len(self.channels)
        which = f"{counted(count, 'channel')} of axis {self.axis} ({listed(self.channels, 4)})"
        if self.zeroed:
            return f"{which} became all zero"
        if count == 1:
            return f"{which} is off by {self.error:.0%} of its own size"
        return f"{which} are off by up to {self.error:.0%} of their own size"


@np.errstate(all="ignore")
def lost_channel(reference: Value, other: Value, policy: Policy) -> LostChannel | None:
    """Small channels beside large ones, such as scores beside coordinates, that are wrong."""
    if not is_numbers(reference) or not is_numbers(other) or reference.shape != other.shape:
        return None
    sizes = np.nan_to_num(np.abs(reference.astype(np.float64)), posinf=0.0)
    # Probabilities are all of one kind, and the unlikely ones matter little.
    if not is_float(reference.dtype) or (reference.min() >= 0 and reference.max() <= 1):
        return None
    apart, found = gaps(reference, other), []
    least = max(policy.absolute, _FAINTEST_CHANNEL * sizes.max())
    for axis, count in enumerate(reference.shape):
        if count < 2 or reference.size < count * _FEWEST_IN_CHANNEL:
            continue
        rest = tuple(a for a in range(reference.ndim) if a != axis)
        error, size = (np.sqrt(np.square(t).mean(rest)) for t in (apart, sizes))
        small = _largest_small(size)
        is_hidden = (size <= small) & (np.minimum(error, size) > least) & (error < math.inf)
        shares = np.where(is_hidden, error / size, 0)
        lost = np.flatnonzero(shares > max(_LOST, *policy.shares))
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
