"""`onnx-inspect info`."""

from pathlib import Path

import click

from onnx_inspect.cli.options import PATH, json_option
from onnx_inspect.gc_pause import resume_collecting


@click.command("info")
@click.argument("model", type=PATH)
@click.option("--target", metavar="cpu|FILE", help="List what does not fit this target.")
@json_option
def command(model: Path, target: str | None, as_json: bool) -> int:
    """Show inputs, outputs, operators, size and validity. Runs nothing."""
    from onnx_inspect.analysis.overview import InfoReport, overview
    from onnx_inspect.cli.output import answer
    from onnx_inspect.model.load import load
    from onnx_inspect.present.info import describe_info

    def work() -> InfoReport:
        revision = load(model)
        resume_collecting()
        return overview(revision, target)

    return answer(work, describe_info, as_json)
