"""`restore-precision`: the fewest parts of a float original that a coarse model needs back."""

from onnx_inspect.errors import InspectError
from onnx_inspect.model.load import load
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.numerics.policy import LOWER_PRECISION
from onnx_inspect.ops.precision import lower_precision, precisions_of
from onnx_inspect.ops.schema import differs_between
from onnx_inspect.rewrite.precision.aim import RESTORE, Aim, Evidence
from onnx_inspect.rewrite.precision.grafting import grafted
from onnx_inspect.rewrite.precision.outcome import Outcome
from onnx_inspect.rewrite.precision.preparing import prepared
from onnx_inspect.rewrite.precision.ranges import Ranges
from onnx_inspect.rewrite.precision.search import fewest_parts
from onnx_inspect.rewrite.precision.tradeoff import Region, connected, weight_bytes
from onnx_inspect.rewrite.precision.trials import Trials
from onnx_inspect.rewrite.precision.twins import find_twins, is_unchanged
from onnx_inspect.run.execute import NodeFailure
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.text import counted, listed


def restore_precision(model: Revision, aim: Aim, evidence: Evidence, runtime: Runtime) -> Outcome:
    if not aim.reference:
        raise InspectError("it needs the float original: give --reference FLOAT.onnx")
    coarse, precise = prepared(model, "the model"), prepared(load(aim.reference), "the reference")
    _check_related(coarse, precise)
    if (lost := lower_precision(coarse, precise)) is None or lost in precisions_of(precise):
        raise InspectError(
            "the model has no lower precision than the reference; "
            "name the float16 or quantized model first, and its original after --reference"
        )
    default = LOWER_PRECISION[lost]
    trials = Trials(coarse, precise, evidence, default, aim.tolerance, runtime)
    first = next(trials.samples())
    try:
        trials.wanted(first)
    except NodeFailure as failure:
        raise InspectError(f"the reference fails at {failure}") from None
    ranges = Ranges(trials.job(revision, first) for revision in (coarse, precise))
    twins = find_twins(coarse, precise, ranges, evidence.twins(precise, coarse))
    scopes = Scope.of(coarse), Scope.of(precise)
    parts = [
        node
        for node in precise.graph.order
        if not twins.keys().isdisjoint(node.outputs) and not is_unchanged(node, *scopes, twins)
    ]
    found = fewest_parts(
        parts, lambda chosen: grafted(coarse, precise, twins, chosen), trials, ranges.work
    )
    sizes = found.points[0].weight_bytes, found.points[-1].weight_bytes
    if found.parts and (
        len(found.parts) == len(parts) or sizes[0] < weight_bytes(precise) <= sizes[1]
    ):
        raise InspectError(
            "the search found nothing smaller than the reference within the tolerance; outputs "
            f"are off by {found.points[0].error:.2g} of their scale, and --rtol can allow more"
        )
    back = {node.id for node in found.revision.graph.nodes if node.made_by == RESTORE}
    changed = tuple(n for n in precise.graph.order if n.id in back and not n.constant)
    regions = tuple(
        Region(tuple(n.label for n in group), f"{listed((n.op for n in group), 4)} put back")
        for group in connected(precise, changed)
    )
    summary = f"{len(found.parts):,} of {counted(len(parts), 'part')} put back"
    return Outcome(found, trials, changed, regions, summary)


def _check_related(coarse: Revision, precise: Revision) -> None:
    ours, theirs = coarse.graph, precise.graph
    inputs = {i.name for i in ours.required_inputs} ^ {i.name for i in theirs.required_inputs}
    if odd := sorted(inputs | (set(ours.output_names) - set(theirs.output_names))):
        raise InspectError(
            "the reference must have the model's inputs and outputs, and only one of the two has "
            + listed(map(repr, odd), 3)
        )
    for node in theirs.walk():
        own = precise.opsets.get(node.domain, 1)
        wanted = coarse.opsets.get(node.domain, own)
        if not node.constant and differs_between(node, own, wanted):
            raise InspectError(
                f"the reference has the {node.op} of opset {own}, and the model opset {wanted}; "
                f"rewrite the reference with --passes convert-opset={wanted} first"
            )
