"""The state of a session as plain values, which another thread can read while work goes on."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx_inspect.api.rewriting import has_unexported_changes
from onnx_inspect.api.values import Dropped, content_of
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.history import Entry as Entry
from onnx_inspect.run.breakpoints import Breakpoint as Breakpoint
from onnx_inspect.run.debugger import Stop
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Engine, Frame, Step
from onnx_inspect.session import Session
from onnx_inspect.shapes.likely import body_types
from onnx_inspect.tensors.values import Value


class StepSummary(NamedTuple):
    number: int
    previous: int  # The number of the same node's run before, or -1.
    engine: Engine
    seconds: float
    results: tuple[str, ...]  # A few words on each output.


@dataclass(frozen=True)
class StackLevel:
    """A body that the run is in, since the step numbered `since`."""

    caller: Node
    name: str
    graph: Graph
    iteration: int | None
    since: int
    types: Mapping[str, ValueType]  # Only of a fused operator's body, which the model lacks.


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`node_runs` is shared with later snapshots, which only add to it past this cursor."""

    job: Job
    feed: Feed
    stop: Stop
    cursor: int
    progress: tuple[int, int]
    upcoming: Node | None
    stack: tuple[StackLevel, ...]
    findings: tuple[Finding, ...]
    breakpoints: tuple[Breakpoint, ...]
    replaced: tuple[str, ...]
    node_runs: Mapping[int, Sequence[StepSummary]]
    history: tuple[Entry, ...]
    position: int
    is_unexported: bool

    def latest(self, node: Node, after: int, before: int) -> StepSummary | None:
        """The node's last run between two steps."""
        node_runs = self.node_runs.get(node.id, ())
        count = bisect_left(node_runs, before, key=lambda node_run: node_run.number)
        return node_runs[count - 1] if count and node_runs[count - 1].number > after else None


class SnapshotTaker:
    """Takes snapshots, each at a cost that grows only with the steps since the last."""

    def __init__(self, session: Session, summarize: Callable[[Value | Dropped], str]) -> None:
        self._session, self._summarize = session, summarize
        self._node_runs: dict[int, list[StepSummary]] = {}
        self._newest: Step | None = None

    def take(self) -> Snapshot:
        debugger = self._session.debugger
        self._catch_up(debugger.tape)
        stack = tuple(
            StackLevel(f.caller.node, f.name, f.graph, f.iteration, f.opened_by.number, _types(f))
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
            self._node_runs,
            self._session.history.entries,
            self._session.history.position,
            has_unexported_changes(self._session),
        )

    def _catch_up(self, tape: list[Step]) -> None:
        known = self._newest.number + 1 if self._newest else 0
        if known and tape[known - 1 : known] != [self._newest]:
            known, self._node_runs = 0, {}
        for step in tape[known:]:
            if step.outputs:
                own = self._node_runs.setdefault(step.node.id, [])
                previous = own[-1].number if own else -1
                results = tuple(self._summarize(content_of(cell)) for cell in step.outputs)
                own.append(StepSummary(step.number, previous, step.engine, step.seconds, results))
        self._newest = tape[-1] if tape else None


def _types(frame: Frame) -> Mapping[str, ValueType]:
    if not frame.is_definition or not frame.caller:
        return {}
    inputs = [ValueType(cell.dtype, cell.shape) for cell in frame.caller.inputs]
    return body_types(frame.caller.node, frame.graph, frame.opsets[""], inputs)
