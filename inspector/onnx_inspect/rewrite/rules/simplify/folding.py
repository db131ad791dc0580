"""Computing at rewrite time what does not depend on the inputs."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto, helper, shape_inference

from onnx_inspect.model.export import write_node
from onnx_inspect.model.graph import Node
from onnx_inspect.model.patch import Patch
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import Schema, find_schema
from onnx_inspect.rewrite.context import Context
from onnx_inspect.rewrite.rule import rule
from onnx_inspect.rewrite.splice import Declined
from onnx_inspect.tensors.values import TYPE_CODES
from onnx_inspect.text import bytes_text

# How many bytes one fold may add to the model.
MAX_GROWTH = 1 << 20
# Inference reads the values of inputs as small as a shape.
_SHAPE_SIZE = 64


@rule(
    "fold-constants",
    summary="Compute the nodes whose inputs are all constant.",
    simplify=True,
    priority=1,
)
def fold_constants(node: Node, at: Context) -> Patch | None:
    if node.op == "Constant" or node.subgraphs or not all(at.weight(n) for n in node.inputs if n):
        return None
    opset = at.revision.opsets.get(node.domain, 1)
    schema = find_schema(node.domain, node.op, opset)
    kernel = built_in_kernel(node.domain, node.op, opset)
    if not schema or not kernel:
        raise Declined(f"there is no kernel for {node.op}")
    if node.op == "DequantizeLinear":
        raise Declined("runtimes need it to see that the weight is quantized")
    weights = {name: weight for name in node.inputs if (weight := at.weight(name))}
    freed = sum(w.size * w.dtype.itemsize for name, w in weights.items() if at.uses(name) == 1)
    _bound_growth(_expected_bytes(node, schema, weights) - freed)
    call = Call(node.outputs, opset)
    try:
        results = Operation(node, kernel, schema)([at.constant(n) for n in node.inputs], call)
    except KernelError as error:
        raise Declined("it cannot execute on these values") from error
    if call.drew:
        raise Declined("it draws new random values in each run")
    if call.remarks:
        raise Declined("a run reports a problem here, which folding would hide")
    wanted = {name: result for name, result in zip(node.outputs, results, strict=True) if name}
    tensors = {name: result for name, result in wanted.items() if isinstance(result, np.ndarray)}
    if len(tensors) < len(wanted):
        raise Declined("only tensors can be stored as constants")
    _bound_growth(sum(tensor.nbytes for tensor in tensors.values()) - freed)
    return at.patch(tensors)


def _bound_growth(growth: int) -> None:
    if growth > MAX_GROWTH:
        raise Declined(f"the model would grow by {bytes_text(growth)}")


def _expected_bytes(node: Node, schema: Schema, weights: dict[str, Weight]) -> int:
    """The size of the results as far as it shows beforehand, so that a huge one is never made."""
    types = {
        name: helper.make_tensor_type_proto(TYPE_CODES[weight.dtype], weight.shape)
        for name, weight in weights.items()
    }
    small = {n: Weight.of(n, w.array).to_proto() for n, w in weights.items() if _is_shape(w.shape)}
    data = {name: proto for name, proto in small.items() if isinstance(proto, TensorProto)}
    try:
        proto = write_node(node, NodeProto())
        inferred = shape_inference.infer_node_outputs(schema.onnx, proto, types, data)
    except Exception:
        return 0  # The kernel will say what is wrong.
    return sum(
        kind.dtype.itemsize * math.prod(size for size in kind.shape or () if isinstance(size, int))
        for kind in map(ValueType.of, inferred.values())
        if kind.dtype is not None
    )


def _is_shape(shape: Sequence[int]) -> bool:
    return math.prod(shape) <= _SHAPE_SIZE
