"""The check against saved values."""

from collections import Counter

from onnx_inspect.analysis.expected.report import ExpectedReport, SavedArray
from onnx_inspect.present.blocks import (
    Blocks,
    Findings,
    Heading,
    Row,
    Table,
    notes,
    verdict,
)
from onnx_inspect.present.differences import amount_of
from onnx_inspect.text import listed

_ROWS = 5
_NAME_WIDTH = 28


def describe_expected(report: ExpectedReport) -> Blocks:
    yield verdict(report, "the saved values that were matched agree")
    yield Findings(report.findings)
    yield from describe_arrays(report)


def describe_arrays(report: ExpectedReport) -> Blocks:
    """The part of a report that follows its verdict and findings."""
    statuses = Counter(array.status for array in report.arrays)
    ways = Counter(array.matched_by for array in report.arrays if array.matched_by)
    words = {"agrees": "agreeing", "differs": "differing"}
    tally = listed(f"{count:,} {words.get(status, status)}" for status, count in statuses.items())
    matched = listed(f"{count:,} by {how}" for how, count in ways.items())
    yield Heading(f"Expected: {tally}" + (f"; matched {matched}" if ways else ""))
    shown = [_array_row(array) for array in _around_first_difference(report)]
    header = ("saved array", "value", "matched by", "result")
    yield Table([_array_row(array) for array in report.arrays], header, shown)
    if padded := [repr(array.name) for array in report.arrays if array.without_padding]:
        yield from notes(
            [f"the positions that a mask marks as padding were left out of {listed(padded, 3)}"]
        )


def _around_first_difference(report: ExpectedReport) -> list[SavedArray]:
    matched = [array for array in report.arrays if array.status != "unmatched"]
    first = next((i for i, array in enumerate(matched) if array.status == "differs"), len(matched))
    start = max(0, min(first - 2, len(matched) - _ROWS))
    return matched[start : start + _ROWS] + report.having("unmatched")[:2]


def _array_row(array: SavedArray) -> Row:
    how = ", ".join(filter(None, [array.matched_by, array.layout]))
    if array.status == "unmatched":
        return Row((_tail(array.name), "", "nothing", array.remark or ""))
    result = f"{array.status}{amount_of(array.difference)}"
    cells = _tail(array.name), _tail(array.value or ""), how, result
    return Row(cells, "fault" if array.status == "differs" else "", array.node_id)


def _tail(name: str) -> str:
    """Long paths differ at their ends."""
    return name if len(name) <= _NAME_WIDTH else f"\N{HORIZONTAL ELLIPSIS}{name[1 - _NAME_WIDTH :]}"
