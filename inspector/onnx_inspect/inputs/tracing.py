"""Following an input to the nodes that read it, without running anything."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.traits import CONVERSIONS, Role, role_of
from onnx_inspect.tensors.values import Tensor

State = TypeVar("State")

# What an input must be shows near it, so huge graphs need not be walked or inferred whole.
_MOST_VALUES = 2_000
_MOST_NODES_TO_INFER = 10_000
_MOST_COPIES = 32


@dataclass(eq=False)
class Scope:
    """A graph, as it is entered from `caller` in `outer`."""

    revision: Revision
    graph: Graph
    outer: "Scope | None" = None
    caller: Node | None = None
    _bodies: dict[Node, list["Scope"]] = field(default_factory=dict)

    def uses(self, name: str) -> Iterator["Use"]:
        """The nodes of this graph that read a value. A call of a function is no use of it."""
        for node in self.graph.consumers.get(name, ()):
            if not self.revision.function_of(node):
                yield from (
                    Use(self, node, i) for i, read in enumerate(node.inputs) if read == name
                )

    def aliases(self, name: str) -> Iterator[tuple["Scope", str]]:
        """The same value inside a body, and past the end of a branch or function."""
        for node in self.graph.consumers.get(name, ()):
            for body in self._bodies_of(node):
                if node.subgraphs and name not in body.graph.defined:
                    yield body, name
                passed = list(zip(node.inputs, body.graph.input_names, strict=False))
                first = int(node.op == "Loop")  # Its body gets the iteration, not the trip count.
                yield from ((body, argument) for read, argument in passed[first:] if read == name)
        if self.outer and self.caller and self.caller.op not in ("Loop", "Scan"):
            results = zip(self.graph.output_names, self.caller.outputs, strict=False)
            yield from ((self.outer, output) for result, output in results if result == name)

    def origin(self, name: str) -> tuple["Scope", str]:
        """Where a value is defined, looking through copies and function arguments."""
        scope = self
        for _ in range(_MOST_COPIES):
            graph, caller = scope.graph, scope.caller
            producer = graph.producers.get(name)
            if producer and producer.op in CONVERSIONS and producer.inputs:
                name = producer.inputs[0]
            elif scope.outer and name not in graph.defined:
                scope = scope.outer
            elif scope.outer and caller and not caller.subgraphs and name in graph.input_names:
                passed = dict(zip(graph.input_names, caller.inputs, strict=False))
                scope, name = scope.outer, passed.get(name, "")
            else:
                break
        return scope, name

    def stored(self, name: str) -> Weight | None:
        """The initializer or Constant behind a value."""
        scope, name = self.origin(name)
        producer = scope.graph.producers.get(name)
        if not producer or producer.op != "Constant":
            return scope.graph.weights.get(name)
        value = next(iter(producer.attributes.values()), None)
        if isinstance(value, int | float | list):
            return Weight.of(name, np.array(value))
        return value if isinstance(value, Weight) else None

    def inferred_shape(self, name: str) -> tuple[DeclaredSize, ...] | None:
        if len(self.revision.graph.nodes) > _MOST_NODES_TO_INFER:
            return None
        known = infer_types(self.revision).get(self.graph, {}).get(name)
        return known.shape if known else None

    def _bodies_of(self, node: Node) -> list["Scope"]:
        function = self.revision.function_of(node)
        if not function and not node.subgraphs:
            return []
        if node not in self._bodies:
            graphs = [function.body] if function else node.subgraphs.values()
            self._bodies[node] = [
                Scope(self.revision, graph, self, node) for graph in graphs if not self._in(graph)
            ]
        return self._bodies[node]

    def _in(self, graph: Graph) -> bool:
        """A broken model's function may call itself."""
        return graph is self.graph or bool(self.outer and self.outer._in(graph))


class Use(NamedTuple):
    """A node reads the value as its input number `slot`."""

    scope: Scope
    node: Node
    slot: int

    @property
    def place(self) -> tuple[str, int]:
        return self.node.op, self.slot

    @property
    def role(self) -> Role:
        return role_of(*self.place)

    def operand(self, slot: int) -> str:
        return self.node.inputs[slot] if slot < len(self.node.inputs) else ""

    def stored_shape(self, slot: int) -> tuple[int, ...]:
        """The shape of another operand, or () unless the model stores it."""
        weight = self.scope.stored(self.operand(slot))
        return weight.shape if weight else ()

    def number(self, slot: int) -> float | None:
        """Another operand, if the model stores it as one number."""
        weight = self.scope.stored(self.operand(slot))
        try:
            array: Tensor | None = weight.array if weight and weight.size == 1 else None
        except InspectError:  # The run reports a damaged weight, at its node.
            return None
        return float(array.item()) if array is not None and array.dtype.kind in "iuf" else None

    def integer(self, attribute: str, default: int) -> int:
        value = self.node.attributes.get(attribute)
        return value if isinstance(value, int) else default

    def integers(self, attribute: str) -> list[int]:
        value = self.node.attributes.get(attribute)
        return [v for v in value if isinstance(v, int)] if isinstance(value, list) else []


def follow(
    scope: Scope, name: str, state: State, passed: Callable[[Use, State], State | None]
) -> Iterator[tuple[Use, State]]:
    """Each use, nearest first. The walk goes on past a node where `passed` gives a new state."""
    waiting = deque([(scope, name, state)])
    seen: set[tuple[Scope, str]] = set()
    while waiting and len(seen) < _MOST_VALUES:
        scope, name, state = waiting.popleft()
        if (scope, name) in seen:
            continue
        seen.add((scope, name))
        waiting.extendleft((*alias, state) for alias in scope.aliases(name))
        for use in scope.uses(name):
            yield use, state
            if (after := passed(use, state)) is not None:
                waiting.extend((scope, output, after) for output in use.node.outputs if output)
