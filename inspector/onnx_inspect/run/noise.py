"""Measuring how far rounding alone moves a model's values, by nudging their last digits."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from math import isfinite

import numpy as np

from onnx_inspect.numerics.judge import Noise, reach
from onnx_inspect.numerics.policy import epsilon
from onnx_inspect.ops.traits import (
    INEXACT,
    INTERPOLATING,
    RESIZING,
    SETTINGS,
    TREES,
    ops,
    role_of,
    saturates,
)
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.tape import FrameKey, Step
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Tensor, Value, Values, is_float, limits_of

_RESULT_ULPS = 4
# A seed and a direction. Each has its opposite, since a boundary lies on only one side.
_RESULT_TRIALS = ((10, 1), (10, -1), (11, 1), (11, -1))
# Our kernels give even a tiny result of these to its last digits. Those of others may not.
_PRECISE_HERE = ops("Erf Sigmoid Softmax Tanh")
_PIECE = 1 << 20


class NoiseRuns:
    """The noise in some `values` of a job's main graph. Each trial costs a run, when first needed.

    A floor comes from moving each weight and input by `ulps` units in the last place. A reach comes
    from moving what the nodes compute too, which also stirs a model of round numbers. `foreign`
    says that the other side ran on other kernels than ours, or in another type.
    """

    def __init__(
        self, job: Job, values: Values, *, floors: int = 2, ulps: int = 1, foreign: bool = False
    ) -> None:
        self._job = replace(job, revision=job.revision.exposing(values))
        self._values, self._count, self._ulps = values, floors, ulps
        self._foreign = foreign
        self._floors: dict[int, dict[str, Difference]] = {}
        self._results: dict[tuple[int, int], Values] = {}

    def of(self, name: str) -> Noise:
        if name not in self._values:
            return Noise()
        reaches = (reach(self._values[name], moved) for moved in self.stirred(name))
        return Noise(self.floors(name), (each for each in reaches if each is not None))

    def floors(self, name: str) -> Iterator[Difference]:
        for seed in range(self._count):
            if seed not in self._floors:
                moved = self._run(_Nudger(seed, self._ulps, results=False))
                self._floors[seed] = {n: difference(self._values[n], v) for n, v in moved.items()}
            if name in self._floors[seed]:
                yield self._floors[seed][name]

    def stirred(self, name: str) -> Iterator[Value]:
        """The value in each trial that also moves results."""
        for trial in _RESULT_TRIALS:
            if trial not in self._results:
                ulps = trial[1] * max(self._ulps, _RESULT_ULPS)
                self._results[trial] = self._run(
                    _Nudger(trial[0], ulps, results=True, foreign=self._foreign)
                )
            if name in self._results[trial]:
                yield self._results[trial][name]

    def measured(self, name: str) -> Difference | None:
        """The most that the trials so far have moved a value."""
        moved = [run[name] for run in self._floors.values() if name in run]
        stirred = (run[name] for run in self._results.values() if name in run)
        moved += (difference(self._values[name], value) for value in stirred)
        finite = (each for each in moved if isfinite(each.absolute))
        return max(finite, key=lambda each: each.absolute, default=None)

    def _run(self, nudger: "_Nudger") -> Values:
        """A trial that fails tells nothing. Random operators draw the same in every trial."""

        def inputs(step: Step, values: list[Value]) -> list[Value]:
            if step.node.op in TREES:
                return self._features.get((step.frame.key, step.node.id), values)
            return nudger.inputs(step, values)

        machine = run_job(self._job, "Measuring noise", on_inputs=inputs, on_result=nudger.result)
        return {} if machine.failure else machine.read_all(self._values)

    @cached_property
    def _features(self) -> dict[tuple[FrameKey, int], list[Value]]:
        """What each tree ensemble gets. A row that takes other branches is never noise."""
        features = {}

        def keep(step: Step, values: list[Value]) -> list[Value]:
            if step.node.op in TREES:
                features[step.frame.key, step.node.id] = values
            return values

        run_job(self._job, "Measuring noise", on_inputs=keep)
        return features


class _Nudger:
    """Nudges values as they are read, so that no copy of the weights is kept."""

    def __init__(self, seed: int, ulps: int, *, results: bool, foreign: bool = False) -> None:
        self._foreign = foreign
        self._seed, self._ulps, self._results = seed, ulps, results

    def inputs(self, step: Step, values: list[Value]) -> list[Value]:
        op = step.node.op
        for slot, cell in enumerate(step.inputs):
            if role_of(op, slot) in SETTINGS:  # Their last place decides a shape.
                continue
            is_given = cell.step is None or cell.is_constant
            is_inexact = self._results and cell.step and cell.step.node.op in INEXACT
            # An average or a sum of quantized values can lie exactly between two steps.
            is_quantized = op == "QuantizeLinear" and not slot and not is_given
            if is_given or is_inexact or is_quantized:
                values[slot] = _nudged(values[slot], self._rng(cell.name), self._ulps, is_quantized)
        return values

    def result(self, step: Step, name: str, value: Value) -> Callable[[], Value] | None:
        """Some operators are as far off in a result near zero as in a large one."""
        if not self._results or not isinstance(value, np.ndarray) or not _is_computed_in(value):
            return None
        if (size := self._error_scale(step, value)) is None:
            return None
        size = size * epsilon(value.dtype)
        errors = self._rng(name).uniform(-1, 1, value.shape) * size * np.sign(self._ulps)
        moved = np.asarray(value + errors, value.dtype)
        return lambda: moved

    def _error_scale(self, step: Step, value: Tensor) -> Tensor | None:
        node = step.node
        if node.op in TREES:  # The leaves add up, and may cancel.
            return np.asarray(_RESULT_ULPS * np.abs(value).max(initial=0))
        is_approximated = node.op == "Softmax" or saturates(node.op, node.attributes)
        picks = node.op in RESIZING and node.attributes.get("mode", "nearest") == "nearest"
        if not is_approximated and (node.op not in INTERPOLATING or picks or node.op == "Range"):
            return None
        if node.op in _PRECISE_HERE and not self._foreign:
            return None
        sizes = np.nan_to_num(np.abs(value).astype(np.float64), posinf=0.0)
        if node.op in RESIZING:  # Only a neighbour can leak in.
            from scipy.ndimage import maximum_filter

            before = step.inputs[0].shape or ()
            return maximum_filter(
                sizes, [1 if a == b else 3 for a, b in zip(before, value.shape, strict=True)]
            )
        return np.asarray(min(sizes.max(initial=0), 1.0 if is_approximated else np.inf))

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(name.encode())])


def _is_computed_in(tensor: Tensor) -> bool:
    return is_float(tensor.dtype) and tensor.itemsize > 1


@np.errstate(all="ignore")
def _nudged(value: Value, rng: np.random.Generator, ulps: int, computed: bool) -> Value:
    """Each float up or down by `ulps` units in the last place, or by one if it is 16 bits wide.

    Round numbers stay, unless they are `computed`: exponents, masks and ids were never rounded.
    """
    if isinstance(value, list):
        return [_nudged(item, rng, ulps, computed) for item in value]
    if not isinstance(value, np.ndarray) or not _is_computed_in(value):
        return value
    moved = value.flatten()
    pieces = [moved[start : start + _PIECE] for start in range(0, moved.size, _PIECE)]
    if not computed and all(map(_is_round, pieces)):
        return value
    size = ulps if value.itemsize > 2 else (1 if ulps > 0 else -1)
    for piece in pieces:
        # Neighbouring floats are neighbouring integers.
        bits = piece.view(f"i{piece.itemsize}")
        steps = (rng.integers(0, 2, piece.size, bits.dtype) * 2 - 1) * size
        bits += steps * (np.isfinite(piece * 2) & (np.abs(piece) >= limits_of(piece.dtype).tiny))
    return moved.reshape(value.shape)


def _is_round(piece: Tensor) -> bool:
    return not (np.modf(piece.astype(np.float64) * 64)[0] != 0).any(where=~np.isnan(piece))
