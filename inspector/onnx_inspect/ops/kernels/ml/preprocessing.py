"""Selecting, filling and scaling numeric features."""

import math
from collections.abc import Sequence

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import name_of, need_rank, one_of, reserve
from onnx_inspect.ops.kernels.ml.common import (
    either,
    ml_kernel,
    need_count,
    need_features,
    need_parallel,
)
from onnx_inspect.ops.kernels.operands import need_sizes
from onnx_inspect.tensors.values import Tensor, dtype_name
from onnx_inspect.text import shape_text


@ml_kernel("ArrayFeatureExtractor", moves=True)
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    if not x.ndim:
        raise KernelError("{0} is a scalar, which has no features to select", Dim(0))
    size, chosen = x.shape[-1], indices.reshape(-1)
    if (outside := (chosen < 0) | (chosen >= size)).any():
        position = int(np.argmax(outside))
        raise KernelError(
            f"index {chosen[position]} of {{1}} is outside the last axis of "
            f"{{0}} {shape_text(x.shape)} (valid: 0 to {size - 1})",
            Element(1, position),
            Dim(0, x.ndim - 1),
        )
    reserve([*x.shape[:-1], chosen.size], x.dtype, Dim(1), Dim(0))
    return np.atleast_2d(x).take(chosen, -1)


@ml_kernel("Binarizer")
def binarizer(x: Tensor, *, threshold: float) -> Tensor:
    return x > threshold


@ml_kernel("FeatureVectorizer")
def feature_vectorizer(*inputs: Tensor, call: Call, inputdimensions: Sequence[int] = ()) -> Tensor:
    blocks = [x.reshape(len(x), math.prod(x.shape[1:])) for x in map(np.atleast_2d, inputs)]
    widths = inputdimensions or [block.shape[1] for block in blocks]
    need_count("inputdimensions", widths, len(inputs))
    need_sizes(widths, None)
    reserve([len(blocks[0]), sum(widths)], np.float32)
    for position, (block, width) in enumerate(zip(blocks, widths, strict=True)):
        described = f"{name_of(position)} {shape_text(inputs[position].shape)}"
        if len(block) != len(blocks[0]):
            raise KernelError(
                f"{{0}} {shape_text(inputs[0].shape)} and {described} differ in their rows",
                Dim(position, 0),
                Dim(0, 0),
            )
        if block.shape[1] != width:
            call.warn(f"{described} is cut or filled with zeros to its stated {width} features")
            blocks[position] = np.pad(block, [(0, 0), (0, width)])[:, :width]
    return np.hstack(blocks)


@ml_kernel("Imputer", moves=True)
def imputer(
    x: Tensor,
    *,
    replaced_value_float: float,
    replaced_value_int64: int,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
) -> Tensor:
    values = either(
        imputed_value_floats=imputed_value_floats, imputed_value_int64s=imputed_value_int64s
    )
    if values.dtype.kind != x.dtype.kind:
        raise InvalidNode(
            f"{{0}} is {dtype_name(x.dtype)}, but the imputed values are {dtype_name(values.dtype)}"
        )
    replaced = replaced_value_float if imputed_value_floats else replaced_value_int64
    missing = np.isnan(x) if math.isnan(replaced) else x == replaced
    return np.where(missing, _per_feature(x, values), x)


@ml_kernel("Normalizer")
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    one_of("norm", norm, "MAX", "L1", "L2")
    need_rank(x, 0, 1, 2)
    rows = x.astype(np.float64)
    if norm == "MAX":
        divisor = rows.max(axis=-1, keepdims=True, initial=-np.inf)
    else:
        divisor = np.linalg.norm(rows, 1 if norm == "L1" else 2, axis=-1, keepdims=True)
    return np.asarray(rows / np.where(divisor == 0, 1, divisor))


@ml_kernel("Scaler")
def scaler(x: Tensor, *, offset: Sequence[float] = (), scale: Sequence[float] = ()) -> Tensor:
    if offset and scale:
        need_parallel({"offset": offset, "scale": scale})
    # Trees often follow, so the last bit matters: float32 features are scaled in float32.
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    shifted = x.astype(dtype, copy=False) - _per_feature(x, np.array(offset or [0], dtype))
    return np.asarray(shifted * _per_feature(x, np.array(scale or [1], dtype)))


def _per_feature(x: Tensor, values: Tensor) -> Tensor:
    """One value for all features, or one for each."""
    if values.size == 1:
        return values.reshape(())
    need_features(x, values.size)
    return values
