"""Calling one kernel directly, to see the remarks and suspects that the backend does not show."""

import numpy as np
import pytest

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import find_schema
from oracle import single_node


def draw(shape, dtype=np.float32, seed=0):
    """Seeded values around 0, most of them within 10."""
    values = np.random.default_rng(seed).normal(0, 3, shape)
    return np.asarray(abs(values) if np.dtype(dtype).kind == "u" else values).astype(dtype)


def remarks(op, *inputs, opset=21, domain="", **options):
    """What a node that executes has to report."""
    model, feed = single_node(op, inputs, opset=opset, domain=domain, **options)
    (proto,) = model.graph.node
    node = Node(0, proto, op, domain, "node", tuple(proto.input), tuple(proto.output), {}, 0)
    operation = Operation(node, built_in_kernel(domain, op, opset), find_schema(domain, op, opset))
    call = Call(node.outputs, opset)
    with np.errstate(all="ignore"):
        operation([feed.get(name) for name in node.inputs], call)
    return call.remarks


def assert_fails(op, inputs, options, message, suspect):
    """The node stops with `message` in its text, and with this first suspect, or with none."""
    with pytest.raises(KernelError) as caught:
        remarks(op, *inputs, **options)
    assert message in caught.value.message
    assert next(iter(caught.value.suspects), None) == suspect
