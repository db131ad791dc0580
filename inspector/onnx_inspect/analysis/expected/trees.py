"""Rows that take other branches of a tree ensemble than they did in the framework."""

from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.expected.pairing import Pair
from onnx_inspect.analysis.recording import Recording, ancestry
from onnx_inspect.findings import Finding
from onnx_inspect.numerics.policy import epsilon, rounding_of
from onnx_inspect.ops.traits import COPYING, TREES
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.difference import gaps
from onnx_inspect.tensors.values import Tensor, Value, is_float, is_numbers
from onnx_inspect.text import counted, listed

# A feature may be off by this many units in the last place of its column's largest value.
_ULPS = 16
_EXACT = COPYING | {"ArrayFeatureExtractor", "Cast", "Constant", "LabelEncoder", "OneHotEncoder"}
_ADVICE = (
    "make both sides round alike: fit the pipeline with skl2onnx's CastTransformer(dtype=float64) "
    "before its scaler and CastTransformer(dtype=float32) behind it, or drop the scaler, which "
    "trees do not need"
)


def with_rows(finding: Finding, run: Recording, pair: Pair) -> Finding:
    """Behind trees: how many rows differ and, if rounding tips them, what rounds."""
    steps = [cell.step for cell in ancestry([pair.place.cell]) if cell.step]
    trees = list(dict.fromkeys(step for step in steps if step.node.op in TREES))
    value = run.read(pair.place)
    if not trees or (rows := _changed_rows(value, pair.saved)) is None:
        return finding
    message = f"{finding.message}; {rows.sum():,} of {counted(rows.size, 'row')} differ"
    finding = replace(finding, message=message)
    if not pair.place.is_main or (rows & ~_tipped(run, pair.place.name, value, rows)).any():
        return finding
    cells = sorted(ancestry(tree.inputs[0] for tree in trees), key=lambda cell: -cell.serial)
    nodes = [cell.step.node for cell in cells if cell.step]
    rounding = [node for node in dict.fromkeys(nodes) if node.op not in _EXACT]
    why = "each of those rows has a feature so near a threshold that rounding decides its branch"
    if not rounding:
        why += "; the framework may have seen the features or the thresholds in float64"
        return replace(finding, causes=(trees[0].node.label,), explanation=why, advice=None)
    names = listed((f"{node.op} {node.label}" for node in rounding), 3)
    return replace(
        finding,
        causes=tuple(node.label for node in rounding[:3]),
        explanation=f"{names} rounds to {trees[0].inputs[0].dtype}, and {why}",
        advice=_ADVICE,
    )


def _changed_rows(value: Value, other: Value) -> Tensor | None:
    if not isinstance(value, np.ndarray) or not isinstance(other, np.ndarray):
        return None
    if value.shape != other.shape or not value.ndim or not value.size:
        return None
    changed = value != other
    if is_numbers(value) and is_numbers(other) and is_float(value.dtype):
        changed = gaps(value, other) > rounding_of(value, other) * np.abs(value).max()
    return np.asarray(changed.reshape(len(value), -1).any(1)) if changed.any() else None


def _tipped(run: Recording, name: str, value: Value, rows: Tensor) -> Tensor:
    """The rows that change when every feature is a little larger, or a little smaller."""
    job = replace(run.job, revision=run.job.revision.exposing([name]))
    tipped = np.zeros_like(rows)
    for sign in (1, -1):

        def nudge(step: Step, values: list[Value], sign: int = sign) -> list[Value]:
            features = values[0] if step.node.op in TREES else None
            if is_numbers(features) and is_float(features.dtype):
                sizes = np.nan_to_num(np.abs(features), posinf=0.0).max(0)
                values[0] = features + sign * _ULPS * epsilon(features.dtype) * sizes
            return values

        moved = run_job(job, "Trying the thresholds", on_inputs=nudge).read_all([name])
        if (changed := _changed_rows(value, moved.get(name))) is not None:
            tipped |= changed
    return tipped
