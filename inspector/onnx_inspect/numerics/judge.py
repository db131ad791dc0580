"""The one answer to "do these two values agree?"."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnx_inspect.numerics.channels import LostChannel, lost_channel
from onnx_inspect.numerics.policy import Policy, epsilon, precision_of
from onnx_inspect.numerics.scales import element_scales
from onnx_inspect.tensors.difference import PIECE, Difference, difference, flat_numbers, gaps
from onnx_inspect.tensors.values import FLOAT32, Tensor, Value, is_float, limits_of, tensors_in
from onnx_inspect.text import counted

Status = Literal["equal", "rounding", "different", "unchecked"]

# Two roundings of one computation differ by about the noise floor. Up to this many times is chance.
_FLOOR_MARGIN = 4
_SENSITIVE_MARGIN = 2
# A few small elements can sit still in a few trials by chance, so they get a wide margin.
_SMALL_MARGIN = 16
# A policy that allows more units in the last place than this widens that margin in proportion.
_PLAIN_ULPS = 64


@dataclass(frozen=True)
class Noise:
    """How far rounding alone moves the reference, in one trial after another.

    Give generators: a trial is drawn only while something is left to explain.
    """

    floors: Iterable[Difference] = ()  # For the value as a whole.
    reaches: Iterable[Tensor] = ()  # For each element, as `reach` gives it.


@dataclass(frozen=True)
class Agreement:
    """`unchecked` is for two values that are equal, but empty or all NaN."""

    status: Status
    difference: Difference
    # Of the elements that are wrong on their own scale, though the whole is close.
    small: Difference | None = None
    lost: LostChannel | None = None
    noise: Difference | None = None  # The highest floor that was drawn.
    is_noise: bool = False  # Whether it is past the policy's share, and only noise explains it.

    @property
    def differs(self) -> bool:
        return self.status == "different"

    @property
    def detail(self) -> str | None:
        """What is wrong, where `difference` alone would look harmless."""
        if self.small:
            count = counted(self.small.differing, "small element is", "small elements are")
            return f"{count} wrong beside far larger ones: {self.small}"
        return str(self.lost) if self.lost else None

    def swapped(self) -> "Agreement":
        """For a report that gives the reference second."""
        small = self.small and self.small.swapped()
        return replace(self, difference=self.difference.swapped(), small=small)

    def __str__(self) -> str:
        return self.detail or str(self.difference)


@np.errstate(all="ignore")
def judge(
    reference: Value,
    other: Value,
    policy: Policy,
    noise: Noise | None = None,
    *,
    same_type: bool = True,
) -> Agreement:
    """The values must agree as a whole, then in their small elements, then in their channels."""
    found = difference(reference, other, same_type=same_type)
    if found.is_zero:
        return Agreement("unchecked" if _is_blank(reference) else "equal", found)
    test = _Test(reference, other, found, policy, noise or Noise())
    is_plain = found.absolute <= test.allowed
    is_close = is_plain or test.is_under_floor() or test.is_sensitive()
    small = test.wrong_small_elements() if is_close else None
    lost = None
    # A fine share of each element's scale leaves no room for a lost channel.
    is_fine = is_plain and not small and test.share < 1e-3 and policy.scale != "tensor"
    if policy.by_channel and not is_fine:
        lost = test.lost_channel()
    if is_close and not small and not (lost and (is_plain or lost.zeroed)):
        return Agreement("rounding", found, noise=test.floor, is_noise=not is_plain)
    return Agreement("different", found, small, lost, test.floor)


@np.errstate(all="ignore")
def reach(value: Value, moved: Value) -> Tensor | None:
    """How far a trial moved each element. A NaN or another shape tells nothing."""
    before, after = flat_numbers(value), flat_numbers(moved)
    if before is None or after is None or before.shape != after.shape:
        return None
    return np.nan_to_num(gaps(before, after), posinf=0.0)


class _Test:
    """The stages of one judgement, which share the trials that they draw."""

    def __init__(
        self, reference: Value, other: Value, found: Difference, policy: Policy, noise: Noise
    ) -> None:
        self.values, self.found, self.policy = (reference, other), found, policy
        self.dtype = policy.dtype or precision_of(self.values) or FLOAT32
        self.share = 0.0 if found.discrete else policy.share(self.dtype)
        self.allowed = policy.absolute + self.share * found.scale
        self.floor: Difference | None = None
        self._floors, self._trials = noise.floors, iter(noise.reaches)
        self._reach: Tensor | None = None

    def is_under_floor(self) -> bool:
        found, policy = self.found, self.policy
        is_turned = found.cosine is not None and found.cosine < policy.least_cosine
        if not policy.allows_floor or (is_turned and not found.discrete):
            return False
        if math.isinf(found.absolute) and not found.clash:
            return False
        for floor in self._floors:
            if math.isfinite(floor.absolute) and floor.absolute >= (self.floor or floor).absolute:
                self.floor = floor
            if _covers(floor, found):
                return True
        return False

    def is_sensitive(self) -> bool:
        """Whether rounding moves the very elements that differ, so that none excuses another."""
        if not self.policy.allows_sensitive or (apart := reach(*self.values)) is None:
            return False
        if math.isinf(self.found.absolute):
            return False
        # Integers and 8-bit floats move by whole steps, which need no margin.
        moves_in_steps = precision_of(self.values) is None
        for moved in self._reaches():
            if not moves_in_steps:
                # A few trials can miss an element by chance, so its neighbours speak for it too.
                moved = _SENSITIVE_MARGIN * (moved + np.median(moved))
            if (apart <= moved + self.allowed).all():
                return True
        return False

    def wrong_small_elements(self) -> Difference | None:
        first, second = map(flat_numbers, self.values)
        if self.policy.scale == "tensor" or self.found.discrete or first is None or second is None:
            return None
        # A noise floor that has excused the whole excuses each part in proportion.
        share = self.share
        if self.floor:
            share = max(share, _FLOOR_MARGIN * self.floor.relative)
        least = max(self.policy.absolute, float(limits_of(self.dtype).tiny))
        sizes, wrong = _off_by_own_size(first, second, least, share)
        if wrong.size and self.policy.scale == "like elements":
            wrong = self._beyond_their_like(wrong, sizes, first, second, least, share)
        return _difference_at(wrong, first, second, self.values[0]) if wrong.size else None

    def lost_channel(self) -> LostChannel | None:
        if self.policy.scale == "tensor":
            return lost_channel(*self.values, self.policy)
        margin = _SENSITIVE_MARGIN * self._coarseness(self.share)
        return lost_channel(
            *self.values, self.policy, self.share, lambda: (margin * r for r in self._reaches())
        )

    def _beyond_their_like(
        self,
        places: Tensor,
        sizes: Tensor,
        first: Tensor,
        second: Tensor,
        least: float,
        share: float,
    ) -> Tensor:
        """The places whose error neither their scale explains, nor the noise within that scale."""
        apart = gaps(first[places], second[places])
        scales = element_scales(sizes, sizes[places])
        is_wrong = apart > least + share * scales
        margin = _SMALL_MARGIN * self._coarseness(share)
        for moved in self._reaches() if is_wrong.any() else ():
            for scale in np.unique(scales[is_wrong]):
                noise = moved.max(initial=0.0, where=sizes <= scale)
                is_wrong &= (scales != scale) | (apart > margin * noise)
            if not is_wrong.any():
                break
        return np.asarray(places[is_wrong])

    def _coarseness(self, share: float) -> float:
        """How many times more a share allows than rounding in the reference's own type."""
        own = epsilon(precision_of(self.values[:1]) or FLOAT32)
        return max(1.0, share / (_PLAIN_ULPS * own))

    def _reaches(self) -> Iterable[Tensor]:
        """The most that the trials so far have moved each element, with one more each time."""
        if self._reach is not None:
            yield self._reach
        for moved in self._trials:
            if moved.size == self.found.size:
                self._reach = moved if self._reach is None else np.maximum(self._reach, moved)
                yield self._reach


