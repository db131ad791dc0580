"""The noise floor: how far rounding alone moves a model's outputs.

It is measured by moving each weight and float input by one unit in the last place.
"""

import re
import zlib
from collections.abc import Iterable, Mapping
from math import isfinite

import numpy as np

from onnx_inspect.ops.operation import Operation
from onnx_inspect.run.dispatch import Delegated
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Tensor, Value, is_float, limits_of

# Two roundings of one computation differ by about the noise. Up to this many times it is chance.
MARGIN = 4
# How many inputs are measured quantities. The last place of the others decides a shape.
_QUANTITIES = {"Resize": 1, "Upsample": 1, "Range": 0}
# What a fusion may compute in another order, and so round in another way.
_INEXACT = re.compile(
    r"Add|Sub|Mul|Div|Sum|Reciprocal|Sqrt|Pow|Erf|Tanh|Sigmoid|MatMul|Gemm|Conv|Reduce(Mean|Sum)"
    r"|.*Normalization"
)
_PIECE = 1 << 20


def noise_floor(job: Job, outputs: Mapping[str, Value], trials: int = 2) -> dict[str, Difference]:
    """For each of the job's `outputs`, the most that it moved. Each trial costs one run.

    A trial that fails, or that changes a shape or gives a NaN, tells nothing, and so excuses
    nothing. Random operators draw the same in every trial.
    """
    floor = dict.fromkeys(outputs, Difference())
    for trial in range(trials):
        for name, value in shaken_values(job, outputs, trial, 1).items():
            moved = difference(outputs[name], value)
            if isfinite(moved.absolute) and moved.absolute > floor[name].absolute:
                floor[name] = moved
    return floor


def shaken_values(
    job: Job, names: Iterable[str], seed: int, ulps: int, results: bool = False
) -> dict[str, Value]:
    """The outputs of one trial, or none if it fails. Negative `ulps` go the opposite way.

    With `results`, what the nodes compute is nudged too, which reaches models of round numbers.
    """
    machine = _Shaken.start(job, {}, recording=False)
    assert isinstance(machine, _Shaken)
    machine.seed, machine.ulps, machine.results = seed, ulps, results
    return {} if machine.finish("Measuring noise") else machine.read_all(names)


def is_noise(found: Difference, floor: Difference) -> bool:
    """Whether rounding explains a difference. Labels and indices count by how many changed."""
    if found.discrete:
        return found.differing <= MARGIN * floor.differing
    return found.absolute <= MARGIN * floor.absolute


@np.errstate(all="ignore")
def nudged(value: Value, rng: np.random.Generator, ulps: int = 1, computed: bool = False) -> Value:
    """Each float up or down by `ulps` units in the last place, or by one if it is 16 bits wide.

    Round numbers stay, unless they are `computed`: exponents, masks and ids were never rounded.
    """
    if isinstance(value, list):
        return [nudged(item, rng, ulps, computed) for item in value]
    if not isinstance(value, np.ndarray) or not is_float(value.dtype) or value.itemsize < 2:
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


class _Shaken(Machine):
    """Nudges inputs, initializers and constants as they are read, so no copy of them is kept."""

    seed, ulps, results = 0, 1, False

    def _compute(
        self, step: Step, handler: Operation | Delegated, values: list[Value]
    ) -> list[Cell]:
        for position, cell in enumerate(step.inputs[: _QUANTITIES.get(step.node.op)]):
            is_given = cell.step is None or cell.is_constant
            is_inexact = self.results and cell.step and _INEXACT.fullmatch(cell.step.node.op)
            # An average or a sum of quantized values can lie exactly between two steps.
            is_quantized = step.node.op == "QuantizeLinear" and not position and not is_given
            if is_given or is_inexact or is_quantized:
                rng = np.random.default_rng([self.seed, zlib.crc32(cell.name.encode())])
                values[position] = nudged(values[position], rng, self.ulps, is_quantized)
        return super()._compute(step, handler, values)
