"""Computing at rewrite time what does not depend on the inputs."""

import math
from collections.abc import Iterable

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.simplify.common import MAX_GROWTH, simplifies
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.shapes.elements import SIZE_OPS
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.tensors.values import Tensor, is_float
from onnx_inspect.text import bytes_text


@simplifies(
    "fold-constants", summary="Compute the nodes whose inputs are all constant.", priority=1
)
def fold_constants(node: Node, at: Context) -> Patch | None:
    """Op(constant, ...)  ->  constant"""
    if node.op == "Constant" or node.subgraphs:
        return None
    if variables := [name for name in node.inputs if name and not at.weight(name)]:
        if all(name in at.revision.graph.weights for name in variables):
            raise Declined(f"'{variables[0]}' is only a default, until freeze-defaults is applied")
        return None
    if node.op == "DequantizeLinear":
        raise Declined("runtimes need it to see that the weight is quantized")
    freed = sum(_bytes(at.facts(name)) for name in set(node.inputs) if name and at.uses(name) == 1)
    # Sizes that show beforehand are judged first, so that a huge result is never made.
    _bound_growth(sum(_bytes(at.facts(name)) for name in node.outputs if name) - freed)
    results = _computed(node, at)
    _bound_growth(sum(tensor.nbytes for tensor in results.values()) - freed)
    return at.patch(results)


@simplifies(
    "fold-shapes",
    *SIZE_OPS,
    summary="Replace sizes that are the same in every run by constants.",
    priority=1,
)
def fold_shapes(node: Node, at: Context) -> Patch | None:
    """Gather(Shape(x: [n,4]), 1)  ->  4"""
    values = {name: at.facts(name).array for name in node.outputs if name}
    if any(value is None for value in values.values()):
        if node.op in SHAPE_READERS:
            raise Declined(f"the shape of '{node.inputs[0]}' can differ from run to run")
        return None
    return at.patch(values)


@simplifies(
    "inline-constant-if",
    "If",
    summary="Replace an If whose condition is constant by the branch that it takes.",
    priority=1,
)
def inline_constant_if(node: Node, at: Context) -> Patch:
    """If(true)  ->  the nodes of its then_branch"""
    condition = at.constant(node.inputs[0])
    if condition is None or condition.size != 1:
        raise Declined("its condition is not one constant")
    branch = node.subgraphs["then_branch" if condition.item() else "else_branch"]
    if len(branch.outputs) != len(node.outputs) or branch.required_inputs:
        raise Declined("its branch does not have the node's inputs and outputs")
    return at.replace(node, *at.inline(branch))


def _computed(node: Node, at: Context) -> dict[str, Tensor]:
    opset = at.revision.opsets.get(node.domain, 1)
    schema = find_schema(node.domain, node.op, opset)
    kernel = built_in_kernel(node.domain, node.op, opset)
    if not schema or not kernel:
        raise Declined(f"there is no kernel for {node.op}")
    inputs, call = [at.constant(name) for name in node.inputs], Call(node.outputs, opset)
    # Vectors of one as a Range's bounds pass onnx's checker until they are constant.
    if node.op == "Range":
        inputs = [None if bound is None else bound.squeeze() for bound in inputs]
    try:
        with computing():  # With other BLAS threads, a sum would round otherwise than in a run.
            results = Operation(node, kernel, schema)(inputs, call)
    except (KernelError, MemoryError) as error:
        raise Declined("it cannot execute on these values") from error
    if call.drew:
        raise Declined("it draws new random values in each run")
    wanted = {name: result for name, result in zip(node.outputs, results, strict=True) if name}
    tensors = {name: result for name, result in wanted.items() if isinstance(result, np.ndarray)}
    if len(tensors) < len(wanted):
        raise Declined("only tensors can be stored as constants")
    is_born = not kernel.moves and _worst(tensors.values()) > _worst(inputs)
    if call.remarks or is_born:
        raise Declined("a run reports a problem here, which folding would hide")
    return tensors


def _worst(tensors: Iterable[Tensor | None]) -> int:
    """2 where there is a NaN, 1 where there is an infinity, and 0 otherwise."""
    floats = (tensor for tensor in tensors if tensor is not None and is_float(tensor.dtype))
    return max((1 + int(np.isnan(t).any()) for t in floats if not np.isfinite(t).all()), default=0)


def _bytes(facts: Facts) -> int:
    if facts.dtype is None or facts.static_shape is None:
        return 0
    return facts.dtype.itemsize * math.prod(facts.static_shape)


def _bound_growth(growth: int) -> None:
    if growth > MAX_GROWTH:
        raise Declined(f"the model would grow by {bytes_text(growth)}")
