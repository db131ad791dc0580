"""What an operator requires of the sizes of its operands."""

from dataclasses import dataclass
from typing import Literal

from onnx_inspect.shapes.size import Size

# What fixes a size: the weight of a layer, a stored table with a row for each position, a stored
# statistic that is subtracted or divides, a vector in other arithmetic, or a Squeeze.
Fixer = Literal["weight", "table", "statistic", "vector", "squeeze"]


@dataclass(frozen=True)
class Equal:
    """With `fixed_by`, the model fixes the second size, through the operand named `source`."""

    first: Size
    second: Size
    fixed_by: Fixer | None = None
    source: str = ""


@dataclass(frozen=True)
class AtLeast:
    size: Size
    least: Size


@dataclass(frozen=True)
class Batch:
    """The operator takes this size for the batch."""

    size: Size


@dataclass(frozen=True)
class Time:
    """The operator steps along this size."""

    size: Size


Constraint = Equal | AtLeast | Batch | Time


def is_broken(constraint: Constraint) -> bool:
    """Whether it is about two numbers that cannot be equal."""
    match constraint:
        case Equal(int(first), int(second)):
            return first != second
    return False
