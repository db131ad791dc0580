"""Which saved arrays are the framework's results, and so must be the model's outputs."""

import re
from collections.abc import Collection, Sequence

from onnx_inspect.analysis.recording import RecordedValue, Recording

# As the hook in the docs names what the whole model returns, and as `np.savez` names any array.
_RETURNED = re.compile(r"\(model\)(?:\[([^\]]*)\])*")
_UNNAMED = re.compile(r"arr_(\d+)")
# As scikit-learn's methods and people name a result.
_RESULT = re.compile(
    r"(predict(_log)?(_proba)?|transform|decision_function|pred(iction)?|y(_pred)?|out(put)?|result)"
    r"s?_?\d*"
)


def is_called_a_result(name: str) -> bool:
    return bool(_RESULT.fullmatch(name))


def is_returned(name: str) -> bool:
    return bool(_RETURNED.fullmatch(name))


def outputs_by_array(saved: Collection[str], outputs: Sequence[str]) -> dict[str, str]:
    """A key that names an output stands for it. Else they pair in order, if they are as many."""
    keys = {name: match[1] for name in saved if (match := _RETURNED.fullmatch(name))}
    named = {name: key for name, key in keys.items() if key in outputs}
    if len(set(named.values())) < len(named):
        named = {}
    rest = [name for name in keys if name not in named]
    if not keys:
        numbers = {name: int(match[1]) for name in saved if (match := _UNNAMED.fullmatch(name))}
        rest = sorted(numbers, key=numbers.__getitem__)
    left = [name for name in outputs if name not in saved and name not in named.values()]
    return named | (dict(zip(rest, left, strict=True)) if len(rest) == len(left) else {})


def before_zipmap(run: Recording, place: RecordedValue) -> RecordedValue:
    """ZipMap only puts labels on the array that `predict_proba` gives."""
    step = place.cell.step
    while step and step.node.op == "Identity":
        step = step.inputs[0].step
    if not step or step.node.op != "ZipMap":
        return place
    return run.main.get(step.node.inputs[0], place)
