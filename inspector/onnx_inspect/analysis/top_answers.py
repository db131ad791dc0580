"""What a model answered in one run."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.padding import Padding
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.answers.detectors import picture_in
from onnx_inspect.inputs.answers.reader import AnswerReader, ScoreForm
from onnx_inspect.numerics.answers import Boxes, Scores
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.scores import topk
from onnx_inspect.tensors.values import Tensor, Values, describe
from onnx_inspect.text import counted, listed

_TOP, _MOST_ROWS = 5, 256

Namer = Callable[[int], str | None]


@dataclass(frozen=True)
class Answer:
    """`score` is a probability. A `box` is left, top, right and bottom, in the input's pixels."""

    index: int
    label: str | None
    score: float
    box: tuple[float, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "box" or value}


@dataclass(frozen=True)
class TopAnswers:
    """`top` is of the row at `place`: the first or, for tokens, the one after the first text.

    `rows` has the best of each of the first rows, or None where one holds a NaN; `count` is of all.
    For a detector, `top` has the boxes in its first `picture`.
    """

    top: tuple[Answer, ...]
    place: tuple[int, ...] = ()
    rows: tuple[Answer | None, ...] = ()
    count: int = 1
    is_tokens: bool = False
    is_boxes: bool = False
    picture: Tensor | None = field(default=None, compare=False, repr=False)

    def only_top(self) -> "TopAnswers":
        return replace(self, rows=(), picture=None)

    def to_json(self) -> dict[str, Any]:
        top = [answer.to_json() for answer in self.top]
        if self.is_boxes:
            return {"boxes": top}
        rows = [answer and answer.to_json() for answer in self.rows]
        return {"top": top, "place": list(self.place), "top_by_row": rows}


def top_answers(reader: AnswerReader, job: Job, outputs: Values) -> dict[str, TopAnswers]:
    found = {}
    for name, form in reader.forms(job.inputs, outputs).items():
        answers, namer = form.read(outputs), reader.namer(form, outputs)
        if isinstance(answers, Boxes):
            boxes = _boxes(answers, namer)
            found[name] = TopAnswers(boxes, is_boxes=True, picture=picture_in(job.inputs))
        elif answers and isinstance(form, ScoreForm):
            real = Padding(job).real_rows(answers.places)
            found[name] = _of_scores(answers, namer, real, form.is_tokens)
    return found


def unused_labels(reader: AnswerReader, job: Job, outputs: Values) -> list[Finding]:
    """Names that are off by one would all be wrong, so labels that do not fit are not used."""
    if not (labels := reader.labels) or not outputs:
        return []
    for form in reader.forms(job.inputs, outputs).values():
        answers = form.read(outputs)
        if isinstance(answers, Boxes) or (answers and labels.of(answers.rows.shape[1])):
            return []
    given = listed((f"{name}: {describe(value)}" for name, value in outputs.items()), 3)
    message = (
        f"{labels.path} has {counted(labels.count, 'label')}, and no output scores as many "
        f"classes, so they are not used; the model gives {given}"
    )
    return [Finding("suspicious", message, "warning", advice="give one label for each class")]


def _of_scores(scores: Scores, namer: Namer, real: Tensor | None, is_tokens: bool) -> TopAnswers:
    def best(row: int, count: int) -> tuple[Answer, ...]:
        if scores.top[row] < 0:
            return ()
        chances = scores.probabilities(row)
        indices = topk(chances, count).indices.tolist() if count > 1 else [int(scores.top[row])]
        return tuple(Answer(index, namer(index), float(chances[index])) for index in indices)

    rows = np.arange(len(scores.rows)) if real is None else np.flatnonzero(real)
    shown = rows[0]
    if is_tokens and len(scores.places) == 2:
        shown = rows[rows // scores.places[1] == shown // scores.places[1]][-1]
    place = tuple(map(int, np.unravel_index(shown, scores.places))) if scores.places else ()
    each = tuple(next(iter(best(row, 1)), None) for row in rows[:_MOST_ROWS].tolist())
    return TopAnswers(best(int(shown), _TOP), place, each, len(rows), is_tokens)


def _boxes(boxes: Boxes, namer: Namer) -> tuple[Answer, ...]:
    found = []
    for index in boxes.found:
        kind, score, corners = int(boxes.classes[index]), boxes.scores[index], boxes.corners[index]
        if boxes.images[index] == 0 and np.isfinite([score, *corners]).all():
            found.append(Answer(kind, namer(kind), float(score), tuple(corners.tolist())))
    return tuple(found)
