"""The findings of a check against saved values."""

from collections.abc import Sequence

from onnx_inspect.analysis.expected.report import SavedArray
from onnx_inspect.analysis.recording import RecordedValue, ancestry
from onnx_inspect.findings import Finding
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.source_lines import source_of
from onnx_inspect.run.tape import Cell
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.text import counted, listed

_IDLE = ("Constant", "Identity")
# PyTorch's convolutions on a GPU use TF32 by default, and then differ by up to about this.
_TF32 = 0.002
_MATCHED = {
    "name": "by name",
    "order": "as the framework's result",
    "module": "by module path",
    "likeness": "only as the value most like it",
    "shape": "only by its shape",
}


def mismatch(
    differing: Sequence[SavedArray],
    place: RecordedValue,
    cleared: set[Cell],
    arrays: Sequence[SavedArray],
) -> Finding:
    """At the earliest array that differs. The fault lies between it and those that agree."""
    first = differing[0]
    how = ", ".join(filter(None, [_MATCHED[first.matched_by or "name"], first.layout]))
    message = (
        f"'{first.value}' differs from the saved '{first.name}' (matched {how}): "
        f"{first.remark or first.difference}"
    )
    if len(differing) > 1:
        message += f"; so {'does' if len(differing) == 2 else 'do'} "
        message += counted(len(differing) - 1, "later array")
    if not place.step:
        remedy = "give the inputs and the weights that the saved values were computed from"
        return Finding("mismatch", message, causes=(place.name,), advice=remedy)
    cells = sorted(ancestry([place.cell], cleared), key=lambda cell: cell.serial)
    steps = [cell.step for cell in cells if cell.step and cell.step.node.op not in _IDLE]
    suspects = list(dict.fromkeys(step.node.label for step in steps))
    explanation = advice = None
    if len(suspects) == 1 and cleared:
        explanation = "this node or its weights, since what it reads agrees"
    elif len(suspects) > 1:
        since = "after the last saved value that agrees" if cleared else "that lead to it"
        explanation = f"one of the {len(suspects):,} nodes {since}: {listed(suspects, 3)}"
    if len(suspects) > 3:
        advice = "save more of the values between, to narrow it down"
        if any(array.status == "unmatched" for array in arrays):
            advice = f"an unmatched array may differ earlier; {advice}"
    if first.difference and _may_be_tf32(first.difference) and not first.remark:
        advice = f"if the framework computed in TF32 or float16, allow that with --rtol {_TF32}"
    return finding_at(
        place.step.node,
        "mismatch",
        message,
        path=place.step.scope.path,
        causes=tuple(suspects) if len(suspects) <= 3 else (),
        explanation=explanation,
        advice=advice,
        source=source_of(place.step.node),
    )


def _may_be_tf32(found: Difference) -> bool:
    return not found.discrete and found.relative <= _TF32


def warnings(arrays: Sequence[SavedArray], ambiguous: Sequence[str]) -> list[Finding]:
    groups = {
        "matched no value of the model, and went unchecked": [
            array.name for array in arrays if array.status == "unmatched"
        ],
        "came from random operators, and went unchecked": [
            array.name for array in arrays if array.status == "random"
        ],
        "agreed only with the channels moved, which may be a missing Transpose": ambiguous,
    }
    return [
        Finding(
            "suspicious",
            f"{counted(len(names), 'saved array')} {what}: {listed(map(repr, names), 4)}",
            "warning",
        )
        for what, names in groups.items()
        if names
    ]


def unchecked_outputs(names: Sequence[str], has_failed: bool) -> str:
    """An export with a node too many at its end agrees with everything that was saved."""
    if has_failed:
        return "the run failed, so the saved values were checked only as far as it got"
    return (
        f"no saved array was checked against an output ({listed(map(repr, names), 3)}); "
        "save one under its name"
    )
