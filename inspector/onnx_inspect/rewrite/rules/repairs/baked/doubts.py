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

    def product(self, step: FlatNode, size: SizePair) -> Product | None:
        """For a size that varies, in factors that the step can read."""
        return None if size.is_fixed else factored(size, self.walk.factors[step])

    def when_traced(self, size: Product) -> int | None:
        if not all(factor in self.traced for factor in size.factors):
            return None
        return size.coefficient * math.prod(self.traced[factor] for factor in size.factors)


def equation(size: Product, traced: int) -> tuple[Equation, ...]:
    """None at all if the size can never be that."""
    whole, left = divmod(traced, size.coefficient)
    return () if left else ((size.factors, whole),)
