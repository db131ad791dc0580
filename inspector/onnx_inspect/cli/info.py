"""`onnx-inspect info`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, json_option
from onnx_inspect.text import bytes_text, counted, listed

if TYPE_CHECKING:
    from onnx_inspect.analysis.overview import InfoReport, Port
    from onnx_inspect.cli.output import Blocks

_MOST_PORTS = 8


@click.command("info")
@click.argument("model", type=PATH)
@json_option
def command(model: Path, as_json: bool) -> int:
    """Show inputs, outputs, operators, size and validity. Runs nothing."""
    from onnx_inspect.analysis.overview import overview
    from onnx_inspect.cli.output import answer
    from onnx_inspect.model.load import load

    return answer(lambda: overview(load(model)), _describe, as_json)


def _describe(report: "InfoReport") -> "Blocks":
    from onnx_inspect.cli.output import findings, line, table, verdict

    yield verdict(report, "a valid model")
    yield from findings(report.findings)
    yield line("")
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
        yield line(title, "bold")
        yield table(_rows(ports))


def _rows(ports: Sequence["Port"]) -> list[tuple[str, str]]:
    ordered = sorted(ports, key=lambda port: port.has_default)
    rows = [(p.name, f"{p.type}{', has a default' if p.has_default else ''}") for p in ordered]
    if len(rows) > _MOST_PORTS + 1:
        rows[_MOST_PORTS:] = [(f"and {len(rows) - _MOST_PORTS} more", "--json has all")]
    return rows
