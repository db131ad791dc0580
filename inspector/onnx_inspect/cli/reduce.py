"""`onnx-inspect reduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_inspect.cli import compare
from onnx_inspect.cli.options import PATH, Opener, json_option, overwrite_option, session_options
from onnx_inspect.cli.run import sweep_option

if TYPE_CHECKING:
    from onnx_inspect.api.reducing import ReduceReport

_FROM_COMPARE = (
    "provider",
    "provider_options",
    "provider_library",
    "runtime_python",
    "rtol",
    "atol",
    "timeout",
)


@click.command("reduce", params=[p for p in compare.command.params if p.name in _FROM_COMPARE])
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
@overwrite_option
@sweep_option
@json_option
def command(
    opener: Opener, folder: Path, provider_options: tuple[str, ...], as_json: bool, **others: Any
) -> int:
    """Write the smallest model and inputs that show the same fault."""
    from onnx_inspect.cli.output import answer
    from onnx_inspect.present.reduce import describe_reduction

    given = {name: value for name, value in others.items() if value is not None}

    def work() -> "ReduceReport":
        from onnx_inspect.api.reducing import reduce

        options = compare.parse_provider_options(provider_options)
        return reduce(opener(), folder, provider_options=options, **given)

    flags = [f"--{name.replace('_', '-')}={given[name]}" for name in _FROM_COMPARE if name in given]
    flags += [f"--provider-option={option}" for option in provider_options]
    answer(work, lambda report: describe_reduction(report, flags), as_json)
    return 0  # The fault is what was asked for.
