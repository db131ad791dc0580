"""Following an input to the nodes that read it, without running anything."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import infer_types
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.traits import CONVERSIONS, Role, role_of
from onnx_inspect.tensors.values import Tensor

State = TypeVar("State")

# What an input must be shows near it, so huge graphs need not be walked or inferred whole.
_MOST_VALUES = 2_000
_MOST_NODES_TO_INFER = 10_000
_MOST_COPIES = 32


def origin(scope: Scope, name: str) -> tuple[Scope, str]:
    """Where a value is defined, looking through conversions and the arguments of functions."""
    for _ in range(_MOST_COPIES):
        scope = scope.home(name) or scope
        graph, caller = scope.graph, scope.caller
        producer = graph.producers.get(name)
        if producer and producer.op in CONVERSIONS and producer.inputs:
            name = producer.inputs[0]
        elif scope.parent and caller and not scope.outer and name in graph.input_names:
            passed = dict(zip(graph.input_names, caller.inputs, strict=False))
            scope, name = scope.parent, passed.get(name, "")
        else:
            break
    return scope, name


def inferred_shape(scope: Scope, name: str) -> tuple[DeclaredSize, ...] | None:
    if len(scope.revision.graph.nodes) > _MOST_NODES_TO_INFER:
        return None
    known = infer_types(scope.revision).get(scope.graph, {}).get(name)
    return known.shape if known else None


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
        weight = self._stored(slot)
        return weight.shape if weight else ()

    def number(self, slot: int) -> float | None:
        """Another operand, if the model stores it as one number."""
        weight = self._stored(slot)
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

    def _stored(self, slot: int) -> Weight | None:
        scope, name = origin(self.scope, self.operand(slot))
        return scope.constant(name)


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
        waiting.extendleft((*alias, state) for alias in _aliases(scope, name))
        for use in uses_of(scope, name):
            yield use, state
            if (after := passed(use, state)) is not None:
                waiting.extend((scope, output, after) for output in use.node.outputs if output)


def uses_of(scope: Scope, name: str) -> Iterator[Use]:
    """The nodes of one graph that read a value. A call of a function is no use of it."""
    for node in scope.graph.consumers.get(name, ()):
        if not scope.revision.function_of(node):
            yield from (Use(scope, node, slot) for slot in _slots(node).get(name, ()))


@cached_while_alive
def _slots(taker: Node | Graph) -> dict[str, list[int]]:
    """Where a node reads each value, or a graph gives it. There can be thousands to look up."""
    slots: dict[str, list[int]] = {}
    for slot, name in enumerate(taker.inputs if isinstance(taker, Node) else taker.output_names):
        slots.setdefault(name, []).append(slot)
    return slots


def _aliases(scope: Scope, name: str) -> Iterator[tuple[Scope, str]]:
    """The same value inside a body, and past the end of a branch or function."""
    for node in scope.graph.consumers.get(name, ()):
        for body in scope.bodies(node).values():
            if body.outer and name not in body.graph.defined:
                yield body, name
            arguments, slots = body.graph.input_names, _slots(node).get(name, ())
            first = int(node.op == "Loop")  # Its body gets the iteration, not the trip count.
            yield from ((body, arguments[slot]) for slot in slots if first <= slot < len(arguments))
    if scope.parent and scope.caller and scope.caller.op not in ("Loop", "Scan"):
        outputs, slots = scope.caller.outputs, _slots(scope.graph).get(name, ())
        yield from ((scope.parent, outputs[slot]) for slot in slots if slot < len(outputs))
