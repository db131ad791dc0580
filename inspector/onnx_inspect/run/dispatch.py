"""Choosing what executes a node: a kernel, a body to step into, or the fallback."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from onnx_inspect.model.build import Builder
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import Call, InvalidNode, Unsupported
from onnx_inspect.ops.fused.body import OLDEST_OPSET
from onnx_inspect.ops.fused.registry import Definition, definition_of
from onnx_inspect.ops.operation import Operation, check_form
from onnx_inspect.ops.registry import built_in_kernel, newest
from onnx_inspect.ops.schema import Schema, find_schema, first_opset, type_key
from onnx_inspect.run.control import (
    BodyVisit,
    Control,
    NextBody,
    Outcome,
    call_function,
    find_control,
)
from onnx_inspect.run.job import Fallback, Options
from onnx_inspect.run.tape import Cell, Engine
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True)
class Delegated:
    """A node that only the fallback can run."""

    node: Node
    opsets: Mapping[str, int]
    fallback: Fallback | None
    reason: str

    def __call__(self, inputs: Sequence[Value], call: Call) -> list[Value]:
        node = self.node
        operator = f"{node.op} (domain {node.domain or 'ai.onnx'}, opset {call.opset})"
        if not self.fallback:
            raise Unsupported(f"cannot execute {operator}: {self.reason}")
        try:
            outputs = self.fallback(node, self.opsets, inputs)
        except Unsupported as refusal:
            raise Unsupported(
                f"cannot execute {operator}: {self.reason}, and {refusal.message}"
            ) from None
        call.warn(f"{operator} ran in onnxruntime, unchecked, since {self.reason}")
        return outputs


@dataclass(frozen=True)
class BodyHandler:
    """A node that runs by entering graphs."""

    visit: Control


Handler = Operation | Delegated | BodyHandler
_SHORT = 256


class Dispatcher:
    """Chooses once for each node, and once for all the nodes that are written alike."""

    def __init__(self, revision: Revision, options: Options) -> None:
        self._revision, self._options = revision, options
        self.chosen: dict[Node, tuple[Handler, Engine]] = {}
        self._alike: dict[tuple[object, ...], tuple[Handler, Engine]] = {}

    def choose(
        self, node: Node, opsets: Mapping[str, int], inputs: Sequence[Value]
    ) -> tuple[Handler, Engine]:
        if choice := self.chosen.get(node):
            return choice
        form = _form(node, opsets.get(node.domain))
        choice = self._alike.get(form) or _dispatch(
            node, opsets, inputs, self._revision, self._options
        )
        if form and isinstance(choice[0], Operation):
            self._alike[form] = choice
        self.chosen[node] = choice
        return choice


def _form(node: Node, opset: int | None) -> tuple[object, ...]:
    """All that binding a kernel depends on, or nothing where that would be a large copy."""
    if node.subgraphs:
        return ()
    form: tuple[object, ...] = (node.op, node.domain, opset, len(node.inputs), len(node.outputs))
    for attribute in node.proto.attribute[:]:
        written = attribute.SerializeToString()
        if len(written) > _SHORT:
            return ()
        form += (written,)
    return form


def _dispatch(
    node: Node,
    opsets: Mapping[str, int],
    inputs: Sequence[Value],
    revision: Revision,
    options: Options,
) -> tuple[Handler, Engine]:
    if not node.domain and "" not in opsets:
        raise InvalidNode("the model imports no opset of the default domain")
    opset = opsets.get(node.domain, 1)
    schema = find_schema(node.domain, node.op, opset)
    if options.kernels and (supplied := newest(options.kernels, node.domain, node.op, opset)):
        return Operation(node, supplied, schema), "user kernel"
    if function := revision.function_of(node):
        return _calling(function, node, opsets), "control flow"
    reason = "there is no kernel for it"
    if definition := definition_of(node, opset):
        try:
            return _defined_by(definition, node, opsets, inputs), "control flow"
        except Unsupported as refusal:
            reason = refusal.message
    elif not schema and (first := first_opset(node.domain, node.op)):
        reason = f"the standard has it only from opset {first}"
    elif kernel := built_in_kernel(node.domain, node.op, opset):
        try:
            return Operation(node, kernel, schema), "numpy"
        except Unsupported as refusal:
            reason = refusal.message
    elif schema and (body := _standard_body(node, schema, opsets, inputs)):
        return body, "control flow"
    return Delegated(node, opsets, options.fallback, reason), "onnxruntime"


def _standard_body(
    node: Node, schema: Schema, opsets: Mapping[str, int], inputs: Sequence[Value]
) -> BodyHandler | None:
    """Control flow, or the function that the standard gives as the operator's definition."""
    check_form(node, schema)
    schema.result_types(tuple(map(type_key, inputs)), len(node.outputs))
    opset = opsets.get(node.domain, 1)
    if not node.domain and (control := find_control(node.op, opset)):
        return BodyHandler(control)
    if proto := schema.function(node, opset, inputs):
        return _calling(Function.of(proto, Builder()), node, opsets)
    return None


def _defined_by(
    definition: Definition, node: Node, opsets: Mapping[str, int], inputs: Sequence[Value]
) -> BodyHandler:
    """The body is written for the sizes of each execution, which keeps it short."""
    own = {"": max(opsets.get("", 0), OLDEST_OPSET)}

    def body(cells: Iterable[Cell]) -> Graph:
        return definition.body(node, own[""], [ValueType(c.dtype, c.shape) for c in cells])

    def enter(visit: BodyVisit) -> Outcome:
        if visit.results is not None:
            return visit.results
        cells = visit.step.inputs
        graph = body(cells)
        if definition.check:
            definition.check({i: visit.read(c) for i, c in enumerate(cells) if node.inputs[i]})
        return NextBody(node.op, graph, cells, opsets=own, is_definition=True)

    body(Cell("", value) for value in inputs)  # A form that it does not honour is refused now.
    return BodyHandler(enter)


def _calling(function: Function, node: Node, opsets: Mapping[str, int]) -> BodyHandler:
    return BodyHandler(
        partial(call_function, function.called_by(node), {**opsets, **function.opsets})
    )
