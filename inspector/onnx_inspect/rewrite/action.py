"""One step of a history or a recipe: a pass, one match of a pass, or an edit by hand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite import edits, ports
from onnx_inspect.rewrite.address import node_at
from onnx_inspect.rewrite.passes import Pass, find_pass
from onnx_inspect.rewrite.result import Match, Rewritten
from onnx_inspect.rewrite.sweep import apply_one

EDITS: Mapping[str, Callable[..., Rewritten]] = {
    "set-attribute": edits.set_attribute,
    "set-constant": edits.set_constant,
    "rename-node": edits.rename_node,
    "rename-value": edits.rename_value,
    "bypass": edits.bypass,
    "delete": edits.delete,
    "reconnect": edits.reconnect,
    "mark-output": ports.mark_output,
    "cut": ports.cut,
    "fix-dimension": ports.fix_dimension,
    "set-dimension": ports.set_dimension,
}


@dataclass(frozen=True)
class ApplyPass:
    """`name` may carry an argument. With a `node` or an `initializer`, only the match there."""

    name: str
    node: str | None = None
    initializer: str | None = None

    def __str__(self) -> str:
        place = self.node or self.initializer
        return f"{self.name} at {place}" if place else self.name

    def perform(
        self, revision: Revision, passes: Mapping[str, Pass], limit: int | None = None
    ) -> Rewritten:
        found, argument = find_pass(passes, self.name)
        if not self.node and not self.initializer:
            return found.apply(revision, argument, limit)
        node = node_at(revision, self.node) if self.node else None

        def is_chosen(match: Match) -> bool:
            subject = match.subject
            if isinstance(subject, Weight):
                return subject.name == self.initializer
            return node is not None and subject.id == node.id

        result = apply_one(revision, found.rules, is_chosen)
        if not result.applied:
            reason = next((f": {match.reason}" for match in result.declined), "")
            raise InspectError(
                f"{self.name} does not match at {self.node or self.initializer}{reason}"
            )
        return result


@dataclass(frozen=True)
class Edit:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{k}={str(v)[:40]}" for k, v in self.arguments.items())])

    def perform(self, revision: Revision) -> Rewritten:
        return EDITS[self.name](revision, **self.arguments)


Action = ApplyPass | Edit
