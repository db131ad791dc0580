"""A model's answers, as scores over classes or as boxes, and how far two sets of them differ."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from onnx_inspect.numerics.policy import (
    CONFIDENT_BOX,
    CONFIDENT_LEAD,
    FAINTEST_BOX,
    SAME_BOX_OVERLAP,
)
from onnx_inspect.tensors.scores import softmax
from onnx_inspect.tensors.values import Tensor

# "chances" are probabilities of classes that do not exclude each other, as a Sigmoid gives them.
ScoreKind = Literal["logits", "probabilities", "chances"]

# A quantized probability of zero stands for anything below its step, so it is not infinitely far.
_LEAST_PROBABILITY = 1e-6
_MOST_CANDIDATES, _MOST_BOXES = 3000, 300
_AT_ONCE = 1 << 20  # Elements, so that a vocabulary at each position is never all in float64.


@dataclass(frozen=True, eq=False)
class Scores:
    """`rows` is [answers, classes]. `places` is the shape that the rows had, without classes."""

    rows: Tensor
    kind: ScoreKind
    places: tuple[int, ...]

    @classmethod
    def along(cls, tensor: Tensor, axis: int, kind: ScoreKind) -> "Scores":
        last = np.moveaxis(tensor, axis, -1)
        rows = last.reshape(-1, last.shape[-1])
        return cls(rows if rows.itemsize > 2 else rows.astype(np.float32), kind, last.shape[:-1])

    @cached_property
    def top(self) -> Tensor:
        """The class of each row, or -1 where a NaN or an infinity leaves it no answer."""
        return np.where(np.isfinite(self.rows.max(axis=-1)), self.rows.argmax(axis=-1), -1)

    def probabilities(self, rows: int | Tensor) -> Tensor:
        chosen = self.rows[rows].astype(np.float64)
        return softmax(chosen) if self.kind == "logits" else chosen


@dataclass(frozen=True, eq=False)
class Boxes:
    """All that a detector proposes, the best first. `corners` are left, top, right and bottom."""

    corners: Tensor
    scores: Tensor
    classes: Tensor
    images: Tensor  # The place of each box's image in the batch.

    @classmethod
    def proposed(cls, corners: Tensor, scores: Tensor, classes: Tensor | None = None) -> "Boxes":
        """From [images, boxes, 4] and [images, boxes, classes]; or one score, and its class."""
        image, box, column = np.nonzero(scores >= FAINTEST_BOX)
        best = np.argsort(-scores[image, box, column], kind="stable")
        image, box, column = (
            i[best[: _MOST_CANDIDATES * len(scores)]] for i in (image, box, column)
        )
        kinds = column if classes is None else classes[image, box].astype(np.int64)
        return cls(corners[image, box].astype(np.float64), scores[image, box, column], kinds, image)

    @cached_property
    def found(self) -> list[int]:
        """Those that no better box of their class covers."""
        kept: list[int] = []
        is_open = np.ones(len(self.scores), bool)
        for index in range(len(is_open)):
            if is_open[index] and len(kept) < _MOST_BOXES * (self.images.max() + 1):
                kept.append(index)
                is_open &= self.overlaps(self, index) < SAME_BOX_OVERLAP
        return kept

    @np.errstate(all="ignore")
    def overlaps(self, other: "Boxes", index: int) -> Tensor:
        """Intersection over union of each box with one of `other`; 0 in another class or image."""
        box, all_boxes = other.corners[index], self.corners
        sides = np.minimum(all_boxes[:, 2:], box[2:]) - np.maximum(all_boxes[:, :2], box[:2])
        shared = sides.clip(0).prod(axis=1)
        areas = (all_boxes[:, 2:] - all_boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
        ratio = np.where(
            (all_boxes == box).all(axis=1), 1, np.nan_to_num(shared / (areas - shared))
        )
        is_alike = (self.classes == other.classes[index]) & (self.images == other.images[index])
        return np.where(is_alike, ratio, 0.0)


Answers = Scores | Boxes


@dataclass(frozen=True)
class Shift:
    """How a second set of answers differs from a reference. Those of many samples add up.

    `count` is of the reference's rows or boxes. A box has `changed` if nothing matches it.
    `moved` sums the rows' KL divergences, or what each box lost in overlap and moved in score.
    """

    count: int = 0
    changed: int = 0
    confident: int = 0  # The changes that are no near tie.
    added: int = 0  # Boxes that only the second set has.
    moved: float = 0.0

    def __add__(self, other: "Shift") -> "Shift":
        return Shift(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def mean(self) -> float:
        return self.moved / max(self.count, 1)


def total(shifts: Iterable[Shift]) -> Shift:
    return sum(shifts, Shift())


@np.errstate(all="ignore")
def shift(reference: Answers, other: Answers, counted: Tensor | None = None) -> Shift | None:
    """None if the two are of different forms. `counted` marks the rows that are no padding."""
    if isinstance(reference, Boxes) and isinstance(other, Boxes):
        return _box_shift(reference, other)
    if isinstance(reference, Boxes) or isinstance(other, Boxes):
        return None
    if reference.rows.shape != other.rows.shape:
        return None
    rows = np.flatnonzero((reference.top >= 0) & (True if counted is None else counted))
    step = max(_AT_ONCE // reference.rows.shape[1], 1)
    return total(
        _score_shift(reference, other, rows[i : i + step]) for i in range(0, len(rows), step)
    )


def leads(reference: Scores, other: Scores, rows: Tensor) -> Tensor:
    """By how much the reference prefers its own top answer to the other's, in these rows."""
    chances, theirs = reference.probabilities(rows), other.top[rows]
    return np.where(theirs < 0, 1.0, chances.max(axis=-1) - chances[np.arange(len(rows)), theirs])


def _score_shift(reference: Scores, other: Scores, rows: Tensor) -> Shift:
    p, q = reference.probabilities(rows), np.nan_to_num(other.probabilities(rows), posinf=0)
    before, after = reference.top[rows], other.top[rows]
    is_confident = leads(reference, other, rows[before != after]) >= CONFIDENT_LEAD
    moved = _divergence(p, q) + (_divergence(1 - p, 1 - q) if reference.kind == "chances" else 0)
    return Shift(len(rows), int((before != after).sum()), int(is_confident.sum()), 0, moved)


def _divergence(p: Tensor, q: Tensor) -> float:
    """KL, with the terms that keep it from going below 0 where rounding leaves a sum off 1."""
    p = p.clip(0)
    q = np.where(q > 0, q, np.minimum(p, _LEAST_PROBABILITY))
    return max(float(np.where(p > 0, p * np.log(p / q) - p + q, q).sum()), 0.0)


def _box_shift(reference: Boxes, other: Boxes) -> Shift:
    lost, added = _unmatched(reference, other), _unmatched(other, reference)
    moved = lost.moved + added.moved
    return Shift(lost.count, lost.changed, lost.confident + added.confident, added.changed, moved)


def _unmatched(boxes: Boxes, other: Boxes) -> Shift:
    """Any proposal may match, since which of two neighbours suppresses the other is a near tie."""
    shifts = []
    for index in boxes.found:
        score, overlaps = float(boxes.scores[index]), other.overlaps(boxes, index)
        if overlaps.max(initial=0) < SAME_BOX_OVERLAP:
            shifts.append(Shift(1, 1, int(score >= CONFIDENT_BOX), 0, score))
        else:
            best = int(overlaps.argmax())
            moved = (1 - overlaps[best]) * score + abs(score - other.scores[best])
            shifts.append(Shift(1, moved=float(moved)))
    return total(shifts)
