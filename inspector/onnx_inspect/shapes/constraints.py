"""What an operator requires of the sizes of its operands."""

from dataclasses import dataclass
from typing import Literal

from onnx_inspect.shapes.size import Size

# What fixes a size: the weight of a layer, or a stored table with a row for each position.
Fixer = Literal["weight", "table"]


@dataclass(frozen=True)
class Equal:
    """With `fixed_by`, the second size is that of a stored tensor."""

    first: Size
    second: Size
    fixed_by: Fixer | None = None


@dataclass(frozen=True)
class AtLeast:
    size: Size
    least: Size


@dataclass(frozen=True)
class Batch:
    """The operator takes this size for the batch."""

    size: Size


Constraint = Equal | AtLeast | Batch


def is_broken(constraint: Constraint) -> bool:
    """Whether it is about two numbers that cannot be equal."""
    match constraint:
        case Equal(int(first), int(second)):
            return first != second
    return False
