"""Setting the outputs of two runs against each other."""

from collections.abc import Mapping

import numpy as np

from onnx_inspect.rewrite.trials import Run
from onnx_inspect.rewrite.verdict import Verdict
from onnx_inspect.run.noise import is_noise, noise_floor
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Value, is_float, tensors_in

# These shares of an output's scale are a few units in the last place, and need no noise floor.
_PLAINLY_ROUNDING = {
    "float64": 2.0**-47,
    "float32": 2.0**-18,
    "float16": 2.0**-9,
    "bfloat16": 2.0**-6,
}
# Most differences are settled by one run for the noise, so more are made only when needed.
_NOISE_TRIALS = (1, 3)


def judge(old: Run, new: Run, names: Mapping[str, str]) -> tuple[Verdict, str]:
    """The verdict and its detail. `names` gives the old name of each output that is compared."""
    found = {was: difference(old.outputs[was], new.outputs[now]) for now, was in names.items()}
    moved = {name: gap for name, gap in found.items() if not gap.is_zero}
    if not moved:
        if not any(_tells(old.outputs[name]) for name in found):
            return (
                "unchecked",
                "the outputs are empty or all NaN" if found else "no output is shared",
            )
        return "equal", ""
    if new.draws - old.draws:
        return "unchecked", "a random operator has moved, and draws other values"
    doubtful = {name: gap for name, gap in moved.items() if not _is_slight(gap, old.outputs[name])}
    for trials in _NOISE_TRIALS:
        if doubtful and all(np.isfinite(gap.absolute) for gap in doubtful.values()):
            floor = noise_floor(old.job, {name: old.outputs[name] for name in doubtful}, trials)
            doubtful = {n: gap for n, gap in doubtful.items() if not is_noise(gap, floor[n])}
    name, gap = max((doubtful or moved).items(), key=lambda pair: pair[1].relative)
    if doubtful:
        return "different", f"'{name}' changes: {gap}"
    return "within rounding", f"'{name}' moves by {gap.relative:.1g} of its scale"


def _is_slight(gap: Difference, value: Value) -> bool:
    dtypes = [tensor.dtype for tensor in tensors_in(value) if is_float(tensor.dtype)]
    if not dtypes:
        return False
    return gap.within(_PLAINLY_ROUNDING.get(dtypes[0].name, 0.0))


def _tells(value: Value) -> bool:
    if not (tensors := tensors_in(value)):
        return bool(value)
    return any(t.size and not (is_float(t.dtype) and np.isnan(t).all()) for t in tensors)
