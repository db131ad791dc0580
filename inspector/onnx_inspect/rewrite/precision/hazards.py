"""The nodes that must stay in float32, also for inputs that no run has met."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import (
    ARITHMETIC,
    ARRANGING,
    CARRY_MASKS,
    ELEMENTWISE,
    OVERFLOWING,
    POSITIVE,
    SATURATING,
    SHAPE_READERS,
    TAKE_MASKS,
    VIEWS,
    ops,
)
from onnx_inspect.rewrite.precision.ranges import Range, Ranges, is_float32
from onnx_inspect.tensors.values import FLOAT16, is_integer, limits_of

_LARGEST, _SMALLEST = float(limits_of(FLOAT16).max), float(limits_of(FLOAT16).tiny)
# Other inputs may give values this many times larger or smaller, and squares by its square.
_MARGIN = 4
# A constant of more elements is a layer's weight, and no table of frequencies or offsets.
_MOST_IN_SETTING = 256
_KEEP_CONSTANT = VIEWS | ops("Cast CastLike Expand Identity")
# A mask may come out of these as large as it went in, as from a Clip at the lowest number.
_PASS_MASKS = ELEMENTWISE - TAKE_MASKS - SATURATING
_UPDATES = ARITHMETIC | VIEWS | ops("Identity Sum Where")

# A value: the graph that defines it, and its name.
Place = tuple[Graph, str]


def place_of(scope: Scope, name: str) -> Place:
    return (scope.home(name) or scope).graph, name


class Hazards:
    """`reasons` tells why each such node stays."""

    def __init__(self, revision: Revision, ranges: Ranges) -> None:
        self.reasons: dict[Node, str] = {}
        self._ranges = ranges
        # Values that must not pass through float16, with what is said of their readers.
        self._unfit: dict[Place, str] = {}
        self._masks: set[Place] = set()
        self._guarded: set[Place] = set()
        self._counts: set[Place] = set()
        self._fixed: set[Place] = set()  # Computed from constants alone.
        self._walk(Scope.of(revision))

    def _walk(self, scope: Scope) -> None:
        for node in scope.graph.order:
            for body in scope.subgraphs(node).values():
                self._hand_on(scope, node.inputs, body, body.graph.input_names)
                self._walk(body)
                self._keep_state(body.graph)
                self._hand_on(body, body.graph.output_names, scope, node.outputs)
            if node in self._ranges.inputs and node.op not in SHAPE_READERS and not node.constant:
                self._look_at(scope, node)

    def _hand_on(
        self, source: Scope, names: Sequence[str], target: Scope, others: Sequence[str]
    ) -> None:
        """The values of a body and of its node pair off from the end."""
        for name, other in zip(reversed(names), reversed(others), strict=False):
            for marked in (self._masks, self._guarded, self._counts):
                if place_of(source, name) in marked:
                    marked.add(place_of(target, other))

    def _keep_state(self, body: Graph) -> None:
        """A running total loses more with each iteration, and other inputs may take more."""
        nodes = [node for node in body.order if node.op in _UPDATES]
        carried, leaving = set(body.input_names), set(body.output_names)
        for node in nodes:
            carried.update(() if carried.isdisjoint(node.inputs) else node.outputs)
        for node in reversed(nodes):
            if node.outputs[0] in carried and node.outputs[0] in leaving:
                self.reasons.setdefault(node, "it updates a loop's state")
                leaving.update(node.inputs)

    def _look_at(self, scope: Scope, node: Node) -> None:
        operands = {
            place_of(scope, name): known
            for name, known in zip(node.inputs, self._ranges.inputs[node], strict=False)
            if is_float32(known)
        }
        stored = {p: known for p, known in operands.items() if self._is_stored(scope, p[1])}
        computed = operands.keys() - stored.keys()
        results = [place_of(scope, name) for name in node.outputs]
        if node.op in ELEMENTWISE and all(self._is_stored(scope, n) for n in node.inputs if n):
            self._fixed.update(results)
        found = []
        # A mask or an epsilon does its work on rare inputs, so it is followed through the graph.
        huge = [known.peak for known in stored.values() if known.peak * _MARGIN > _LARGEST]
        if huge or computed & self._masks:
            found.append(f"it reads a constant of {huge[0]:.3g}" if huge else "it reads a mask")
            passes = node.op in _PASS_MASKS and computed & self._masks
            self._masks.update(results if passes or node.op in CARRY_MASKS else ())
        tiny = [known.peak for known in stored.values() if _is_epsilon(node, known)]
        if tiny or computed & self._guarded:
            found.append(
                f"it reads an epsilon of {tiny[0]:.3g}" if tiny else "it follows an epsilon"
            )
            is_alone = len(computed) == 1 or computed <= self._guarded
            goes_on = is_alone or _must_not_vanish(scope.graph, node)
            if node.op in ELEMENTWISE | ARRANGING and goes_on and node.op != "Log":
                self._guarded.update(results)
        if tiny:
            self._keep_squares(scope, node)
        are_settings = all(known.size <= _MOST_IN_SETTING for known in stored.values())
        if self._starts_count(node) or (computed and computed <= self._counts and are_settings):
            self._counts.update(results)
            found.append("it computes from integers, which float16 holds only up to 2,048")
        found += self._out_of_range(scope, node, operands, stored)
        if found:
            self.reasons.setdefault(node, found[0])

    def _starts_count(self, node: Node) -> bool:
        """Sizes and positions grow with the input. Pixels and samples have narrower types."""
        if not any(map(is_float32, self._ranges.outputs.get(node, {}).values())):
            return False
        if node.op in ("Cast", "CastLike"):
            source = self._ranges.inputs[node][0].type
            return isinstance(source, np.dtype) and is_integer(source) and source.itemsize >= 4
        return node.op == "Range"

    def _keep_squares(self, scope: Scope, node: Node) -> None:
        """What an epsilon is added to may be as small as the epsilon."""
        for name in node.inputs:
            producer = scope.producer(name)
            if not producer:
                continue
            is_square = producer.op == "Mul" and len(set(producer.inputs)) == 1
            if producer.op in OVERFLOWING or is_square:
                self.reasons.setdefault(producer, "it leads to an epsilon")
                self._keep_squares(scope, producer)

    def _out_of_range(
        self,
        scope: Scope,
        node: Node,
        operands: Mapping[Place, Range],
        stored: Mapping[Place, Range],
    ) -> Iterator[str]:
        margin = _MARGIN**2 if node.op in OVERFLOWING else _MARGIN
        for name, known in self._ranges.outputs.get(node, {}).items():
            if misfit := _misfit(name, known, margin):
                self._unfit[place_of(scope, name)] = misfit
                yield misfit
        for place, known in operands.items():
            name = place[1]
            misfit = None if place in stored else _misfit(name, known, _MARGIN)
            if known.least < _SMALLEST * _MARGIN:
                misfit = f"'{name}' falls to {known.least:.3g}, where a zero would give an infinity"
                if producer := scope.producer(name):
                    self.reasons.setdefault(producer, misfit)
            if misfit := misfit or self._unfit.get(place):
                yield misfit

    def _is_stored(self, scope: Scope, name: str) -> bool:
        """Whether it is a constant, perhaps in another type or shape."""
        while (producer := scope.producer(name)) and producer.op in _KEEP_CONSTANT:
            name = producer.inputs[0]
        is_fill = producer is not None and producer.op == "ConstantOfShape"
        return is_fill or place_of(scope, name) in self._fixed or bool(scope.constant(name))


def _is_epsilon(node: Node, constant: Range) -> bool:
    """It may be repeated along an axis. A layer's idle bias is as small, but has both signs."""
    is_repeated = node.op in ELEMENTWISE and not constant.has_negatives
    return 0 < constant.peak < _SMALLEST and (constant.size == 1 or is_repeated)


def _must_not_vanish(graph: Graph, node: Node) -> bool:
    return any(
        (reader.op, reader.inputs.index(name)) in POSITIVE
        for name in node.outputs
        for reader in graph.consumers.get(name, ())
        if name in reader.inputs
    )


def _misfit(name: str, known: Range, margin: int) -> str | None:
    if known.peak * margin > _LARGEST:
        return f"'{name}' reaches {known.peak:.3g}"
    if 0 < known.peak < _SMALLEST * margin:
        return f"'{name}' stays below {known.peak:.3g}"
    return None
