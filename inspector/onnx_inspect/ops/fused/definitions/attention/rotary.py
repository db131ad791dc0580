"""Rotary position embedding: each pair of a head's numbers turns by an angle of its position."""

from dataclasses import dataclass

import numpy as np

from onnx_inspect.ops.call import Element, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.definitions.attention.heads import join_heads, split_heads
from onnx_inspect.ops.fused.registry import Operands, fused
from onnx_inspect.ops.fused.requirements import head_size_of, honoured_only, need_rank, need_shape


@dataclass(frozen=True)
class Rotation:
    """`cos` and `sin` are (batch, 1, length, pairs), or broadcast to that."""

    cos: Term
    sin: Term
    pairs: Size
    interleaved: bool = False

    @classmethod
    def at(cls, positions: Term, cos: Term, sin: Term, interleaved: int) -> "Rotation":
        """From the rows of two tables, for positions of (batch or 1, length)."""
        need_rank(cos, 2)
        need_shape(sin, number_of_positions=cos.size(0), number_of_pairs=cos.size(1))
        rows = positions.unsqueeze(1)
        cosines = rows.body.op("Gather", cos, rows).wide().named("cosines")
        sines = rows.body.op("Gather", sin, rows).wide().named("sines")
        return cls(cosines, sines, cos.size(1), interleaved == 1)

    def turn(self, x: Term, head_size: Size) -> Term:
        """What a head has beyond the pairs stays as it is."""
        g, width = x.body, self.pairs * 2
        if isinstance(width, int) and isinstance(head_size, int) and width > head_size:
            raise KernelError(f"it would rotate {width} numbers of heads that have {head_size}")
        if self.interleaved:
            real, imaginary = x.cut(3, 0, width, 2), x.cut(3, 1, width, 2)
        else:
            real, imaginary = x.cut(3, 0, self.pairs), x.cut(3, self.pairs, width)
        parts = [real * self.cos - imaginary * self.sin, real * self.sin + imaginary * self.cos]
        if self.interleaved:
            parts = [g.concat([part.unsqueeze(4) for part in parts], 4).reshape(0, 0, 0, width)]
        return g.concat(parts if width == head_size else [*parts, x.cut(3, width)], 3)


def need_rows(positions: np.ndarray, slot: int, values: Operands, table: int) -> None:
    """The positions, which come from the input in `slot`, must be rows of a table of angles."""
    rows = len(values[table])
    if outside := np.flatnonzero((positions < 0) | (positions >= rows)).tolist():
        raise KernelError(
            f"{{{slot}}} gives position {positions.flat[outside[0]]}, but {{{table}}} "
            f"has angles only for 0 to {rows - 1}",
            Element(slot, outside[0] if positions.size == values[slot].size else None),
        )


def _check(values: Operands) -> None:
    x, positions = values[0], values[1]
    need_rows(positions if positions.ndim == 2 else positions + range(x.shape[-2]), 1, values, 2)


@fused("RotaryEmbedding", check=_check)
def rotary_embedding(
    g: Body,
    x: Term,
    position_ids: Term,
    cos_cache: Term,
    sin_cache: Term,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Term:
    """A single position is that of the first token."""
    honoured_only(scale=(scale, 1), is_packed_batching=(is_packed_batching, 0))
    need_rank(x, 3, 4)
    need_rank(cos_cache, 2)
    length, pairs = x.size(-2), cos_cache.size(1)
    if rotary_embedding_dim and not num_heads:
        raise InvalidNode("rotary_embedding_dim needs num_heads")
    if rotary_embedding_dim and isinstance(pairs, int) and pairs * 2 != rotary_embedding_dim:
        raise Unsupported("its definition takes only caches of half the rotary_embedding_dim")

    if position_ids.rank < 2:
        need_shape(position_ids if position_ids.rank else None, number_of_offsets=1)
        positions = (position_ids + g.range(length)).unsqueeze(0)
    else:
        need_shape(position_ids, batch_size=x.size(0), sequence_length=length)
        positions = position_ids
    rotation = Rotation.at(positions, cos_cache, sin_cache, interleaved)

    width = x.size(-1)
    if x.rank == 4:
        head_size = width
    else:
        head_size = head_size_of(x, width, num_heads) if num_heads else pairs * 2
    if not rotary_embedding_dim:
        need_shape(cos_cache, number_of_positions=None, half_of_the_head_size=head_size // 2)
    if x.rank == 4:
        return rotation.turn(x.wide(), head_size).to(x.dtype)
    heads = split_heads(x.wide(), width // head_size, head_size)
    return join_heads(rotation.turn(heads, head_size), width).to(x.dtype)
