"""A node as its shape rule sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.shapes import size as algebra
from onnx_inspect.shapes.constraints import AtLeast, Constraint, Equal, Fixer
from onnx_inspect.shapes.facts import Facts, numbers
from onnx_inspect.shapes.size import Shape, Size

# A free size is likely to be longer than the windows and offsets that are taken from it.
_LONG = 1 << 20


class Unproved(Exception):
    """Something that a conclusion needs is not known."""


@dataclass(frozen=True)
class Operands:
    """A node, with the facts of its inputs. Asking for what is not known raises Unproved."""

    node: Node
    opset: int
    inputs: Sequence[Facts]
    likely: bool = False
    constraints: list[Constraint] = field(default_factory=list)
    # Of a formula and a number that must be equal, whether the formula goes on. A later weight can
    # then confirm what a constant only states.
    keeps_formulas: bool = False

    def has(self, slot: int) -> bool:
        return any(self.node.inputs[slot : slot + 1])

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def shape(self, slot: int) -> Shape:
        if (shape := self.inputs[slot].shape) is None:
            raise Unproved
        return shape

    def elements(self, slot: int) -> Shape:
        facts = self.inputs[slot]
        if facts.elements is not None:
            return facts.elements
        array = facts.array if self.likely else None
        if array is None or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise Unproved
        return tuple(
            algebra.fraction(Fraction(float(x)).limit_denominator(1024)) for x in array.flat
        )

    def sizes(self, name: str, slot: int, default: Sequence[Size] = ()) -> Sequence[Size]:
        """A list that is an attribute in old opsets and an input in new ones."""
        return self.elements(slot) if self.has(slot) else tuple(self.attribute(name, default))

    def integers(self, name: str, slot: int, default: Sequence[int] = ()) -> Sequence[int]:
        if (values := numbers(self.sizes(name, slot, default))) is None:
            raise Unproved
        return values

    def assume(self) -> None:
        """What the rule says from here on is only likely."""
        if not self.likely:
            raise Unproved

    def is_natural(self, size: Size) -> bool:
        if algebra.is_natural(size):
            return True
        value = algebra.evaluate(size, {}, _LONG) if self.likely else None
        return value is not None and value >= 0

    def broadcast(self, *shapes: Shape) -> Shape:
        if not self.likely:
            return algebra.broadcast(*shapes)
        columns = ([size for size in column if size != 1] for column in algebra.columns(shapes))
        return tuple(self.equal(*column) if column else 1 for column in columns)

    def equal(self, first: Size, *others: Size) -> Size:
        """Require sizes to be equal, and give the one that says most."""
        if not (differing := [size for size in others if size != first]):
            return first
        self.constraints.extend(Equal(first, other) for other in differing)
        named = [size for size in (first, *differing) if algebra.names_of(size)]
        return named[0] if named and self.keeps_formulas else min(first, *differing, key=_vagueness)

    def fits(self, size: Size, slot: int, wanted: Size, fixer: Fixer = "weight") -> None:
        """Require a size to be what the operand in `slot` wants."""
        if size != wanted:
            fixed_by = fixer if self.inputs[slot].is_weight else None
            self.constraints.append(Equal(size, wanted, fixed_by, self.node.inputs[slot]))

    def needs(self, size: Size, wanted: int, fixer: Fixer = "weight") -> None:
        """Require a size to be what the node itself wants, as for weights in its attributes."""
        if size != wanted:
            self.constraints.append(Equal(size, wanted, fixer))

    def at_least(self, size: Size, least: Size) -> None:
        self.constraints.append(AtLeast(size, least))


def _vagueness(size: Size) -> tuple[bool, int]:
    if isinstance(size, int):
        return False, 0
    return algebra.names_of(size) is None, size.length
