"""The likely shapes of a whole model, from one walk over it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import Types, infer_types
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import DeclaredSize, ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.progress import tick
from onnx_inspect.shapes.constraints import Constraint
from onnx_inspect.shapes.control import after_bodies, carried, first_arguments
from onnx_inspect.shapes.facts import FOLLOWED, SMALL, Facts
from onnx_inspect.shapes.node import follow_body, infer_node
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import Size, names_of
from onnx_inspect.tensors.values import Value

Known = ChainMap[str, Facts]
_UNKNOWN = Facts()


class LikelyShapes:
    """Walks at most `budget` nodes. `fallback` tells of values of which the rules know nothing."""

    def __init__(
        self,
        revision: Revision,
        inputs: Mapping[str, Facts],
        budget: int,
        fallback: Types | None = None,
        *,
        keeps_formulas: bool = False,
    ) -> None:
        self.facts: dict[Graph, Mapping[str, Facts]] = {}
        self.constraints: list[Constraint] = []
        self.failures = 0  # Of nodes that cannot execute.
        self._revision, self._budget, self._fallback = revision, budget, fallback or {}
        self._keeps_formulas = keeps_formulas
        self._calling: set[Graph] = set()
        self._walk(revision.graph, inputs, ChainMap(), revision.opsets)

    def _walk(
        self, graph: Graph, arguments: Mapping[str, Facts], outer: Known, opsets: Mapping[str, int]
    ) -> list[Facts]:
        own = {name: _stored(weight) for name, weight in graph.weights.items()}
        for name in self._revision.overridable if graph is self._revision.graph else ():
            own[name] = replace(own[name], elements=None, constant=None)
        own |= {name: self._or_fallback(facts, graph, name) for name, facts in arguments.items()}
        known = outer.new_child(own)
        for done, node in enumerate(graph.order):
            if self._budget <= 0:
                break
            tick("Following shapes", done, len(graph.nodes))
            for name, facts in zip(node.outputs, self._outputs(node, known, opsets), strict=False):
                if name:
                    own[name] = self._or_fallback(facts, graph, name)
        self.facts[graph] = own
        return [known.get(name, _UNKNOWN) for name in graph.output_names]

    def _outputs(self, node: Node, known: Known, opsets: Mapping[str, int]) -> Sequence[Facts]:
        if node.constant:
            return [_stored(node.constant)]
        self._budget -= 1
        inputs = [known.get(name, _UNKNOWN) for name in node.inputs]
        x = Operands(
            node, opsets.get(node.domain, 1), inputs, True, self.constraints, self._keeps_formulas
        )
        outputs: Sequence[Facts] | None = None
        # The run reports a broken node, or a damaged weight.
        with suppress(InspectError, LookupError, ValueError, TypeError):
            if self._revision.function_of(node):
                outputs = self._call(x, opsets)
            elif node.subgraphs:
                outputs = self._enter(x, known, opsets)
            else:
                outputs = infer_node(x)
                self.failures += outputs is None
        return outputs or [_UNKNOWN] * len(node.outputs)

    def _call(self, x: Operands, opsets: Mapping[str, int]) -> list[Facts]:
        function = self._revision.function_of(x.node)
        if not function or function.body in self._calling:
            return []
        body = function.called_by(x.node)
        arguments = dict(zip(body.input_names, x.inputs, strict=False))
        self._calling.add(function.body)
        try:
            return self._walk(body, arguments, ChainMap(), {**opsets, **function.opsets})
        finally:
            self._calling.remove(function.body)

    def _enter(self, x: Operands, known: Known, opsets: Mapping[str, int]) -> list[Facts]:
        bodies = x.node.subgraphs
        if x.node.op == "If":
            if (condition := x.inputs[0].array) is not None:
                taken = "then_branch" if condition.all() else "else_branch"
                bodies = {taken: bodies[taken]}
            results = {name: self._walk(body, {}, known, opsets) for name, body in bodies.items()}
            return after_bodies(x, results)
        if x.node.op != "Loop" and (x.node.op != "Scan" or x.opset < 9):
            return []
        body, arguments = bodies["body"], first_arguments(x)

        def iteration() -> dict[str, list[Facts]]:
            given = dict(zip(body.input_names, arguments, strict=False))
            return {"body": self._walk(body, given, known, opsets)}

        outputs = after_bodies(x, iteration())
        # A size that the first iteration changes is unknown in the others.
        later = dict(zip(carried(x), outputs, strict=False))
        if any(facts.shape != arguments[slot].shape for slot, facts in later.items()):
            arguments = [later.get(slot, facts) for slot, facts in enumerate(arguments)]
            return after_bodies(x, iteration())
        return outputs

    def _or_fallback(self, facts: Facts, graph: Graph, name: str) -> Facts:
        if facts.shape is None and (kind := self._fallback.get(graph, {}).get(name)):
            return Facts.declared(kind, by_name=True) if kind.dtype is not None else facts
        return facts


def _stored(weight: Weight) -> Facts:
    with suppress(InspectError):
        return Facts.of(weight)
    return _UNKNOWN


def likely_types(revision: Revision, *, trust_declared: bool = True) -> Types:
    """What `infer_types` gives, with the sizes that it loses, as in "past + seq"."""
    return _likely_types(revision, trust_declared)


@cached_while_alive
def _likely_types(revision: Revision, trust_declared: bool) -> Types:
    types = infer_types(revision, trust_declared=trust_declared)
    inputs = {
        info.name: Facts.declared(ValueType.of(info.type), by_name=True)
        for info in revision.graph.required_inputs
    }
    # Bodies may be walked twice, and functions once for each call.
    shapes = LikelyShapes(revision, inputs, 10_000 + 4 * revision.node_count, types)
    return {graph: _merged(known, shapes.facts.get(graph, {})) for graph, known in types.items()}


def fed_types(revision: Revision, values: Mapping[str, Value]) -> Types:
    """The likely types for these very inputs. A branch that they do not take is absent."""
    types = infer_types(revision)
    inputs = {
        info.name: _fed(values.get(info.name), ValueType.of(info.type))
        for info in revision.graph.inputs
        if info.name in values
    }
    shapes = LikelyShapes(revision, inputs, 10_000 + 4 * revision.node_count, types)
    walked = (graph for graph in types if graph in shapes.facts)
    # A function has other sizes at each call.
    own = set(revision.graph.graphs())
    return {graph: _merged(types[graph], shapes.facts[graph]) for graph in walked if graph in own}


def with_fed_sizes(revision: Revision, types: Types, values: Mapping[str, Value]) -> Types:
    """A quick stand-in for `fed_types`, which only replaces the names of the inputs' dimensions."""
    sizes: dict[DeclaredSize, int] = {}
    for info in revision.graph.inputs:
        if isinstance(value := values.get(info.name), np.ndarray):
            pairs = zip(ValueType.of(info.type).shape or (), value.shape, strict=False)
            sizes |= {name: size for name, size in pairs if isinstance(name, str)}

    @cache
    def fed(kind: ValueType) -> ValueType:
        return replace(kind, shape=kind.shape and tuple(sizes.get(s, s) for s in kind.shape))

    graphs = revision.graph.graphs() if sizes else ()
    return {graph: {name: fed(kind) for name, kind in types[graph].items()} for graph in graphs}


