"""What the ai.onnx.ml operators share: typed attributes, feature rows and score transforms."""

from collections.abc import Mapping, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import need_rank, one_of
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text

ml_kernel = partial(kernel, domain="ai.onnx.ml")

# In the order of TreeEnsemble's codes.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def either(**forms: Sequence[Any] | Tensor | None) -> Tensor:
    """The one attribute that is set, among the forms of a list for different types."""
    given = [name for name, values in forms.items() if values is not None and len(values)]
    if len(given) != 1:
        raise InvalidNode(f"exactly one of {', '.join(forms)} must be set")
    [name] = given
    dtype = object if "string" in name else np.float32 if "float" in name else None
    return np.asarray(forms[name], dtype)


def need_parallel(lists: Mapping[str, Sized]) -> None:
    """Check that attributes which describe the same items are equally long."""
    (first, items), *others = lists.items()
    for name, values in others:
        if len(values) != len(items):
            raise InvalidNode(
                f"{first} has {counted(len(items), 'value')}, but {name} has {len(values):,}"
            )


def need_count(name: str, values: Sized, *counts: int) -> None:
    if len(values) not in counts:
        choices = " or ".join(map(str, dict.fromkeys(counts)))
        raise InvalidNode(f"{name} has {counted(len(values), 'value')}, and needs {choices}")


def matrix(name: str, values: Sequence[float], rows: int) -> Tensor:
    """An attribute that lists a matrix row by row."""
    if rows < 1 or not values or len(values) % rows:
        raise InvalidNode(
            f"{name} has {counted(len(values), 'value')}, which do not make {counted(rows, 'row')}"
        )
    return np.reshape(values, (rows, -1))


def feature_rows(x: Tensor, features: int | None = None) -> Tensor:
    """The first input as float64 [samples, features]. A rank-1 input is one sample."""
    need_rank(x, 0, 1, 2)
    if features is not None:
        need_features(x, features)
    return np.atleast_2d(x).astype(np.float64)


def need_features(x: Tensor, features: int) -> None:
    if x.shape[-1:] != (features,):
        raise KernelError(
            f"{{0}} is {shape_text(x.shape)}, but the node is made for "
            f"{counted(features, 'feature')} on the last axis",
            Dim(0, x.ndim - 1 if x.ndim else None),
        )


def transform(scores: Tensor, post_transform: str) -> Tensor:
    one_of("post_transform", post_transform, *TRANSFORMS)
    if post_transform == "NONE":
        return scores
    if post_transform == "LOGISTIC":
        return np.asarray(1 / (1 + np.exp(-scores)))
    if post_transform == "PROBIT":
        from scipy.special import ndtri  # Slow to import, and rarely needed.

        return np.asarray(ndtri(scores))
    counts = np.abs(scores) > 1e-7 if post_transform == "SOFTMAX_ZERO" else True
    peaks = scores.max(axis=1, keepdims=True, where=counts, initial=-np.inf)
    powers = np.where(counts, np.exp(scores - peaks), 0)
    totals = powers.sum(axis=1, keepdims=True)
    return np.asarray(powers / np.where(totals == 0, 1, totals))


def both_classes(positive: Tensor, is_probability: bool) -> Tensor:
    """Two columns from the [N,1] score of a binary classifier's second class."""
    return np.hstack([1 - positive if is_probability else -positive, positive])


def top_class(labels: Tensor, scores: Tensor) -> Tensor:
    """Scores that are equal as float32, which is how they are reported, tie: the first wins."""
    return np.asarray(labels[scores.astype(np.float32).argmax(axis=1)])
