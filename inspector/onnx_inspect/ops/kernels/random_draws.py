"""Operators that draw random numbers."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import dtype_of, need_rank, reserve, scalar
from onnx_inspect.ops.kernels.operands import need_sizes
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import TYPE_CODES, DType, Tensor, dtype_name, first_index, is_float
from onnx_inspect.text import shape_text


@kernel("RandomNormal")
def random_normal(
    *,
    call: Call,
    shape: Sequence[int],
    dtype: int,
    mean: float,
    scale: float,
    seed: float | None = None,
) -> Tensor:
    result_type = _plan_draw(shape, dtype_of(dtype))
    return (mean + scale * call.rng(seed).standard_normal(shape)).astype(result_type)


@kernel("RandomNormalLike", narrow=True)
def random_normal_like(
    x: Tensor,
    *,
    call: Call,
    mean: float,
    scale: float,
    dtype: int | None = None,
    seed: float | None = None,
) -> Tensor:
    code = dtype or TYPE_CODES[x.dtype]
    return random_normal(call=call, shape=x.shape, dtype=code, mean=mean, scale=scale, seed=seed)


@kernel("RandomUniform")
def random_uniform(
    *,
    call: Call,
    shape: Sequence[int],
    dtype: int,
    low: float,
    high: float,
    seed: float | None = None,
) -> Tensor:
    result_type = _plan_draw(shape, dtype_of(dtype))
    draws = np.asarray(low + (high - low) * call.rng(seed).random(shape)).astype(result_type)
    # Rounding must not reach the open end, where log(1 - u) would be a false infinity.
    bottom, top = np.array([low, high]).astype(result_type)
    draws[draws == top] = np.nextafter(top, bottom)
    return draws


@kernel("RandomUniformLike", narrow=True)
def random_uniform_like(
    x: Tensor,
    *,
    call: Call,
    low: float,
    high: float,
    dtype: int | None = None,
    seed: float | None = None,
) -> Tensor:
    code = dtype or TYPE_CODES[x.dtype]
    return random_uniform(call=call, shape=x.shape, dtype=code, low=low, high=high, seed=seed)


def _plan_draw(shape: Sequence[int], dtype: DType) -> DType:
    if not is_float(dtype):
        raise InvalidNode(f"the draws would be {dtype_name(dtype)}; dtype must name a float type")
    need_sizes(shape, None)
    reserve(shape, np.float64)
    return dtype


@kernel("Bernoulli", since=15, narrow=True)
def bernoulli(
    p: Tensor, *, call: Call, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    chances = p.astype(np.float64)
    if (outside := ~((chances >= 0) & (chances <= 1))).any():
        position = first_index(outside)
        raise KernelError(
            f"{chances[position]:g} at {shape_text(position)} of {{0}} is not a probability "
            "(valid: 0 to 1)",
            Element(0, int(np.argmax(outside))),
        )
    hits = call.rng(seed).random(p.shape) < chances
    return np.asarray(hits).astype(p.dtype if dtype is None else dtype_of(dtype))


@kernel("Multinomial", since=7)
def multinomial(
    logits: Tensor, *, call: Call, dtype: int, sample_size: int, seed: float | None = None
) -> Tensor:
    need_rank(logits, 0, 2)
    if (result_type := dtype_of(dtype)) not in (np.int32, np.int64):
        raise InvalidNode(f"dtype is {dtype_name(result_type)}, and must be int32 or int64")
    if sample_size < 1:
        raise InvalidNode(f"sample_size is {sample_size}, and must be at least 1")
    if not logits.shape[1]:
        raise KernelError(f"{{0}} {shape_text(logits.shape)} has no classes to draw", Dim(0, 1))
    peaks = logits.max(axis=1, keepdims=True)
    if not (finite := np.isfinite(peaks)).all():
        row = int(np.argmin(finite))
        raise KernelError(
            f"row {row} of {{0}} gives no probabilities: its largest value is {peaks[row, 0]}",
            Element(0, row * logits.shape[1] + int(np.argmax(logits[row]))),
        )
    reserve([len(logits), sample_size], np.float64, Dim(0, 0))
    bounds = np.exp(logits - peaks, dtype=np.float64).cumsum(axis=1)
    draws = call.rng(seed).random((len(logits), sample_size)) * bounds[:, -1:]
    classes = [row.searchsorted(drawn, "right") for row, drawn in zip(bounds, draws, strict=True)]
    return np.array(classes, result_type).reshape(draws.shape)


@kernel("Dropout", since=7, moves=True)
def dropout_7(data: Tensor, *, call: Call, ratio: float) -> tuple[Tensor, ...]:
    """Before opset 12 a graph cannot ask for training, so the ratio never applies."""
    return _keep_all(data, call)


@kernel("Dropout", since=12, narrow=True)
def dropout(
    data: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    call: Call,
    seed: int | None = None,
) -> tuple[Tensor, ...]:
    if training_mode is None or not scalar(training_mode, 2):
        return _keep_all(data, call)
    share = 0.5 if ratio is None else scalar(ratio, 1)
    if not 0 <= share < 1:
        raise KernelError(f"the ratio {{1}} is {share:g} (valid: 0 to below 1)", Element(1))
    if not share:
        return _keep_all(data, call)
    rng: np.random.Generator | np.random.RandomState = call.rng(seed)
    if seed is not None and not any(call.seed):
        # With nothing else to mix in, the seed picks the stream that ONNX's own examples use.
        rng = np.random.RandomState(seed % 2**32)
    mask = rng.random(data.shape) >= share
    return data.astype(np.promote_types(data.dtype, np.float32)) * mask / (1 - share), mask


def _keep_all(data: Tensor, call: Call) -> tuple[Tensor, ...]:
    return (data, np.ones(data.shape, bool)) if call.wants(1) else (data,)
