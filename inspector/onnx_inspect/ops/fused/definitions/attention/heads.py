"""Between (batch, length, hidden) and the (batch, heads, length, head size) of attention."""

from onnx_inspect.ops.fused.body import Size, Term


def split_heads(x: Term, heads: Size, head_size: Size) -> Term:
    return x.reshape(0, 0, heads, head_size).transpose(0, 2, 1, 3)


def join_heads(x: Term, hidden: Size) -> Term:
    return x.transpose(0, 2, 1, 3).reshape(0, 0, hidden)


def unpack(x: Term, axis: int, *widths: Size) -> list[Term]:
    """The parts that lie side by side along an axis, as query, key and value do."""
    parts: list[Term] = []
    start: Size = 0
    for width in widths:
        end = start + width
        parts.append(x.cut(axis, start, end))
        start = end
    return parts
