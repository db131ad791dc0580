"""Judging the outputs of two whole runs of onnxruntime against the model's noise floor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from onnx_inspect.analysis.compare.rounding import QUANTIZING, is_rare_step
from onnx_inspect.analysis.compare.tolerance import Tolerance, epsilon, precision_of
from onnx_inspect.model.graph import Node
from onnx_inspect.run.job import Job
from onnx_inspect.run.noise import is_noise, noise_floor
from onnx_inspect.tensors.difference import Difference, difference, gaps
from onnx_inspect.tensors.values import DType, Value

Values = Mapping[str, Value]

# A whole model may differ by this many times what one node may.
_SLACK = 5
# Quantizing turns rounding into rare large steps, which a push of one unit can miss by chance.
_QUANTIZED_ULPS = 32


@dataclass
class OutputJudge:
    job: Job
    tolerance: Tolerance
    ours: Values  # The job's outputs in NumPy.
    precisions: set[DType]  # That the run computed in.
    ops: set[str]
    # NumPy against onnxruntime, where every node only rounds: one more sample of the noise.
    seen: Mapping[str, Difference]
    noise: dict[str, Difference] = field(default_factory=dict)
    # Outputs that follow from a value on a boundary, with the node at which it lies.
    tipped: Mapping[str, Node] = field(default_factory=dict)

    def changed(self, values: Values, reference: Values) -> tuple[str, Difference] | None:
        """The first output that differs by more than rounding explains."""
        for name in self.job.revision.graph.output_names:
            if name in values and name in reference and name not in self.tipped:
                a, b = values[name], reference[name]
                if self.is_slight(a, b):
                    continue
                if not self._is_noise(name, found := difference(a, b), a, b):
                    return name, found
        return None

    def is_slight(self, a: Value, b: Value) -> bool:
        """Whether two runs agree in a value so well that no noise floor is needed."""
        dtype = max(self.precisions, key=epsilon, default=None) or precision_of([a])
        return self.tolerance.accepts(difference(a, b), dtype, *self.ops, slack=_SLACK)

    def _is_noise(self, name: str, found: Difference, a: Value, b: Value) -> bool:
        if found.clash or np.isinf(found.absolute):
            return False
        step = self._quantization_step(name)
        if step and is_rare_step(gaps(np.asarray(a), np.asarray(b)), step):
            return True
        if not self.noise:
            is_quantized = any(map(QUANTIZING.fullmatch, self.ops))
            ulps = _QUANTIZED_ULPS if is_quantized else 1
            self.noise = noise_floor(self.job, self.ours, ulps=ulps)
        return any(
            is_noise(found, floor[name]) for floor in (self.noise, self.seen) if name in floor
        )

    def _quantization_step(self, name: str) -> float | None:
        graph = self.job.revision.graph
        if not (node := graph.producers.get(name)):
            return None
        if node.op == "DequantizeLinear" and (scale := graph.weights.get(node.inputs[1])):
            return 1.01 * float(scale.array.astype(np.float64).max(initial=0))
        return 1.0 if QUANTIZING.fullmatch(node.op) else None
