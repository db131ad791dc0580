"""What a model is made of."""

from onnx_inspect.analysis.overview import InfoReport, Port
from onnx_inspect.present.blocks import Blocks, Findings, Line, Row, table, verdict
from onnx_inspect.text import bytes_text, counted, listed

_MOST_PORTS = 8


def describe_info(report: InfoReport) -> Blocks:

    yield verdict(report, "a valid model")
    yield Findings(report.findings)
    yield Line("")
    size = f"{counted(report.parameters, 'parameter')}, {bytes_text(report.weight_bytes)}"
    opsets = listed(f"{domain} {version}" for domain, version in report.opsets.items())
    ops = listed((f"{count:,} {op}" for op, count in report.op_counts.items()), 24)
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
        yield table(map(_port_row, ordered), most=_MOST_PORTS)


def _port_row(port: Port) -> Row:
    return Row((port.name, f"{port.type}{', has a default' * port.has_default}"), subject=port.name)
