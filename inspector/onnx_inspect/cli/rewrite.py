"""`onnx-inspect rewrite`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnx_inspect.cli import output
from onnx_inspect.cli.options import PATH, Opener, json_option, overwrite_option, session_options
from onnx_inspect.files import is_same_file

if TYPE_CHECKING:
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
@click.option(
    "--target",
    "fit_to",
    metavar="cpu|FILE",
    help="After any --passes, fit onnxruntime, or the opset and operators of a JSON file.",
)
@click.option("--recipe", type=PATH, help="Take the steps of a saved recipe instead.")
@click.option("--save-recipe", type=PATH, help="Save the steps that were taken.")
@click.option(
    "--expected",
    type=PATH,
    help="The framework's results for the given inputs. A repair must give them.",
)
@click.option("--reference", type=PATH, help="The float original, for restore-precision.")
@click.option(
    "--rtol",
    type=float,
    help="For to-float16 and restore-precision: the error allowed, as a share of the scale.",
)
@click.option("--atol", type=float, help="The same, as an absolute amount.")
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
    fit_to: str | None,
    recipe: Path | None,
    save_recipe: Path | None,
    expected: Path | None,
    reference: Path | None,
    rtol: float | None,
    atol: float | None,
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
    if only_list and expected:
        raise click.UsageError("--list changes nothing, so it takes no --expected.")
    if passes and recipe:
        raise click.UsageError("Give --passes or --recipe, and not both.")
    if fit_to is not None and recipe:
        raise click.UsageError("Give --target or --recipe, and not both.")
    if fit_to is not None and only_list:
        raise click.UsageError("To list what does not fit a target, use info --target.")
    if fit_to and any(is_same_file(Path(fit_to), file) for file in (target, save_recipe) if file):
        raise click.UsageError(f"{fit_to} is the target, and cannot be written to.")
    if target and any(is_same_file(target, file) for file in (recipe, save_recipe) if file):
        raise click.UsageError(f"{target} cannot be both the recipe and the new model.")
    if reference and any(is_same_file(reference, file) for file in (target, save_recipe) if file):
        raise click.UsageError(f"{reference} is the reference, and cannot be written to.")
    from onnx_inspect.api import rewriting, targets
    from onnx_inspect.present.rewrite import describe_export, describe_matches, describe_passes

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
        options: dict[str, Any] = {"check": not no_check, "expected": expected}
        options |= {"reference": reference, "rtol": rtol, "atol": atol}
        if recipe:
            report = rewriting.replay_recipe(session, recipe, **options)
        else:
            chosen = [] if names is None else names.split(",")
            chosen += [] if fit_to is None else [f"target={fit_to}"]
            report = rewriting.apply_passes(session, chosen or "simplify", **options)
        if save_recipe:
            rewriting.save_recipe(session, save_recipe, overwrite=overwrite)
        if report.failures and not force:
            return report
        return replace(
            report, written=rewriting.export(session, target, force=True, overwrite=may_replace)
        )

    if only_list:
        describe = describe_matches if passes else describe_passes
        return output.answer(lambda: rewriting.list_passes(opened(), names), describe, as_json)
    status = output.answer(work, describe_export, as_json, [target, save_recipe])
    return 0 if status == output.UNCHECKED else status  # The model was asked for, and is written.
