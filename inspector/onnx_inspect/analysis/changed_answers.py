"""How the answers of two runs differ, in one sample and over many."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.padding import Padding
from onnx_inspect.analysis.top_answers import Namer
from onnx_inspect.inputs.answers.reader import AnswerReader, Form, ScoreForm
from onnx_inspect.inputs.data.dataset import Record
from onnx_inspect.numerics.answers import Scores, Shift, leads, shift
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Tensor, Values
from onnx_inspect.text import counted


@dataclass(frozen=True)
class ChangedAnswers:
    """Those of one output. `worst` is the sample that moved most, by `worst_mean`."""

    form: Form
    shift: Shift
    samples: int = 1
    worst: Record | None = field(default=None, compare=False)
    worst_mean: float = 0.0
    example: str = ""  # Of a confident change.

    @property
    def is_boxes(self) -> bool:
        return not isinstance(self.form, ScoreForm)

    @property
    def noun(self) -> str:
        if isinstance(self.form, ScoreForm):
            return "top token" if self.form.is_tokens else "top answer"
        return "box"

    def of(self, record: Record) -> "ChangedAnswers":
        example = self.example and f"in {record.label}, {self.example}"
        return replace(self, worst=record, example=example)

    def __add__(self, later: "ChangedAnswers") -> "ChangedAnswers":
        return replace(
            max(self, later, key=lambda each: each.worst_mean),
            shift=self.shift + later.shift,
            samples=self.samples + later.samples,
            example=self.example or later.example,
        )

    def confident_text(self, output: str) -> str:
        kinds = ("box", "boxes") if self.is_boxes else ("answer", "answers")
        count = counted(self.shift.confident, *(f"confident {kind}" for kind in kinds))
        return f"{count} of '{output}'" + (f": {self.example}" if self.example else "")

    def __str__(self) -> str:
        count, changed = self.shift.count, self.shift.changed
        if self.is_boxes:
            matched = f"{count - changed:,} of {counted(count, 'box', 'boxes')} matched"
            return f"{matched}, {self.shift.added:,} new"
        return f"{changed:,} of {counted(count, self.noun)} changed, KL {self.shift.mean:.2g}"

    def to_json(self) -> dict[str, Any]:
        found = self.shift
        boxes = {"matched": found.count - found.changed, "added": found.added}
        return {
            "samples": self.samples,
            "count": found.count,
            "changed": found.changed,
            "confident": found.confident,
            **(boxes if self.is_boxes else {"kl": found.mean}),
            "worst": self.worst and self.worst.label,
        }


Changes = Mapping[str, ChangedAnswers]


def changed_answers(reader: AnswerReader, job: Job, reference: Values, other: Values) -> Changes:
    """`reference` is what the job gave, and `other` is by the same names. Padding is left out."""
    changes = {}
    for name, form in reader.forms(job.inputs, reference).items():
        before, after = form.read(reference), form.read(other)
        real = Padding(job).real_rows(before.places) if isinstance(before, Scores) else None
        if not before or not after or not (found := shift(before, after, real)):
            continue
        example = ""
        if found.confident and isinstance(before, Scores) and isinstance(after, Scores):
            example = _example(before, after, real, reader.namer(form, reference))
        elif found.confident:
            example = "a box is lost or new"
        changes[name] = ChangedAnswers(form, found, worst_mean=found.mean, example=example)
    return changes


def merged(earlier: Changes, later: Changes, record: Record) -> Changes:
    """With those of one more sample."""
    added = {name: change.of(record) for name, change in later.items()}
    return {**earlier, **{n: earlier[n] + c if n in earlier else c for n, c in added.items()}}


def _example(before: Scores, after: Scores, real: Tensor | None, namer: Namer) -> str:
    def called(index: int) -> str:
        return "no number" if index < 0 else repr(namer(index) or index)

    is_changed = (before.top != after.top) & (before.top >= 0) & (True if real is None else real)
    rows = np.flatnonzero(is_changed)
    row = int(rows[leads(before, after, rows).argmax()])
    old, new = int(before.top[row]), int(after.top[row])
    return f"{called(old)} ({before.probabilities(row)[old]:.0%}) became {called(new)}"
