"""What shapes cannot settle: numbers that may be a traced size, and patterns that may be chance."""

import math
from collections.abc import Iterator, Mapping

from onnx_inspect.rewrite.rules.repairs.baked.candidates import Candidate
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatNode, Key
from onnx_inspect.rewrite.rules.repairs.baked.search import TieSearch
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import SizePair
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair
from onnx_inspect.tensors.values import Tensor, is_float


def guesses(
    search: TieSearch, ties: Mapping[FlatNode, Candidate], traced: Mapping[SizePair, int]
) -> Iterator[str]:
    """After a walk of `search` with these ties."""
    stored = search.steps.stored
    for step, tie in ties.items():
        weight = stored.get(step.inputs[tie.input])
        if weight and (doubt := _about_pattern(tie, weight.array)):
            yield f"'{step.node.inputs[tie.input]}' was taken for {doubt}"
    summed: dict[Key, list[int]] = {}
    for step, operands in search.operands.items():
        node, (data, other, *_) = step.node, (*operands, None, None)
        sizes = {i: traced[s] for i, s in enumerate(data.shape if data else ()) if s in traced}
        if node.op == "ReduceSum":
            summed[step.outputs[0]] = [size for size in sizes.values() if size > 1]
        if not data or not other or not (number := _sole_number(other)):
            continue
        if node.op in ("Div", "Mul"):
            if any(_stands_for(number, size) for size in summed.get(step.inputs[0], ())):
                yield f"{node.label} still scales a sum by {number:g}, which may be a traced size"
        elif node.op in ("Gather", "Slice") and sizes:
            axes = (*operands, None, None)[3]
            axis = _sole_number(axes) if axes else node.attributes.get("axis", 0)
            if axis is not None and sizes.get(int(axis) % len(data.shape)) == number + 1:
                yield f"{node.label} still reads position {number}, the last at the traced size"


def _sole_number(known: TensorPair) -> float | None:
    values = {*known.elements[0], *known.elements[1]} if known.elements else set()
    return values.pop() if len(values) == 1 else None


def _stands_for(number: float, size: int) -> bool:
    """As in a mean, or in a sum that is scaled to unit variance."""
    return any(math.isclose(number, size**power, rel_tol=1e-3) for power in (1, -1, 0.5, -0.5))


def _about_pattern(tie: Candidate, values: Tensor) -> str | None:
    if not tie.pattern:
        return None
    core = tie.pattern.core(values)
    if tie.pattern.kind == "triangle":
        return f"a causal mask, but a sliding window of {len(core)} or more looks the same"
    if tie.pattern.kind == "count" and len(core) == 2:
        return "positions, on the evidence of only 0 and 1"
    sizes = [values.shape[axis] for axis, _ in tie.ties if values.shape[axis] > 1]
    if not core.ndim and is_float(core.dtype) and any(_stands_for(float(core), n) for n in sizes):
        return f"a fill of {float(core):g} at any size, but that may come from the traced size"
    return None
