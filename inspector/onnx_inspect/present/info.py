"""What a model is made of."""

import shlex
from collections import defaultdict
from collections.abc import Mapping

from onnx_inspect.analysis.overview import InfoReport, Port
from onnx_inspect.present.blocks import Blocks, Findings, Line, Row, table, verdict
from onnx_inspect.text import bytes_text, counted, listed

_MOST_PORTS = 8


def describe_info(
    report: InfoReport, notes: Mapping[str, str] | None = None, most_ops: int = 24
) -> Blocks:
    """`notes` says how inputs were generated or converted."""
    target = shlex.quote(report.target or "")
    yield from describe_fit(report, f"`onnx-inspect rewrite MODEL --target {target} -o OUT`")
    yield Line("")
    size = f"{counted(report.parameters, 'parameter')}, {bytes_text(report.weight_bytes)}"
    opsets = listed(f"{domain} {version}" for domain, version in report.opsets.items())
    ops = listed((f"{count:,} {op}" for op, count in report.op_counts.items()), most_ops)
    yield table(
        [
            ("Producer", report.producer or "not stated"),
            ("Opsets", f"{opsets}; IR version {report.ir_version}"),
            ("Size", f"{size}; {bytes_text(report.file_bytes or 0)} on disk"),
            ("Nodes", f"{report.nodes:,}: {ops}"),
        ]
    )
    for title, ports in (("Inputs", report.inputs), ("Outputs", report.outputs)):
        yield Line(title, "bold")
        ordered = sorted(ports, key=lambda port: port.has_default)
        yield table((_port_row(port, notes or {}) for port in ordered), most=_MOST_PORTS)


def describe_fit(report: InfoReport, remedy: str) -> Blocks:
    """The verdict and the findings. The nodes that miss a target for one reason share a line."""
    nodes = defaultdict(list)
    for finding in report.misfits:
        if finding.node:
            nodes[finding.message].append(finding.node)
    if any(finding.is_fault for finding in report.misfits):
        count = sum(map(len, nodes.values()))
        places = f", at {counted(count, 'node')}" * bool(count)
        yield Line(f"FAULT: the model does not fit {report.target}{places}", "fault")
    else:
        yield verdict(report, "a valid model" + f" that fits {report.target}" * bool(report.target))
    yield Findings(tuple(f for f in report.findings if f.kind != "runtime" or not f.node))
    for reason, labels in nodes.items():
        yield Line(f"{reason}: {listed(labels, len(labels))}")
    if report.misfits:
        yield Line(f"Next: {remedy} lowers these, or names those that have no equal form")


def _port_row(port: Port, notes: Mapping[str, str]) -> Row:
    said = str(port.type), "has a default" * port.has_default, notes.get(port.name)
    return Row((port.name, ", ".join(filter(None, said))), subject=port.name)
