"""Keeping one of several things that are equal."""

from collections.abc import Callable, Hashable

from onnx import SparseTensorProto

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.ops.traits import COMMUTATIVE, RANDOM
from onnx_inspect.rewrite.engine.context import Context, Subject
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import weight_rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.simplify.common import simplifies
from onnx_inspect.shapes.elements import SIZE_OPS

# Large weights are read in full only where this many of their elements agree.
_SAMPLE = 64


@simplifies(
    "merge-equal-nodes",
    summary="Keep one of the nodes that do the same to the same inputs.",
    priority=1,
)
def merge_equal_nodes(node: Node, at: Context) -> Patch | None:
    """a = Op(x), b = Op(x)  ->  a = Op(x), which also serves for b"""

    def work(node: Node) -> Hashable:
        operands = [
            at.facts(name).serialized or name if at.weight(name) else name for name in node.inputs
        ]
        inputs = frozenset(operands) if _commutes(node) else tuple(operands)
        attributes = frozenset(a.SerializeToString() for a in node.proto.attribute)
        outputs = tuple(map(bool, node.outputs))
        return node.domain, node.op, node.proto.overload, inputs, attributes, outputs

    if (
        node.op in ("Constant", "Identity")
        or node.subgraphs
        or not (first := _twin(node, at, work))
    ):
        return None
    for part in (node, *(n for graph in at.revision.graphs_under(node) for n in graph.nodes)):
        if part.op in RANDOM or part.op == "Dropout":
            raise Declined("each of them can draw random values of its own")
        if not (schema_of(part, at.revision.opsets) or at.revision.function_of(part)):
            raise Declined(f"{part.op} is not a standard operator, so it may be random or stateful")
    return at.replace(node, *first.outputs)


@simplifies(
    "merge-equal-sizes",
    *(op for op in SIZE_OPS if op != "Identity"),
    summary="Compute once the sizes that are equal in every run.",
    priority=1,
)
def merge_equal_sizes(node: Node, at: Context) -> Patch | None:
    """a = Shape(x), b = Shape(Relu(x))  ->  a, which also serves for b"""

    def value(node: Node) -> Hashable:
        facts = at.facts(node.outputs[0])
        return facts.dtype, facts.shape, facts.elements

    if len(node.outputs) != 1 or not at.facts(node.outputs[0]).elements:
        return None
    first = _twin(node, at, value)
    return at.replace(node, *first.outputs) if first else None


@simplifies(
    "merge-equal-constants",
    "Constant",
    summary="Keep one of the initializers and Constants that are equal bit for bit.",
    priority=1,
)
def merge_equal_constants(node: Node, at: Context) -> Patch | None:
    """Two Constants of the same bits  ->  the first"""
    return _merged_constant(node, at)


@weight_rule("merge-equal-constants", simplify=True, priority=1)
def merge_equal_weights(weight: Weight, at: Context) -> Patch | None:
    """Two initializers of the same bits  ->  the first"""
    return _merged_constant(weight, at)


def _commutes(node: Node) -> bool:
    return node.op in COMMUTATIVE and not node.domain and "broadcast" not in node.attributes


def _twin(node: Node, at: Context, key: Callable[[Node], Hashable]) -> Node | None:
    """The first node with the same key. It is asked again, as a fusion may have changed it."""
    own = key(node)
    first = at.twin(node, own)
    return first if first and key(first) == own else None


def _merged_constant(subject: Subject, at: Context) -> Patch | None:
    def name_of(holder: Node | Weight) -> str:
        return holder.name if isinstance(holder, Weight) else holder.outputs[0]

    name = name_of(subject)
    if not (weight := at.weight(name)) or isinstance(weight.proto, SparseTensorProto):
        return None
    sample = weight.array.flat[:: weight.size // _SAMPLE + 1]
    content = tuple(sample) if sample.dtype == object else sample.tobytes()
    if not (first := at.twin(subject, (weight.dtype, weight.shape, content))):
        return None
    other = at.weight(name_of(first))
    is_equal = sample.size == weight.size or (other and other.digest == weight.digest)
    if not is_equal and not (first := at.twin(subject, weight.digest)):
        return None
    if at.is_output(name):
        raise Declined(f"'{name}' is an output, and needs a value of its own")
    return at.replace(subject, name_of(first))
