"""What a repair of precision left in full precision, and what that costs."""

from onnx_inspect.present.blocks import Blocks, Heading, Line, Row, table
from onnx_inspect.rewrite.precision.tradeoff import Point, Tradeoff
from onnx_inspect.text import bytes_text, counted, listed

_ROWS = 8


def describe_tradeoff(tradeoff: Tradeoff) -> Blocks:
    before, after = tradeoff.bytes_before, tradeoff.points[-1].weight_bytes
    yield Line(f"weights: {bytes_text(before)} to {bytes_text(after)}", indent=2)
    if tradeoff.regions:
        yield Heading(f"In full precision: {counted(len(tradeoff.regions), 'region')}")
        rows = (Row((listed(r.nodes, 2), r.reason), subject=r.nodes[0]) for r in tradeoff.regions)
        yield table(rows, most=_ROWS)
    if len(tradeoff.points) > 1:
        yield Heading("Size against error, at each step of the search")
        yield table(map(_point_row, tradeoff.points), ("precise parts", "weights", "error", ""))


def _point_row(point: Point) -> Row:
    verdict = "" if point.is_within else "misses the tolerance"
    return Row((f"{point.parts:,}", bytes_text(point.weight_bytes), f"{point.error:.2%}", verdict))
