"""Telling a quantized or half-precision model."""

from onnx import TensorProto

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.policy import LOWER_PRECISION, Precision
from onnx_inspect.ops.traits import QUANTIZED

_HALVES: dict[int, Precision] = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}


@cached_while_alive
def precisions_of(revision: Revision) -> frozenset[Precision]:
    nodes = list(revision.nodes())
    codes = {weight.type_code for weight in revision.weights()}
    codes |= {node.attributes.get("to", 0) for node in nodes if node.op == "Cast"}
    codes |= {info.type.tensor_type.elem_type for info in revision.graph.inputs}
    found = frozenset(name for code, name in _HALVES.items() if code in codes)
    return found | {"integers"} if any(node.op in QUANTIZED for node in nodes) else found


def lower_precision(first: Revision, second: Revision) -> Precision | None:
    """The coarsest that only one of the two computes in."""
    apart = precisions_of(first) ^ precisions_of(second)
    return max(apart, key=lambda each: LOWER_PRECISION[each].shares, default=None)
