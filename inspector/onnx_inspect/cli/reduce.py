"""`onnx-inspect reduce`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, Opener, json_option, session_options
from onnx_inspect.cli.run import sweep_option
from onnx_inspect.text import counted

if TYPE_CHECKING:
    from onnx_inspect.api.reducing import ReduceReport
    from onnx_inspect.cli.output import Blocks


@click.command("reduce")
@session_options
@click.option(
    "-o",
    "--output",
    "folder",
    type=PATH,
    required=True,
    metavar="FOLDER",
    help="Where to write the reproduction.",
)
@sweep_option
@json_option
def command(opener: Opener, folder: Path, sweep: bool, as_json: bool) -> int:
    """Write the smallest model and inputs that show the same fault."""
    from onnx_inspect.cli.output import answer

    def work() -> "ReduceReport":
        from onnx_inspect.api.reducing import reduce

        return reduce(opener(), folder, sweep=sweep)

    answer(work, _describe, as_json)
    return 0  # The fault is what was asked for.


def _describe(report: "ReduceReport") -> "Blocks":
    from onnx_inspect.cli.output import findings, line

    sizes = f"{counted(report.original_nodes, 'node')} to {report.nodes:,}"
    yield line(f"OK: reduced {sizes}, in {report.folder}", "bold green")
    yield from findings(report.findings)
    model, inputs = (str(report.folder / name) for name in ("model.onnx", "inputs.npz"))
    yield line("")
    yield line(
        f"See it with: onnx-inspect {report.shown_by} {shlex.join([model, '--inputs', inputs])}"
    )
