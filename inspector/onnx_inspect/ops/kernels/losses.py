"""Classification losses."""

import numpy as np

from onnx_inspect.ops.call import Dim, Element, KernelError
from onnx_inspect.ops.checks import at_text, need_shape, one_of
from onnx_inspect.ops.kernels.normalization import channels_of
from onnx_inspect.ops.kernels.softmax import log_softmax
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


@kernel("NegativeLogLikelihoodLoss", since=12)
def negative_log_likelihood(
    log_probabilities: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> Tensor:
    one_of("reduction", reduction, "none", "sum", "mean")
    classes, shape = channels_of(log_probabilities), log_probabilities.shape
    need_shape(target, 1, (shape[0], *shape[2:]))
    if weights is not None:
        need_shape(weights, 2, [classes])
    counts = np.full(target.shape, True) if ignore_index is None else target != ignore_index
    if (outside := counts & ((target < 0) | (target >= classes))).any():
        index = int(outside.argmax())
        raise KernelError(
            f"{{1}} is {target.item(index)}{at_text(target, index)}, and {{0}} has {classes} "
            f"classes (valid: 0 to {classes - 1})",
            Element(1, index),
            Dim(0, 1),
        )
    labels = target[counts]
    sample, *place = counts.nonzero()
    weight = np.ones(len(labels)) if weights is None else weights[labels]
    loss = np.zeros(target.shape, log_probabilities.dtype)
    loss[counts] = -log_probabilities[sample, labels, *place] * weight
    if reduction == "none":
        return loss
    return np.asarray(loss.sum() / weight.sum() if reduction == "mean" else loss.sum())


@kernel("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(scores, axis=1)
    loss = negative_log_likelihood(
        logs, labels, weights, reduction=reduction, ignore_index=ignore_index
    )
    return loss, logs
