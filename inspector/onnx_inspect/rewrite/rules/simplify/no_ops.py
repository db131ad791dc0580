"""Nodes that hand on an input as it is."""

from contextlib import suppress
from itertools import islice

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import ARRANGING, BROADCASTING, VIEWS
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.simplify.common import needing, simplifies, with_constant
from onnx_inspect.shapes.operands import Unproved
from onnx_inspect.shapes.rules.slicing import cuts
from onnx_inspect.shapes.size import broadcast
from onnx_inspect.tensors.values import is_float

_NEUTRAL = {"Add": 0, "Sub": 0, "Or": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": 1}
# The inputs at which -0 in place of 0 changes more than the sign of a zero.
_SEE_SIGNS = {**dict.fromkeys(("BitCast", "Pow", "Reciprocal"), slice(1)), "Div": slice(1, 2)}
_KEEP_SIGNS = (*ARRANGING, "Cast", "Div", "Mul", "Neg", "Sqrt", "Where")
_MOST_FOLLOWED = 32


@simplifies("remove-dropout", "Dropout", summary="Remove Dropout outside training.")
def remove_dropout(node: Node, at: Context) -> Patch:
    """Dropout(x)  ->  x"""
    if at.opset < 7 and not node.attributes.get("is_test"):
        raise Declined("it is in training mode")
    for switch in filter(None, node.inputs[2:]):
        if (training := at.constant(switch)) is None or training.any():
            raise Declined("it can be in training mode")
    if any(at.uses(mask) for mask in node.outputs[1:] if mask):
        raise Declined("its mask is used")
    return at.replace(node, node.inputs[0])


@simplifies(
    "remove-neutral-operands",
    *_NEUTRAL,
    summary="Remove the adding of exactly 0, the multiplying by exactly 1, and the like.",
)
def remove_neutral_operand(node: Node, at: Context) -> Patch | None:
    """x + 0  ->  x"""
    if not (operands := with_constant(node, at)):
        return None
    variable, constant = operands
    neutral = _NEUTRAL[node.op]
    if not constant.size or constant.flat[0] != neutral or not (constant == neutral).all():
        return None
    facts = at.facts(variable)
    if constant.ndim and (
        facts.shape is None or broadcast(facts.shape, constant.shape) != facts.shape
    ):
        raise Declined(f"the constant can broadcast '{variable}' to a larger shape")
    if neutral == 0 and is_float(constant.dtype) and _sign_is_seen(node.outputs[0], at):
        raise Declined("adding 0 turns -0 into 0, which a later node can tell apart")
    return at.replace(node, variable)


def _sign_is_seen(name: str, at: Context) -> bool:
    """Whether the sign of a zero can soon reach an operator that makes more of it."""
    followed = [name]
    for value in islice(followed, _MOST_FOLLOWED):
        for reader in at.readers(value):
            if value in reader.inputs[_SEE_SIGNS.get(reader.op, slice(0))]:
                return True
            if reader.op in _KEEP_SIGNS:
                followed += filter(None, reader.outputs)
    return False


@simplifies(
    "remove-constant-where", "Where", summary="Remove a Where that always chooses the same side."
)
def remove_constant_where(node: Node, at: Context) -> Patch | None:
    """Where(true, a, b)  ->  a"""
    condition = at.constant(node.inputs[0])
    if condition is None or condition.any() != condition.all():
        return None
    chosen = node.inputs[1 if condition.all() else 2]
    if not _same_shape(chosen, node.outputs[0], at):
        raise Declined(f"the other inputs can broadcast '{chosen}' to a larger shape")
    return at.replace(node, chosen)


@simplifies(
    "remove-idle-layout",
    *VIEWS,
    "Expand",
    "Tile",
    summary="Remove a Reshape, Expand, Slice, Pad, Split or the like that changes nothing.",
)
def remove_idle_reshaping(node: Node, at: Context) -> Patch | None:
    """Reshape(x, Shape(x))  ->  x"""
    is_idle = _same_shape(node.inputs[0], node.outputs[0], at)
    return at.replace(node, node.inputs[0]) if is_idle else None


@simplifies("remove-idle-layout", "Slice")
def remove_whole_slice(node: Node, at: Context) -> Patch | None:
    """x[0:]  ->  x"""
    operands = at.operands(node)
    with suppress(Unproved):
        if all(cut.is_whole(operands.shape(0)[axis]) for axis, cut in cuts(operands).items()):
            return at.replace(node, node.inputs[0])
    return None


@simplifies("remove-idle-layout", "Pad")
def remove_empty_pad(node: Node, at: Context) -> Patch | None:
    """Pad(x, zeros)  ->  x"""
    with needing("its pads"):
        is_idle = set(at.operands(node).integers("pads", 1)) == {0}
    return at.replace(node, node.inputs[0]) if is_idle else None


@simplifies("remove-idle-layout", "Concat", "Split", "Sum", "Mean", "Max", "Min")
def remove_one_of_one(node: Node, at: Context) -> Patch | None:
    """Concat(x)  ->  x"""
    parts = node.outputs if node.op == "Split" else node.inputs
    return at.replace(node, node.inputs[0]) if len(parts) == 1 else None


@simplifies(
    "remove-idle-expand",
    *BROADCASTING,
    summary="Drop an Expand before an operator that broadcasts as far by itself.",
)
def remove_idle_expand(node: Node, at: Context) -> Patch | None:
    """Expand(a, Shape(b)) + b  ->  a + b"""
    for position, name in enumerate(node.inputs):
        if expand := at.producer(name, "Expand"):
            inputs = [*node.inputs[:position], expand.inputs[0], *node.inputs[position + 1 :]]
            shapes = [shape for n in inputs if (shape := at.facts(n).shape) is not None]
            if len(shapes) == len(inputs) and broadcast(*shapes) == at.facts(node.outputs[0]).shape:
                return at.replace(node, *at.copy(node, *inputs))
    return None


@simplifies(
    "remove-repeats",
    *("Abs", "Ceil", "Floor", "Neg", "Not", "Relu", "Round", "Sign"),
    summary="Remove a second Relu, Abs or Round, and both of two Nots or Negs.",
)
def remove_repeat(node: Node, at: Context) -> Patch | None:
    """Relu(Relu(x))  ->  Relu(x), and Not(Not(x))  ->  x"""
    if not (first := at.producer(node.inputs[0], node.op)):
        return None
    return at.replace(node, (first if node.op in ("Neg", "Not") else node).inputs[0])


@simplifies("remove-repeats", "Where")
def remove_not_before_where(node: Node, at: Context) -> Patch | None:
    """Where(Not(c), a, b)  ->  Where(c, b, a)"""
    condition, yes, no = node.inputs
    if not (negation := at.producer(condition, "Not")):
        return None
    return at.replace(node, *at.copy(node, negation.inputs[0], no, yes))


def _same_shape(a: str, b: str, at: Context) -> bool:
    shape = at.facts(a).shape
    return shape is not None and shape == at.facts(b).shape
