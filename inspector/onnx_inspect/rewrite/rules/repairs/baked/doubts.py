"""A number that may be a traced size, and what the searches for such numbers share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from onnx_inspect.rewrite.rules.repairs.baked.candidates import Candidate
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatGraph, FlatNode
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Walk
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Override
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import (
    Equation,
    Product,
    SizePair,
    factored,
)


@dataclass(frozen=True)
class Doubt:
    """`what` names the number. It `is_optional` if nothing hints at the size that was traced."""

    step: FlatNode
    what: str
    readings: Mapping[str, Override]
    is_optional: bool = False


@dataclass(frozen=True)
class Evidence:
    """A walk with some ties. `traced` holds the varying sizes whose traced value is known."""

    steps: FlatGraph
    walk: Walk
    ties: Mapping[FlatNode, Candidate]
    traced: Mapping[SizePair, int]
    names: Mapping[SizePair, str]

    @cached_property
    def sound(self) -> list[FlatNode]:
        """The steps that were reached, but for those that clash or are malformed."""
        clashing = set(self.walk.hypothesis.conflicts)
        return [s for s in self.walk.operands if s.inputs and s.outputs and s not in clashing]

    @property
    def is_frozen(self) -> bool:
        """Where tracing froze one size it may have frozen others, whose traced value is unknown."""
        return bool(self.ties or self.walk.hypothesis.conflicts)

    def product(self, step: FlatNode, size: SizePair) -> Product | None:
        """For a size that varies, in factors that the step can read."""
        return None if size.is_fixed else factored(size, self.walk.factors[step])

    def when_traced(self, size: Product) -> int | None:
        """A tie may tell an area, but not its sides."""
        known = math.prod(self.traced.get(factor, 1) for factor in size.factors)
        rest = tuple(factor for factor in size.factors if factor not in self.traced)
        for factors, total in self.walk.hypothesis.equations if rest else [((), 1)]:
            if tuple(factor for factor in factors if factor not in self.traced) == rest:
                told = math.prod(self.traced.get(factor, 1) for factor in factors)
                return size.coefficient * known * total // told
        return None


def equation(size: Product, traced: int) -> tuple[Equation, ...]:
    """None at all if the size can never be that."""
    whole, left = divmod(traced, size.coefficient)
    return () if left else ((size.factors, whole),)
