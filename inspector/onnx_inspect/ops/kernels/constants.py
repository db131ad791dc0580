"""Tensors made from attributes and a few scalars."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import axis_of, dtype_of, integers, need_rank, reserve, scalar
from onnx_inspect.ops.kernels.operands import loose_scalar, need_sizes
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, is_float
from onnx_inspect.text import listed, shape_text

_CONSTANT_FORMS = {
    "value": None,
    "sparse_value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


@kernel("Constant", moves=True)
def constant(**attributes: Any) -> Tensor:
    if len(attributes) == 1:
        [(form, value)] = attributes.items()
        if form in _CONSTANT_FORMS:
            return np.asarray(value, _CONSTANT_FORMS[form])
    raise InvalidNode(
        f"a Constant needs exactly one value attribute, and has {listed(attributes) or 'none'}"
    )


@kernel("ConstantOfShape", since=9, moves=True)
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    if value is None:
        value = np.zeros((), np.float32)
    if value.size != 1:
        raise InvalidNode(f"value is {shape_text(value.shape)}, and must hold one element")
    sizes = integers(shape, 0)
    need_sizes(sizes, 0)
    reserve(sizes, value.dtype, Element(0))
    return np.full(sizes, value.reshape(()))


@kernel("Range", since=11, narrow=True)
def range_(
    start: Tensor, limit: Tensor, delta: Tensor, *, call: Call, stash_type: int = TensorProto.FLOAT
) -> Tensor:
    bounds = [loose_scalar(x, position, call) for position, x in enumerate((start, limit, delta))]
    first, last, step = bounds
    if step == 0:
        raise KernelError("the step {2} is 0, so the range never ends", Element(2))
    suspects = Element(1), Element(0), Element(2)
    if not is_float(start.dtype):
        count = max(-((first - last) // step), 0)
        reserve([count], np.int64, *suspects)
        return np.arange(count) * step + first if count else np.empty(0, np.int64)
    steps = (last - first) / step
    if not steps < math.inf:
        raise KernelError(f"a range from {first} to {last} by {step} has no length", *suspects)
    count = math.ceil(max(steps, 0))
    precision = dtype_of(stash_type) if start.dtype.itemsize == 2 else np.dtype(np.float64)
    reserve([count], precision, *suspects)
    offsets = np.arange(count).astype(precision, copy=False) * precision.type(step)
    return np.asarray(precision.type(first) + offsets)


@kernel("EyeLike", since=9, moves=True)
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    need_rank(x, 0, 2)
    rows, columns = x.shape
    return np.eye(rows, columns, k, x.dtype if dtype is None else dtype_of(dtype))


@kernel("OneHot", since=9, moves=True)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, call: Call, axis: int) -> Tensor:
    classes = scalar(depth, 1)
    if not 1 <= classes < math.inf:
        raise KernelError(f"the depth {{1}} is {classes}, and must be at least 1", Element(1))
    if values.shape != (2,):
        raise KernelError(
            f"{{2}} is {shape_text(values.shape)}, and must be [2]: the off and the on value",
            Dim(2),
        )
    classes = int(classes)
    axis = axis_of(axis, indices.ndim + 1, of="the result")
    shape = (*indices.shape[:axis], classes, *indices.shape[axis:])
    reserve(shape, values.dtype, Element(1), Dim(0))
    hot = np.expand_dims(indices.astype(np.int64), axis)
    if call.opset >= 11:
        hot = np.where(hot < 0, hot + classes, hot)
    ladder = np.arange(classes).reshape(-1, *[1] * (indices.ndim - axis))
    return np.where(hot == ladder, values[1:], values[:1])
