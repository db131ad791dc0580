"""Writing the body of a fused operator in its place."""

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.call import KernelError, worded
from onnx_inspect.ops.fused.body import OLDEST_OPSET
from onnx_inspect.ops.fused.registry import MICROSOFT, Definition, definition_of
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import known_type
from onnx_inspect.rewrite.rules.functions import inline_function


@rule(
    "lower-fused",
    summary="Replace onnxruntime's fused operators by standard ones.",
    effect="lowers",
)
def lower_fused(node: Node, at: Context) -> Patch | None:
    """BiasGelu(x, b)  ->  Add, Erf, Mul and so on"""
    if at.revision.function_of(node):  # A body needs the types and sizes of one call.
        inner = (each for graph in at.revision.graphs_under(node) for each in graph.nodes)
        is_fused = any(_is_fused(each, at.revision) for each in inner)
        return inline_function.function(node, at) if is_fused else None
    if definition := definition_of(node, at.revision.opsets.get(node.domain, 1)):
        return by_definition(node, at, definition)
    if node.domain.startswith(MICROSOFT):
        raise Declined(f"there is no definition of {node.op} in standard operators")
    return None


def _is_fused(node: Node, revision: Revision) -> bool:
    is_defined = definition_of(node, revision.opsets.get(node.domain, 1)) is not None
    return (is_defined or node.domain.startswith(MICROSOFT)) and not revision.function_of(node)


def by_definition(node: Node, at: Context, definition: Definition) -> Patch:
    """The patch that puts a definition's body in a node's place."""
    if at.opset < OLDEST_OPSET:
        raise Declined(f"its body needs opset {OLDEST_OPSET}; use convert-opset")
    try:
        body = definition.body(node, at.opset, [known_type(at, name) for name in node.inputs])
    except KernelError as error:
        raise Declined(worded(error.message, node.inputs)) from None
    values = dict(zip(body.input_names, node.inputs, strict=True))
    for inner in body.nodes:
        if inner.constant:
            made: tuple[str, ...] = (at.value(inner.constant.array),)
        else:
            operands = (values.get(name) for name in inner.inputs)
            made = at.ops(inner.op, len(inner.outputs), *operands, **inner.attributes)
        values.update(zip(inner.outputs, made, strict=True))
    return at.replace(node, *(values[name] for name in body.output_names))
