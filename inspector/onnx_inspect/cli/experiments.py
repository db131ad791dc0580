"""The options of `run` that try something: replacing, streaming, float16 and saving."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_inspect.cli.options import PATH, bundled
from onnx_inspect.findings import Report, faults_first
from onnx_inspect.inputs.parsing import parse_inputs
from onnx_inspect.text import counted, listed

if TYPE_CHECKING:
    from onnx_inspect.analysis.chunks import ChunkReport
    from onnx_inspect.analysis.float16 import Float16Risks
    from onnx_inspect.api.diagnosing import RunReport
    from onnx_inspect.api.generation import GenerationReport
    from onnx_inspect.present.blocks import Blocks
    from onnx_inspect.session import Session


_OPTIONS = [
    click.option(
        "--save-all", type=PATH, metavar="FILE.npz", help="Write every tensor of the run."
    ),
    click.option(
        "--save",
        "saves",
        metavar="NAME=FILE",
        multiple=True,
        help="Write one value, as .npy or .npz.",
    ),
    click.option(
        "--replace",
        "replacements",
        metavar="NAME=VALUE",
        multiple=True,
        help="Replace a value by a file or a NumPy expression, in which _ is the value itself.",
    ),
    click.option(
        "--float16", is_flag=True, help="List the tensors that would overflow or vanish in float16."
    ),
    click.option(
        "--runs",
        type=click.IntRange(1),
        default=1,
        metavar="N",
        help="Run N times, carrying the state or cache of each run into the next.",
    ),
    click.option(
        "--chunks",
        type=click.IntRange(1),
        metavar="SIZE",
        help="Test that the sequence, run in chunks of this size, equals the whole.",
    ),
    click.option(
        "--generate",
        type=click.IntRange(1),
        metavar="N",
        help="Add N tokens to --text, each the likeliest, carrying the cache.",
    ),
    click.option(
        "--carry",
        metavar="OUTPUT=INPUT",
        multiple=True,
        help="For --runs, --chunks and --generate. present.* and past_key_values.* pair unasked.",
    ),
]


@dataclass(frozen=True)
class Tried(Report):
    """The report of a run, and what the experiments add to it."""

    run: "RunReport"
    runs: int
    pairs: dict[str, str]
    replaced: tuple[str, ...]
    chunks: "ChunkReport | None"
    float16: "Float16Risks | None"
    saved: dict[str, int]
    generation: "GenerationReport | None"

    def to_json(self) -> dict[str, Any]:
        chunks = self.chunks.to_json() if self.chunks else {}
        added = {
            "runs": {"count": self.runs, "pairs": self.pairs} if self.pairs else None,
            "replaced": list(self.replaced),
            "chunks": {k: v for k, v in chunks.items() if k not in ("format", "findings")},
            "float16": self.float16 and self.float16.to_json(),
            "saved": self.saved,
        }
        first = self.generation or self.run
        return first.to_json() | {key: value for key, value in added.items() if value}


@dataclass(frozen=True)
class Experiments:
    """The options, as click hands them over."""

    save_all: Path | None
    saves: tuple[str, ...]
    replacements: tuple[str, ...]
    float16: bool
    runs: int
    chunks: int | None
    generate: int | None
    carry: tuple[str, ...]

    @property
    def files(self) -> list[tuple[Path, list[str] | None]]:
        """Each file to write, and the values for it; None is all of them."""
        names: dict[Path, list[str]] = {}
        for name, file in parse_inputs(self.saves).items():
            names.setdefault(Path(file).expanduser(), []).append(name)
        return [*names.items(), *([(self.save_all, None)] if self.save_all else [])]

    def around(self, session: "Session", run: Callable[[], "RunReport"], overwrite: bool) -> Tried:
        """Call `run` once for each run that is asked, up to one with a fault."""
        from onnx_inspect.api import diagnosing, experiments, generation, saving

        if self.carry and self.runs == 1 and not self.chunks and not self.generate:
            raise click.UsageError("--carry needs --runs or --chunks, or --generate")
        if self.generate and (self.runs > 1 or self.chunks):
            raise click.UsageError("--generate goes with neither --runs nor --chunks")
        if (self.runs > 1 or self.chunks or self.generate) and diagnosing.has_samples(session):
            raise click.UsageError("--runs, --chunks and --generate take no --data or frames")
        replacements = parse_inputs(self.replacements)
        for file, names in self.files:
            saving.check_values_target(session, file, names, overwrite)
        chosen, pairs = parse_inputs(self.carry), dict[str, str]()
        chunks = self.chunks and experiments.check_chunks(session, self.chunks, pairs=chosen)

        def run_replaced() -> "RunReport":
            for name, new in replacements.items():
                experiments.replace_value(session, name, new)
            return run()

        written = None
        if self.generate:
            written = generation.decode(session, self.generate, chosen, run_replaced)
        for number in range(1, self.runs + 1):
            report = written.run if written else run_replaced()
            if report.faults or number == self.runs:
                break
            pairs = experiments.carry(session, chosen)
        # A run that fails by itself has failed in the test of chunks too.
        if chunks and not report.faults:
            findings = faults_first((*report.findings, *chunks.findings))
            report = replace(report, findings=findings, unchecked=chunks.unchecked)
        saved = {
            str(file): saving.save_values(session, file, names, overwrite=overwrite)
            for file, names in self.files
        }
        risks = experiments.float16_risks(session) if self.float16 else None
        return Tried(
            report.findings,
            report,
            number,
            pairs,
            tuple(replacements),
            chunks or None,
            risks,
            saved,
            written,
            unchecked=report.unchecked,
        )


experiment_options = bundled(_OPTIONS, Experiments, "experiments")


def describe_experiments(tried: Tried) -> "Blocks":
    """The run's own report, and the lines that follow it."""
    from onnx_inspect.present.blocks import Line
    from onnx_inspect.present.experiments import describe_chunks, describe_float16
    from onnx_inspect.present.generation import describe_generation
    from onnx_inspect.present.run import describe_run

    yield from (
        describe_generation(tried.generation) if tried.generation else describe_run(tried.run)
    )
    if tried.replaced:
        yield Line(f"Replaced: {listed(tried.replaced)}")
    if tried.pairs:
        carried = listed((f"{output} into {input}" for output, input in tried.pairs.items()), 2)
        yield Line(f"This is run {tried.runs}, after carrying {carried}")
    if tried.chunks:
        yield from describe_chunks(tried.chunks)
    for file, count in tried.saved.items():
        of = " of the first run" if tried.run.samples else ""
        yield Line(f"Saved {counted(count, 'value')}{of} to {file}")
    if tried.float16:
        yield from describe_float16(tried.float16)
