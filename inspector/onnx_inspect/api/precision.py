"""What the repairs of precision need from a session and from its user."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from onnx_inspect.analysis.changed_answers import changed_answers
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.findings import Finding
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.ops.precision import precisions_of
from onnx_inspect.rewrite.action import Action, ApplyPass
from onnx_inspect.rewrite.precision.aim import MEASURED, RESTORE, TO_FLOAT16, Evidence
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.shell import command
from onnx_inspect.tensors.values import Values


def is_measured(name: str) -> bool:
    """Whether the pass takes a tolerance."""
    return name in MEASURED


def takes_reference(name: str) -> bool:
    return name == RESTORE


def repair_of(finding: Finding) -> str | None:
    """For a front that can ask for the original, which a `fix` that scripts apply would lack."""
    return finding.fix or (RESTORE if finding.code == "past float16" else None)


def aimed(
    actions: Sequence[Action], reference: PathLike | None, rtol: float | None, atol: float | None
) -> list[Action]:
    """The steps, with these options in those that take them."""
    tolerance = Tolerance(rtol, atol)
    names = {action.name for action in actions}
    if reference is not None and RESTORE not in names:
        raise InspectError(f"only the pass {RESTORE} takes a reference")
    if tolerance.is_given and not names & {RESTORE, TO_FLOAT16}:
        raise InspectError(f"only the passes {TO_FLOAT16} and {RESTORE} take a tolerance")

    def with_options(action: Action) -> Action:
        if not isinstance(action, ApplyPass) or not (aim := action.aim):
            return action
        if tolerance.is_given:
            aim = replace(aim, tolerance=tolerance)
        if reference is not None and action.name == RESTORE:
            aim = replace(aim, reference=Path(reference))
        return replace(action, aim=aim)

    return list(map(with_options, actions))


def evidence_of(session: Session) -> Evidence:
    reader = session.answer_reader

    def confident_change(job: Job, wanted: Values, got: Values) -> str | None:
        changes = changed_answers(reader, job, wanted, got).items()
        texts = (change.confident_text(name) for name, change in changes if change.shift.confident)
        return next((f"it changes {text}" for text in texts), None)

    return Evidence(session.runs, session.feed_of, session.options, _twins, confident_change)


def with_repairs(report: ModelsReport, first: Revision, second: Revision) -> ModelsReport:
    """Each loss of precision names its repair. A `fix` is one that applies to the first model."""
    if not report.precision:
        return report
    fix: str | None
    advice = "accept the loss with --rtol"
    if report.precision in precisions_of(first):
        fix = f"{RESTORE}={second.source}" if second.source else RESTORE
        advice = f"apply the fix with these inputs, or {advice}"
    else:
        fix = TO_FLOAT16 if report.precision == "float16" else None
        coarse, precise = second.source or "MODEL", first.source or "FLOAT.onnx"
        words = command(coarse, "--passes", RESTORE, "--reference", precise)
        advice = f"run onnx-inspect rewrite {words} -o OUT with these inputs, or {advice}"

    def advised(finding: Finding) -> Finding:
        if finding.code not in ("changed answers", "lost precision"):
            return finding
        return replace(finding, advice="; ".join(filter(None, (finding.advice, advice))), fix=fix)

    return replace(report, findings=tuple(map(advised, report.findings)))


def _twins(first: Revision, second: Revision) -> Mapping[str, str]:
    return ModelDiff(first, second, {name: name for name in second.graph.input_names}).twins
