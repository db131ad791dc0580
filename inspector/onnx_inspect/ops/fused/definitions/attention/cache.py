"""A cache of keys or values whose rows are filled to different lengths."""

from onnx_inspect.ops.fused.body import Body, Size, Term


class Cache:
    """Each row keeps its first `kept` entries, and the new ones follow. Zeros fill the rest.

    `kept` is (batch, 1). The past has room for `room` entries, and the present for `capacity`.
    """

    def __init__(
        self, g: Body, kept: Term, batch: Size, room: Size, added: Size, capacity: Size
    ) -> None:
        places = g.range(capacity)
        is_filled = places < kept + added
        sources = g.op("Where", places < kept, places, places - kept + room)
        row_starts = g.range(batch).unsqueeze(1) * (room + added)
        self._sources = g.op("Where", is_filled, sources + row_starts, 0).named("cache_sources")
        self._is_filled = is_filled.unsqueeze(1, 3)

    def extended(self, past: Term | None, new: Term, heads: int, head_size: Size) -> Term:
        g = new.body
        joined = g.concat([past and past.wide(), new], 2)
        entries = joined.transpose(0, 2, 1, 3).reshape(-1, heads, head_size)
        present = g.op("Gather", entries, self._sources).transpose(0, 2, 1, 3)
        return g.op("Where", self._is_filled, present, 0)
