"""Finding blocks that repeat in a row of nodes, where no names tell of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import PRODUCTS

_LONGEST_BLOCK = 400
_LEAST_NODES = 8


def repeats_in(nodes: Sequence[Node]) -> list[range]:
    """For each run of blocks with the same operators, where they start. Its step is their length.

    A block has at least one product. The runs are in order, and do not overlap.
    """
    is_product = [node.op in PRODUCTS for node in nodes]
    if not any(is_product):
        return []
    taken, found = bytearray(len(nodes)), []
    for start, stop, length in sorted(_periodic(nodes), key=lambda r: r[0] + r[2] - r[1]):
        if (start := taken.find(0, start, stop)) < 0:
            continue
        if (blocked := taken.find(1, start, stop)) >= 0:
            stop = blocked
        count, spare = divmod(stop - start, length)
        if count < 2 or count * length < _LEAST_NODES:
            continue
        if True in (first := is_product[start : start + length]):
            start += first.index(True) if first.index(True) <= spare else 0
            found.append(range(start, start + count * length, length))
            taken[start : start + count * length] = b"\1" * (count * length)
    return sorted(found, key=lambda run: run.start)


def _periodic(nodes: Sequence[Node]) -> Iterator[tuple[int, int, int]]:
    """The start, stop and period of each stretch whose operators come at least twice over."""
    codes: dict[str, int] = {}
    ops = np.array([codes.setdefault(node.op, len(codes)) for node in nodes], np.int32)
    for length in range(1, min(len(ops) // 2, _LONGEST_BLOCK) + 1):
        same = np.zeros(len(ops) - length + 2, bool)  # Both ends stay false.
        same[1:-1] = ops[length:] == ops[:-length]
        edges = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2)
        least = max(length, _LEAST_NODES - length)
        for start, stop in edges[edges[:, 1] - edges[:, 0] >= least].tolist():
            yield start, stop + length, length
