"""What differs between two models, and has had no effect in any run so far."""

from collections.abc import Callable, Sequence, Set

import numpy as np

from onnx_inspect.analysis.recording import Recording, ancestry
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.graph_view import Constant, attributes_of
from onnx_inspect.analysis.two_models.report import NodeChange
from onnx_inspect.model.graph import Node
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import NODE
from onnx_inspect.ops.traits import COMPARISONS
from onnx_inspect.run.machine import Machine, run_job
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Tensor, Value, is_float, is_integer, is_numbers
from onnx_inspect.text import listed

# Each costs a run. More weights than these are tried all together, and more nodes need only run.
_MOST_TRIED_ALONE = 8
# A longer list of integers is a table, and no list of sizes or axes.
_MOST_SIZES = 8

WeightPair = tuple[Constant, Constant]


class IdleChanges:
    """Nodes that have not run or reached an output, and weights whose other value has moved none.

    Unless the models are `of_one_precision`, a node need only run.
    """

    def __init__(self, diff: ModelDiff, *, of_one_precision: bool) -> None:
        self.nodes = list(diff.changes)
        self._unshown = _few(diff.changes) if of_one_precision else []
        pairs = _with_other_numbers(diff) if of_one_precision else []
        self._weights = [[pair] for pair in pairs] if len(pairs) <= _MOST_TRIED_ALONE else [pairs]

    def __bool__(self) -> bool:
        return bool(self.nodes or self._unshown or self._weights)

    def __str__(self) -> str:
        if self.nodes:
            return f"what differs never ran: {listed(map(_label, self.nodes), 3)}"
        weights = [repr(weight.name) for group in self._weights for weight, _ in group]
        names = weights or map(_label, self._unshown)
        return f"what differs had no effect on an output: {listed(names, 3)}"

    def see(self, first: Recording, second: Recording) -> None:
        self.nodes = [
            change
            for change in self.nodes
            if not _steps(first, change.node_id) and not _steps(second, change.other_id)
        ]
        self._unshown = [change for change in self._unshown if not _shows(change, first, second)]
        self._weights = [group for group in self._weights if not _move_an_output(first, group)]


def _label(change: NodeChange) -> str:
    return f"{change.op} {change.node or change.other}"


def _steps(run: Recording, node_id: int | None) -> Sequence[Step]:
    return () if node_id is None else run.machine.executions.get(node_id, ())


def _few(changes: Sequence[NodeChange]) -> list[NodeChange]:
    """All of them, or else those with a partner, if they can be tried one by one."""
    paired = [change for change in changes if change.change == "changed"]
    return next((list(few) for few in (changes, paired) if len(few) <= _MOST_TRIED_ALONE), [])


def _shows(change: NodeChange, first: Recording, second: Recording) -> bool:
    ours, theirs = _steps(first, change.node_id), _steps(second, change.other_id)
    if ours and theirs and _have_other_tables(ours[0].node, theirs[0].node):
        results = ([cell for step in steps for cell in step.outputs] for steps in (ours, theirs))
        values = (
            (first.machine.store.read(old), second.machine.store.read(new))
            for old, new in zip(*results, strict=False)
        )
        if all(difference(old, new).is_zero for old, new in values):
            return False
    if ours and theirs and _give_only_zeros(first, ours) and _give_only_zeros(second, theirs):
        return False
    return any(steps and _is_heard(run, steps) for run, steps in ((first, ours), (second, theirs)))


def _have_other_tables(old: Node, new: Node) -> bool:
    """Trees and encoders keep their weights in attributes, and a run reads only some of them."""
    if not old.domain == new.domain == "ai.onnx.ml" or old.op != new.op:
        return False
    before, after = attributes_of(old), attributes_of(new)
    return any(before[name] != after[name] for name in before.keys() & after.keys())


def _give_only_zeros(run: Recording, steps: Sequence[Step]) -> bool:
    """Or nothing at all. Many operators agree on that, so other inputs must tell them apart."""
    cells = {cell for step in steps for cell in step.outputs}
    values = map(run.machine.store.read, cells)
    are_blank = (is_numbers(v) and not (v.any() if is_float(v.dtype) else v.size) for v in values)
    return all(are_blank) and _depend_on_inputs(run, cells)


def _is_heard(run: Recording, steps: Sequence[Step]) -> bool:
    """Not if the model hides what these steps make of its data, as a Where or a dead Relu can."""
    outputs = (run.main[name].cell for name in run.job.revision.graph.output_names)
    used = ancestry(outputs).intersection(cell for step in steps for cell in step.outputs)
    floats = {cell for cell in used if cell.dtype is not None and is_float(cell.dtype)}
    if floats != used or not _depend_on_inputs(run, used):
        return True
    node_id, dice = steps[0].node.id, np.random.default_rng(0)

    def disturb(step: Step, name: str, value: Value) -> Callable[[], Value] | None:
        if step.node.id != node_id or not isinstance(value, np.ndarray):
            return None
        other = _disturbed(value, dice) if is_float(value.dtype) else value
        return lambda: other

    return _differs(run, run_job(run.job, "Trying the nodes that differ", on_result=disturb))


def _depend_on_inputs(run: Recording, cells: Set[Cell]) -> bool:
    return any(cell.step is None and cell.name in run.job.inputs for cell in ancestry(cells))


@np.errstate(all="ignore")
def _disturbed(value: Tensor, dice: np.random.Generator) -> Tensor:
    numbers = np.nan_to_num(value.astype(np.float64), posinf=0.0, neginf=0.0)
    noise = dice.standard_normal(value.shape) * np.abs(numbers).max(initial=1.0)
    return np.asarray(numbers + noise).astype(value.dtype)


def _with_other_numbers(diff: ModelDiff) -> list[WeightPair]:
    comparing = (c.node_id for c in diff.changes if c.op in COMPARISONS and c.node_id is not None)
    bounds = {weight.name for node in comparing for weight in diff.weights_of.get(node, ())}
    pairs = []
    for weight, other in diff.weights:
        old, new = weight.stored.array, other.stored.array
        # The sizes [2,-1] and [2,12] rightly have one effect.
        may_be_sizes = is_integer(old.dtype) and old.itemsize > 1 and old.size <= _MOST_SIZES
        if may_be_sizes and weight.name not in bounds:
            continue
        if (old.dtype, old.shape) == (new.dtype, new.shape) and judge(old, new, NODE).differs:
            pairs.append((weight, other))
    return pairs


def _move_an_output(first: Recording, pairs: Sequence[WeightPair]) -> bool:
    """The first model runs with these weights of the second."""
    others = {weight.name: other.stored.array for weight, other in pairs}

    def swap(step: Step, values: list[Value]) -> list[Value]:
        for slot, cell in enumerate(step.inputs):
            other = others.get(cell.name)
            if other is not None and np.shape(other) == cell.shape and other.dtype == cell.dtype:
                values[slot] = other
        return values

    return _differs(first, run_job(first.job, "Trying the weights that differ", on_inputs=swap))


def _differs(run: Recording, trial: Machine) -> bool:
    names = run.job.revision.graph.output_names
    before, after = run.machine.read_all(names), trial.read_all(names)
    return any(not difference(before[name], after.get(name)).is_zero for name in before)
