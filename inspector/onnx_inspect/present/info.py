"""What a model is made of."""

from collections.abc import Mapping

from onnx_inspect.analysis.overview import InfoReport, Port
from onnx_inspect.present.blocks import Blocks, Findings, Line, Row, table, verdict
from onnx_inspect.text import bytes_text, counted, listed

_MOST_PORTS = 8


def describe_info(
    report: InfoReport, notes: Mapping[str, str] | None = None, most_ops: int = 24
) -> Blocks:
    """`notes` says how inputs were generated or converted."""
    yield verdict(report, "a valid model")
    yield Findings(report.findings)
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


def _port_row(port: Port, notes: Mapping[str, str]) -> Row:
    said = str(port.type), "has a default" * port.has_default, notes.get(port.name)
    return Row((port.name, ", ".join(filter(None, said))), subject=port.name)
