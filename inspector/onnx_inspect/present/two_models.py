"""The comparison of two models."""

from collections import Counter

from onnx_inspect.analysis.two_models.report import LayerLoss, ModelsReport, NodeChange, OutputPair
from onnx_inspect.present.answers import describe_changes, with_changes
from onnx_inspect.present.blocks import (
    Blocks,
    Findings,
    Heading,
    Line,
    Row,
    Style,
    notes,
    table,
    verdict,
)
from onnx_inspect.present.differences import amount_of
from onnx_inspect.text import counted, listed

_ROWS = 5


def describe_models(report: ModelsReport) -> Blocks:
    statuses = {output.status for output in report.outputs}
    clean = "the outputs that were compared agree"
    if statuses == {"equal"}:
        clean = "the outputs that both models have are equal"
    elif report.precision and "rounding" in statuses:
        clean = f"the outputs agree as far as rounding to {report.precision} allows"
    answers = report.answers if report.precision or report.samples else {}
    yield with_changes(verdict(report, clean), answers, report.samples)
    yield Findings(report.findings)
    yield from describe_changes(answers, report.samples)
    if report.outputs:
        yield Heading("Outputs")
        outputs = sorted(report.outputs, key=lambda output: output.status != "differs")
        yield table(map(_output_row, outputs), most=_ROWS)
    yield from _structure(report)
    yield from _layers(report)
    yield from notes(report.notes)


def _output_row(output: OutputPair) -> Row:
    amount = amount_of(output.difference)
    if output.small:
        amount = f" in {counted(output.small.differing, 'small element')}{amount_of(output.small)}"
    style: Style = "fault" if output.status == "differs" else ""
    return Row((output.name, output.status + amount), style, output.name)


def _structure(report: ModelsReport) -> Blocks:
    counts = Counter(change.change for change in report.nodes)
    tally = [f"{report.same_nodes:,} the same", *(f"{n:,} {word}" for word, n in counts.items())]
    yield Heading(f"Nodes: {listed(tally)}")
    changed = [change for change in report.nodes if change.change == "changed"]
    shown = [] if report.precision else changed[:_ROWS]
    rows = [
        Row(("changed", f"{c.op} {c.node}: {'; '.join(c.details)}"), subject=c.node_id)
        for c in shown
    ]
    if len(changed) > len(shown):
        rows.append(Row(("changed", _summary(changed[len(shown) :]))))
    for word in ("removed", "added"):
        if group := [change for change in report.nodes if change.change == word]:
            rows.append(Row((word, _summary(group))))
    if rows:
        yield table(rows)
    yield Line(f"Weights: {counted(len(report.weights), 'differs', 'differ')}", "bold")
    if report.weights and not report.precision:
        yield table((Row((w.name, w.message), subject=w.name) for w in report.weights), most=_ROWS)


def _summary(changes: list[NodeChange]) -> str:
    if len(changes) <= 3:
        return listed(f"{change.op} {change.node or change.other}" for change in changes)
    ops = Counter(change.op for change in changes).most_common()
    return listed((f"{count:,} {op}" for op, count in ops), 6)


def _layers(report: ModelsReport) -> Blocks:
    if not report.layers:
        return
    header = ["node", "op", "error", "signal to noise"]
    if has_effects := any(layer.samples for layer in report.layers):
        yield Heading(f"Layers that move the answers most in {report.precision}, each alone")
        has_boxes = any(change.is_boxes for change in report.answers.values())
        header += ["moves boxes" if has_boxes else "KL", "samples"]
    else:
        yield Heading(f"Layers that lose most in {report.precision}, each on exact inputs")
    yield table((_layer_row(layer, has_effects) for layer in report.layers), header, _ROWS)


def _layer_row(layer: LayerLoss, with_effect: bool) -> Row:
    cells = [layer.node, layer.op, f"{layer.error:.2%}", f"{layer.decibels:.1f} dB"]
    if with_effect:
        cells += ["-" if layer.effect is None else f"{layer.effect:.2g}", str(layer.samples)]
    return Row(cells, subject=layer.node)
