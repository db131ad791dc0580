"""Scaled dot-product attention, and the rotary embedding of its queries and keys."""

import math

import numpy as np
from onnx import TensorProto

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import dtype_of, name_of, need_rank, need_shape, one_of, reserve
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, first_index
from onnx_inspect.text import counted, shape_text

_PRECISIONS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BFLOAT16)


def split_heads(x: Tensor, input: int, heads: int | None, attribute: str) -> Tensor:
    """[batch, heads, sequence, head size], from that or from [batch, sequence, hidden size]."""
    need_rank(x, input, 3, 4)
    if x.ndim == 4:
        if heads:
            need_shape(x, input, [len(x), heads, *x.shape[2:]])
        return x
    if heads is None or heads < 1:
        raise InvalidNode(f"{name_of(input)} has rank 3, so {attribute} must be 1 or more")
    if x.shape[2] % heads:
        raise KernelError(
            f"the last axis of {name_of(input)} {shape_text(x.shape)} does not split into "
            f"{heads} heads ({attribute})",
            Dim(input, 2),
        )
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


@kernel("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    call: Call,
    is_causal: int,
    qk_matmul_output_mode: int,
    softcap: float,
    kv_num_heads: int | None = None,
    q_num_heads: int | None = None,
    scale: float | None = None,
    softmax_precision: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor, ...]:
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    if min(left_window_size, right_window_size) < -1:
        raise InvalidNode("left_window_size and right_window_size must be -1 or more")
    q, k, v = _heads(query, key, value, q_num_heads, kv_num_heads)
    offset, fresh = np.zeros((1, 1, 1, 1), np.int64), k.shape[2]
    if past_key is not None or past_value is not None:
        if nonpad_kv_seqlen is not None:
            raise InvalidNode("nonpad_kv_seqlen {6} cannot be used with a past key and value")
        k, v = _with_past(k, v, past_key, past_value)
        offset += k.shape[2] - fresh
    (batch, heads, queries, size), (_, kv_heads, keys, _) = q.shape, k.shape
    shape = (batch, heads, queries, keys)
    reserve(shape, q.dtype, Dim(0), Dim(1))

    at, hidden = np.arange(keys), np.array(False)
    if nonpad_kv_seqlen is not None:
        lengths = _checked_lengths(nonpad_kv_seqlen, batch, keys).reshape(batch, 1, 1, 1)
        offset, hidden = lengths - queries, at >= lengths
    own = offset + np.arange(queries)[:, None]
    if is_causal or right_window_size >= 0:
        hidden = hidden | (at - own > (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        hidden = hidden | (own - at > left_window_size)
    bias = np.where(hidden, -np.inf, 0).astype(q.dtype)
    if attn_mask is not None:
        bias = bias + _mask_bias(attn_mask, shape, call.opset).astype(q.dtype, copy=False)

    # The query heads that share a key head are stacked, so that keys are never repeated.
    stacked = (batch, kv_heads, heads // kv_heads * queries)
    scale = 1 / math.sqrt(size or 1) if scale is None else scale
    root = math.sqrt(abs(scale))
    raw = (q * math.copysign(root, scale)).reshape(*stacked, size) @ (k * root).mT
    raw = raw.reshape(shape)
    capped = softcap * np.tanh(raw / softcap) if softcap else raw
    biased = capped + bias
    weights = _softmax(biased, softmax_precision)
    np.copyto(weights, 0, where=np.atleast_1d(bias == -np.inf).all(-1, keepdims=True))
    y = (weights.reshape(*stacked, keys) @ v).reshape(batch, heads, queries, v.shape[3])
    shown = (raw, capped, biased, weights)[qk_matmul_output_mode]
    return merge_heads(y) if query.ndim == 3 else y, k, v, shown


def _heads(
    query: Tensor, key: Tensor, value: Tensor, q_heads: int | None, kv_heads: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    q = split_heads(query, 0, q_heads, "q_num_heads")
    need_rank(key, 1, query.ndim)
    need_rank(value, 2, query.ndim)
    k = split_heads(key, 1, kv_heads, "kv_num_heads")
    v = split_heads(value, 2, kv_heads, "kv_num_heads")
    hidden = q.shape[3] * (k.shape[1] if key.ndim == 3 else 1)
    need_shape(key, 1, [len(q), *key.shape[1:-1], hidden])
    need_shape(value, 2, [*key.shape[:-1], value.shape[-1]])
    if not k.shape[1] or q.shape[1] % k.shape[1]:
        raise KernelError(
            f"{{0}} has {counted(q.shape[1], 'head')}, which is no multiple of the {k.shape[1]} "
            "of {1}",
            Dim(0),
            Dim(1),
        )
    return q, k, v


def _with_past(
    k: Tensor, v: Tensor, past_key: Tensor | None, past_value: Tensor | None
) -> tuple[Tensor, Tensor]:
    if past_key is None or past_value is None:
        raise InvalidNode("past_key and past_value must be given together")
    need_rank(past_key, 4, 4)
    need_shape(past_key, 4, [*k.shape[:2], past_key.shape[2], k.shape[3]])
    need_shape(past_value, 5, [*past_key.shape[:3], v.shape[3]])
    return np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)


def _checked_lengths(lengths: Tensor, batch: int, keys: int) -> Tensor:
    need_shape(lengths, 6, [batch])
    if (outside := (lengths < 0) | (lengths > keys)).any():
        at = int(np.argmax(outside))
        raise KernelError(
            f"sequence {at} has length {lengths[at]} in {{6}}, and {{1}} holds "
            f"{counted(keys, 'key')} (valid: 0 to {keys})",
            Element(6, at),
            Dim(1),
        )
    return lengths


def _mask_bias(mask: Tensor, shape: tuple[int, ...], opset: int) -> Tensor:
    """What the mask adds to scores of this shape."""
    bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    if opset >= 24 and mask.ndim and (short := shape[-1] - mask.shape[-1]) > 0:
        bias = np.concatenate([bias, np.full((*mask.shape[:-1], short), -np.inf)], -1)
    for axis in range(-bias.ndim, 0):
        if axis < -4 or bias.shape[axis] not in (1, shape[axis]):
            raise KernelError(
                f"the mask {{3}} {shape_text(mask.shape)} does not broadcast to the scores "
                f"{shape_text(shape)} (batch, heads, queries, keys)",
                Dim(3, mask.ndim + axis),
            )
    return bias


def _softmax(scores: Tensor, precision: int | None) -> Tensor:
    dtype = scores.dtype
    if precision is not None:
        one_of("softmax_precision", precision, *_PRECISIONS)
        dtype = dtype_of(precision)
    x = scores.astype(dtype, copy=False).astype(np.promote_types(dtype, "f4"), copy=False)
    weights: Tensor = x - x.max(-1, keepdims=True, initial=-np.inf)
    np.exp(weights, out=weights)
    weights /= weights.sum(-1, keepdims=True)
    return weights.astype(dtype, copy=False).astype(scores.dtype, copy=False)


@kernel("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int | None = None,
) -> Tensor:
    heads = split_heads(x, 0, num_heads if x.ndim == 3 else None, "num_heads")
    batch, _, length, size = heads.shape
    turned = rotary_embedding_dim or size
    if turned % 2 or not 0 <= turned <= size:
        raise KernelError(
            f"{turned} of the {size} values in each head of {{0}} {shape_text(x.shape)} are to "
            "rotate, and that must be an even number of them",
            Dim(0, x.ndim - 1),
        )
    half = turned // 2
    need_rank(cos_cache, 1, 3 if position_ids is None else 2)
    need_shape(sin_cache, 2, cos_cache.shape)
    if position_ids is None:
        need_shape(cos_cache, 1, [1 if len(cos_cache) == 1 else batch, length, half])
        cos, sin = cos_cache[:, None], sin_cache[:, None]
    else:
        need_shape(cos_cache, 1, [len(cos_cache), half])
        _need_positions(position_ids, batch, length, len(cos_cache))
        cos, sin = cos_cache[position_ids[:, None]], sin_cache[position_ids[:, None]]
    real = slice(0, turned, 2) if interleaved else slice(half)
    imaginary = slice(1, turned, 2) if interleaved else slice(half, turned)
    y = heads.copy(order="K")
    y[..., real] = cos * heads[..., real] - sin * heads[..., imaginary]
    y[..., imaginary] = sin * heads[..., real] + cos * heads[..., imaginary]
    return merge_heads(y) if x.ndim == 3 else y


def _need_positions(positions: Tensor, batch: int, length: int, cached: int) -> None:
    need_shape(positions, 3, [1 if positions.shape[:1] == (1,) else batch, length])
    if (outside := (positions < 0) | (positions >= cached)).any():
        at = first_index(outside)
        raise KernelError(
            f"position {positions[at]} at {shape_text(at)} of {{3}} is outside {{1}}, which holds "
            f"{counted(cached, 'position')} (valid: 0 to {cached - 1})",
            Element(3, int(np.argmax(outside))),
            Dim(1, 0),
        )
