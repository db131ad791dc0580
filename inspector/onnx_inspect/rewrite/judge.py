"""Setting the outputs of two runs against each other."""

from collections.abc import Mapping

import networkx as nx
import numpy as np

from onnx_inspect.rewrite.runs import Run
from onnx_inspect.rewrite.verdict import Verdict
from onnx_inspect.run.noise import is_noise, noise_floor, shaken_values
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Tensor, Value, is_float, tensors_in

# These shares of an output's scale are a few units in the last place, and need no noise floor.
_PLAINLY_ROUNDING = {
    "float64": 2.0**-47,
    "float32": 2.0**-18,
    "float16": 2.0**-9,
    "bfloat16": 2.0**-6,
}
# Most differences are settled by one run for the noise, so more are made only when needed.
_NOISE_TRIALS = (1, 3)
# An error of this many times the plain rounding is gross, and elements that are this many times
# smaller than the largest can hide one behind its noise.
_FAR = 256
# A few small elements may not move at all for one unit in the last place.
_ULPS_FOR_SMALL = 16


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
    redrawn = {names.get(name) for name in _redrawn(old, new)} & moved.keys()
    doubtful = {
        was: moved[was]
        for now, was in names.items()
        if was in moved.keys() - redrawn
        and not _is_slight(moved[was], old.outputs[was], new.outputs[now])
    }
    for trials in _NOISE_TRIALS:
        if doubtful and all(np.isfinite(gap.absolute) for gap in doubtful.values()):
            floor = noise_floor(old.job, {name: old.outputs[name] for name in doubtful}, trials)
            doubtful = {n: gap for n, gap in doubtful.items() if not is_noise(gap, floor[n])}
    for now, was in names.items():
        is_open = not doubtful and was in moved.keys() - redrawn
        if is_open and (hidden := _among_the_small(old, was, new.outputs[now])):
            doubtful[was] = hidden
    name, gap = max((doubtful or moved).items(), key=lambda pair: pair[1].relative)
    if doubtful:
        return "different", f"'{name}' changes: {gap}"
    if redrawn:
        return "unchecked", "a random operator has moved, and draws other values"
    return "within rounding", f"'{name}' moves by {gap.relative:.1g} of its scale"


def _redrawn(old: Run, new: Run) -> set[str]:
    """The values that depend on a random operator which the old model did not have there."""
    sources = {node for draw, node in new.draws.items() if draw not in old.draws}
    flow = new.job.revision.graph.topology if sources else nx.MultiDiGraph()
    return {name for layer in nx.bfs_layers(flow, sources) for n in layer for name in n.outputs}


def _is_slight(gap: Difference, old: Value, new: Value) -> bool:
    """Only the elements that moved set the scale, or a mask of -1e9 would excuse anything."""
    pairs = list(zip(tensors_in(old), tensors_in(new), strict=False))
    if gap.clash or not pairs or not is_float(dtype := pairs[0][0].dtype):
        return False
    scale = max(float(np.abs(a).max(initial=0, where=(a != b) & np.isfinite(a))) for a, b in pairs)
    return gap.absolute <= _PLAINLY_ROUNDING.get(dtype.name, 0.0) * min(scale, gap.scale)


def _among_the_small(old: Run, name: str, new: Value) -> Difference | None:
    """A gross error in elements far below the largest, if their own noise does not explain it."""
    was = old.outputs[name]
    if not isinstance(was, np.ndarray) or not isinstance(new, np.ndarray):
        return None
    if (small := _suspect(was, new)) is None:
        return None

    def gap_to(other: Tensor) -> Difference:
        return difference(*(np.where(small, v, np.zeros_like(was)) for v in (was, other)))

    gap = gap_to(new)
    for trial in range(max(_NOISE_TRIALS)):
        shaken = shaken_values(old.job, [name], trial, _ULPS_FOR_SMALL, results=True).get(name)
        if isinstance(shaken, np.ndarray) and shaken.shape == was.shape:
            floor = gap_to(shaken)
            if np.isfinite(floor.absolute) and is_noise(gap, floor):
                return None
    return gap


@np.errstate(all="ignore")
def _suspect(old: Tensor, new: Tensor) -> Tensor | None:
    """Where the small elements are, if some have moved far for their size and for a modest one."""
    if not (rounding := _PLAINLY_ROUNDING.get(old.dtype.name)):
        return None
    moved = (old != new) & np.isfinite(old)
    before = old[moved].astype(np.float64)
    sizes, errors = np.abs(before), np.abs(new[moved] - before)
    modest = np.quantile(sizes[sizes > 0], 0.1, method="lower") if sizes.any() else 0.0
    gross = sizes[errors > _FAR * rounding * np.maximum(sizes, modest)]
    gross = gross[gross * _FAR < float(np.abs(old).max(initial=0, where=np.isfinite(old)))]
    return np.abs(old) <= max(gross.max(), modest) if gross.size else None


def _tells(value: Value) -> bool:
    if not (tensors := tensors_in(value)):
        return bool(value)
    return any(t.size and not (is_float(t.dtype) and np.isnan(t).all()) for t in tensors)
