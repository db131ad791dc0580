"""`onnx-inspect rewrite`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_inspect.cli import output
from onnx_inspect.cli.options import PATH, Opener, json_option, overwrite_option, session_options
from onnx_inspect.files import is_same_file
from onnx_inspect.text import counted, listed

if TYPE_CHECKING:
    from onnx_inspect.rewrite.history import Entry
    from onnx_inspect.rewrite.pass_list import PassList
    from onnx_inspect.rewrite.steps import RewriteReport
    from onnx_inspect.session import Session


@click.command("rewrite")
@click.option("-o", "--output", "target", type=PATH, help="Where to write the new model.")
@click.option(
    "--passes",
    metavar="A,B",
    multiple=True,
    help="Passes to apply in turn, such as sort-nodes,convert-opset=17. Default: simplify.",
)
@click.option("--recipe", type=PATH, help="Take the steps of a saved recipe instead.")
@click.option("--save-recipe", type=PATH, help="Save the steps that were taken.")
@click.option("--rules", type=PATH, multiple=True, help="A Python file with your own passes.")
@click.option(
    "--list", "only_list", is_flag=True, help="List the passes or, with --passes, their matches."
)
@click.option("--no-check", is_flag=True, help="Do not run the models to compare their results.")
@click.option("--force", is_flag=True, help="Write the model even if a step fails its check.")
@overwrite_option
@json_option
@session_options
def command(
    opener: Opener,
    target: Path | None,
    passes: tuple[str, ...],
    recipe: Path | None,
    save_recipe: Path | None,
    rules: tuple[Path, ...],
    only_list: bool,
    no_check: bool,
    force: bool,
    overwrite: bool,
    as_json: bool,
) -> int:
    """Apply passes, check that the results stay the same, and export."""
    if not only_list and not target:
        raise click.UsageError("Say where to write the model with -o OUT, or use --list.")
    if passes and recipe:
        raise click.UsageError("Give --passes or --recipe, and not both.")
    if target and any(is_same_file(target, file) for file in (recipe, save_recipe) if file):
        raise click.UsageError(f"{target} cannot be both the recipe and the new model.")
    from onnx_inspect.api import rewriting, targets

    names = ",".join(passes) if passes else None

    def opened() -> "Session":
        session = opener()
        rewriting.add_passes(session, *rules)
        return session

    def work() -> "RewriteReport":
        assert target
        session = opened()
        # To name the source after -o is to ask for it to be replaced.
        source = session.revision.source
        may_replace = overwrite or bool(source and is_same_file(target, source))
        rewriting.check_export(session, target, overwrite=may_replace)
        if save_recipe:
            targets.check_target(session, save_recipe, targets.RECIPE, overwrite)
        if recipe:
            report = rewriting.replay_recipe(session, recipe, check=not no_check)
        else:
            chosen = "simplify" if names is None else names
            report = rewriting.apply_passes(session, chosen, check=not no_check)
        if save_recipe:
            rewriting.save_recipe(session, save_recipe, overwrite=overwrite)
        if report.failures and not force:
            return report
        return replace(
            report, written=rewriting.export(session, target, force=True, overwrite=may_replace)
        )

    if only_list:
        describe = _describe_matches if passes else _describe_passes
        return output.answer(lambda: rewriting.list_passes(opened(), names), describe, as_json)
    return output.answer(work, _describe, as_json, [target, save_recipe])


def _describe(report: "RewriteReport") -> output.Blocks:
    from onnx_inspect.model.save import note_on_leftovers

    change = f"{report.start.nodes:,} to {counted(report.end.nodes, 'node')}"
    is_changed = any(step.applied for step in report.steps)
    yield output.verdict(report, change if is_changed else "nothing matched")
    for step in report.steps:
        yield from _describe_step(step)
    if report.written:
        yield output.line(f"Wrote {listed(report.written)}")
        yield from output.notes(filter(None, [note_on_leftovers(report.written)]))
    else:
        yield output.line("Nothing was written; --force writes the model all the same.")
    yield from output.findings(report.findings)


def _describe_step(step: "Entry") -> output.Blocks:
    if not step.check:
        yield output.line(f"{step.title}: no match")
        return
    matches = counted(len(step.applied), "match", "matches")
    yield output.line(f"{step.title}: {matches}; {step.check.verdict} ({step.check.summary})")
    if len(step.counts) > 1:
        counts = (f"{name} {count:,}" for name, count in step.counts.items())
        yield output.line(f"  {listed(counts, 12)}", "dim")


def _describe_matches(report: "PassList") -> output.Blocks:
    total = sum(info.count or 0 for info in report.passes)
    yield output.verdict(report, counted(total, "match", "matches"))
    for info in report.passes:
        for match in info.matches:
            yield output.line(f"{match.rule} at {match.label}")
            yield from (output.line(f"  - {text}", "red") for text in match.before)
            yield from (output.line(f"  + {text}", "green") for text in match.after)
        for miss in info.near_misses:
            yield output.line(f"{miss.rule} declined {miss.label}: {miss.reason}", "dim")


def _describe_passes(report: "PassList") -> output.Blocks:
    matching = sum(bool(info.count) for info in report.passes if info.name != "simplify")
    yield output.verdict(report, f"{counted(matching, 'pass matches', 'passes match')}")
    rows = (
        (
            "  " * info.in_simplify + info.name + (f"={info.argument}" if info.argument else ""),
            "" if info.count is None else f"{info.count:,}",
            f"{len(info.near_misses):,}" if info.near_misses else "",
            info.summary,
        )
        for info in report.passes
    )
    yield output.table(rows, ("pass", "matches", "declined", "what it does"))
