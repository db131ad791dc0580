"""Which part of a value is in view."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnx_inspect.api.values import as_value
from onnx_inspect.tensors.expression import Expression
from onnx_inspect.tensors.statistics import Index
from onnx_inspect.tensors.values import Tensor, Value
from onnx_inspect_tui.formatting import brief


@dataclass(frozen=True)
class ViewSettings:
    """The user's choices for one value: NumPy subscripts, the axes to lay out, and the cursor."""

    subscripts: tuple[str, ...] = ()
    axes: tuple[int, ...] = ()
    index: Index = ()


def subscripted(value: Value, subscript: str) -> Value:
    return as_value(Expression(f"x[{subscript}]").evaluate({"x"}, lambda name: value))


@dataclass(frozen=True, eq=False)
class View:
    """A value as it is set to show. A map is its values, and a sequence a line on each item."""

    value: Value
    settings: ViewSettings
    is_filters: bool = False  # Whether to draw each kernel of a convolution's weight as a tile.

    @cached_property
    def tensor(self) -> Tensor:
        if isinstance(self.value, np.ndarray):
            return self.value
        items = list(self.value.values()) if isinstance(self.value, dict) else self.value or []
        if self.holds_values:
            return np.array([brief(item) for item in items], object)
        return np.array(items)

    @cached_property
    def holds_values(self) -> bool:
        """Whether its elements can be opened in their turn."""
        if isinstance(self.value, dict):
            return any(np.ndim(item) or isinstance(item, dict) for item in self.value.values())
        return isinstance(self.value, list)

    @cached_property
    def keys(self) -> list[object] | None:
        return list(self.value) if isinstance(self.value, dict) else None

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """Of the rows and the columns: by default, the last two that are longer than 1."""
        shape, chosen = self.tensor.shape, self.settings.axes
        if self.is_filters:
            return 0, 1
        if chosen and max(chosen) < len(shape):
            return chosen
        return tuple(axis for axis, size in enumerate(shape) if size > 1)[-2:]

    @cached_property
    def index(self) -> Index:
        shape, index = self.tensor.shape, self.settings.index
        if len(index) != len(shape):
            return (0,) * len(shape)
        return tuple(max(0, min(i, size - 1)) for i, size in zip(index, shape, strict=True))

    @property
    def fixed(self) -> tuple[int | None, ...]:
        """The index of the plane, with None for its own axes."""
        return tuple(None if axis in self.axes else i for axis, i in enumerate(self.index))

    def along(self, axes: tuple[int, ...]) -> Tensor:
        """The part through the cursor that has these axes, in this order."""
        picks = [slice(None) if axis in axes else i for axis, i in enumerate(self.index)]
        return self.tensor[(*picks, ...)].transpose(np.argsort(np.argsort(axes)))

    @property
    def plane(self) -> Tensor:
        return np.atleast_2d(self.along(self.axes))

    def moved(self, axis: int, distance: int) -> ViewSettings:
        index = list(self.index)
        index[axis] += distance
        return replace(self.settings, index=tuple(index))

    def turned(self, distance: int) -> ViewSettings:
        """To the next or the previous plane, counting through the other axes like an odometer."""
        others = [axis for axis in range(self.tensor.ndim) if axis not in self.axes]
        index = list(self.index)
        for axis in reversed(others):
            distance, index[axis] = divmod(index[axis] + distance, self.tensor.shape[axis] or 1)
        return replace(self.settings, index=tuple(index))
