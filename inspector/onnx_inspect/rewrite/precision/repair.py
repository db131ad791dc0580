"""Taking a repair of precision as a step, which its own measurements check."""

from collections.abc import Iterator

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import in_brief
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.check.verdict import Check, SampleVerdict
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.rewrite.precision.aim import RESTORE, TO_FLOAT16, Aim, Evidence
from onnx_inspect.rewrite.precision.outcome import Outcome
from onnx_inspect.rewrite.precision.restore import restore_precision
from onnx_inspect.rewrite.precision.to_float16 import to_float16
from onnx_inspect.rewrite.precision.tradeoff import Tradeoff, weight_bytes
from onnx_inspect.run.execute import NodeFailure
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.text import counted, listed

_REPAIRS = {TO_FLOAT16: to_float16, RESTORE: restore_precision}


def repair(name: str, model: Revision, aim: Aim, evidence: Evidence) -> tuple[Rewritten, Check]:
    """A model that cannot be brought within the tolerance is refused."""
    try:
        with Runtime() as runtime:
            outcome = _REPAIRS[name](model, aim, evidence, runtime)
        _refuse_unproved(outcome)
    except NodeFailure as failure:
        raise InspectError(
            f"{name} needs a model that runs, and this one fails at {failure}"
        ) from None
    except InspectError as refusal:
        raise InspectError(f"{name}: {refusal}") from None
    found, doubts = outcome.found, (*outcome.doubts, *_doubts(outcome, evidence))
    trials = tuple(
        SampleVerdict(str(score.trial), "within rounding", f"off by {score.error:.2g} of the scale")
        for score in found.scores
    )
    samples = counted(sum(1 for _ in outcome.trials.samples()), "set of inputs", "sets of inputs")
    check = Check(
        "within rounding",
        f"{outcome.summary}; off by at most {found.points[-1].error:.2%} on {samples}",
        trials,
        remaining=check_validity(found.revision),
        doubts=doubts,
        tradeoff=Tradeoff(weight_bytes(model), outcome.regions, found.points),
    )
    applied = tuple(Applied(name, node.label, node.op) for node in outcome.changed)
    return Rewritten(found.revision if applied else model, applied), check


def _refuse_unproved(outcome: Outcome) -> None:
    if all(score.is_blank for score in outcome.found.scores):
        raise InspectError("the outputs are empty or all NaN on these inputs; give others")
    for finding in check_validity(outcome.found.revision):
        if finding.is_fault:
            raise InspectError(f"the model would become invalid at {in_brief(finding)}")


def _doubts(outcome: Outcome, evidence: Evidence) -> Iterator[str]:
    if generated := next(outcome.trials.samples()).feed.generated:
        yield (
            f"the outputs were measured only with generated values of "
            f"{listed(map(repr, generated), 3)}; give real ones with --data or --inputs"
        )
    yield from (finding.message for finding in evidence.data.findings)
    if refusal := outcome.trials.runtime_refusal:
        yield f"onnxruntime could not confirm the result, since it fails on the original: {refusal}"
