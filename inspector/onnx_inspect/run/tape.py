"""The record of a run: steps, the frames that they ran in, and the cells that hold values."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onnx_inspect.findings import Finding, Nesting
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.ops.call import Suspect
from onnx_inspect.tensors.values import DType, Value, describe, read_only_value

Engine = Literal["numpy", "user kernel", "onnxruntime", "control flow", "override"]
# Identifies a frame across runs: the calling node's id, the graph and the iteration, per level.
FrameKey = tuple[tuple[int, str, int | None], ...]

_serials = itertools.count()


class Evicted(NamedTuple):
    description: str
    shape: tuple[int, ...] | None
    dtype: DType | None


class Cell:
    """One value of one run. Read it through the store, since it may have been evicted.

    A value keeps its cell as it passes into and out of subgraphs, so `step` and `sources` lead
    straight to where it came from. Inputs, initializers and overrides have no step.
    """

    __slots__ = ("evicted", "name", "recipe", "serial", "sources", "step", "value")

    def __init__(
        self,
        name: str,
        value: Value,
        step: "Step | None" = None,
        sources: Sequence["Cell"] = (),
        recipe: Callable[[list[Value]], Value] | None = None,
    ) -> None:
        self.name, self.value, self.step = name, read_only_value(value), step
        self.sources, self.recipe = sources, recipe
        self.serial = next(_serials)
        self.evicted: Evicted | None = None  # What is kept while the value is gone.

    def replace(self, source: Callable[[], Value]) -> None:
        """Take another value, which `source` gives again if it is evicted."""
        self.value, self.recipe = read_only_value(source()), lambda _: source()

    @property
    def is_constant(self) -> bool:
        """Whether a Constant node gave it."""
        return self.step is not None and self.step.node.op == "Constant"

    @property
    def is_source(self) -> bool:
        """Whether the value was fed or stored, and not computed."""
        return self.step is None or self.step.node.op in ("Constant", "ConstantOfShape")

    @property
    def description(self) -> str:
        """Type and shape, without recomputing anything."""
        return self.evicted.description if self.evicted else describe(self.value)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None for what is no tensor."""
        return getattr(self.evicted or self.value, "shape", None)

    @property
    def dtype(self) -> DType | None:
        return getattr(self.evicted or self.value, "dtype", None)


OMITTED = Cell("", None)


class Schedule:
    """Nodes in running order, and the names that are read for the last time by each."""

    __slots__ = ("last_reads", "nodes")

    def __init__(self, nodes: Sequence[Node], results: Iterable[str]) -> None:
        last = {name: i for i, node in enumerate(nodes) for name in node.outputs + node.reads}
        for name in results:
            last.pop(name, None)
        self.nodes = nodes
        self.last_reads: list[list[str]] = [[] for _ in nodes]
        for name, index in last.items():
            self.last_reads[index].append(name)


@dataclass(slots=True, eq=False, repr=False)
class Frame:
    """One execution of a graph: the main graph, a branch, an iteration or a function call."""

    graph: Graph
    schedule: Schedule
    opsets: Mapping[str, int]
    bindings: dict[str, Cell]
    seed: Sequence[int]  # Of its random operators.
    outer: "Frame | None" = None  # Where the names that the graph does not define are found.
    caller: "Step | None" = None  # The step that entered the If, Loop, Scan or function.
    opened_by: "Step | None" = None  # The caller, or the end of the previous iteration.
    name: str = ""
    iteration: int | None = None
    depth: int = 0
    results: Sequence[Cell] = ()  # The graph's outputs, once it has ended.
    is_definition: bool = False  # The graph is ours, and stands for a fused operator.

    def stack(self) -> list["Frame"]:
        """The frames from the main graph's to this one."""
        frames = [self]
        while caller := frames[-1].caller:
            frames.append(caller.frame)
        return frames[::-1]

    def scopes(self) -> Iterator["Frame"]:
        """The frames whose names this one sees, innermost first."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.outer

    def home(self, name: str) -> "Frame | None":
        """The frame whose graph defines a name, as this one sees it."""
        return next((frame for frame in self.scopes() if name in frame.graph.defined), None)

    def iterations(self) -> list["Frame"]:
        """The frames of the same call, from the first to this one."""
        frames = [self]
        while (opener := frames[-1].opened_by) and opener.is_return:
            frames.append(opener.frame)
        return frames[::-1]

    @property
    def path(self) -> tuple[Nesting, ...]:
        frames = self.stack()
        return tuple(Nesting(f.caller.node.label, f.name, f.iteration) for f in frames if f.caller)

    @property
    def key(self) -> FrameKey:
        return tuple((f.caller.node.id, f.name, f.iteration) for f in self.stack() if f.caller)


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """One execution of a node.

    A node with a body takes one step to enter it, and a return step at each end of the body, which
    starts the next iteration or gives the node its outputs. `inputs` and `outputs` line up with the
    node's own.
    """

    number: int
    frame: Frame
    index: int
    node: Node
    inputs: Sequence[Cell] = ()
    outputs: Sequence[Cell] = ()
    engine: Engine = "numpy"
    seconds: float = 0.0
    is_random: bool = False
    findings: tuple[Finding, ...] = ()
    suspects: tuple[Suspect, ...] = ()  # Where the first finding's cause may lie.

    @property
    def owner(self) -> "Step":
        """The step of the fused operator in whose body this one is, or else this one."""
        scope = self.scope
        return scope.caller if scope.is_definition and scope.caller else self

    @property
    def place(self) -> int:
        """Among the main graph's nodes, that of this one or of the one around it."""
        step = self
        while step.frame.caller:
            step = step.frame.caller
        return step.index

    @property
    def is_return(self) -> bool:
        return self.index == len(self.frame.schedule.nodes)

    @property
    def scope(self) -> Frame:
        """The frame of the graph that holds the node."""
        return self.frame.caller.frame if self.frame.caller and self.is_return else self.frame


def upstream(
    cells: Iterable[Cell], sources: Callable[[Cell], Iterable[Cell]] = lambda cell: cell.sources
) -> set[Cell]:
    """These cells, and all that went into them."""
    found = set(cells)
    unvisited = list(found)
    while unvisited:
        fresh = set(sources(unvisited.pop())) - found
        found |= fresh
        unvisited += fresh
    return found
