"""The masks and the bias that Attention and MultiHeadAttention put on their scores."""

from dataclasses import dataclass

import numpy as np

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.requirements import need_rank, need_shape
from onnx_inspect.tensors.values import INT64


@dataclass(frozen=True)
class Extent:
    """The sizes of the scores. The first `past` of the keys come from a cache."""

    batch: Size
    heads: int
    queries: Size
    keys: Size
    past: Size


def with_bias(scores: Term, bias: Term | None, extent: Extent) -> Term:
    need_shape(
        bias,
        batch_size=(extent.batch, 1),
        number_of_heads=(extent.heads, 1),
        sequence_length=extent.queries,
        total_sequence_length=extent.keys,
    )
    return (scores + bias.wide()).named("biased_scores") if bias else scores


def without_padding(g: Body, scores: Term, mask: Term | None, fill: float, extent: Extent) -> Term:
    """`fill` is added, so a query whose keys are all padding still attends to them."""
    if not mask:
        return scores
    penalty = g.op("Where", _is_token(g, mask, extent), 0, np.array(fill, scores.dtype))
    return (scores + penalty).named("masked_scores")


def without_future(g: Body, scores: Term, extent: Extent) -> Term:
    """As in onnxruntime, the last query sees every key, even if there are more keys than that."""
    rows = g.range(extent.queries).unsqueeze(1)
    is_ahead = g.range(extent.keys) > rows + extent.past
    is_hidden = g.op("And", is_ahead, rows < extent.queries - 1)
    lowest = float(np.finfo(scores.dtype).min)
    return g.op("Where", is_hidden, lowest, scores).named("causal_scores")


def _is_token(g: Body, mask: Term, extent: Extent) -> Term:
    batch, keys = extent.batch, extent.keys
    if mask.rank == 4:
        raise Unsupported("its definition does not take a mask of rank 4")
    need_rank(mask, 1, 2, 3)
    if mask.rank == 1:
        return _within_bounds(g, mask, batch, keys).unsqueeze(1, 2)
    if mask.rank == 2:
        need_shape(mask, batch_size=batch, total_sequence_length=keys)
        return (mask > 0).unsqueeze(1, 2)
    need_shape(mask, batch_size=batch, sequence_length=extent.queries, total_sequence_length=keys)
    return (mask > 0).unsqueeze(1)


def _within_bounds(g: Body, mask: Term, batch: Size, keys: Size) -> Term:
    """Each row's end. If there are twice as many numbers as rows, their starts follow."""
    need_shape(mask, number_of_bounds=(batch, batch * 2, batch * 3 + 2))
    bounds, places = mask.to(INT64).unsqueeze(1), g.range(keys)
    if mask.size(0) == batch:
        return places < bounds
    has_starts = g.op("Equal", g.term(mask.size(0), INT64), batch * 2)
    second_part = g.concat([bounds, bounds], 0).cut(0, batch, batch * 2)
    starts = g.op("Where", has_starts, second_part, 0)
    return g.op("And", places < bounds.cut(0, 0, batch), places > starts - 1)
