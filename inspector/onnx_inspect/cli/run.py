"""`onnx-inspect run`."""

from collections.abc import Sequence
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
from onnx_inspect.text import counted

if TYPE_CHECKING:
    from onnx_inspect.api.diagnosing import RunReport, Trial
    from onnx_inspect.cli.output import Blocks

_MOST_ROWS = 6
_TOGETHER = "several at once"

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

    return answer(
        work, lambda tried: [*describe(tried.run), *describe_experiments(tried)], as_json, targets
    )


def describe(report: "RunReport") -> "Blocks":
    from onnx_inspect.cli.output import findings, heading, table, verdict

    others = f", and {counted(len(report.trials) - 1, 'variation')}" if report.trials else ""
    yield verdict(report, f"ran {counted(report.steps, 'step')}{others}")
    yield from findings(report.findings)
    sections: dict[str, Sequence[Sequence[str]]] = {
        "Sweep": _sweep_rows(report.trials),
        "Inputs": _some([(n, kind, report.notes.get(n, "")) for n, kind in report.inputs.items()]),
        "Outputs": _some([(name, kind, "") for name, kind in report.outputs.items()]),
    }
    for title, rows in sections.items():
        if rows:
            yield from heading(title)
            yield table(rows)


def _some(rows: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Those with a note first, so that nothing that was guessed hides behind what was given."""
    if len(rows) <= _MOST_ROWS:
        return rows
    shown = sorted(rows, key=lambda row: not row[2])[: _MOST_ROWS - 1]
    return [*shown, (f"and {len(rows) - len(shown):,} more", "", "")]


def _sweep_rows(trials: Sequence["Trial"]) -> list[tuple[str, str]]:
    """A row for each dimension or flag, with the values that work and those that do not."""
    groups: dict[str, dict[str, list[str]]] = {}
    for trial in sorted(trials[1:], key=lambda trial: [*trial.changes.values()]):
        name, _, value = trial.label.rpartition("=")
        if len(trial.changes) > 1:
            name, value = _TOGETHER, trial.label
        if trial.skipped:
            value += f" ({trial.skipped})"
        groups.setdefault(name, {}).setdefault(_outcome(trial), []).append(value)
    rows = [(start.label, _outcome(start)) for start in trials[:1]]
    for name in sorted(groups, key=lambda name: name == _TOGETHER):
        outcomes = sorted(groups[name].items(), reverse=True)
        rows.append((name, "; ".join(f"{word} at {', '.join(at)}" for word, at in outcomes)))
    return rows


def _outcome(trial: "Trial") -> str:
    return "works" if trial.works else "fails" if trial.fault else "not run"
