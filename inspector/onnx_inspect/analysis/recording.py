"""A finished run, as the values that it computed."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from onnx_inspect.ops.traits import SHAPE_READERS, role_of
from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.run.tape import Cell, Step, upstream
from onnx_inspect.tensors.similarity import SimilarityIndex
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True, eq=False)
class RecordedValue:
    """A value under one of its names, in one execution. Inputs have no step."""

    name: str
    cell: Cell
    step: Step | None = None

    @property
    def time(self) -> int:
        return self.step.number if self.step else -1

    @property
    def is_main(self) -> bool:
        return not self.step or not self.step.scope.caller


class Recording:
    """Runs a machine to its end, or to its failure."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.job = machine, machine.job
        self.failure = machine.finish()
        self.recorded_values = [
            RecordedValue(name, machine.root.bindings[name]) for name in self.job.inputs
        ]
        self.recorded_values += [
            RecordedValue(name, cell, step)
            for step in machine.tape
            for name, cell in zip(step.node.outputs, step.outputs, strict=False)
            if name
        ]
        self.main = {
            recorded.name: recorded for recorded in self.recorded_values if recorded.is_main
        }
        for name in self.job.revision.graph.output_names:
            if name not in self.main and (weight := machine.lookup(machine.root, name)):
                self.main[name] = RecordedValue(name, weight)

    @classmethod
    def of(cls, job: Job) -> "Recording":
        return cls(Machine.start(job, {}))

    def read(self, recorded: RecordedValue) -> Value:
        return self.machine.store.read(recorded.cell)

    @cached_property
    def similar(self) -> SimilarityIndex[RecordedValue]:
        return SimilarityIndex(self.values())

    def values(self) -> Iterator[tuple[RecordedValue, Value]]:
        """Those of the main graph, in running order, which recomputes least."""
        for done, recorded in enumerate(self.main.values()):
            tick("Matching values", done, len(self.main))
            yield recorded, self.read(recorded)

    def noise(self, recorded_values: Iterable[RecordedValue], *, foreign: bool) -> NoiseRuns:
        """For those of the values that are in the main graph."""
        return NoiseRuns(
            self.job, {p.name: self.read(p) for p in recorded_values if p.is_main}, foreign=foreign
        )

    def drawn_by(self, steps: Iterable[Step]) -> set[Cell]:
        """The values that depend on these steps' outputs."""
        drawn = {cell for step in steps for cell in step.outputs}
        for recorded in self.recorded_values if drawn else ():
            if not drawn.isdisjoint(_sources(recorded.cell)):
                drawn.add(recorded.cell)
        return drawn


def ancestry(cells: Iterable[Cell], known: Container[Cell] = (), shapes: bool = False) -> set[Cell]:
    """These cells and all whose elements, or `shapes` too, went into them, short of the `known`."""

    def unknown(some: Iterable[Cell]) -> Iterator[Cell]:
        return (cell for cell in some if cell not in known)

    return upstream(unknown(cells), lambda cell: unknown(_sources(cell, shapes)))


def _sources(cell: Cell, shapes: bool = False) -> Iterable[Cell]:
    if not (step := cell.step):
        return cell.sources
    if step.node.op in SHAPE_READERS and not shapes:
        return ()
    if not (caller := step.frame.caller):
        return cell.sources
    # What runs in a body also depends on the conditions of its If or Loop.
    op, operands = caller.node.op, enumerate(caller.inputs)
    return (*cell.sources, *(given for slot, given in operands if role_of(op, slot) == "condition"))
