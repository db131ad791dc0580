"""`onnx-inspect info`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.options import PATH, json_option

if TYPE_CHECKING:
    pass


@click.command("info")
@click.argument("model", type=PATH)
@json_option
def command(model: Path, as_json: bool) -> int:
    """Show inputs, outputs, operators, size and validity. Runs nothing."""
    from onnx_inspect.analysis.overview import overview
    from onnx_inspect.cli.output import answer
    from onnx_inspect.model.load import load
    from onnx_inspect.present.info import describe_info

    return answer(lambda: overview(load(model)), describe_info, as_json)
