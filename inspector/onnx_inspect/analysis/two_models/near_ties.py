"""Outputs of a lower-precision copy that differ only because two answers nearly tie."""

import numpy as np

from onnx_inspect.analysis.changed_answers import ChangedAnswers, Changes
from onnx_inspect.inputs.answers.reader import ScoreForm
from onnx_inspect.numerics.answers import Scores
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import BOX_DRIFT, CONFIDENT_BOX, Policy
from onnx_inspect.tensors.values import Tensor, Value, Values, is_float


def tipped(changes: Changes, reference: Values, other: Values, policy: Policy) -> set[str]:
    """The names of those outputs, among the reference's."""
    names: set[str] = set()
    for change in changes.values():
        form = change.form
        if change.shift.confident:
            continue
        if not isinstance(form, ScoreForm):
            if form.scoring == "best" and _are_the_same_boxes(change):
                names.update(form.outputs)
        elif (before := form.read(reference)) and (after := form.read(other)):
            flipped = before.top != after.top
            names.update(n for n in reference if _follows(reference[n], other[n], flipped))
            if form.kind == "probabilities" and _logits_agree(before, after, policy):
                names.add(form.name)
    return names


def _are_the_same_boxes(change: ChangedAnswers) -> bool:
    """A list sorted by score may have another order, and a faint box more or less."""
    found = change.shift
    faint = CONFIDENT_BOX * (found.changed + found.added)
    return found.count > found.changed and found.moved <= BOX_DRIFT * found.count + faint


def _follows(before: Value, after: Value, flipped: Tensor) -> bool:
    """Whether these are labels that change just where the top answer does."""
    if not isinstance(before, np.ndarray) or not isinstance(after, np.ndarray):
        return False
    is_labels = not is_float(before.dtype) and before.shape == after.shape
    return is_labels and np.array_equal((before != after).reshape(-1), flipped)


def _logits_agree(before: Scores, after: Scores, policy: Policy) -> bool:
    """A softmax is steepest at a tie, where it magnifies what is only rounding of its logits."""
    if not ((before.rows > 0).all() and (after.rows > 0).all()):
        return False
    first, second = (
        log - log.mean(-1, keepdims=True) for log in map(np.log, (before.rows, after.rows))
    )
    return not judge(first, second, policy, same_type=False).differs
