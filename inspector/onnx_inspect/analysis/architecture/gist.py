"""What matters of a node or a block, in a few characters."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops import traits

TELLING = ("product", "normalization", "activation", "reduction")
_MOST_CONVERSIONS = 4


def gist(node: Node, scope: Scope) -> str:
    """As in "3×3 /2 64→128". It is empty where there is nothing to say, or the node is broken."""
    with suppress(InspectError, LookupError, TypeError, ValueError):
        return " ".join(filter(None, _words(node, scope)))
    return ""


def census(nodes: Iterable[Node]) -> str:
    """The operators that tell most about a block, as in "8 MatMul, Softmax"."""
    counts = Counter(node.op for node in nodes).most_common()
    telling = [(op, n) for family in TELLING for op, n in counts if traits.family_of(op) == family]
    return ", ".join(f"{n} {op}" if n > 1 else op for op, n in telling or counts)


def _words(node: Node, scope: Scope) -> list[str]:
    op, attributes = node.op, node.attributes
    if op in traits.CONVOLUTIONS or op == "ConvTranspose":
        return _convolution(node, _stored(node, traits.slot_of(op, "weight") or 1, scope))
    if op in traits.POOLS:
        return _window(node, attributes["kernel_shape"])
    if op in traits.RECURRENT:
        return [f"{attributes['hidden_size']} units"]
    if op in traits.MATRIX_PRODUCTS:
        if "K" in attributes:  # Its weight is packed.
            return [_times([attributes["K"], attributes["N"]])]
        return _matrix(node, scope)
    if op == "Transpose":
        return [",".join(map(str, attributes["perm"]))]
    if op in traits.RESIZING:
        return [str(attributes["mode"])]
    if op in traits.BROADCASTING and len(node.inputs) == 2:
        number = scope.constant(node.inputs[1])
        return [f"{float(number.array.item()):.5g}"] if number and number.size == 1 else []
    if traits.role_of(op, 1) == "indices" and (table := _stored(node, 0, scope)):
        return [_times(table.shape)]
    return [] if op in traits.NORMALIZATIONS else [f"axis {attributes['axis']}"]


def _matrix(node: Node, scope: Scope) -> list[str]:
    """The weight as it is stored, and whether it is transposed before use."""
    slot = traits.slot_of(node.op, "weight") or 1
    is_transposed = bool(node.attributes.get("transB"))
    weight, before = _stored(node, slot, scope), scope.producer(node.inputs[slot])
    if before and before.op == "Transpose" and before.attributes.get("perm", [1, 0]) == [1, 0]:
        weight, is_transposed = _stored(before, 0, scope), not is_transposed
    return [_times(weight.shape) + "ᵀ" * is_transposed] if weight and weight.shape[1:] else []


def _convolution(node: Node, filters: Weight | None) -> list[str]:
    if not filters:
        return _window(node, node.attributes["kernel_shape"])
    groups = int(node.attributes.get("group", 1))
    channels = [filters.shape[1] * groups, filters.shape[0]]
    before, after = reversed(channels) if node.op == "ConvTranspose" else channels
    grouped = f"g{groups}" if groups > 1 else ""
    return [*_window(node, filters.shape[2:]), f"{before}→{after}", grouped]


def _window(node: Node, kernel: Iterable[int]) -> list[str]:
    words = [_times(kernel)]
    for sign, name in (("/", "strides"), ("d", "dilations")):
        steps = node.attributes.get(name, ())
        if set(steps) - {1}:
            words.append(sign + _times(steps if len(set(steps)) > 1 else steps[:1]))
    return words


def _stored(node: Node, slot: int, scope: Scope) -> Weight | None:
    """The weight behind an operand, in whatever type it is stored."""
    name = node.inputs[slot]
    for _ in range(_MOST_CONVERSIONS):
        if (producer := scope.producer(name)) and producer.op in traits.CONVERSIONS:
            name = producer.inputs[0]
    return scope.constant(name)


def _times(sizes: Iterable[object]) -> str:
    return "×".join(map(str, sizes))
