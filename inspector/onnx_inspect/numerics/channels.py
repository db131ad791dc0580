"""Channels that are lost, though their tensor as a whole is close."""

import math
from collections.abc import Callable, Iterable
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
# Or when it is this many times what the policy allows of the channels of its kind.
_PAST_SHARE = 4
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
def lost_channel(
    reference: Value,
    other: Value,
    policy: Policy,
    share: float = math.inf,
    noise: Callable[[], Iterable[Tensor]] = tuple,
) -> LostChannel | None:
    """Small channels beside large ones, such as scores beside coordinates, that are wrong.

    Those off by half are lost. So are those well past `share` of the largest of their kind, unless
    `noise`, which gives how far each element may be off, explains it.
    """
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
        error, size = _sizes_of(apart, rest), _sizes_of(sizes, rest)
        small = _largest_small(size)
        is_hidden = (size <= small) & (np.minimum(error, size) > least) & (error < math.inf)
        shares = np.where(is_hidden, error / size, 0)
        is_lost = shares > max(_LOST, *policy.shares)
        is_lost &= (error[is_lost] > _MINOR * small).any()
        is_off = is_hidden & ~is_lost & (error > _PAST_SHARE * share * small)
        for moved in noise() if is_off.any() else ():
            is_off &= error > _sizes_of(moved.reshape(reference.shape), rest)
            if not is_off.any():
                break
        if (lost := np.flatnonzero(is_lost | is_off)).size:
            zeroed = not other.take(lost, axis).any()
            found.append(LostChannel(axis, tuple(lost.tolist()), float(shares[lost].max()), zeroed))
    # Channels lie along the shortest axis more often than positions do.
    return min(found, key=lambda lost: reference.shape[lost.axis], default=None)


def _sizes_of(tensor: Tensor, rest: tuple[int, ...]) -> Tensor:
    """The root mean square of each channel."""
    return np.asarray(np.sqrt(np.square(tensor).mean(rest)))


def _largest_small(sizes: Tensor) -> float:
    """The size below a gap that is wider than the spread above it. Others are small by chance."""
    ordered = np.sort(sizes)
    below, above = ordered[:-1], ordered[1:]
    is_gap = above / below > np.maximum(_GAP, ordered[-1] / above)
    return float(below[is_gap].max(initial=0.0))
