"""Where a run stops."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from onnx_inspect.run.store import Store
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.expression import evaluate


@dataclass(frozen=True, kw_only=True)
class Breakpoint:
    """Stops where all that it gives holds: before the node or, to judge its outputs, after it.

    `node` is a name as reports give it, and `pattern` a wildcard such as "/encoder/*". `condition`
    is a NumPy expression over the node's outputs, by their names or as `y` for the first; it holds
    if any element is true. `non_finite` is the birth of a NaN or an infinity, a harmless one too.
    `node_id` picks one node where names repeat, and follows it through rewrites.
    """

    node: str | None = None
    op: str | None = None
    pattern: str | None = None
    iteration: int | None = None
    condition: str | None = None
    non_finite: bool = False
    node_id: int | None = None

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
        # An iteration alone stops once, at its first node.
        if self.node_id is None and not (self.node or self.op or self.pattern):
            return self._selects(step) and (self.iteration is None or step.index == 0)
        return self._selects(step)

    def stops_after(self, step: Step, store: Store) -> bool:
        if not (self.condition or self.non_finite) or not step.outputs or not self._selects(step):
            return False
        if self.non_finite and not any(f.kind == "non-finite" for f in step.findings):
            return False
        if not self.condition:
            return True
        cells = {"y": step.outputs[0], **dict(zip(step.node.outputs, step.outputs, strict=True))}
        return bool(np.any(evaluate(self.condition, cells, lambda name: store.read(cells[name]))))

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


def _iteration(step: Step) -> int | None:
    """Of the innermost loop around the node."""
    counts = (frame.iteration for frame in reversed(step.scope.stack()))
    return next((count for count in counts if count is not None), None)
