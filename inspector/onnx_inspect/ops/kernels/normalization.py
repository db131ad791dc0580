"""Normalizations, which rescale a tensor by its own or by stored statistics."""

import math

import numpy as np
from onnx import TensorProto

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import (
    axes_of,
    axis_of,
    dtype_of,
    name_of,
    need_broadcast_to,
    need_shape,
    one_of,
)
from onnx_inspect.ops.kernels.reductions import Axes, averaged, mean_square, summed
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, is_float
from onnx_inspect.text import shape_text


def _moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor, Tensor]:
    """The deviations from the mean, as a new array, then the mean and the variance."""
    mean = averaged(x, axes)
    deviations = x - mean
    return deviations, mean, mean_square(deviations, axes)


def _standardized(x: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalize over every axis from `axis` on. Also gives the mean and 1 / deviation."""
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    y, mean, variance = _moments(rows, (1,))
    inverse = 1 / np.sqrt(variance + epsilon)
    y *= inverse
    kept = x.shape[:axis] + (1,) * (x.ndim - axis)
    return y.reshape(x.shape), mean.reshape(kept), inverse.reshape(kept)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """The values as the first stage sees them. Float64 under the default keeps its precision."""
    if stash_type == TensorProto.FLOAT:
        return x
    dtype = dtype_of(stash_type)
    if not is_float(dtype):
        raise InvalidNode(f"stash_type is {dtype}, and must be a float type")
    return x.astype(dtype).astype(np.promote_types(dtype, x.dtype))


def channels_of(x: Tensor) -> int:
    if x.ndim < 2:
        raise KernelError(
            f"{{0}} is {shape_text(x.shape)}, and must have a batch axis and a channel axis", Dim(0)
        )
    return int(x.shape[1])


def _per_channel(x: Tensor, shape: tuple[int, ...], *parameters: Tensor) -> list[Tensor]:
    """Inputs 1, 2, ... of the given shape, laid out to broadcast from axis 1 of `x`."""
    for input, parameter in enumerate(parameters, 1):
        if parameter.shape != shape:
            raise KernelError(
                f"{name_of(input)} is {shape_text(parameter.shape)}, and must be "
                f"{shape_text(shape)} to match {{0}} {shape_text(x.shape)}",
                Dim(0, 1) if x.ndim > 1 else Dim(0),
                Dim(input),
            )
    return [p.reshape(shape + (1,) * (x.ndim - 1 - len(shape))) for p in parameters]


@kernel("BatchNormalization", since=7)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    call: Call,
    spatial: int = 1,
    training_mode: int | None = None,
) -> tuple[Tensor, ...]:
    """Before opset 14, a node asks for training by naming more than one output."""
    more_outputs = any(call.outputs[1:])
    if training_mode == 0 and more_outputs:
        raise InvalidNode("with training_mode=0 there is only one output")
    shape = (1,) if x.ndim == 1 else (channels_of(x),) if spatial else x.shape[1:]
    scale, bias, center, spread = _per_channel(x, shape, scale, bias, mean, variance)
    statistics: tuple[Tensor, ...] = ()
    if training_mode or more_outputs:
        y, center, spread = _moments(x, (0, *range(1 + len(shape), x.ndim)))
        statistics = (
            mean * momentum + center.reshape(shape) * (1 - momentum),
            variance * momentum + spread.reshape(shape) * (1 - momentum),
            center.reshape(shape),
            spread.reshape(shape),
        )
    else:
        y = x - center
    y *= scale / np.sqrt(spread + epsilon)
    y += bias
    return y, *statistics


@kernel("InstanceNormalization", since=6)
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    scale, bias = _per_channel(x, (channels_of(x),), scale, bias)
    return _scale_and_shift(_standardized(x, 2, epsilon)[0], scale, bias)


@kernel("GroupNormalization", since=18)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float,
    call: Call,
    stash_type: int = TensorProto.FLOAT,
) -> Tensor:
    channels = channels_of(x)
    if num_groups < 1 or channels % num_groups:
        raise KernelError(
            f"the {channels} channels of {{0}} {shape_text(x.shape)} do not split into "
            f"{num_groups} equal groups",
            Dim(0, 1),
        )
    if call.opset < 21:  # The scale and the bias were per group.
        need_shape(scale, 1, [num_groups])
        need_shape(bias, 2, [num_groups])
        scale, bias = scale.repeat(channels // num_groups), bias.repeat(channels // num_groups)
    scale, bias = _per_channel(x, (channels,), scale, bias)
    groups = _stashed(x, stash_type).reshape(
        len(x), num_groups, math.prod(x.shape[1:]) // num_groups
    )
    return _scale_and_shift(_standardized(groups, 2, epsilon)[0].reshape(x.shape), scale, bias)


@kernel("LayerNormalization", since=17)
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> tuple[Tensor, Tensor, Tensor]:
    need_broadcast_to(scale, 1, x.shape)
    if bias is not None:
        need_broadcast_to(bias, 2, x.shape)
    y, mean, inverse = _standardized(_stashed(x, stash_type), axis_of(axis, x.ndim), epsilon)
    stash = dtype_of(stash_type)
    return _scale_and_shift(y, scale, bias), mean.astype(stash), inverse.astype(stash)


def _scale_and_shift(y: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    y *= scale
    if bias is not None:
        y += bias
    return y


@kernel("RMSNormalization", since=23)
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int
) -> Tensor:
    need_broadcast_to(scale, 1, x.shape)
    x = _stashed(x, stash_type)
    power = mean_square(x, tuple(range(axis_of(axis, x.ndim), x.ndim)))
    return _scale_and_shift(x / np.sqrt(power + epsilon), scale, None)


@kernel("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int, p: int) -> Tensor:
    one_of("p", p, 1, 2)
    axes = (axis_of(axis, x.ndim),)
    norm = summed(np.abs(x), axes) if p == 1 else np.sqrt(summed(np.square(x), axes))
    return np.divide(x, np.where(norm == 0, np.inf, norm))


@kernel("MeanVarianceNormalization", since=9)
def mean_variance_normalization(x: Tensor, *, axes: list[int], epsilon: float = 1e-9) -> Tensor:
    deviations, _, variance = _moments(x, tuple(axes_of(axes or range(x.ndim), x.ndim)))
    return np.divide(deviations, np.sqrt(variance) + epsilon)


@kernel("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float, beta: float, bias: float
) -> Tensor:
    channels = channels_of(x)
    if size < 1:
        raise InvalidNode(f"size is {size}, and must be at least 1")
    squares = np.square(x)
    window = squares.copy()
    for offset in range(1, min(size // 2 + 1, channels)):
        window[:, :-offset] += squares[:, offset:]
        if offset <= (size - 1) // 2:
            window[:, offset:] += squares[:, :-offset]
    return np.divide(x, (bias + alpha / size * window) ** beta)
