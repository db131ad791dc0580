"""What a search for ties is given, what it holds on its way, and what it has seen at the end."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from onnx_inspect.ops.traits import CONVOLUTIONS, POOLS
from onnx_inspect.rewrite.rules.repairs.baked.candidates import (
    LITERAL,
    Candidate,
    Pairs,
)
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatNode, Key
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Override
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import (
    Equation,
    SizePair,
)
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs

_WINDOWS = CONVOLUTIONS | POOLS | {"STFT"}


@dataclass(frozen=True)
class Given:
    """What is not for the search to decide: other readings of numbers, and some candidates."""

    overrides: tuple[tuple[FlatNode, Override], ...] = ()
    pinned: tuple[tuple[FlatNode, Candidate], ...] = ()

    def overriding(self, step: FlatNode, override: Override) -> "Given":
        is_new = (step, override) not in self.overrides
        return replace(self, overrides=(*self.overrides, (step, override))) if is_new else self

    def pinning(self, step: FlatNode, candidate: Candidate) -> "Given":
        return replace(self, pinned=(*self.pinned, (step, candidate)))


@dataclass(frozen=True)
class Hypothesis:
    """One candidate of each step so far, and what follows from that.

    `sources` tells where each varying size is first seen. `rivals` holds, by step, the candidates
    of hypotheses that were as good as this one and came to the same.
    """

    live: Mapping[Key, TensorPair]
    sources: Mapping[SizePair, tuple[Key, int]]
    chosen: Mapping[FlatNode, tuple[Candidate, TensorPairs]] = field(default_factory=dict)
    rivals: Mapping[FlatNode, frozenset[Candidate]] = field(default_factory=dict)
    equations: frozenset[Equation] = frozenset()
    conflicts: tuple[FlatNode, ...] = ()
    stale: tuple[
        tuple[str, int, SizePair], ...
    ] = ()  # Output axes that vary, but are declared fixed.
    penalty: int = 0
    joined: Pairs = frozenset()

    @property
    def faults(self) -> tuple[int, int]:
        return len(self.conflicts), len(self.stale)

    @property
    def cost(self) -> tuple[int, int]:
        # Exporters often declare traced sizes, and hiding a size in another axis would suit those.
        return self.penalty, len({name for name, _, _ in self.stale})

    def candidate(self, step: FlatNode) -> Candidate:
        return self.chosen[step][0] if step in self.chosen else LITERAL

    def beside(self, other: "Hypothesis") -> "Hypothesis":
        """With the candidates of an equally good hypothesis as rivals."""
        rivals = dict(self.rivals)
        for step in {*self.chosen, *other.chosen, *other.rivals}:
            theirs = {other.candidate(step), *other.rivals.get(step, ())}
            if differing := {c for c in theirs if not c.is_like(self.candidate(step))}:
                rivals[step] = rivals.get(step, frozenset()) | differing
        return replace(self, rivals=rivals)


@dataclass(frozen=True)
class Walk:
    """One hypothesis in full: each value, and each step's operands and the sizes in its sight."""

    hypothesis: Hypothesis
    constants: Mapping[Key, TensorPair]
    values: dict[Key, TensorPair]
    operands: dict[FlatNode, TensorPairs]
    factors: dict[FlatNode, tuple[SizePair, ...]]

    @property
    def is_too_small(self) -> bool:
        """Whether a window, as one over a sound, left next to nothing of an axis that varies."""
        for step, operands in self.operands.items():
            is_fed = step.node.op in _WINDOWS and operands and operands[0] and step.outputs
            if is_fed and step not in self.hypothesis.conflicts:
                result = self.values.get(step.outputs[0])
                if not result or _long_axes(result) < _long_axes(operands[0]):
                    return True
        return False


def _long_axes(tensor: TensorPair | None) -> int:
    return sum(not size.is_fixed and min(size) > 1 for size in tensor.shape) if tensor else 0
