"""The revisions of a session, with undo and redo. They share all that they have in common."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from onnx_inspect.errors import InspectError
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.check.verdict import Check
from onnx_inspect.rewrite.engine.result import Applied, Match
from onnx_inspect.rewrite.engine.rule import Rule

if TYPE_CHECKING:  # A run need not wait for the passes to load.
    from onnx_inspect.rewrite.action import Action


@dataclass(frozen=True, eq=False)
class Entry:
    """A revision, and the step that led to it. The first entry has no action and no check."""

    revision: Revision
    action: "Action | None" = None
    applied: tuple[Applied, ...] = ()
    declined: tuple[Match, ...] = ()
    check: Check | None = None
    has_failed: bool = False

    @property
    def title(self) -> str:
        return str(self.action or "original")

    @property
    def nodes(self) -> int:
        """Without Constants, and with those of subgraphs and functions."""
        return sum(node.op != "Constant" for node in self.revision.nodes())

    @property
    def counts(self) -> dict[str, int]:
        """How many matches of each pass were applied, the busiest first."""
        return dict(Counter(match.rule for match in self.applied).most_common())

    @property
    def readings(self) -> dict[str, str]:
        """How a repair read each number that shapes could not settle."""
        return dict(self.action.readings) if self.action else {}

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.title,
            "applied": self.counts,
            "declined": [
                {"pass": miss.rule, "node": miss.label, "reason": miss.reason}
                for miss in self.declined
            ],
            "readings": self.readings,
            "nodes": self.nodes,
            "check": self.check and self.check.to_json(),
        }


class History:
    """`rules` are the user's own. A new entry takes the place of all that could be redone."""

    def __init__(self, original: Revision, rules: tuple[Rule, ...] = ()) -> None:
        self.entries: tuple[Entry, ...] = (Entry(original),)
        self.position = 0
        self.rules = rules
        self.exported = original

    @property
    def original(self) -> Revision:
        return self.entries[0].revision

    @property
    def current(self) -> Revision:
        return self.entries[self.position].revision

    @property
    def done(self) -> tuple[Entry, ...]:
        """The steps that lead to the current revision."""
        return self.entries[1 : self.position + 1]

    def add(self, entry: Entry) -> None:
        self.entries = (*self.entries[: self.position + 1], entry)
        self.position += 1

    def jump(self, position: int) -> Entry:
        if not 0 <= position < len(self.entries):
            raise InspectError(
                f"the revisions are 0 to {len(self.entries) - 1}, and not {position}"
            )
        self.position = position
        return self.entries[position]

    def undo(self) -> Entry:
        if not self.position:
            raise InspectError("there is nothing to undo")
        return self.jump(self.position - 1)

    def redo(self) -> Entry:
        if self.position + 1 == len(self.entries):
            raise InspectError("there is nothing to redo")
        return self.jump(self.position + 1)
