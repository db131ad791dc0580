"""What a check against saved values finds."""

from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_inspect.findings import Nesting, Report
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.values import Value

ArrayStatus = Literal["agrees", "differs", "random", "unmatched"]
# From the surest to the least sure.
MatchedBy = Literal["name", "order", "module", "value", "likeness", "shape"]


@dataclass(frozen=True)
class SavedArray:
    """One saved array, and the model's value that stands for it. The model's side comes first."""

    name: str
    status: ArrayStatus
    value: str | None = None
    node: str | None = None
    matched_by: MatchedBy | None = None
    layout: str | None = None  # How the array had to be rearranged.
    difference: Difference | None = None
    remark: str | None = None
    without_padding: bool = False  # Whether the positions that a mask marks were left out.
    node_id: int | None = field(default=None, compare=False, repr=False)
    saved: Value = field(default=None, compare=False, repr=False)  # In the value's layout.
    path: tuple[Nesting, ...] = field(default=(), compare=False, repr=False)  # In a body.

    def to_json(self) -> dict[str, Any]:
        hidden = ("node_id", "saved", "path")
        plain = {key: value for key, value in vars(self).items() if key not in hidden}
        return plain | {"difference": self.difference and self.difference.to_json()}


@dataclass(frozen=True)
class ExpectedReport(Report):
    """`arrays` is in running order, with the unmatched ones last."""

    arrays: tuple[SavedArray, ...] = ()

    def having(self, status: ArrayStatus) -> list[SavedArray]:
        return [array for array in self.arrays if array.status == status]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"expected": [array.to_json() for array in self.arrays]}
