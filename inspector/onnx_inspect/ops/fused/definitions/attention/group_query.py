"""GroupQueryAttention: heads that share keys and values, over a cache with a length in each row."""

import math

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.definitions.attention.cache import Cache
from onnx_inspect.ops.fused.definitions.attention.dot_product import attend, scaled_scores
from onnx_inspect.ops.fused.definitions.attention.heads import join_heads, split_heads, unpack
from onnx_inspect.ops.fused.definitions.attention.rotary import Rotation, need_rows
from onnx_inspect.ops.fused.registry import Operands, fused
from onnx_inspect.ops.fused.requirements import head_size_of, honoured_only, need_rank, need_shape
from onnx_inspect.tensors.values import INT64, Tensor

_QUERY, _KEY, _PAST, _LENGTHS, _TOTAL, _COS, _POSITIONS = 0, 1, 3, 5, 6, 7, 9


def _check(values: Operands) -> None:
    """The body would take lengths that the cache cannot hold without a word."""
    batch, length = values[_QUERY].shape[:2]
    ends, total = values[_LENGTHS].astype(INT64).ravel() + 1, values[_TOTAL]
    if ends.size != batch:
        raise KernelError(f"{{5}} has {ends.size} lengths for a batch of {batch}", Dim(_LENGTHS))
    if total.size != 1 or total.item() < length:
        raise KernelError(
            f"{{6}} must be one total length, no less than the {length} tokens of {{0}}",
            Element(_TOTAL),
        )
    room = values[_PAST].shape[2] if _PAST in values else 0
    added = values[_KEY].shape[1] if _KEY in values else length
    is_prompt = total.item() == length
    least = 1 if is_prompt else length
    most = length if is_prompt else min(room + added, max(room, total.item()))
    if wrong := np.flatnonzero((ends < least) | (ends > most)).tolist():
        raise KernelError(
            f"{{5}} gives row {wrong[0]} a length of {ends[wrong[0]]} (its value plus 1), but "
            f"with {length} new, {room} in the past and a total of {total.item()} in {{6}}, "
            f"it must be from {least} to {most}",
            Element(_LENGTHS, wrong[0]),
            Element(_TOTAL),
        )
    if _COS in values and _POSITIONS in values:
        given = values[_POSITIONS]
        need_rows(
            given.flat[0] + np.arange(length) if is_prompt else given, _POSITIONS, values, _COS
        )
    elif _COS in values:
        need_rows(np.maximum(ends, length) - 1, _LENGTHS, values, _COS)


def _undefined(values: Operands, outputs: Operands) -> dict[int, Tensor]:
    """All that lies past the end of its row: the results of padding, and the unused cache."""
    ends = values[_LENGTHS].reshape(-1, 1) + 1
    unused = {slot: np.arange(y.shape[-2]) >= ends for slot, y in outputs.items()}
    return {slot: x[:, None, :, None] if slot else x[:, :, None] for slot, x in unused.items()}


