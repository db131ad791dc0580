"""The usual layouts of a detector's outputs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from onnx_inspect.inputs.answers.labels import Labels
from onnx_inspect.inputs.conventions import OutputHint, output_says
from onnx_inspect.numerics.answers import Boxes
from onnx_inspect.tensors.scores import softmax
from onnx_inspect.tensors.values import Tensor, Values, is_float, is_numbers

# Coordinates that stay below this are shares of the picture, and no pixels.
_LARGEST_SHARE = 2.0

Coordinates = Literal["corners", "centres", "y first"]
# What follows the coordinates: a score for each class, as it is, after that of any object, or as
# logits, of which the last may stand for no object; or else one score and its class.
Scoring = Literal["classes", "objectness", "sigmoid", "softmax", "best"]


@dataclass(frozen=True)
class BoxForm:
    """`outputs` is one that holds everything; or those of the boxes, scores and perhaps classes."""

    outputs: tuple[str, ...]
    coordinates: Coordinates
    scoring: Scoring
    is_transposed: bool = False
    unit: tuple[int, int] = (1, 1)  # The pixels across and down that a coordinate of 1 stands for.

    @property
    def name(self) -> str:
        return self.outputs[0]

    @np.errstate(all="ignore")
    def read(self, outputs: Values) -> Boxes | None:
        if (table := _table(outputs, self.outputs, self.is_transposed)) is None:
            return None
        place, scores, classes = table[..., :4], table[..., 4:], None
        if self.coordinates == "centres":
            centre, half = place[..., :2], place[..., 2:] / 2
            place = np.concatenate([centre - half, centre + half], axis=-1)
        elif self.coordinates == "y first":
            place = place[..., [1, 0, 3, 2]]
        match self.scoring:
            case "objectness":
                scores = scores[..., :1] * scores[..., 1:]
            case "sigmoid":
                scores = 1 / (1 + np.exp(-scores))
            case "softmax":
                scores = softmax(scores)[..., :-1]
            case "best":
                scores, classes = scores[..., :1], scores[..., -1]
        return Boxes.proposed(place * np.tile(self.unit, 2), scores, classes)


def picture_in(inputs: Values) -> Tensor | None:
    """The first image among the inputs, as height, width and channels."""
    for value in inputs.values():
        if is_numbers(value) and value.ndim in (3, 4):
            image = value[0] if value.ndim == 4 else value
            if image.shape[0] == 3 or (value.ndim == 4 and image.shape[0] == 1):
                return np.moveaxis(image, 0, -1)
            if image.shape[-1] == 3 or (value.ndim == 4 and image.shape[-1] == 1):
                return np.asarray(image)
    return None


def box_form(inputs: Values, outputs: Values, labels: Labels | None) -> BoxForm | None:
    picture = picture_in(inputs)
    size = (1, 1) if picture is None else (picture.shape[1], picture.shape[0])
    if form := _apart(outputs, size):
        return form
    names = (n for n in outputs if picture is not None or output_says(n, "boxes"))
    forms = (_joined(outputs, name, flip, labels) for name in names for flip in (False, True))
    return next(filter(None, forms), None)


def _apart(outputs: Values, size: tuple[int, int]) -> BoxForm | None:
    """As torchvision, DETR and TensorFlow's detectors give them."""

    def named(hint: OutputHint) -> list[str]:
        return [name for name in outputs if output_says(name, hint)]

    boxes = [n for n in named("boxes") if _tensor(outputs, n).shape[-1:] in ((4,), (5,))]
    if not boxes:
        return None
    has_scores = _tensor(outputs, boxes[0]).shape[-1] == 5  # As MMDetection's have.
    scores = [name for name in named("confidence") if name not in boxes and not has_scores]
    classes = [name for name in named("classes") if name not in (*boxes, *scores)]
    names = (boxes[0], *scores[:1], *classes[:1])
    if not (classes if has_scores else scores) or (table := _table(outputs, names)) is None:
        return None
    rest = table[..., 4:]
    scoring: Scoring = "best" if classes else "classes"
    if not classes and not _are_chances(rest):
        is_mostly_nothing = (rest.argmax(axis=-1) == rest.shape[-1] - 1).mean() > 0.5
        scoring = "softmax" if is_mostly_nothing and rest.shape[-1] > 1 else "sigmoid"
    is_share = table[..., :4].max(initial=0) < _LARGEST_SHARE
    coordinates = "y first" if output_says(boxes[0], "tensorflow") else _coordinates(table)
    if scoring in ("softmax", "sigmoid") and is_share:
        coordinates = "centres"
    return BoxForm(names, coordinates, scoring, unit=size if is_share else (1, 1))


def _joined(outputs: Values, name: str, flip: bool, labels: Labels | None) -> BoxForm | None:
    """As YOLO gives them: pixels, and then scores from 0 to 1."""
    table = _table(outputs, (name,), flip)
    if (
        table is None
        or not table.size
        or output_says(name, "features")
        or output_says(name, "scores")
    ):
        return None
    place, rest = table[..., :4], table[..., 4:]
    if (place.max(axis=(0, 1)) < _LARGEST_SHARE).any() or (place[..., 2:] < 0).mean() > 0.1:
        return None
    coordinates, columns = _coordinates(table), rest.shape[-1]
    if columns == 2 and _are_chances(rest[..., 0]) and not (rest[..., 1] % 1).any():
        return BoxForm((name,), coordinates, "best", flip)
    if not _are_chances(rest) or (
        _tensor(outputs, name).ndim == 2 and not output_says(name, "boxes")
    ):
        return None
    has_objectness = not flip and columns > 1
    if labels and labels.count in (columns, columns - 1):
        has_objectness = labels.count < columns
    return BoxForm((name,), coordinates, "objectness" if has_objectness else "classes", flip)


def _tensor(outputs: Values, name: str) -> Tensor:
    value = outputs.get(name)
    return (
        value if isinstance(value, np.ndarray) and value.dtype.kind not in "OUSc" else np.zeros(())
    )


def _table(outputs: Values, names: tuple[str, ...], is_transposed: bool = False) -> Tensor | None:
    """Images, boxes, and a column for each coordinate and score."""
    first, *others = (_tensor(outputs, name) for name in names)
    if first.ndim not in (2, 3) or not (others or is_float(first.dtype)):
        return None
    first = first.swapaxes(-1, -2) if is_transposed else first
    others = [other[..., None] if other.ndim < first.ndim else other for other in others]
    if any(other.shape[:-1] != first.shape[:-1] for other in others):
        return None
    table = np.concatenate([part.astype(np.float32, copy=False) for part in (first, *others)], -1)
    return (table if table.ndim == 3 else table[None]) if table.shape[-1] > 4 else None


def _are_chances(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _coordinates(table: Tensor) -> Coordinates:
    return "corners" if (table[..., 2:4] >= table[..., :2]).all() else "centres"
