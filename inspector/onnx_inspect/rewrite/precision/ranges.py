"""The types and magnitudes that a model's values take in some runs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.schema import TypeKey, type_key
from onnx_inspect.ops.traits import DIVISORS
from onnx_inspect.run.execute import NodeFailure
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import FLOAT32, Tensor, Value, is_numbers


@dataclass
class Range:
    """Magnitudes are taken of finite float32 elements, and `least` only of a divisor's."""

    type: TypeKey
    size: int = 0
    peak: float = 0.0
    least: float = math.inf
    has_negatives: bool = False


class Ranges:
    """By node and slot, over every run and iteration. A node that never ran is absent."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.inputs: dict[Node, list[Range]] = {}
        self.outputs: dict[Node, dict[str, Range]] = {}
        self.work = 0  # The most elements that one run read.
        for job in jobs:
            self._read = 0
            machine = run_job(
                job, "Measuring ranges", on_inputs=self._note_inputs, on_result=self._note_result
            )
            if machine.failure:
                raise NodeFailure(machine.failure.findings[0])
            self.work = max(self.work, self._read)

    def _note_inputs(self, step: Step, values: list[Value]) -> list[Value]:
        ranges = self.inputs.setdefault(step.node, [Range(type_key(v)) for v in values])
        for slot, (known, value) in enumerate(zip(ranges, values, strict=True)):
            _widen(known, value)
            self._read += known.size
            if (step.node.op, slot) in DIVISORS and is_numbers(value) and value.dtype == FLOAT32:
                least = np.abs(value).min(initial=math.inf, where=value != 0)
                known.least = min(known.least, float(least))
        return values

    def _note_result(self, step: Step, name: str, value: Value) -> None:
        ranges = self.outputs.setdefault(step.node, {})
        _widen(ranges.setdefault(name, Range(type_key(value))), value)


def _widen(known: Range, value: Value) -> None:
    if not isinstance(value, np.ndarray):
        return
    known.size = max(known.size, value.size)
    if value.dtype == FLOAT32:
        known.peak = max(known.peak, _peak(value))
        known.has_negatives = known.has_negatives or bool(value.min(initial=0.0) < 0)


def _peak(tensor: Tensor) -> float:
    peak = max(float(tensor.max(initial=0.0)), -float(tensor.min(initial=0.0)))
    if math.isfinite(peak):
        return peak
    return float(np.abs(tensor).max(initial=0.0, where=np.isfinite(tensor)))


def is_float32(known: Range) -> bool:
    return isinstance(known.type, np.dtype) and known.type == FLOAT32
