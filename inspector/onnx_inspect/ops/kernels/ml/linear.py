"""Linear models and support vector machines."""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise

import numpy as np

from onnx_inspect.ops.call import Dim
from onnx_inspect.ops.checks import one_of, reserve
from onnx_inspect.ops.kernels.ml.common import (
    both_classes,
    either,
    feature_rows,
    matrix,
    ml_kernel,
    need_count,
    top_class,
    transform,
)
from onnx_inspect.ops.kernels.operands import need_sizes
from onnx_inspect.tensors.values import Tensor

Floats = Sequence[float]


def _affine(x: Tensor, coefficients: Floats, intercepts: Floats, outputs: int) -> Tensor:
    weights = matrix("coefficients", coefficients, outputs)
    need_count("intercepts", intercepts, outputs, 0)
    rows = feature_rows(x, weights.shape[1])
    reserve([len(rows), outputs], np.float64, Dim(0, 0))
    return np.asarray(rows @ weights.T + np.array(intercepts or 0))


@ml_kernel("LinearRegressor")
def linear_regressor(
    x: Tensor,
    *,
    post_transform: str,
    targets: int,
    coefficients: Floats = (),
    intercepts: Floats = (),
) -> Tensor:
    return transform(_affine(x, coefficients, intercepts, targets), post_transform)


@ml_kernel("LinearClassifier")
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    multi_class: int,
    post_transform: str,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> tuple[Tensor, Tensor]:
    """`multi_class` tells how the model was trained; `post_transform` holds all that follows."""
    labels = either(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    one_row = len(intercepts) == 1 if intercepts else x.shape[-1:] == (len(coefficients),)
    if len(labels) == 2 and one_row:
        margin = _affine(x, coefficients, intercepts, 1)
        scores = both_classes(margin, is_probability=post_transform != "LOGISTIC")
        return top_class(labels, both_classes(margin, False)), transform(scores, post_transform)
    scores = _affine(x, coefficients, intercepts, len(labels))
    return top_class(labels, scores), transform(scores, post_transform)


def _similarities(x: Tensor, vectors: Tensor, kernel_type: str, kernel_params: Floats) -> Tensor:
    """The kernel between each sample and each support vector."""
    one_of("kernel_type", kernel_type, "LINEAR", "POLY", "RBF", "SIGMOID")
    need_count("kernel_params", kernel_params, 3, 0)
    gamma, coef0, degree = kernel_params or (0, 0, 0)
    rows = feature_rows(x, vectors.shape[1])
    reserve([len(rows), len(vectors)], np.float64, Dim(0, 0))
    if kernel_type == "RBF":
        from scipy.spatial.distance import cdist  # Slow to import, and rarely needed.

        return np.asarray(np.exp(-gamma * cdist(rows, vectors, "sqeuclidean")))
    dots: Tensor = rows @ vectors.T
    if kernel_type == "POLY":
        return (gamma * dots + coef0) ** degree
    return np.tanh(gamma * dots + coef0) if kernel_type == "SIGMOID" else dots


@ml_kernel("SVMRegressor")
def svm_regressor(
    x: Tensor,
    *,
    kernel_type: str,
    n_supports: int,
    one_class: int,
    post_transform: str,
    coefficients: Floats = (),
    kernel_params: Floats = (),
    rho: Floats = (0,),
    support_vectors: Floats = (),
) -> Tensor:
    need_count("rho", rho, 1)
    if n_supports:
        need_count("coefficients", coefficients, n_supports)
        vectors = matrix("support_vectors", support_vectors, n_supports)
        x = _similarities(x, vectors, kernel_type, kernel_params)
    scores = _affine(x, coefficients, rho, 1)
    return transform(np.where(scores > 0, 1.0, -1.0) if one_class else scores, post_transform)


@ml_kernel("SVMClassifier")
def svm_classifier(
    x: Tensor,
    *,
    kernel_type: str,
    post_transform: str,
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    coefficients: Floats = (),
    kernel_params: Floats = (),
    prob_a: Floats = (),
    prob_b: Floats = (),
    rho: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Sequence[int] = (),
) -> tuple[Tensor, Tensor]:
    labels = either(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    classes = len(labels)
    if not any(vectors_per_class):
        scores = _affine(x, coefficients, [*rho[:1]] * classes, classes)
        return top_class(labels, scores), transform(scores, post_transform)

    need_count("vectors_per_class", vectors_per_class, classes)
    need_sizes(vectors_per_class, None, "count")
    vectors = matrix("support_vectors", support_vectors, sum(vectors_per_class))
    need_count("coefficients", coefficients, (classes - 1) * len(vectors))
    need_count("rho", rho, classes * (classes - 1) // 2)
    need_count("prob_a", prob_a, len(rho), 0)
    need_count("prob_b", prob_b, len(prob_a))
    duals = matrix("coefficients", coefficients, classes - 1)
    similar = _similarities(x, vectors, kernel_type, kernel_params)
    own = [slice(*span) for span in pairwise(accumulate(vectors_per_class, initial=0))]

    # Each pair of classes holds a duel, which the first wins with a positive score.
    reserve([len(similar), classes, classes], np.float64, Dim(0, 0))
    scores, votes = np.empty((len(similar), len(rho))), np.zeros((len(similar), classes))
    for duel, (i, j) in enumerate(combinations(range(classes), 2)):
        score = similar[:, own[i]] @ duals[j - 1, own[i]] + similar[:, own[j]] @ duals[i, own[j]]
        scores[:, duel] = score + rho[duel]
        votes[np.arange(len(votes)), np.where(scores[:, duel] > 0, i, j)] += 1
    if prob_a:
        scores = _couple(1 / (1 + np.exp(scores * prob_a + prob_b)), classes)
    elif classes == 2:
        scores = both_classes(scores, is_probability=post_transform not in ("NONE", "LOGISTIC"))
    return top_class(labels, votes), transform(scores, post_transform)


def _couple(duels: Tensor, classes: int) -> Tensor:
    """Class probabilities from pairwise ones: the second method of Wu, Lin and Weng (2004).

    It stops as early as libsvm does, since the model was trained and judged with that error.
    """
    first, second = np.triu_indices(classes, 1)
    beats = np.zeros((len(duels), classes, classes))
    beats[:, first, second] = duels.clip(1e-7, 1 - 1e-7)
    beats[:, second, first] = 1 - beats[:, first, second]
    q = -beats * beats.swapaxes(1, 2)
    q[:, range(classes), range(classes)] = np.square(beats).sum(axis=1)
    p = np.full((len(duels), classes), 1 / classes)

    def residual() -> Tensor:
        qp = np.matvec(q, p)
        return np.asarray(qp - np.vecdot(p, qp)[:, np.newaxis])

    for _ in range(100):
        unsettled = ~(np.abs(residual()).max(axis=1) < 0.005 / classes)
        if not unsettled.any():
            break
        for i in range(classes):
            p[:, i] -= np.where(unsettled, residual()[:, i] / q[:, i, i], 0)
            p /= p.sum(axis=1, keepdims=True)
    return p
