"""What the engine's thread hands to the screen after each piece of work."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx_inspect.api.rewriting import has_unexported_changes
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.rewrite.history import Entry
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect.run.debugger import Stop
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Cell, Engine, Step
from onnx_inspect.session import Session
from onnx_inspect_tui.wording import brief, short_type


class Execution(NamedTuple):
    number: int
    engine: Engine
    seconds: float
    result: str


@dataclass(frozen=True)
class Level:
    """A body that the run is in, since the step numbered `since`."""

    caller: Node
    name: str
    graph: Graph
    iteration: int | None
    since: int


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`executions` is shared with later snapshots, which only add to it past this cursor."""

    job: Job
    feed: Feed
    stop: Stop
    cursor: int
    progress: tuple[int, int]
    upcoming: Node | None
    stack: tuple[Level, ...]
    findings: tuple[Finding, ...]
    breakpoints: tuple[Breakpoint, ...]
    replaced: tuple[str, ...]
    executions: Mapping[int, Sequence[Execution]]
    history: tuple[Entry, ...]
    position: int
    is_unexported: bool

    def execution(self, node: Node, graph: Graph) -> Execution | None:
        """The node's latest, unless that was in an earlier turn of the body that is running."""
        executions = self.executions.get(node.id, ())
        count = bisect_left(executions, self.cursor, key=lambda execution: execution.number)
        since = max((at.since for at in self.stack if at.graph.proto is graph.proto), default=0)
        return executions[count - 1] if count and executions[count - 1].number >= since else None


class Photographer:
    """Takes snapshots, each at a cost that grows only with the steps since the last."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._executions: dict[int, list[Execution]] = {}
        self._newest: Step | None = None

    def take(self) -> Snapshot:
        debugger = self._session.debugger
        self._catch_up(debugger.tape)
        stack = tuple(
            Level(f.caller.node, f.name, f.graph, f.iteration, f.opened_by.number)
            for f in debugger.frame.stack()
            if f.caller and f.opened_by
        )
        return Snapshot(
            debugger.job,
            self._session.feed,
            debugger.stop,
            debugger.cursor,
            debugger.progress,
            step.node if (step := debugger.current) else None,
            stack,
            debugger.findings,
            tuple(debugger.breakpoints),
            tuple(name for _, name in debugger.overrides),
            self._executions,
            self._session.history.entries,
            self._session.history.position,
            has_unexported_changes(self._session),
        )

    def _catch_up(self, tape: list[Step]) -> None:
        known = self._newest.number + 1 if self._newest else 0
        if known and tape[known - 1 : known] != [self._newest]:
            known, self._executions = 0, {}
        for step in tape[known:]:
            if step.outputs:
                execution = Execution(
                    step.number, step.engine, step.seconds, cell_text(step.outputs[0])
                )
                self._executions.setdefault(step.node.id, []).append(execution)
        self._newest = tape[-1] if tape else None


def cell_text(cell: Cell) -> str:
    return short_type(cell.evicted) if cell.evicted else brief(cell.value)
