"""The positions that a mask marks as padding. A framework may give anything there."""

from collections.abc import Iterator

import numpy as np

from onnx_inspect.inputs.conventions import Input
from onnx_inspect.ops.traits import CONVERSIONS, ELEMENTWISE, MATMULS, ROW_NORMALIZATIONS
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Cell
from onnx_inspect.tensors.values import Tensor, is_numbers

_KEEP_AXES = ELEMENTWISE | CONVERSIONS | ROW_NORMALIZATIONS


class Padding:
    def __init__(self, job: Job) -> None:
        self._masks = list(_padded(job))

    def left_out(self, saved: Tensor, value: Tensor, cell: Cell) -> Tensor | None:
        """The saved array with the model's own elements at those positions. None if it has none."""
        for padded in self._masks if is_numbers(saved) and saved.shape == value.shape else ():
            where = _spread(padded, saved.shape)
            if where is not None and not (where.shape[-1] > 1 and _ends_in_features(cell)):
                return np.where(where, value.astype(saved.dtype), saved)
        return None

    def real_rows(self, places: tuple[int, ...]) -> Tensor | None:
        """For rows of scores in this shape, which are no padding. None if all of them."""
        for padded in self._masks:
            if (where := _spread(padded, places)) is not None:
                return ~np.broadcast_to(where, places).reshape(-1)
        return None


def _padded(job: Job) -> Iterator[Tensor]:
    """For each mask, [batch, positions] with true at the padding."""
    values = {name: value for name, value in job.inputs.items() if is_numbers(value)}
    for input in map(Input.of, job.revision.graph.inputs):
        mask = values.get(input.name)
        if input.role != "mask" or mask is None or mask.ndim != 2:
            continue
        if input.says("encoder"):  # It marks what a decoder reads, and not what it gives.
            continue
        marks_padding = mask.dtype == bool and input.says("padding")
        padded = mask if marks_padding else mask == 0
        if np.isin(mask, (0, 1)).all() and padded.any() and not padded.all():
            yield padded
            # With a cache, the mask also covers the tokens before these.
            lengths = {value.shape[1] for value in values.values() if value.ndim == 2}
            cached = {size for value in values.values() if value.ndim > 2 for size in value.shape}
            yield from (padded[:, -n:] for n in lengths if n and mask.shape[1] - n in cached)


def _ends_in_features(cell: Cell) -> bool:
    """Whether a matrix sets the last axis, as for classes that are as many as the positions."""
    while (step := cell.step) and step.node.op in _KEEP_AXES:
        alike = [operand for operand in step.inputs if operand.shape == cell.shape]
        if not alike:
            return False
        cell = max(alike, key=lambda operand: not operand.is_source)
    if not step or step.node.op not in MATMULS | {"Gemm"}:
        return False
    return any(len(operand.shape or ()) == 2 for operand in step.inputs[1:])


def _spread(padded: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    """The mask, ready to broadcast to a value that has its batch and its positions."""
    batch, length = padded.shape
    if shape[:1] == (batch,) and length in shape[1:]:
        axes = 0, shape.index(length, 1)
    elif shape[:2] == (length, batch):
        axes, padded = (0, 1), padded.T
    else:
        return None
    return padded.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)])
