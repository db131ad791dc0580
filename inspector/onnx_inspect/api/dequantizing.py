"""Viewing a quantized or packed value as the numbers that it stands for."""

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.cut import empty_model, runnable_part, typed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import KernelError, worded
from onnx_inspect.ops.fused.dequantizing import Reading, reading_of
from onnx_inspect.run.execute import execute
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import Tensor, Value

_OPSET = 21  # The first with blocks and 4-bit types.


def dequantized(session: Session, name: str) -> Tensor:
    """The numbers that a value stands for, by the scale and zero point of a node that reads it.

    The weight of a MatMulNBits comes as the matrix [K, N] that the input is multiplied by.
    """
    return dequantized_at(session, name, None)


def dequantized_at(session: Session, name: str, near: Node | None) -> Tensor:
    """As the node `near` reads it, if that does."""
    session.debugger.value(name, near)  # An unknown name gets the usual message.
    nodes = list(session.revision.nodes())
    for node in sorted(nodes, key=lambda node: not near or node.id != near.id):
        for slot, operand in enumerate(node.inputs):
            if operand == name and (reading := reading_of(node, slot)):
                return _numbers(session, reading, node)
    raise InspectError(f"no node reads '{name}' together with a scale")


def _numbers(session: Session, reading: Reading, reader: Node) -> Tensor:
    names = reading.node.inputs
    values = {name: np.asarray(session.debugger.value(name, reader)) for name in names if name}
    types = [ValueType(values[n].dtype, values[n].shape) if n else ValueType() for n in names]
    opset = max(_OPSET, session.revision.opsets.get("", 0))
    try:
        body = reading.definition.body(reading.node, opset, types)
    except KernelError as error:
        raise InspectError(f"{reader.label}: {worded(error.message, names)}") from None
    pairs = zip(body.input_names, names, strict=True)
    feed: dict[str, Value] = {inner: values[name] for inner, name in pairs if name}
    part = runnable_part(empty_model({"": opset}), body.nodes, typed(feed), (), body.output_names)
    [numbers] = execute(Job(part, feed, session.options)).values()
    return np.asarray(numbers)
