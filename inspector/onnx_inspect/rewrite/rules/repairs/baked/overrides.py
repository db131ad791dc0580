"""Other readings of numbers that no clash of shapes calls for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import Equation, Product, SizePair
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs


@dataclass(frozen=True)
class Formula:
    """sign * (product // over + shift) ** power"""

    product: Product
    over: int = 1
    shift: int = 0
    power: float = 1
    sign: int = 1

    @property
    def size(self) -> SizePair:
        """Before the power and the sign. The division rounds toward 0, as Div does."""
        parts = (abs(size) // self.over * (-1 if size < 0 else 1) for size in self.product.size)
        return SizePair(*(part + self.shift for part in parts))

    def spelled(self, names: Mapping[SizePair, str]) -> str:
        factors = [names.get(factor, "?") for factor in self.product.factors]
        if self.product.coefficient != 1:
            factors.append(str(self.product.coefficient))
        text = "*".join(factors)
        text += f"//{self.over}" if self.over > 1 else ""
        text += f"{self.shift:+}" if self.shift else ""
        if abs(self.power) != 1:
            text = f"sqrt({text})"
        elif not text.isidentifier() and min(self.power, self.sign) < 0:
            text = f"({text})"
        return "-" * (self.sign < 0) + "1/" * (self.power < 0) + text


@dataclass(frozen=True)
class Override:
    """What takes the place of a number. `equations` give the traced sizes that this implies.

    It is the "entry" of an input at a `position`, every element of an input ("value") or of a
    ConstantOfShape ("fill"), the length of a "count" from 0, or a pool's whole "window".
    """

    kind: Literal["entry", "value", "fill", "count", "window"]
    input: int = 0
    position: int = 0
    formula: Formula = Formula(Product(1))
    equations: tuple[Equation, ...] = ()
    window: tuple[SizePair, ...] = ()

    def changed(self, operand: TensorPair) -> TensorPair:
        """An operand with which the node, as it is, gives the shapes of this reading."""
        if self.kind == "window":
            return TensorPair(operand.dtype, (*operand.shape[:2], *self.window))
        if self.kind == "count":
            return TensorPair(operand.dtype, (self.formula.size,))
        if self.kind != "entry" or not operand.entries:
            return operand
        entries = list(operand.entries)
        entries[self.position] = self.formula.size
        return operand.holding(entries)


def overridden(operands: TensorPairs, overrides: Iterable[Override]) -> TensorPairs:
    changed = list(operands)
    for override in overrides:
        if operand := changed[override.input]:
            changed[override.input] = override.changed(operand)
    return tuple(changed)
