"""Setting the outputs of two runs against each other."""

from collections.abc import Mapping
from dataclasses import replace

from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import LOWER_PRECISION, REWRITE
from onnx_inspect.rewrite.check.runs import Run
from onnx_inspect.rewrite.check.verdict import Verdict
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.tensors.difference import difference

# Most differences are settled by the first, so the others are seldom made.
_NOISE_FLOORS = 3
# Near a pole one element decides, and a few floors can leave its operand unmoved by chance.
_POLICY = replace(REWRITE, allows_sensitive=True)
# Inner values have no noise runs, so only a gross change counts.
_GROSS = replace(LOWER_PRECISION["integers"], scale="tensor", by_channel=False)


def compare_runs(old: Run, new: Run, names: Mapping[str, str]) -> tuple[Verdict, str]:
    """The verdict and its detail. `names` gives the old name of each output that is compared."""
    noise = NoiseRuns(
        old.job, {was: old.outputs[was] for was in names.values()}, floors=_NOISE_FLOORS
    )
    redrawn = _redrawn(old, new)
    judged, is_redrawn = {}, False
    for now, was in names.items():
        if now in redrawn and not difference(old.outputs[was], new.outputs[now]).is_zero:
            is_redrawn = True
        else:
            judged[was] = judge(old.outputs[was], new.outputs[now], _POLICY, noise.of(was))
    worst = max(
        judged, key=lambda n: (judged[n].differs, judged[n].difference.relative), default=""
    )
    statuses = {found.status for found in judged.values()}
    if "different" in statuses:
        return "different", f"'{worst}' changes: {judged[worst]}"
    if is_redrawn:
        return "unchecked", "a random operator has moved, and draws other values"
    if "rounding" in statuses:
        share = judged[worst].difference.relative
        return "within rounding", f"'{worst}' moves by {share:.1g} of its scale"
    if "equal" in statuses:
        return "equal", ""
    return "unchecked", "the outputs are empty or all NaN" if names else "no output is shared"


def changed_values(old: Run, new: Run) -> set[str]:
    """The watched values that are no longer what they were, whatever became of the outputs."""
    if old.draws.keys() != new.draws.keys():
        return set()
    shared = old.glimpses.keys() & new.glimpses.keys()
    return {n for n in shared if judge(old.glimpses[n], new.glimpses[n], _GROSS).differs}


def _redrawn(old: Run, new: Run) -> set[str]:
    """The values that depend on a random operator which the old model did not have there."""
    sources = {node for draw, node in new.draws.items() if draw not in old.draws}
    return {name for node in new.job.revision.graph.downstream(sources) for name in node.outputs}
