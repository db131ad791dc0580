"""What the nodes behind a value demand of its elements."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onnx_inspect.inputs.dataflow import (
    indexed_table,
    offset_after,
    offset_after_sums,
    starts_fields,
)
from onnx_inspect.inputs.uses import Use, follow
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import POSITIVE

Sizes = tuple[int | None, ...]


@dataclass(frozen=True)
class Demands:
    """`shape` is the value's own, or empty where that is not known."""

    scope: Scope
    name: str
    is_integer: bool
    shape: tuple[int, ...]
    operand_shape: Callable[[Use, int], Sizes]

    @cached_property
    def uses(self) -> list[tuple[Use, int]]:
        return list(follow(self.scope, self.name, 0, offset_after))

    @cached_property
    def places(self) -> set[tuple[str, int]]:
        return {use.place for use, offset in self.uses if not offset}

    @cached_property
    def vocabularies(self) -> Mapping[type, list[Any]]:
        """The words or keys that the nearest node knows, by their type."""
        found: dict[type, list[Any]] = {}
        for use, _ in self.uses:
            for name, value in use.node.attributes.items():
                is_keys = re.search("vocabulary|^(keys|cats|pool|classes)_", name)
                if is_keys and value and isinstance(value, list):
                    found.setdefault(type(value[0]), value)
        return found

    @cached_property
    def hides(self) -> bool:
        """Whether it is a mask that marks what to hide."""
        fills = (use.number(1) for use, _ in self.uses if use.place == ("Where", 0))
        return any(fill is not None and fill <= -1e4 for fill in fills)

    @cached_property
    def as_lengths(self) -> Use | None:
        return next((use for use, _ in self.uses if use.role == "lengths"), None)

    @cached_property
    def must_be_positive(self) -> bool:
        uses = list(follow(self.scope, self.name, 0, offset_after_sums))
        exponents = (use.number(1) for use, _ in uses if use.place == ("Pow", 0))
        has_root = any(power is None or not power.is_integer() for power in exponents)
        return has_root or any(use.place in POSITIVE for use, offset in uses if offset >= 0)

    @cached_property
    def indices(self) -> range | None:
        """Those that every table has, which may be none. None where it indexes no table."""
        starts, stops = [0], []
        for use, offset in self.uses:
            for rows in self._table_sizes(use):
                # An offset that takes most of the table is the model's fault, not to be hidden.
                shift = offset if abs(offset) <= rows // 2 else 0
                starts.append(-shift)
                stops.append(rows - shift)
        return range(max(starts), min(stops)) if stops else None

    def _table_sizes(self, use: Use) -> Iterator[int]:
        """Where a size is unknown it counts as 1, since only index 0 is sure to exist."""
        if indexed := indexed_table(use):
            table, axis = indexed
            yield size_at(self.operand_shape(use, table), axis) or 1
        elif use.role == "indices":
            shape, first = self.operand_shape(use, 0), use.integer("batch_dims", 0)
            is_direct = use.operand(1) == self.name and self.shape
            count = self.shape[-1] if is_direct else max(len(shape) - first, 1)
            yield from (size_at(shape, first + axis) or 1 for axis in range(count))
        elif self.is_integer and starts_fields(use):
            yield 1
        elif use.place == ("OneHot", 0):
            depth = use.number(1) or 1
            yield int(depth) if 1 <= depth < math.inf else 1


def size_at(shape: Sizes, axis: int) -> int | None:
    return shape[axis] if -len(shape) <= axis < len(shape) else None