def _fed(value: Value, declared: ValueType) -> Facts:
    if not isinstance(value, np.ndarray):
        return Facts.declared(declared, by_name=True)
    if value.size <= SMALL and value.dtype in FOLLOWED:
        return Facts.of_array(value)
    return Facts.of_tensor(value.dtype, value.shape)


def body_types(
    node: Node, body: Graph, opset: int, inputs: Sequence[ValueType]
) -> dict[str, ValueType]:
    """Those inside a fused operator, for the inputs of one execution."""
    given = [Facts.declared(kind, by_name=True) for kind in inputs]
    return _merged({}, follow_body(body, opset, Operands(node, 1, given, likely=True)) or {})


def _merged(types: Mapping[str, ValueType], found: Mapping[str, Facts]) -> dict[str, ValueType]:
    merged = dict(types)
    for name, facts in found.items():
        known = types.get(name, ValueType())
        if facts.shape is None or known.containers:
            continue
        is_like = known.shape is not None and len(known.shape) == len(facts.shape)
        others = known.shape if is_like and known.shape else (None,) * len(facts.shape)
        dtype = facts.dtype if known.dtype is None else known.dtype
        merged[name] = ValueType(dtype, tuple(map(_declared, facts.shape, others)))
    return merged


def _declared(size: Size, other: DeclaredSize) -> DeclaredSize:
    if isinstance(size, int):
        return size
    return other if names_of(size) is None else str(size)
