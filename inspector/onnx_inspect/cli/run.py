"""`onnx-inspect run`."""

from contextlib import closing
from functools import partial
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
        from onnx_inspect.api.saving import OutputSaver
        from onnx_inspect.api.targets import NPZ, check_target, refuse_repeats

        refuse_repeats(targets)
        session = opener()
        if save_outputs:
            check_target(session, save_outputs, NPZ, overwrite)
        with closing(OutputSaver()) as saver:
            add = saver.add if save_outputs else None
            run = partial(diagnose, session, sweep=sweep, on_outputs=add)
            tried = experiments.around(session, run, overwrite)
            if save_outputs and tried.run.finished:
                saver.save(session, save_outputs)
        if save_outputs and not tried.run.finished:
            click.echo("onnx-inspect: the run did not finish, so no outputs are saved", err=True)
        return tried

    return answer(work, describe_experiments, as_json, targets)
