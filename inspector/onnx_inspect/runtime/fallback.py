"""Running one node that has no kernel alone in onnxruntime."""

from collections.abc import Mapping, Sequence

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Unsupported
from onnx_inspect.tensors.values import Value


def run_alone(node: Node, opsets: Mapping[str, int], inputs: Sequence[Value]) -> list[Value]:
    raise Unsupported("onnxruntime was not asked")
