"""Finding any value of a run, by running only what it depends on."""

from dataclasses import replace
from difflib import get_close_matches

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Cell, Frame, Schedule


class Lookahead:
    """Runs ahead on machines of its own, so the tape and its cursor stay as they are."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._known: dict[Frame, dict[str, Cell]] = {}
        self._bodies: dict[tuple[Frame, Node], Machine] = {}

    def find(self, frame: Frame, cursor: int, name: str, at: Node | None) -> tuple[Frame, Cell]:
        """A value as `frame` sees it or, inside a body, as the body's latest execution left it."""
        homes = _homes(self._machine.job.revision, name, at)
        for scope in reversed(frame.stack()):
            if name in scope.graph.defined and (at is None or _is_among(scope.graph, homes)):
                return scope, self._compute(scope, name)
        if not homes:
            raise InspectError(_unknown(self._machine.job.revision, name))
        found = self._execution(frame, cursor, homes)
        if found is None:
            is_looping = any(scope.iteration is not None for scope in frame.stack())
            when = "in this iteration" if is_looping else "on these inputs"
            raise InspectError(f"'{name}' has no value: its graph does not run {when}")
        return found, self._compute(found, name)

    def _compute(self, frame: Frame, name: str) -> Cell:
        known = self._known.setdefault(frame, {})
        if name in frame.graph.producers and name not in frame.bindings and name not in known:
            self._run(frame, frame.graph.producers[name], name)
        cell = frame.bindings.get(name) or known.get(name) or self._machine.lookup(frame, name)
        if cell is None:
            raise InspectError(f"the input '{name}' has no value")
        return cell

    def _run(self, frame: Frame, last: Node, wanted: str = "") -> Machine:
        main, known = self._machine, self._known.setdefault(frame, {})
        bindings = known | frame.bindings
        for name in last.outputs:
            bindings.pop(name, None)
        nodes = frame.graph.needed_for(last, have=bindings)
        root = replace(frame, schedule=Schedule(nodes, ()), bindings=bindings)
        machine = Machine(main.job, root, main.store, main.overrides)
        failure = machine.finish("Computing")
        known.update(root.bindings)
        if failure and wanted:
            raise InspectError(
                f"'{wanted}' has no value, since {failure.node.label} fails: "
                f"{failure.findings[0].message}"
            )
        return machine

    def _execution(self, frame: Frame, cursor: int, homes: list[Graph]) -> Frame | None:
        """The nearest run of one of the graphs. Another iteration's never stands in for it."""
        revision = self._machine.job.revision
        for scope in reversed(frame.stack()):
            start = scope.opened_by.number + 1 if scope.opened_by else 0
            if found := _latest(self._machine, start, cursor, homes):
                return found
            holders = [
                node
                for node in scope.schedule.nodes
                if any(_is_among(graph, homes) for graph in revision.graphs_under(node))
            ]
            for node in holders:
                if (scope, node) not in self._bodies:
                    self._bodies[scope, node] = self._run(scope, node)
                machine = self._bodies[scope, node]
                if found := _latest(machine, 0, len(machine.tape), homes):
                    return found
            if holders and scope.iteration is not None:
                break
        return None


def _homes(revision: Revision, name: str, at: Node | None) -> list[Graph]:
    """The graphs whose value of that name may be meant."""
    homes = [graph for graph in revision.graphs() if name in graph.defined]
    if at is not None and len(homes) > 1:
        return [g for g in homes if any(node.id == at.id for node in g.walk())][-1:]
    return homes


def _is_among(graph: Graph, homes: list[Graph]) -> bool:
    # Each call of a function has a graph of its own, over the same proto.
    return any(graph.proto is home.proto for home in homes)


def _latest(machine: Machine, start: int, cursor: int, homes: list[Graph]) -> Frame | None:
    frames = [step.frame for step in machine.tape[start:cursor]]
    if machine.failure and cursor == len(machine.tape):
        frames.append(machine.failure.frame)
    return next((frame for frame in reversed(frames) if _is_among(frame.graph, homes)), None)


def _unknown(revision: Revision, name: str) -> str:
    for node in revision.nodes():
        if node.label == name and node.outputs:
            return f"'{name}' is a node; its value is called '{node.outputs[0]}'"
    close = get_close_matches(name, revision.graph.defined, n=1)
    return f"no value is called '{name}'" + (f"; did you mean '{close[0]}'?" if close else "")
