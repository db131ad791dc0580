"""`onnx-inspect info`."""

from pathlib import Path

import click

from onnx_inspect.cli.options import PATH, json_option


@click.command("info")
@click.argument("model", type=PATH)
@click.option("--target", metavar="cpu|FILE", help="List what does not fit this target.")
@json_option
def command(model: Path, target: str | None, as_json: bool) -> int:
    """Show inputs, outputs, operators, size and validity. Runs nothing."""
    from onnx_inspect.analysis.overview import overview
    from onnx_inspect.cli.output import answer
    from onnx_inspect.model.load import load
    from onnx_inspect.present.info import describe_info

    return answer(lambda: overview(load(model), target), describe_info, as_json)
