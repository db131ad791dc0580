"""The positions that a mask marks as padding. A framework may give anything there."""

from collections.abc import Iterator

import numpy as np

from onnx_inspect.inputs.conventions import Input
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Tensor, is_numbers


class Padding:
    def __init__(self, job: Job) -> None:
        self._masks = list(_padded(job))

    def left_out(self, saved: Tensor, value: Tensor) -> Tensor | None:
        """The saved array with the model's own elements at those positions. None if it has none."""
        for padded in self._masks if is_numbers(saved) and saved.shape == value.shape else ():
            if (where := _spread(padded, saved.shape)) is not None:
                return np.where(where, value.astype(saved.dtype), saved)
        return None


def _padded(job: Job) -> Iterator[Tensor]:
    """For each mask, [batch, positions] with true at the padding."""
    values = {name: value for name, value in job.inputs.items() if is_numbers(value)}
    for input in map(Input.of, job.revision.graph.inputs):
        mask = values.get(input.name)
        if input.role != "mask" or mask is None or mask.ndim != 2:
            continue
        marks_padding = mask.dtype == bool and input.says("padding")
        padded = mask if marks_padding else mask == 0
        if np.isin(mask, (0, 1)).all() and padded.any() and not padded.all():
            yield padded
            # With a cache, the mask also covers the tokens before these.
            lengths = {value.shape[1] for value in values.values() if value.ndim == 2}
            yield from (padded[:, -length:] for length in lengths if length < mask.shape[1])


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
