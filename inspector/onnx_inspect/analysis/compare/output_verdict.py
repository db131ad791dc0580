"""Judging the outputs of two whole runs of onnxruntime against the model's noise floor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onnx_inspect.analysis.compare.node_rounding import is_rare_step
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy
from onnx_inspect.model.scope import Scope
from onnx_inspect.numerics.judge import Agreement, Noise, judge
from onnx_inspect.numerics.policy import LOWER_PRECISION, Policy, epsilon, precision_of
from onnx_inspect.ops.traits import ARRANGING, QUANTIZING
from onnx_inspect.run.job import Job
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.tensors.difference import Difference, difference, gaps
from onnx_inspect.tensors.values import DType, Value, Values, is_numbers
from onnx_inspect.text import listed

# Quantizing turns rounding into rare large steps, which a push of one unit can miss by chance.
_QUANTIZED_ULPS = 32
# A change of this share of the scale is worth a note, even where noise explains it.
_NOTABLE = 0.05
_KEEP_STEPS = ARRANGING - {"Concat"} | {"Relu"}


@dataclass
class OutputCheck:
    job: Job
    policies: ProviderPolicy
    ours: Values  # The job's outputs, from which the noise is measured.
    precisions: Mapping[int, set[DType]]  # By node id.
    ops: set[str]
    # NumPy against onnxruntime, where every node only rounds: one more sample of the noise.
    seen: Mapping[str, Difference]
    summed: float = 0.0  # What rounding can add up to in the longest sum.
    _excused: dict[str, Difference] = field(default_factory=dict)

    @cached_property
    def noise(self) -> NoiseRuns:
        return NoiseRuns(
            self.job, self.ours, ulps=_QUANTIZED_ULPS if QUANTIZING & self.ops else 1, foreign=True
        )

    def changed(self, values: Values, reference: Values) -> tuple[str, Agreement] | None:
        """The first output that differs by more than rounding explains."""
        for name in self.job.revision.graph.output_names:
            if name not in values or name not in reference:
                continue
            old, new = reference[name], values[name]
            if self._is_rare_step(name, old, new):
                self._excused[name] = difference(new, old)
                continue
            found = judge(old, new, self._policy(name, old), self._noise_of(name)).swapped()
            if found.differs:
                return name, found
            if found.is_noise:
                self._excused[name] = found.difference
        return None

    def is_slight(self, name: str, a: Value, b: Value) -> bool:
        """Whether two runs agree in a value, as a whole, so well that no noise is needed."""
        return not judge(a, b, replace(self._policy(name, a), scale="tensor")).differs

    def is_quantized_copy(self, values: Values, reference: Values) -> bool:
        """Whether the outputs are as close as quantizing leaves them, with a step of their own."""
        for name in values.keys() & reference.keys():
            policy = replace(
                LOWER_PRECISION["integers"], absolute=self._quantization_step(name) or 0
            )
            if judge(reference[name], values[name], policy).differs:
                return False
        return not self.policies.tolerance.is_given

    def notes(self, changes: Mapping[str, Difference]) -> list[str]:
        """What went unchecked, given how far optimizing changed each output."""
        notes = []
        if loud := [
            name
            for name, found in changes.items()
            if self._excused.get(name) == found and found.relative > _NOTABLE
        ]:
            notes.append(
                f"Optimizing changes {listed(loud, 3)} by over {_NOTABLE:.0%}, but rounding alone "
                "does that too."
            )
        return notes

    def _policy(self, name: str, value: Value) -> Policy:
        dtype = self._coarsest.get(name) or precision_of([value])
        return self.policies.for_optimizers(self.ops, dtype, self.summed)

    def _noise_of(self, name: str) -> Noise:
        def floors() -> Iterator[Difference]:
            yield from [self.seen[name]] if name in self.seen else []
            yield from self.noise.floors(name)
            # Moved results excuse only the elements that they move, or the shape that they give.
            moved = (difference(self.ours[name], value) for value in self.noise.stirred(name))
            yield from (each for each in moved if each.clash)

        return replace(self.noise.of(name), floors=floors())

    def _is_rare_step(self, name: str, a: Value, b: Value) -> bool:
        step = None if self.policies.tolerance.is_given else self._quantization_step(name)
        if not step or not is_numbers(a) or not is_numbers(b) or a.shape != b.shape:
            return False
        return a.dtype == b.dtype and is_rare_step(gaps(a, b), step)

    @cached_property
    def _coarsest(self) -> dict[str, DType]:
        """For each value of the main graph, the coarsest float type that went into it."""
        coarsest: dict[str, DType] = {}
        for node in self.job.revision.graph.order:
            given = {coarsest[name] for name in node.reads if name in coarsest}
            if dtypes := given.union(self.precisions.get(node.id, ())):
                coarsest.update(dict.fromkeys(filter(None, node.outputs), max(dtypes, key=epsilon)))
        return coarsest

    def _quantization_step(self, name: str) -> float | None:
        graph = self.job.revision.graph
        node = graph.producers.get(name)
        while node and node.op in _KEEP_STEPS:
            node = graph.producers.get(node.inputs[0])
        if not node:
            return None
        if node.op == "DequantizeLinear" and (
            scale := Scope.of(self.job.revision).constant(node.inputs[1])
        ):
            return 1.01 * float(scale.array.astype(np.float64).max(initial=0))
        return 1.0 if node.op in QUANTIZING else None
