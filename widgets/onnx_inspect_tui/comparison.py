"""A comparison as the screen shows it, whatever the other side is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx_inspect.api.diagnosing import Record
from onnx_inspect.findings import Finding, Nesting
from onnx_inspect.present.blocks import Block
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import Value
from onnx_inspect_tui.graph.index import GraphIndex

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class NodeDifference:
    """How far apart the sides are at one node, relative to the scale of its result."""

    relative: float | None
    is_fault: bool = False
    word: str = ""  # Stands in for a figure that would mislead.
    facts: Facts = ()
    path: tuple[Nesting, ...] = ()  # In a body, the execution that was compared.

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_fault, 0 if self.word else self.relative or 0

    @property
    def figure(self) -> str:
        return "✗" * self.is_fault + (
            self.word or (f"{self.relative:.1e}" if self.relative else "0")
        )

    @property
    def style(self) -> str:
        return "fault" if self.is_fault else "muted"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`differences` is by node id, in running order. `theirs` reads a name at a node.

    So does `ours`, where the comparison may have had other inputs than the debugger's run.
    """

    other: str
    measure: str
    findings: tuple[Finding, ...]
    blocks: Sequence[Block]
    differences: Mapping[int, NodeDifference]
    theirs: Callable[[str, int], Value]
    ours: Callable[[str, int], Value] | None = None
    worst: Record | None = None  # Of many samples.


OtherSide = Callable[[Session, GraphIndex], Comparison]
