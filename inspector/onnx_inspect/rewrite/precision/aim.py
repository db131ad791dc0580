"""What a repair of precision is asked for, and what it has to go by."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx_inspect.inputs.data.dataset import Dataset, Record
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.run.job import Job, Options
from onnx_inspect.tensors.values import Values

TO_FLOAT16, RESTORE = "to-float16", "restore-precision"
MEASURED = (TO_FLOAT16, RESTORE)


@dataclass(frozen=True)
class Aim:
    """`reference` is the float original, which only `restore-precision` takes."""

    tolerance: Tolerance = field(default_factory=Tolerance)
    reference: Path | None = None

    @classmethod
    def from_json(cls, step: Mapping[str, Any], folder: Path) -> "Aim":
        reference = folder / step["reference"] if "reference" in step else None
        return cls(Tolerance(step.get("rtol"), step.get("atol")), reference)

    def to_json(self, folder: Path) -> dict[str, Any]:
        """The reference is named from the recipe's folder, so that the two can move together."""
        step: dict[str, Any] = {k: v for k, v in vars(self.tolerance).items() if v is not None}
        if self.reference:
            path = self.reference.resolve()
            is_near = path.anchor == folder.anchor
            step["reference"] = Path(os.path.relpath(path, folder) if is_near else path).as_posix()
        return step


@dataclass(frozen=True)
class Evidence:
    """`twins` leads from the values of its second model to the same ones of its first.

    `changed_answers` tells of the confident answers of a job that other outputs do not give.
    """

    data: Dataset
    feed_of: Callable[[Record], Feed]
    options: Options
    twins: Callable[[Revision, Revision], Mapping[str, str]]
    changed_answers: Callable[[Job, Values, Values], str | None]