@fused("GroupQueryAttention", check=_check, undefined=_undefined)
def group_query_attention(
    g: Body,
    query: Term,
    key: Term | None,
    value: Term | None,
    past_key: Term | None,
    past_value: Term | None,
    seqlens_k: Term,
    total_sequence_length: Term,
    cos_cache: Term | None = None,
    sin_cache: Term | None = None,
    position_ids: Term | None = None,
    attention_bias: Term | None = None,
    head_sink: Term | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    qk_norm_epsilon: float = 0.0,  # Of no effect without the weights, which are not taken.
) -> tuple[Term, Term, Term]:
    """`seqlens_k` is the last position in each row. A first prompt may be padded on the right."""
    honoured_only(
        qk_output=(qk_output, 0),
        sliding_window_cache=(sliding_window_cache, 0),
        k_quant_type=(k_quant_type, "NONE"),
        v_quant_type=(v_quant_type, "NONE"),
        kv_cache_bit_width=(kv_cache_bit_width, 0),
    )
    if local_window_size == 0 or (local_window_size > 0 and not causal):
        raise Unsupported("its definition takes only a causal local window of at least 1")
    q, k, v, head_size = _in_heads(query, key, value, num_heads, kv_num_heads)
    batch, length = query.size(0), query.size(1)
    added = key.size(1) if key else length
    room = _room(past_key, past_value, batch, kv_num_heads, head_size)
    total = total_sequence_length.to(INT64).reshape()
    ends = (seqlens_k.to(INT64).reshape(-1, 1) + 1).named("row_lengths")
    places = (_larger(g, ends - length, 0) + g.range(length)).named("query_positions")

    if do_rotary == 1:
        if not (cos_cache and sin_cache):
            raise InvalidNode("do_rotary needs the inputs cos_cache and sin_cache")
        positions = _given_positions(g, position_ids, length, total) if position_ids else places
        rotation = Rotation.at(positions, cos_cache, sin_cache, rotary_interleaved)
        q = rotation.turn(q, head_size).named("rotated_query")
        if added != 0:
            k = rotation.turn(k, head_size).named("rotated_key")

    cache = Cache(g, _larger(g, ends - added, 0), batch, room, added, _larger(g, total, room))
    present_key = cache.extended(past_key, k, kv_num_heads, head_size).named("present_key")
    present_value = cache.extended(past_value, v, kv_num_heads, head_size).named("present_value")

    # A buffer may be far longer than its longest row.
    used = g.op("ReduceMax", seqlens_k, keepdims=0).to(INT64) + 1
    groups = np.arange(num_heads, dtype=INT64) // (num_heads // kv_num_heads)
    keys = g.op("Gather", present_key.cut(2, 0, used), groups, axis=1).named("all_keys")
    values = g.op("Gather", present_value.cut(2, 0, used), groups, axis=1).named("all_values")

    scores = scaled_scores(g, q, keys, head_size, scale)
    if softcap > 0:
        scores = (g.op("Tanh", scores / softcap) * softcap).named("capped_scores")
    if attention_bias:
        need_shape(
            attention_bias,
            batch_size=(batch, 1),
            number_of_heads=(num_heads, 1),
            sequence_length=length,
            total_sequence_length=None,
        )
        scores = (scores + attention_bias.wide().cut(3, 0, used)).named("biased_scores")
    limits = g.op("Where", places < ends, places + 1, ends) if causal else ends
    is_seen = _is_seen(g, limits, used, local_window_size)
    scores = g.op("Where", is_seen, scores, -math.inf).named("masked_scores")

    need_shape(head_sink, number_of_heads=num_heads)
    sink = head_sink and head_sink.wide()
    if not sink and smooth_softmax == 1:
        sink = g.term(0, scores.dtype)
    output = join_heads(attend(g, scores, values, sink), head_size * num_heads)
    return output.to(query.dtype), present_key.to(query.dtype), present_value.to(query.dtype)


def _in_heads(
    query: Term, key: Term | None, value: Term | None, heads: int, shared: int
) -> tuple[Term, Term, Term, Size]:
    """The query, the key and the value, then the head size."""
    need_rank(query, 3)
    if shared < 1 or heads % shared:
        raise InvalidNode(f"kv_num_heads is {shared}, which does not divide num_heads, {heads}")
    if not key and not value:
        count = heads + 2 * shared
        size = head_size_of(query, query.size(2), count, "num_heads + 2 * kv_num_heads")
        q, k, v = unpack(split_heads(query.wide(), count, size), 1, heads, shared, shared)
        return q, k, v, size
    if not (key and value):
        raise InvalidNode("it needs both key and value, or neither")
    size = head_size_of(query, query.size(2), heads)
    for x, lengths in ((key, (query.size(1), 0)), (value, key.size(1))):
        need_shape(x, batch_size=query.size(0), sequence_length=lengths, hidden_size=size * shared)
    q = split_heads(query.wide(), heads, size).named("query_heads")
    k = split_heads(key.wide(), shared, size).named("key_heads")
    v = split_heads(value.wide(), shared, size).named("value_heads")
    return q, k, v, size


def _room(key: Term | None, value: Term | None, batch: Size, heads: int, size: Size) -> Size:
    """The length of the past."""
    if not key and not value:
        return 0
    if not (key and value):
        raise InvalidNode("it needs both past_key and past_value, or neither")
    need_rank(key, 4)
    room = key.size(2)
    for past in (key, value):
        need_shape(past, batch_size=batch, kv_num_heads=heads, past_length=room, head_size=size)
    return room


def _given_positions(g: Body, ids: Term, length: Size, total: Term) -> Term:
    """A first prompt counts up from the very first id."""
    counted = ids.reshape(-1).cut(0, 0, 1) + g.range(length)
    return g.op("Where", g.op("Equal", total, length), counted, ids)


def _is_seen(g: Body, limits: Term, keys: Size, window: int) -> Term:
    """Each query sees the keys before its limit, and only the last `window` of them."""
    behind = limits.unsqueeze(1, 3) - g.range(keys)
    return g.op("And", behind > 0, behind < window + 1) if window > 0 else behind > 0


def _larger(g: Body, x: Term, y: Size) -> Term:
    """Max takes no integers at opset 11."""
    return g.op("Where", x > y, x, y)
