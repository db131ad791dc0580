"""`onnx-inspect run`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli.experiments import (
    Experiments,
    Tried,
    describe_experiments,
    experiment_options,
)
from onnx_inspect.cli.options import PATH, Opener, json_option, overwrite_option, session_options

if TYPE_CHECKING:
    pass


sweep_option = click.option(
    "--sweep", is_flag=True, help="Also try other sizes, and the other value of each flag."
)


@click.command("run")
@session_options
@click.option("--save-outputs", type=PATH, metavar="FILE.npz", help="Write the model's outputs.")
@overwrite_option
@sweep_option
@experiment_options
@json_option
def command(
    opener: Opener,
    save_outputs: Path | None,
    overwrite: bool,
    sweep: bool,
    experiments: Experiments,
    as_json: bool,
) -> int:
    """Execute a model in NumPy, and explain what goes wrong."""
    from onnx_inspect.cli.output import answer

    if sweep and experiments.generate:
        raise click.UsageError("--generate does not go with --sweep")
    targets = [save_outputs, *(file for file, _ in experiments.files)]

    def work() -> Tried:
        from onnx_inspect.api.diagnosing import diagnose
        from onnx_inspect.api.targets import NPZ, check_target, refuse_repeats
        from onnx_inspect.tensors.files import write_npz

        refuse_repeats(targets)
        session = opener()
        if save_outputs:
            check_target(session, save_outputs, NPZ, overwrite)
        tried = experiments.around(session, lambda: diagnose(session, sweep=sweep), overwrite)
        if save_outputs and tried.run.finished:
            write_npz(save_outputs, session.outputs())
        elif save_outputs:
            click.echo("onnx-inspect: the run did not finish, so no outputs are saved", err=True)
        return tried

    return answer(work, describe_experiments, as_json, targets)
