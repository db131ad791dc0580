"""What a pass finds, and what it has done."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.patch import Patch, after_renamings

# Stands for the rule in what an edit by hand does.
BY_HAND = "edit"


@dataclass(frozen=True, eq=False)
class Match:
    """A place where a pass applies, with its patch, or a near miss, with the reason."""

    rule: str
    subject: Node | Weight
    patch: Patch | None = None
    reason: str | None = None
    is_unneeded: bool = False

    @property
    def label(self) -> str:
        return self.subject.label if isinstance(self.subject, Node) else self.subject.name

    @property
    def before(self) -> tuple[str, ...]:
        """The nodes and constants that go, a line each. A near miss shows its node."""
        if not self.patch:
            return (text_of(self.subject),)
        return (*map(text_of, self.patch.removed_weights), *map(text_of, self.patch.removed))

    @property
    def after(self) -> tuple[str, ...]:
        """The nodes and constants that come, and then the nodes that get other names to read."""
        if not (patch := self.patch):
            return ()
        ports = [f"input {info.name}" for info in patch.inputs]
        ports += [f"output {info.name}" for info in patch.outputs]
        made: list[Node | Weight] = [*patch.added_weights, *patch.added, *patch.rewired]
        made += [after_renamings(renaming.node, [renaming]) for renaming in patch.renamings]
        return (*map(text_of, made), *ports, *(f"{n} is {kind}" for n, kind in patch.types.items()))


@dataclass(frozen=True, eq=False)
class Applied:
    """A match that was applied. It holds no patch, which would keep dropped weights alive.

    `origin` is the id of the node that the match goes back to, in the revision before. For an
    initializer it is that of a reader.
    """

    rule: str
    label: str
    op: str | None = None
    origin: int | None = None

    def __str__(self) -> str:
        return f"{self.rule} at {self.label}"


@dataclass(frozen=True, eq=False)
class Rewritten:
    """`declined` holds the near misses that are left at the end.

    `stand_ins` gives, for a new input or output, the name of the same value in the revision before.
    `right_at` holds sizes of symbolic dimensions at which the results must stay the same.
    `doubts` tells what a repair had to guess. One that `rereads` a number holds the original to be
    wrong at all other sizes.
    """

    revision: Revision
    applied: tuple[Applied, ...] = ()
    declined: tuple[Match, ...] = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    right_at: Mapping[str, int] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    rereads: bool = False


def text_of(part: Node | Weight) -> str:
    """As in "y = Transpose<perm=[1, 0]>(x)" and "w = float32[2] {1.0, 2.0}"."""
    if isinstance(part, Weight):
        return f"{part.name} = {_weight_text(part)}"
    attributes = [
        f"{name}={_weight_text(value) if isinstance(value, Weight) else str(value)[:60]}"
        for name, value in part.attributes.items()
    ]
    attributes += [f"{name}={len(graph.nodes)} nodes" for name, graph in part.subgraphs.items()]
    bracket = f"<{', '.join(attributes)}>" if attributes else ""
    return f"{', '.join(part.outputs)} = {part.op}{bracket}({', '.join(part.inputs)})"


def _weight_text(weight: Weight) -> str:
    values = f" {{{', '.join(map(str, weight.array.flat))}}}" if weight.size <= 8 else ""
    return f"{weight.type}{values}"
