"""Scaled dot-product attention, on (batch, heads, length, head size)."""

import math

from onnx_inspect.ops.fused.body import Body, Size, Term


def scaled_scores(g: Body, query: Term, key: Term, head_size: Size, scale: float) -> Term:
    """A scale of 0 stands for the usual one."""
    products = (query @ key.transpose(0, 1, 3, 2)).named("products")
    if scale:
        return (products * scale).named("scores")
    if isinstance(head_size, int):
        return (products * (1 / math.sqrt(head_size))).named("scores")
    return (products / g.op("Sqrt", head_size.to(products.dtype))).named("scores")


def attend(g: Body, scores: Term, value: Term, sink: Term | None = None) -> Term:
    """A sink is one more score for each head, which takes its share and has no value."""
    if sink:
        column = g.op("Expand", sink.reshape(-1, 1, 1), g.op("Shape", scores.cut(3, 0, 1)))
        shares = g.op("Softmax", g.concat([column, scores], 3), axis=-1).cut(3, 1)
    else:
        shares = g.op("Softmax", scores, axis=-1)
    return (shares.named("probabilities") @ value).named("context")
