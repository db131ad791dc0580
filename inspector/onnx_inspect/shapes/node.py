"""The facts of a node's outputs, from those of its inputs."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnx_inspect.model.graph import Graph
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import Schema, find_schema
from onnx_inspect.ops.traits import VIEWS, slot_of
from onnx_inspect.shapes.elements import elements_of
from onnx_inspect.shapes.facts import FOLLOWED, SMALL, Facts
from onnx_inspect.shapes.onnx_rules import infer_with_onnx
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rules
from onnx_inspect.tensors.values import DTYPES

# What a node that cannot execute raises, if onnx's inference has let it pass.
_BROKEN = (KernelError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
BODY_OPSET = 21


def infer_node(x: Operands) -> list[Facts] | None:
    """For a node without a body. None if it cannot execute. Its needs go to `x.constraints`."""
    node = x.node
    schema = find_schema(node.domain, node.op, x.opset)
    if not schema and (defined := _by_definition(x)):
        return defined
    if not x.likely and (node.domain or not schema):
        return [Facts()] * len(node.outputs)
    if (outputs := infer_with_onnx(x, schema) if schema else _without_schema(x)) is None:
        with suppress(*_BROKEN):
            _apply_rule(x, [])  # Its needs tell why.
        return None
    if node.op == "Cast" and outputs:  # Its type is known even where that of its input is not.
        outputs[0] = replace(outputs[0], dtype=DTYPES.get(x.attribute("to", 0)))
    try:
        _apply_rule(x, outputs)
        if x.likely and schema and (computed := _computed(x, schema, outputs)):
            return computed
        outputs = [_with_elements(x, position, facts) for position, facts in enumerate(outputs)]
    except _BROKEN:
        return None
    if x.likely and _is_weight(x):
        return [replace(facts, is_weight=True) for facts in outputs]
    return outputs


def _by_definition(x: Operands) -> list[Facts] | None:
    """A fused operator's shapes, and what it requires, are those of its body."""
    if not (definition := definition_of(x.node, x.opset)):
        return None
    try:
        body = definition.body(x.node, BODY_OPSET, [facts.type for facts in x.inputs])
    except KernelError:
        return None
    known = follow_body(body, BODY_OPSET, x)
    return None if known is None else [known[name] for name in body.output_names]


def follow_body(body: Graph, opset: int, x: Operands) -> dict[str, Facts] | None:
    """Every value in the body of the fused operator `x`. None if it cannot execute."""
    known = dict(zip(body.input_names, x.inputs, strict=True))
    # What the body requires names the model's values: each goes by the first that went into it.
    sources = dict(zip(body.input_names, x.node.inputs, strict=True))
    for node in body.nodes:
        inputs = [known.get(name, Facts()) for name in node.inputs]
        names = tuple(sources.get(name, name) for name in node.inputs)
        sources.update(dict.fromkeys(node.outputs, names[0]) if names else {})
        inner = replace(x, node=replace(node, inputs=names), opset=opset, inputs=inputs)
        if (found := [Facts.of(node.constant)] if node.constant else infer_node(inner)) is None:
            return None
        if x.likely and node.op == "Slice" and all(facts.is_weight for facts in inputs):
            found = [replace(facts, is_weight=True) for facts in found]  # Its padding is cut off.
        known.update(zip(node.outputs, found, strict=True))
    return known


def _without_schema(x: Operands) -> list[Facts]:
    """onnxruntime's own operators mostly give the type that they are given."""
    outputs = [Facts()] * len(x.node.outputs)
    if x.inputs and outputs and x.node.op in shape_rules():
        outputs[0] = Facts(x.inputs[0].dtype)
    return outputs


def _apply_rule(x: Operands, outputs: list[Facts]) -> None:
    if rule := shape_rules().get(x.node.op):
        with suppress(Unproved):
            shapes = rule(x)
            for position, shape in enumerate(shapes if isinstance(shapes, list) else [shapes]):
                if position < len(outputs):
                    outputs[position] = Facts(outputs[position].dtype, shape)


def _is_weight(x: Operands) -> bool:
    """What is computed from weights alone is one too, unless it has a size that is only stated."""
    if x.node.op not in VIEWS and slot_of(x.node.op, "shape", "end") is not None:
        return False
    return all(facts.is_weight for slot, facts in enumerate(x.inputs) if x.has(slot))


def _is_small(facts: Facts) -> bool:
    shape = facts.static_shape
    return shape is not None and min(shape, default=0) >= 0 and math.prod(shape) <= SMALL


def _with_elements(x: Operands, output: int, facts: Facts) -> Facts:
    # Sizes also pass through floats, as on their way to the scales of a Resize.
    is_followed = facts.dtype in FOLLOWED or (x.likely and facts.dtype in (np.float32, np.float64))
    if is_followed and _is_small(facts):
        with suppress(Unproved):
            if len(elements := elements_of(x, output, facts)) == math.prod(
                facts.static_shape or ()
            ):
                return Facts(facts.dtype, facts.shape, elements)
    return Facts.of_tensor(facts.dtype, facts.shape)


def _computed(x: Operands, schema: Schema, outputs: list[Facts]) -> list[Facts] | None:
    """The outputs themselves, where they are small and all the inputs are known."""
    node = x.node
    if any(x.has(slot) and facts.array is None for slot, facts in enumerate(x.inputs)):
        return None
    kernel = built_in_kernel(node.domain, node.op, x.opset)
    if not kernel or not all(map(_is_small, outputs)):
        return None
    call = Call(node.outputs, x.opset)
    with suppress(KernelError), np.errstate(all="ignore"):
        values = Operation(node, kernel, schema)([facts.array for facts in x.inputs], call)
        tensors = [value for value in values if isinstance(value, np.ndarray)]
        if len(tensors) == len(values) and not call.drew:
            return [Facts.of_array(tensor, is_weight=_is_weight(x)) for tensor in tensors]
    return None
