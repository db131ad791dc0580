"""The text of `compare --expected` and of `compare MODEL OTHER`."""

import json
from collections import Counter

from onnx_inspect.analysis.expected.report import ExpectedReport, SavedArray
from onnx_inspect.analysis.two_models.report import ModelsReport, NodeChange
from onnx_inspect.cli.output import Blocks, findings, heading, line, more, notes, table, verdict
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.text import counted, listed

_ROWS = 5
_NAME_WIDTH = 28


def describe_expected(report: ExpectedReport) -> Blocks:
    """The part of a report that follows its verdict and findings."""
    statuses = Counter(array.status for array in report.arrays)
    ways = Counter(array.matched_by for array in report.arrays if array.matched_by)
    words = {"agrees": "agreeing", "differs": "differing"}
    tally = listed(f"{count:,} {words.get(status, status)}" for status, count in statuses.items())
    matched = listed(f"{count:,} by {how}" for how, count in ways.items())
    yield from heading(f"Expected: {tally}" + (f"; matched {matched}" if ways else ""))
    shown = _around_first_difference(report)
    header = ("saved array", "value", "matched by", "result")
    yield table(map(_array_row, shown), header)
    yield from more(len(report.arrays) - len(shown))


def _around_first_difference(report: ExpectedReport) -> list[SavedArray]:
    matched = [array for array in report.arrays if array.status != "unmatched"]
    first = next((i for i, array in enumerate(matched) if array.status == "differs"), len(matched))
    start = max(0, min(first - 2, len(matched) - _ROWS))
    return matched[start : start + _ROWS] + report.having("unmatched")[:2]


def _array_row(array: SavedArray) -> tuple[str, ...]:
    how = ", ".join(filter(None, [array.matched_by, array.layout]))
    if array.status == "unmatched":
        return _tail(array.name), "", "nothing", array.remark or ""
    result = f"{array.status}{_amount(array.difference)}"
    return _tail(array.name), _tail(array.value or ""), how, result


def _tail(name: str) -> str:
    """Long paths differ at their ends."""
    return name if len(name) <= _NAME_WIDTH else f"\N{HORIZONTAL ELLIPSIS}{name[1 - _NAME_WIDTH :]}"


def describe_models(report: ModelsReport) -> Blocks:
    statuses = {output.status for output in report.outputs}
    clean = "the outputs that were compared agree"
    if not statuses:
        clean = "only structure and weights were compared, and no value"
    elif statuses == {"equal"}:
        clean = "the outputs that both models have are equal"
    elif report.precision and "rounding" in statuses:
        clean = f"the outputs agree as far as rounding to {report.precision} allows"
    yield verdict(report, clean)
    yield from findings(report.findings)
    if report.outputs:
        yield from heading("Outputs")
        outputs = sorted(report.outputs, key=lambda output: output.status != "differs")
        yield table((o.name, f"{o.status}{_amount(o.difference)}") for o in outputs[:_ROWS])
        yield from more(len(outputs) - _ROWS)
    yield from _structure(report)
    yield from _layers(report)
    yield from notes(report.notes)


def _structure(report: ModelsReport) -> Blocks:
    counts = Counter(change.change for change in report.nodes)
    tally = [f"{report.same_nodes:,} the same", *(f"{n:,} {word}" for word, n in counts.items())]
    yield from heading(f"Nodes: {listed(tally)}")
    changed = [change for change in report.nodes if change.change == "changed"]
    shown = [] if report.precision else changed[:_ROWS]
    rows = [("changed", f"{c.op} {c.node}: {'; '.join(c.details)}") for c in shown]
    if len(changed) > len(shown):
        rows.append(("changed", _summary(changed[len(shown) :])))
    for word in ("removed", "added"):
        if group := [change for change in report.nodes if change.change == word]:
            rows.append((word, _summary(group)))
    if rows:
        yield table(rows)
    yield line(f"Weights: {counted(len(report.weights), 'differs', 'differ')}", "bold")
    if report.weights and not report.precision:
        yield table((weight.name, weight.message) for weight in report.weights[:_ROWS])
        yield from more(len(report.weights) - _ROWS)


def _summary(changes: list[NodeChange]) -> str:
    if len(changes) <= 3:
        return listed(f"{change.op} {change.node or change.other}" for change in changes)
    ops = Counter(change.op for change in changes).most_common()
    return listed((f"{count:,} {op}" for op, count in ops), 6)


def _layers(report: ModelsReport) -> Blocks:
    if not report.layers:
        return
    yield from heading(f"Layers that lose most in {report.precision}, each on exact inputs")
    rows = [(x.node, x.op, f"{x.error:.2%}", f"{x.decibels:.1f} dB") for x in report.layers]
    yield table(rows[:_ROWS], ("node", "op", "error", "signal to noise"))
    yield from more(len(rows) - _ROWS)
    if report.keep_float32:
        argument = "nodes_to_exclude" if report.precision == "integers" else "node_block_list"
        yield line("Keep in float32:", "bold")
        yield line(f"  {argument}={json.dumps(report.keep_float32, ensure_ascii=False)}")


def _amount(found: Difference | None) -> str:
    if not found or found.is_zero:
        return ""
    if found.clash:
        return f": {found.clash}"
    if found.discrete:
        return f": {found.differing:,} of {found.size:,} elements"
    cosine = (
        "" if found.cosine is None or found.cosine > 0.99999 else f", cosine {found.cosine:.5f}"
    )
    return f": {found.relative:.2g} of its scale{cosine}"