def _off_by_own_size(
    first: Tensor, second: Tensor, least: float, share: float
) -> tuple[Tensor, Tensor]:
    """The size of each pair of elements, and the places of those that are too far apart for it."""
    sizes = np.empty(first.size, np.abs(first[:0] - second[:0]).dtype)
    wrong = []
    for start in range(0, first.size, PIECE):
        a, b, size = (each[start : start + PIECE] for each in (first, second, sizes))
        np.maximum(np.abs(a), np.abs(b), out=size)
        wrong.append(start + np.flatnonzero(np.abs(a - b) > least + share * size))
    return sizes, np.concatenate(wrong)


def _covers(floor: Difference, found: Difference) -> bool:
    """A shape that rounding changes explains only that same shape, and a NaN explains nothing."""
    if floor.clash or found.clash:
        return floor.clash == found.clash
    if math.isinf(floor.absolute):
        return False
    if found.discrete:  # Labels and indices count by how many changed.
        return found.differing <= _FLOOR_MARGIN * floor.differing
    return found.absolute <= _FLOOR_MARGIN * floor.absolute


def _difference_at(places: Tensor, first: Tensor, second: Tensor, like: Value) -> Difference:
    found = difference(first[places], second[places], same_type=False)
    assert found.worst
    flat = int(places[found.worst[0]])
    worst = np.unravel_index(flat, like.shape) if isinstance(like, np.ndarray) else ()
    return replace(found, worst=tuple(map(int, worst)), size=first.size)


def _is_blank(value: Value) -> bool:
    if not (tensors := tensors_in(value)):
        return not isinstance(value, np.ndarray) and not value
    return all(not t.size or (is_float(t.dtype) and _is_all_nan(t)) for t in tensors)


def _is_all_nan(tensor: Tensor) -> bool:
    return bool(np.isnan(tensor.flat[0]) and np.isnan(tensor).all())
