"""A reproduction, and how to see its fault."""

from collections.abc import Sequence

from onnx_inspect.api.reducing import ReduceReport
from onnx_inspect.present.blocks import Blocks, Findings, Line
from onnx_inspect.shell import command as shell_command
from onnx_inspect.text import counted


def describe_reduction(report: ReduceReport, compare_flags: Sequence[str] = ()) -> Blocks:

    sizes = f"{counted(report.original_nodes, 'node')} to {report.nodes:,}"
    yield Line(f"OK: reduced {sizes}, in {report.folder}", "good")
    yield Findings(report.findings)
    model, inputs = report.folder / "model.onnx", report.folder / "inputs.npz"
    flags = compare_flags if report.shown_by == "compare" else []
    again = shell_command("onnx-inspect", report.shown_by, model, "--inputs", inputs, *flags)
    yield Line("")
    yield Line(f"See it with: {again}")
