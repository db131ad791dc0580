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
    previous: int  # The number of the same node's execution before, or -1.
    engine: Engine
    seconds: float
    results: tuple[str, ...]  # A few words on each output.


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

    def latest(self, node: Node, after: int, before: int) -> Execution | None:
        """The node's last execution between two steps."""
        executions = self.executions.get(node.id, ())
        count = bisect_left(executions, before, key=lambda execution: execution.number)
        return executions[count - 1] if count and executions[count - 1].number > after else None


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
                own = self._executions.setdefault(step.node.id, [])
                previous = own[-1].number if own else -1
                results = tuple(map(cell_text, step.outputs))
                own.append(Execution(step.number, previous, step.engine, step.seconds, results))
        self._newest = tape[-1] if tape else None


def cell_text(cell: Cell) -> str:
    return short_type(cell.description) if cell.evicted else brief(cell.value)
