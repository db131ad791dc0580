"""A run, and the sweep around it."""

from collections.abc import Sequence

from onnx_inspect.api.diagnosing import RunReport, Trial
from onnx_inspect.present.answers import describe_answers, describe_samples
from onnx_inspect.present.blocks import (
    Blocks,
    Findings,
    Heading,
    Row,
    Style,
    Table,
    table,
    verdict,
)
from onnx_inspect.text import counted

_MOST_ROWS = 6
_TOGETHER = "several at once"


def describe_run(report: RunReport) -> Blocks:

    others = f", and {counted(len(report.trials) - 1, 'variation')}" if report.trials else ""
    yield verdict(report, f"ran {_extent(report)}{others}")
    yield Findings(report.findings)
    if (samples := report.samples) and samples.faulty:
        yield Heading(f"Faults in {samples.faulty:,} of {counted(samples.count, 'sample')}")
        rows = [Row((record.label,), subject=record) for record in samples.first_faulty]
        yield table(rows, most=_MOST_ROWS)
    if report.trials:
        yield Heading("Sweep")
        yield Table(
            list(map(_trial_row, report.trials)),
            brief=_by_dimension(report.trials),
            is_summed_up=True,
        )
    for title, kinds, said in (
        ("Inputs", report.inputs, report.notes),
        ("Outputs", report.outputs, {}),
    ):
        rows = [Row((name, kind, said.get(name, "")), subject=name) for name, kind in kinds.items()]
        if len(rows) > _MOST_ROWS:  # Nothing that was guessed may hide behind what was given.
            rows.sort(key=lambda row: not row.cells[2])
        if rows:
            yield Heading(title + " of the first run" * bool(report.samples))
            yield table(rows, most=_MOST_ROWS)
    if len(report.sample_answers) > 1:
        yield from describe_samples(report.sample_answers)
    else:
        yield from describe_answers(report.answers)


def _extent(report: RunReport) -> str:
    if not (samples := report.samples):
        return counted(report.steps, "step")
    frames = f" in {counted(samples.frames, 'frame')}" if samples.frames else ""
    return counted(samples.count, "sample") + frames


def _trial_row(trial: Trial) -> Row:
    why = trial.fault.title if trial.fault else trial.skipped or ""
    style: Style = "good" if trial.works else "fault" if trial.fault else ""
    return Row((_outcome(trial), trial.label, why), style, trial)


def _by_dimension(trials: Sequence[Trial]) -> list[Row]:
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
    return list(map(Row, rows))


def _outcome(trial: Trial) -> str:
    return "works" if trial.works else "fails" if trial.fault else "not run"
