"""`onnx-inspect run`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, Opener, json_option, session_options

if TYPE_CHECKING:
    from onnx_inspect.api.diagnosing import RunReport
    from onnx_inspect.cli.output import Blocks


@click.command("run")
@session_options
@click.option("--save-outputs", type=PATH, metavar="FILE.npz", help="Write the model's outputs.")
@click.option("--sweep", is_flag=True, help="Also try other sizes of each symbolic dimension.")
@json_option
def command(opener: Opener, save_outputs: Path | None, sweep: bool, as_json: bool) -> int:
    """Execute a model in NumPy, and explain what goes wrong."""
    from onnx_inspect.cli.output import answer

    def work() -> "RunReport":
        import numpy as np

        from onnx_inspect.api.diagnosing import diagnose
        from onnx_inspect.files import replacing

        session = opener()
        report = diagnose(session, sweep=sweep)
        if save_outputs and report.finished:
            with replacing(save_outputs) as file:
                np.savez(file, **session.outputs())
        return report

    return answer(work, describe, as_json)


def describe(report: "RunReport") -> "Blocks":
    from onnx_inspect.cli.output import findings, table, verdict
    from onnx_inspect.text import counted

    yield verdict(report, f"ran {counted(report.steps, 'step')}")
    yield from findings(report.findings)
    yield table(report.outputs.items())
