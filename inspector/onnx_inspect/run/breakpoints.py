"""Where a run stops."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.expression import Expression
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True, kw_only=True)
class Breakpoint:
    """Stops where all that it gives holds: before the node or, to judge its outputs, after it.

    `node` is a name as reports give it, and `pattern` a wildcard such as "/encoder/*". `condition`
    is a NumPy expression over named values, or `y` for the node's first output; it holds if any
    element is true. `non_finite` is the first appearance of a NaN or an infinity, even harmless.
    `node_id` picks one node where names repeat, and follows it through rewrites.
    """

    node: str | None = None
    op: str | None = None
    pattern: str | None = None
    iteration: int | None = None
    condition: str | None = None
    non_finite: bool = False
    node_id: int | None = None

    def __post_init__(self) -> None:
        self._expression  # noqa: B018  # A typo is refused here, not in the middle of a run.

    def __str__(self) -> str:
        parts = [
            self.node,
            self.op and f"op {self.op}",
            self.pattern and f"name {self.pattern}",
            self.iteration is not None and f"iteration {self.iteration}",
            self.condition and f"if {self.condition}",
            self.non_finite and "NaN or infinity",
        ]
        return ", ".join(part for part in parts if part) or "every node"

    def stops_before(self, step: Step) -> bool:
        if self.condition or self.non_finite or step.is_return:
            return False
        if self.iteration is not None and not self._picks_nodes:
            return step.index == 0 and step.frame.iteration == self.iteration
        return self._selects(step)

    def stops_after(self, step: Step, machine: Machine) -> bool:
        if not (self.condition or self.non_finite) or not step.outputs or not self._selects(step):
            return False
        if self.non_finite and not any(f.kind == "non-finite" for f in step.findings):
            return False
        return not self._expression or self._holds(self._expression, step, machine)

    @cached_property
    def _expression(self) -> Expression | None:
        return Expression(self.condition) if self.condition else None

    @property
    def _picks_nodes(self) -> bool:
        return self.node_id is not None or bool(self.node or self.op or self.pattern)

    def _holds(self, condition: Expression, step: Step, machine: Machine) -> bool:
        """Without a node to pick, a condition is judged where one of its values is made."""
        graphs, names = list(machine.job.revision.graphs()), condition.names
        values = {name for name in names - {"y"} if any(name in g.defined for g in graphs)}
        is_elsewhere = values and "y" not in names and values.isdisjoint(step.node.outputs)
        if is_elsewhere and not self._picks_nodes:
            return False
        cells = {name: cell for name in values if (cell := machine.lookup(step.scope, name))}
        if len(cells) < len(values):
            return False
        cells["y"] = step.outputs[0]

        def read(name: str) -> Value:
            if name not in cells:
                raise InspectError(f"no value is called '{name}'")
            return machine.store.read(cells[name])

        try:
            return bool(np.any(condition.evaluate(cells, read)))
        except InspectError as error:
            is_broad = "y" in names and self.node is None and self.node_id is None
            if is_broad and _is_unfit(read("y"), error.__cause__):
                return False
            raise

    def _selects(self, step: Step) -> bool:
        node = step.node
        if self.node_id is not None:
            is_named = node.id == self.node_id
        else:
            is_named = self.node in (None, node.label)
        return (
            is_named
            and self.op in (None, node.op)
            and (self.pattern is None or fnmatchcase(node.label, self.pattern))
            and (self.iteration is None or self.iteration == _iteration(step))
        )


def _is_unfit(y: Value, cause: BaseException | None) -> bool:
    """Whether a condition for many nodes failed through this one's kind of output, not a typo."""
    if cause is None or isinstance(cause, NameError):
        return False
    has_numbers = isinstance(y, np.ndarray) and y.size and y.dtype.kind not in "Ob"
    return not has_numbers or isinstance(cause, IndexError)


def _iteration(step: Step) -> int | None:
    """Of the innermost loop around the node."""
    counts = (frame.iteration for frame in reversed(step.scope.stack()))
    return next((count for count in counts if count is not None), None)
