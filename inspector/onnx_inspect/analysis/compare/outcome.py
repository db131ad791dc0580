"""Judging the outputs of two whole runs of onnxruntime against the model's noise floor."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard

import numpy as np

from onnx_inspect.analysis.compare.rounding import is_rare_step
from onnx_inspect.analysis.tolerance import Tolerance, epsilon, precision_of
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import QUANTIZING
from onnx_inspect.run.job import Job
from onnx_inspect.run.noise import MARGIN, is_noise, shaken_values
from onnx_inspect.tensors.difference import Difference, difference, gaps
from onnx_inspect.tensors.values import DType, Tensor, Value, Values, is_float, is_numbers
from onnx_inspect.text import listed

_Trial = tuple[int, int, bool]  # As `shaken_values` takes it: seed, ulps, results.

# A whole model may differ by this many times what one node may, and its dwarfed elements by more.
_SLACK, _DWARFED_SLACK = 5, 50
_FEWEST_DWARFED = 4
# Quantizing turns rounding into rare large steps, which a push of one unit can miss by chance.
_QUANTIZED_ULPS = 32
# Each has its opposite, since a boundary lies on only one side.
_RESULT_TRIALS = ((2, 2, True), (2, -2, True), (3, 2, True), (3, -2, True))
# A change of this share of the scale is worth a note, even where noise explains it.
_NOTABLE = 0.05


@dataclass
class OutputJudge:
    job: Job
    tolerance: Tolerance
    ours: Values  # The job's outputs, from which the noise is measured.
    precisions: Mapping[int, set[DType]]  # By node id.
    ops: set[str]
    # NumPy against onnxruntime, where every node only rounds: one more sample of the noise.
    seen: Mapping[str, Difference]
    # Outputs that follow from a value on a boundary, with the node at which it lies.
    tipped: Mapping[str, Node] = field(default_factory=dict)
    _runs: dict[_Trial, Values] = field(default_factory=dict)
    _excused: dict[str, Difference] = field(default_factory=dict)

    def changed(self, values: Values, reference: Values) -> tuple[str, Difference] | None:
        """The first output that differs by more than rounding explains."""
        for name in self.job.revision.graph.output_names:
            is_judged = name in values and name in reference and name not in self.tipped
            if is_judged and (found := self._unexplained(name, values[name], reference[name])):
                return name, found
        return None

    def is_slight(self, name: str, a: Value, b: Value) -> bool:
        """Whether two runs agree in a value so well that no noise floor is needed."""
        return self._accepts(name, a, difference(a, b), _SLACK)

    def noise(self, name: str) -> Difference | None:
        """The most that the trials so far moved an output."""
        moved = (
            difference(run[name], self.ours[name]) for run in self._runs.values() if name in run
        )
        finite = (found for found in moved if math.isfinite(found.absolute))
        return max(finite, key=lambda d: d.absolute, default=None)

    def notes(self, changes: Mapping[str, Difference]) -> list[str]:
        """What went unchecked, given how far optimizing changed each output."""
        notes = []
        if self.tipped:
            notes.append(
                "Optimizing moves a value across a rounding boundary at "
                f"{listed({node.label: None for node in self.tipped.values()}, 3)}, so it was not "
                f"checked in {listed(self.tipped, 3)}."
            )
        if loud := [
            name
            for name, found in changes.items()
            if self._excused.get(name) == found and found.relative > _NOTABLE
        ]:
            notes.append(
                f"Optimizing changes {listed(loud, 3)} by over {_NOTABLE:.0%}, but rounding alone "
                "does that too, so a fault of that size would go unseen."
            )
        return notes

    def _unexplained(self, name: str, a: Value, b: Value) -> Difference | None:
        if (whole := difference(a, b)).is_zero:
            return None
        if not self._accepts(name, a, whole, _SLACK):
            if not self._is_noise(name, whole, a, b):
                return whole
            self._excused[name] = whole
            return None
        dwarfed = self._among_dwarfed(name, a, b)
        if self.tolerance.is_custom or self._accepts(name, a, dwarfed, _DWARFED_SLACK):
            return None
        trials = self._shaken(name, (*self._weight_trials, *_RESULT_TRIALS))
        moved = (self._among_dwarfed(name, value, self.ours[name]) for value in trials)
        return None if any(_explains(each, dwarfed) for each in moved) else dwarfed

    def _accepts(self, name: str, value: Value, found: Difference, slack: float) -> bool:
        dtype = self._coarsest.get(name) or precision_of([value])
        return self.tolerance.accepts(found, dtype, *self.ops, slack=slack)

    @cached_property
    def _coarsest(self) -> dict[str, DType]:
        """For each value of the main graph, the coarsest float type that went into it."""
        coarsest: dict[str, DType] = {}
        for node in self.job.revision.graph.order:
            given = {coarsest[name] for name in node.reads if name in coarsest}
            if dtypes := given.union(self.precisions.get(node.id, ())):
                coarsest.update(dict.fromkeys(filter(None, node.outputs), max(dtypes, key=epsilon)))
        return coarsest

    def _among_dwarfed(self, name: str, a: Value, b: Value) -> Difference:
        where = _dwarfed(self.ours.get(name))
        if where is None or not _is_like(a, where) or not _is_like(b, where):
            return Difference()
        return difference(np.where(where, a, 0), np.where(where, b, 0))

    def _is_noise(self, name: str, found: Difference, a: Value, b: Value) -> bool:
        step = None if found.clash else self._quantization_step(name)
        if step and is_rare_step(gaps(np.asarray(a), np.asarray(b)), step):
            return True
        moved = (difference(v, self.ours[name]) for v in self._shaken(name, self._weight_trials))
        return (
            any(_explains(each, found) for each in moved)
            or (name in self.seen and _explains(self.seen[name], found))
            or self._is_magnified(name, found, a, b)
        )

    def _is_magnified(self, name: str, found: Difference, a: Value, b: Value) -> bool:
        """Whether the last digits of results move most of the very elements that changed.

        So one element that lies on a boundary excuses no other.
        """
        ours, trials = self.ours.get(name), list(self._shaken(name, _RESULT_TRIALS))
        if not any(_explains(difference(value, ours), found) for value in trials):
            return False
        if not is_numbers(a) or not is_numbers(b) or not _is_like(ours, a) or found.clash:
            return bool(found.clash)
        reach = np.max([gaps(ours, value) for value in trials if _is_like(value, ours)], axis=0)
        apart = gaps(a, b)
        changed = apart > found.absolute / MARGIN
        return bool(np.mean(apart[changed] <= MARGIN * reach[changed]) > 0.5)

    @property
    def _weight_trials(self) -> tuple[_Trial, ...]:
        ulps = _QUANTIZED_ULPS if QUANTIZING & self.ops else 1
        return (0, ulps, False), (1, ulps, False)

    def _shaken(self, name: str, trials: Iterable[_Trial]) -> Iterator[Value]:
        """An output in each trial that ends. One costs a run, and is made when first needed."""
        for trial in trials:
            if trial not in self._runs:
                self._runs[trial] = shaken_values(self.job, self.ours, *trial)
            if name in self._runs[trial]:
                yield self._runs[trial][name]

    def _quantization_step(self, name: str) -> float | None:
        graph = self.job.revision.graph
        if not (node := graph.producers.get(name)):
            return None
        if node.op == "DequantizeLinear" and (scale := graph.weights.get(node.inputs[1])):
            return 1.01 * float(scale.array.astype(np.float64).max(initial=0))
        return 1.0 if node.op in QUANTIZING else None


def _is_like(value: Value, tensor: Tensor) -> TypeGuard[Tensor]:
    return isinstance(value, np.ndarray) and value.shape == tensor.shape


def _explains(moved: Difference, found: Difference) -> bool:
    """A shape that rounding changes explains only that same shape, and a NaN explains nothing."""
    if moved.clash or found.clash:
        return moved.clash == found.clash
    return math.isfinite(moved.absolute + found.absolute) and is_noise(found, moved)


def _dwarfed(value: Value) -> Tensor | None:
    """Where elements are of another kind than the largest, as scores are beside a mask's -1e9."""
    if not isinstance(value, np.ndarray) or not is_float(value.dtype) or value.itemsize < 2:
        return None
    sizes = np.abs(value)
    scale = float(sizes.max(initial=0, where=np.isfinite(sizes)))
    small = np.asarray(sizes < scale / 100)
    is_apart = float(sizes.max(initial=0, where=small)) < scale / 1000
    return small if is_apart and np.count_nonzero(small) >= _FEWEST_DWARFED else None
