"""MultiHeadAttention, whose query, key and value are projected already."""

from dataclasses import dataclass, replace

from onnx_inspect.ops.call import InvalidNode, Unsupported
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.definitions.attention.dot_product import attend, scaled_scores
from onnx_inspect.ops.fused.definitions.attention.heads import join_heads, split_heads, unpack
from onnx_inspect.ops.fused.definitions.attention.masks import (
    Extent,
    with_bias,
    without_future,
    without_padding,
)
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.ops.fused.requirements import head_size_of, need_rank, need_shape


@dataclass(frozen=True)
class _Heads:
    """A query, a key or a value as (batch, heads, length, size)."""

    term: Term
    length: Size
    size: Size


@fused("MultiHeadAttention")
def multi_head_attention(
    g: Body,
    query: Term,
    key: Term | None = None,
    value: Term | None = None,
    bias: Term | None = None,
    key_padding_mask: Term | None = None,
    attention_bias: Term | None = None,
    past_key: Term | None = None,
    past_value: Term | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> tuple[Term, Term, Term, Term]:
    """The last output is the scores that go into the softmax."""
    batch = query.size(0)
    q, k, v = _in_heads(query, key, value, num_heads)
    if bias:
        need_shape(bias, width_of_query_key_and_value=(q.size + k.size + v.size) * num_heads)
        biases = unpack(bias.wide(), 0, *(part.size * num_heads for part in (q, k, v)))
        q = _biased(q, biases[0])
        if not key or key.rank != 4:  # Else they come from a cache, and have their bias.
            k, v = _biased(k, biases[1]), _biased(v, biases[2])

    keys, values = k.term, v.term
    cached: Size = 0
    if past_key or past_value:
        if not (past_key and past_value):
            raise InvalidNode("it needs both past_key and past_value, or neither")
        if not (g.wants(1) and g.wants(2)):  # onnxruntime then leaves the past unread.
            raise Unsupported("its definition takes a past only with both present outputs")
        need_rank(past_key, 4)
        cached = past_key.size(2)
        _need_heads(past_key, batch, num_heads, cached, k.size)
        _need_heads(past_value, batch, num_heads, cached, v.size)
        keys = g.concat([past_key.wide(), keys], 2).named("all_keys")
        values = g.concat([past_value.wide(), values], 2).named("all_values")

    extent = Extent(batch, num_heads, q.length, cached + k.length, cached)
    scores = with_bias(scaled_scores(g, q.term, keys, q.size, scale), attention_bias, extent)
    scores = without_padding(g, scores, key_padding_mask, mask_filter_value, extent)
    if unidirectional == 1:
        scores = without_future(g, scores, extent)
    output = join_heads(attend(g, scores, values), v.size * num_heads)
    dtype = query.dtype
    return output.to(dtype), keys.to(dtype), values.to(dtype), scores.to(dtype)


def _in_heads(query: Term, key: Term | None, value: Term | None, heads: int) -> list[_Heads]:
    batch = query.size(0)
    if not key:
        return _unpacked(query, batch, heads, 3)
    need_rank(query, 3)
    q = _split(query, heads, "query_heads")
    if not value:
        return [q, *_unpacked(key, batch, heads, 2)]
    need_rank(key, 3, 4)
    if key.rank == 4:
        length = key.size(2)
        _need_heads(key, batch, heads, length, q.size)
        _need_heads(value, batch, heads, length, None)
        return [q, _Heads(key.wide(), length, q.size), _Heads(value.wide(), length, value.size(3))]
    need_shape(key, batch_size=batch, sequence_length=None, hidden_size=query.size(2))
    need_shape(value, batch_size=batch, length_of_the_key=key.size(1), hidden_size=None)
    return [q, _split(key, heads, "key_heads"), _split(value, heads, "value_heads")]


def _split(x: Term, heads: int, name: str) -> _Heads:
    size = head_size_of(x, x.size(2), heads)
    return _Heads(split_heads(x.wide(), heads, size).named(name), x.size(1), size)


def _unpacked(x: Term, batch: Size, heads: int, count: int) -> list[_Heads]:
    need_shape(
        x,
        batch_size=batch,
        sequence_length=None,
        number_of_heads=heads,
        number_of_packed_parts=count,
        head_size=None,
    )
    parts = unpack(x.wide().transpose(3, 0, 2, 1, 4), 0, *[1] * count)
    return [_Heads(part.squeeze(0), x.size(1), x.size(4)) for part in parts]


def _biased(x: _Heads, bias: Term) -> _Heads:
    return replace(x, term=x.term + bias.reshape(-1, 1, x.size))


def _need_heads(x: Term, batch: Size, heads: int, length: Size, size: "Size | None") -> None:
    need_shape(x, batch_size=batch, number_of_heads=heads, sequence_length=length, head_size=size)
