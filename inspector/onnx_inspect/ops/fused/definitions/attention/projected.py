"""Attention and QAttention, which project one input to the query, the key and the value."""

from collections.abc import Sequence
from typing import Any

from onnx_inspect.ops.call import InvalidNode
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.definitions.attention.dot_product import attend, scaled_scores
from onnx_inspect.ops.fused.definitions.attention.heads import join_heads, split_heads, unpack
from onnx_inspect.ops.fused.definitions.attention.masks import (
    Extent,
    with_bias,
    without_future,
    without_padding,
)
from onnx_inspect.ops.fused.definitions.attention.rotary import Rotation
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.ops.fused.requirements import head_size_of, honoured_only, need_rank, need_shape
from onnx_inspect.tensors.values import FLOAT32, INT64, DType

_ROTARY_BASE = 10000.0


@fused("Attention")
def attention(
    g: Body,
    x: Term,
    weights: Term,
    bias: Term | None = None,
    mask_index: Term | None = None,
    past: Term | None = None,
    attention_bias: Term | None = None,
    **attributes: Any,
) -> tuple[Term, Term]:
    _need_projection(x, weights, bias)
    projected = x.wide() @ weights.wide()
    if bias:
        projected += bias.wide()
    inputs = x, weights, mask_index, past, attention_bias
    return _self_attention(g, projected.named("qkv"), x.dtype, *inputs, **attributes)


@fused("QAttention")
def quantized_attention(
    g: Body,
    x: Term,
    weights: Term,
    bias: Term,
    input_scale: Term,
    weight_scale: Term,
    mask_index: Term | None = None,
    input_zero_point: Term | None = None,
    weight_zero_point: Term | None = None,
    past: Term | None = None,
    **attributes: Any,
) -> tuple[Term, Term]:
    _need_projection(x, weights, bias)
    sums = g.op("MatMulInteger", x, weights, input_zero_point, weight_zero_point).to(FLOAT32)
    projected = sums * (input_scale.wide() * weight_scale.wide()) + bias.wide()
    inputs = x, weights, mask_index, past, None
    return _self_attention(g, projected.named("qkv"), bias.dtype, *inputs, **attributes)


def _need_projection(x: Term, weights: Term, bias: Term | None) -> None:
    need_rank(weights, 2)
    need_shape(x, batch_size=None, sequence_length=None, hidden_size=weights.size(0))
    need_shape(bias, width_of_the_weights=weights.size(1))


def _self_attention(
    g: Body,
    projected: Term,
    dtype: DType,
    x: Term,
    weights: Term,
    mask: Term | None,
    past: Term | None,
    bias: Term | None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> tuple[Term, Term]:
    honoured_only(past_present_share_buffer=(past_present_share_buffer, 0))
    batch, length = x.size(0), x.size(1)
    widths = _widths(weights, qkv_hidden_sizes)
    sizes = [head_size_of(weights, width, num_heads) for width in widths]
    parts = zip(unpack(projected, 2, *widths), sizes, ("query", "key", "value"), strict=True)
    query, key, value = (split_heads(p, num_heads, size).named(name) for p, size, name in parts)

    need_shape(
        past,
        pair_of_key_and_value=2,
        batch_size=batch,
        number_of_heads=num_heads,
        past_length=None,
        head_size=sizes[1],
    )
    cached = past.size(3) if past else 0
    if do_rotary == 1:
        rotation = _rotation(g, g.range(length) + cached, rotary_embedding_dim or sizes[0])
        query = rotation.turn(query, sizes[0]).named("rotated_query")
        key = rotation.turn(key, sizes[1]).named("rotated_key")
    if past:
        past_key, past_value = (part.squeeze(0) for part in unpack(past.wide(), 0, 1, 1))
        key = g.concat([past_key, key], 2).named("all_keys")
        value = g.concat([past_value, value], 2).named("all_values")

    if mask and mask.shape and mask.shape[1:] == (1,):
        mask = None  # One column, which exporters write for no mask, treats all keys alike.
    extent = Extent(batch, num_heads, length, cached + length, cached)
    scores = with_bias(scaled_scores(g, query, key, sizes[0], scale), bias, extent)
    scores = without_padding(g, scores, mask, mask_filter_value, extent)
    if unidirectional == 1:
        scores = without_future(g, scores, extent)
    output = join_heads(attend(g, scores, value), widths[2])
    present = g.concat([key.unsqueeze(0), value.unsqueeze(0)], 0)
    return output.to(dtype), present.to(dtype)


def _widths(weights: Term, given: Sequence[int]) -> Sequence[Size]:
    if given and (len(given) != 3 or given[0] != given[1]):
        raise InvalidNode(
            f"qkv_hidden_sizes is {list(given)}, and must be three sizes, the first two equal"
        )
    widths: Sequence[Size] = given or [weights.size(1) // 3] * 3
    total = widths[0] + widths[1] + widths[2]
    need_shape(weights, hidden_size=None, width_of_query_key_and_value=total)
    return widths


def _rotation(g: Body, positions: Term, width: Size) -> Rotation:
    """GPT-NeoX's angles, which the node has no table for."""
    pairs = width // 2
    exponents = g.range(pairs).to(FLOAT32) / g.term(pairs, INT64).to(FLOAT32)
    angles = positions.to(FLOAT32).unsqueeze(1) / g.op("Pow", _ROTARY_BASE, exponents)
    return Rotation(g.op("Cos", angles), g.op("Sin", angles), pairs)
