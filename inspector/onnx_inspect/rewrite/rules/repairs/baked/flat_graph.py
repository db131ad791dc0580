"""A model as one list of steps, with the bodies of If, Loop and Scan laid out in line."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import (
    Conflict,
    TensorPair,
    TensorPairs,
    results,
)

# A value: the graph that defines it, and its name.
Key = tuple[Graph, str]


@dataclass(frozen=True, eq=False)
class FlatNode:
    """Nodes of one `kind` give the same for the same operands. `guards` are conditions of Ifs."""

    node: Node
    scopes: tuple[Graph, ...]
    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]
    compute: Callable[[TensorPairs], TensorPairs]
    kind: Hashable
    guards: tuple[tuple[Key, bool], ...] = ()


class FlatGraph:
    def __init__(self, revision: Revision) -> None:
        self.opsets = revision.opsets
        self.stored: dict[Key, Weight] = {}
        self.all = list(self._of_graph(Scope.of(revision), ()))
        last_use = {
            key: position
            for position, step in enumerate(self.all)
            for key in (*step.inputs, *step.outputs, *(condition for condition, _ in step.guards))
        }
        # For each step, the values that no later one reads.
        self.spent: list[list[Key]] = [[] for _ in self.all]
        for key, position in last_use.items():
            self.spent[position].append(key)
        self.constants = {key: TensorPair.of(weight) for key, weight in self.stored.items()}
        for name in revision.overridable:  # The caller may override these, but not their shapes.
            weight = self.stored.pop(key := (revision.graph, name))
            self.constants[key] = TensorPair(weight.dtype, self.constants[key].shape)

    def _of_graph(self, scope: Scope, guards: tuple[tuple[Key, bool], ...]) -> Iterator[FlatNode]:
        graph, scopes = scope.graph, tuple(each.graph for each in scope.chain())
        self.stored |= {(graph, name): weight for name, weight in graph.weights.items()}
        for node in graph.order:
            inputs, outputs = _keys(scope, node.inputs), _keys(scope, node.outputs)
            if node.constant and outputs:
                self.stored[outputs[0]] = node.constant
            elif not node.subgraphs:
                opset = self.opsets.get(node.domain, 1)
                attributes = tuple(a.SerializeToString() for a in node.proto.attribute)
                kind = (node.domain, node.op, attributes, *map(bool, node.inputs), len(outputs))
                compute = partial(results, node, opset)
                yield FlatNode(node, scopes, inputs, outputs, compute, kind, guards)
            elif node.op == "If":
                branches = scope.subgraphs(node)
                for name, branch in branches.items():
                    yield from self._of_graph(branch, (*guards, (inputs[0], name == "then_branch")))
                for _, branch in sorted(branches.items()):
                    inputs += _keys(branch, branch.graph.output_names)
                yield FlatNode(node, scopes, inputs, outputs, _after_if, "If", guards)
            elif node.op in ("Loop", "Scan") and (body := node.subgraphs.get("body")):
                inner = scope.subgraphs(node)["body"]
                arguments = _keys(inner, body.input_names)
                enter, leave = partial(_into_body, node, body), partial(_after_body, node)
                yield FlatNode(
                    node, (body, *scopes), inputs, arguments, enter, (node, "into"), guards
                )
                yield from self._of_graph(inner, guards)
                ends = (*inputs, *_keys(inner, body.output_names))
                yield FlatNode(node, scopes, ends, outputs, leave, (node, "after"), guards)


def truth(condition: TensorPair | None) -> bool | None:
    """Where it is known, and the same in both runs."""
    values = (
        {*condition.elements[0], *condition.elements[1]}
        if condition and condition.elements
        else set()
    )
    return bool(values.pop()) if len(values) == 1 else None


def _keys(scope: Scope, names: tuple[str, ...]) -> tuple[Key, ...]:
    return tuple(((scope.home(name) or scope).graph, name) for name in names)


def _after_if(operands: TensorPairs) -> TensorPairs:
    condition, *both = operands
    otherwise, then = both[: len(both) // 2], both[len(both) // 2 :]
    if (taken := truth(condition)) is not None:
        return tuple(then if taken else otherwise)
    return tuple(map(_common, then, otherwise))


def _common(one: TensorPair | None, other: TensorPair | None) -> TensorPair | None:
    return TensorPair(one.dtype, one.shape) if one and other and one.shape == other.shape else None


def _scan_axes(node: Node) -> list[int]:
    count = node.attributes.get("num_scan_inputs", 0)
    return list(node.attributes.get("scan_input_axes", [0] * count))


def _into_body(node: Node, body: Graph, operands: TensorPairs) -> TensorPairs:
    """The shapes of the first iteration."""
    arguments = [_common(operand, operand) for operand in operands]
    if node.op == "Loop":
        dtypes = [ValueType.of(info.type).dtype for info in body.inputs[:2]]
        arguments[:2] = [None if dtype is None else TensorPair(dtype, ()) for dtype in dtypes]
    axes = _scan_axes(node)
    for position, axis in enumerate(axes, len(arguments) - len(axes)):
        if whole := arguments[position]:
            rest = (
                size for i, size in enumerate(whole.shape) if axis not in (i, i - len(whole.shape))
            )
            arguments[position] = TensorPair(whole.dtype, tuple(rest))
    return tuple(arguments)


def _after_body(node: Node, operands: TensorPairs) -> TensorPairs:
    """A carried value is known where an iteration leaves its shape alone."""
    given, returned = operands[: len(node.inputs)], operands[len(node.inputs) :]
    if node.op == "Loop":
        return tuple(map(_common, given[2:], returned[1:]))
    axes = _scan_axes(node)
    carried = tuple(map(_common, given[: len(given) - len(axes)], returned))
    pairs = zip(given, returned, carried, strict=False)
    if any(first and later and not same for first, later, same in pairs):
        raise Conflict  # A Scan's state must keep its shape.
    scanned = given[len(carried)] if axes else None
    if not scanned or not scanned.shape or any(node.attributes.get("scan_output_axes", ())):
        return carried
    length = scanned.shape[axes[0] % len(scanned.shape)]
    stacked = (k and TensorPair(k.dtype, (length, *k.shape)) for k in returned[len(carried) :])
    return (*carried, *stacked)
