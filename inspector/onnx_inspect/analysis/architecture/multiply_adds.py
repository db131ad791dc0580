"""The multiply-adds that nodes take."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.inference import Types
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops import traits
from onnx_inspect.ops.call import KernelError
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.likely import body_types
from onnx_inspect.shapes.node import BODY_OPSET

_TypeOf = Callable[[str], ValueType]
_COUNTED = traits.PRODUCTS | {"BlockLSTM"}
_PAST_KEY = 4  # Among the inputs of the standard's Attention.


class MultiplyAdds(NamedTuple):
    """Unless it is complete, some nodes could not be counted."""

    total: int
    is_complete: bool


def multiply_adds(nodes: Iterable[Node], scope: Scope, types: Types) -> MultiplyAdds:
    """Those of matrix products and convolutions. How often a body runs is not known."""

    def type_of(name: str) -> ValueType:
        if weight := scope.constant(name):
            return Facts.of(weight).type
        return types[(scope.home(name) or scope).graph][name]

    total, is_complete = 0, True
    for node in nodes:
        if node.subgraphs or (node.domain and _is_opaque(node, scope)):
            is_complete = False
        elif node.op in _COUNTED:
            try:
                total += _count(node, type_of)
            except (InspectError, KernelError, LookupError, TypeError, ValueError):
                is_complete = False
    return MultiplyAdds(total, is_complete)


def _is_opaque(node: Node, scope: Scope) -> bool:
    """A function, or an operator of which nothing is known, may hold any number of products."""
    if scope.revision.function_of(node):
        return True
    if node.op in _COUNTED:
        return False
    return not (schema_of(node, scope.revision.opsets) or definition_of(node, 1))


def _count(node: Node, type_of: _TypeOf) -> int:
    """Raises LookupError where a size or the formula is not known."""
    shape = partial(_shape, type_of)
    op, data, result = node.op, node.inputs[0], node.outputs[0]
    if op in traits.MATRIX_PRODUCTS and not node.attributes.get("transBatchA"):
        return math.prod(shape(result)) * shape(data)[-2 if node.attributes.get("transA") else -1]
    if op in traits.CONVOLUTIONS or op == "ConvTranspose":
        filters = shape(node.inputs[traits.slot_of(op, "weight") or 1])
        return math.prod(shape(data if op == "ConvTranspose" else result)) * math.prod(filters[1:])
    if op in traits.RECURRENT:
        weights = math.prod(shape(node.inputs[1])) + math.prod(shape(node.inputs[2]))
        return math.prod(shape(data)[:2]) * weights
    if op == "BlockLSTM":  # One matrix serves the input and the state.
        return math.prod(shape(node.inputs[1])[:2]) * math.prod(shape(node.inputs[4]))
    if op == "Einsum":
        return _einsum(node, type_of)
    if op == "Attention" and not node.domain:
        keys = (node.inputs[1], *node.inputs[_PAST_KEY : _PAST_KEY + 1])
        length = sum(shape(name)[-2] for name in keys if name)
        return (math.prod(shape(data)) + math.prod(shape(result))) * length
    return _by_definition(node, type_of)


def _einsum(node: Node, type_of: _TypeOf) -> int:
    """With more than two operands, it depends on the order in which they are taken."""
    if len(node.inputs) == 1:
        return 0
    terms, arrow, kept = node.attributes["equation"].replace(" ", "").partition("->")
    first, second = map(partial(_letters, type_of), node.inputs, terms.split(","))
    summed = first.keys() & second.keys() - set(kept if arrow else "")
    depth = math.prod(max(first[letter], second[letter]) for letter in summed)
    return math.prod(_shape(type_of, node.outputs[0])) * depth


def _letters(type_of: _TypeOf, name: str, term: str) -> dict[str, int]:
    before, _, after = term.partition("...")
    sizes = _shape(type_of, name)
    return dict(zip(before, sizes, strict=False)) | dict(
        zip(after[::-1], sizes[::-1], strict=False)
    )


def _by_definition(node: Node, type_of: _TypeOf) -> int:
    """A fused operator takes what the products in its body take."""
    if not (definition := definition_of(node, 1)):
        raise LookupError(node.op)
    inputs = [type_of(name) if name else ValueType() for name in node.inputs]
    body = definition.body(node, BODY_OPSET, inputs)
    types = body_types(node, body, BODY_OPSET, inputs)
    return sum(_count(each, types.__getitem__) for each in body.nodes if each.op in traits.PRODUCTS)


def _shape(type_of: _TypeOf, name: str) -> list[int]:
    sizes = type_of(name).shape
    numbers = [size for size in sizes or () if isinstance(size, int)]
    if sizes is None or len(numbers) < len(sizes):
        raise LookupError(name)
    return numbers
