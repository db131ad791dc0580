"""Lanes beside the rows that show the data flow, as in `git log --graph`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

MOST_LANES = 7
# A longer edge could not be followed by eye, and would hold a lane that short ones need.
_LONGEST_GAP = 48
_SHORT = 8
_KEPT_FOR_SHORT = 2


class Junction(NamedTuple):
    """What the lanes do at one row. Sets of lanes are bit masks."""

    lane: int | None  # The row's own, if it is a node.
    above: int
    below: int
    reads: int
    has_stub: bool  # It also reads a value whose edge is not drawn.


def route(sources: Sequence[Collection[int] | None]) -> list[Junction]:
    """`sources` holds, for each row, the rows that it reads; None for a row that is no node."""
    ends = list(range(len(sources)))
    for row, read in enumerate(sources):
        for source in read or ():
            if source < row <= ends[source] + _LONGEST_GAP:
                ends[source] = row
    lanes: dict[int, int] = {}
    junctions, busy = [], 0
    lane: int | None = None
    for row, read in enumerate(sources):
        above, reads, has_stub = busy, 0, False
        for source in read or ():
            if source not in lanes:
                has_stub = True
                continue
            reads |= 1 << lanes[source]
            if ends[source] == row:
                busy &= ~(1 << lanes.pop(source))
        # A new line of flow keeps clear of the dot above it, which it would seem to continue.
        taken = busy | (1 << lane if lane is not None else 0)
        lane = None if read is None else _lowest(above & ~busy or ~taken)
        room = MOST_LANES - 1 - (_KEPT_FOR_SHORT if ends[row] - row > _SHORT else 0)
        if lane is not None and ends[row] > row and len(lanes) < room:
            lanes[row] = lane
            busy |= 1 << lane
        junctions.append(Junction(lane, above, busy, reads, has_stub))
    return junctions


def width_of(junctions: Sequence[Junction]) -> int:
    return max(((junction.lane or 0) + 1 for junction in junctions), default=1)


def draw(junction: Junction, dot: str, width: int) -> str:
    """One cell for a stub, then two for each lane."""
    own, above, below, reads, has_stub = junction
    if own is None:
        return " " + "".join("│ " if above >> lane & 1 else "  " for lane in range(width))
    joined = reads | 1 << own
    left, right = -1 if has_stub else _lowest(joined), joined.bit_length() - 1
    cells = ["┄" if has_stub else " "]
    for lane in range(width):
        inside, goes_on = left < lane < right, below >> lane & 1
        if lane == own:
            glyph = dot
        elif not reads >> lane & 1:
            glyph = "│" if above >> lane & 1 else "─" if inside else " "
        elif inside:
            glyph = "┼" if goes_on else "┴"
        else:
            glyph = "╰├"[goes_on] if lane == left else "╯┤"[goes_on]
        cells.append(glyph + ("─" if left <= lane < right else " "))
    return "".join(cells)


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
