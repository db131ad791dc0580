"""Nodes and initializers that change nothing."""

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import weight_rule
from onnx_inspect.rewrite.rules.simplify.common import simplifies


@simplifies(
    "remove-dead-nodes",
    summary="Remove nodes and initializers that no output depends on.",
    priority=2,
)
def remove_dead_node(node: Node, at: Context) -> Patch | None:
    """A node that nothing reads  ->  nothing"""
    return None if any(at.uses(name) for name in node.outputs if name) else at.replace(node)


@weight_rule("remove-dead-nodes", simplify=True, priority=2)
def remove_dead_weight(weight: Weight, at: Context) -> Patch | None:
    """An initializer that nothing reads  ->  nothing"""
    return None if at.uses(weight.name) else at.replace(weight)


@simplifies("remove-identity", "Identity", summary="Remove Identity nodes.", priority=2)
def remove_identity(node: Node, at: Context) -> Patch:
    """Identity(x)  ->  x"""
    return at.replace(node, node.inputs[0])
