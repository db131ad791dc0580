"""What NumPy lacks for reading scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onnx_inspect.tensors.values import Tensor


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@np.errstate(all="ignore")
def softmax(logits: ArrayLike, axis: int = -1) -> Tensor:
    x = np.asarray(logits)
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))


def topk(scores: ArrayLike, k: int = 5, axis: int = -1) -> TopK:
    """The largest first, and the earlier of two that are equal. A NaN comes last."""
    if k < 1:
        raise ValueError(f"k is {k}, and must be 1 or more")
    x = np.asarray(scores)
    order = np.argsort(-x.astype(np.float64), axis=axis, kind="stable")
    indices = order.take(range(min(k, x.shape[axis])), axis)
    return TopK(np.take_along_axis(x, indices, axis), indices)
