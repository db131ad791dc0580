"""The arguments that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from onnx_inspect.session import Session

Command = Callable[..., int]
# Opens the command's MODEL or, given a path, another model with the same options.
Opener = Callable[..., "Session"]

PATH = click.Path(path_type=Path, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_SESSION_OPTIONS = [
    click.argument("model", type=PATH),
    click.option("--inputs", type=PATH, help="An .npz file of inputs."),
    click.option(
        "--seed",
        type=click.IntRange(0),
        default=0,
        help="For generated inputs and random operators.",
    ),
    click.option("--memory", metavar="SIZE", help="Budget for recorded tensors, such as 500MB."),
    click.option(
        "--max-iterations",
        type=click.IntRange(1),
        metavar="N",
        help="Where a Loop is stopped. Default: 100,000.",
    ),
    click.option(
        "--kernels", type=PATH, multiple=True, help="A Python file with your own kernels."
    ),
]


def session_options(command: Command) -> Command:
    """Give a command MODEL and the options of a run, as an opener in its first argument."""

    @functools.wraps(command)
    def with_opener(
        model: Path,
        inputs: Path | None,
        seed: int,
        memory: str | None,
        max_iterations: int | None,
        kernels: tuple[Path, ...],
        **others: Any,
    ) -> int:
        def opener(path: Path = model) -> "Session":
            from onnx_inspect.inputs.request import InputRequest
            from onnx_inspect.session import open_session

            request = InputRequest(inputs, seed=seed)
            return open_session(path, request, memory, max_iterations, kernels)

        return command(opener, **others)

    return functools.reduce(lambda f, option: option(f), reversed(_SESSION_OPTIONS), with_opener)
