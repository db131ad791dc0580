"""The ways to say a node with other operators or types."""

from collections.abc import Callable, Iterator
from functools import partial

from onnx_inspect.model.build import Builder
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.ops.schema import Schema, schema_of
from onnx_inspect.ops.traits import EXTREMES, RANDOM
from onnx_inspect.rewrite.engine.context import Context, operator_of
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.fitting.equivalents import EQUIVALENTS
from onnx_inspect.rewrite.fitting.limits import Limits, port_types
from onnx_inspect.rewrite.fitting.widening import in_types, widenings
from onnx_inspect.rewrite.rules import built_in_rules
from onnx_inspect.rewrite.rules.builders import known_type
from onnx_inspect.rewrite.rules.functions import by_function
from onnx_inspect.rewrite.rules.lowerings.fused import by_definition
from onnx_inspect.rewrite.rules.simplify.folding import fold_constants

# It gives None, or raises Declined, where it does not apply.
Way = Callable[[Node, Context], Patch | None]


def ways_for(node: Node, at: Context, limits: Limits) -> Iterator[tuple[str, Way]]:
    """The best first, each under a name that is its own among those of the operator."""
    yield "constant", _as_constant
    yield "folded", fold_constants.function
    yield "idle", _without_axes
    own = [rule for rule in built_in_rules() if operator_of(node) in rule.ops]
    if not limits.lists(node):
        yield from ((f"simplified {n}", r.function) for n, r in enumerate(own) if r.simplify)
    yield "cast", partial(_in_another_type, limits=limits)
    yield from ((rule.name, rule.function) for rule in own if rule.name.startswith("lower-"))
    if definition := definition_of(node, at.revision.opsets.get(node.domain, 1)):
        yield "fused", partial(by_definition, definition=definition)
    elif schema := schema_of(node, at.revision.opsets):
        for number, equivalent in enumerate(EQUIVALENTS.get(operator_of(node), ())):
            yield f"equivalent {number}", partial(by_definition, definition=equivalent)
        if node.op not in RANDOM:  # No check could tell whether the body draws alike.
            yield "body", partial(_by_schema, schema=schema)


def _as_constant(node: Node, at: Context) -> Patch | None:
    if node.constant:
        return at.replace(node, node.constant)
    values = {name: at.facts(name).array for name in node.outputs if name}
    return None if any(value is None for value in values.values()) else at.patch(values)


def _without_axes(node: Node, at: Context) -> Patch | None:
    """ReduceSum<noop_with_empty_axes=1>(x)  ->  x"""
    if node.domain or not node.attributes.get("noop_with_empty_axes"):
        return None
    if any(node.inputs[1:]) and at.facts(node.inputs[1]).shape != (0,):
        return None
    x = node.inputs[0]
    if node.op in EXTREMES | {"ReduceLogSumExp", "ReduceMean", "ReduceProd", "ReduceSum"}:
        return at.replace(node, at.op("Identity", x))
    if node.op == "ReduceSumSquare":
        return at.replace(node, at.op("Mul", x, x))
    return at.replace(node, at.op("Log" if node.op == "ReduceLogSum" else "Abs", x))


def _in_another_type(node: Node, at: Context, limits: Limits) -> Patch | None:
    schema, own = schema_of(node, at.revision.opsets), port_types(node, at)
    if schema and limits.has_operator(node) and limits.missing_type(node, at, own):
        for narrow, wide in widenings(node, schema, own):
            if not limits.missing_type(node, at, wide):
                return in_types(node, at, narrow, wide)
    return None


def _by_schema(node: Node, at: Context, schema: Schema) -> Patch | None:
    types = [declaration(name, known_type(at, name)).type for name in node.inputs]
    try:
        proto = schema.function(node, at.revision.opsets[node.domain], types)
    except (RuntimeError, ValueError) as error:
        raise Declined(str(error)) from None
    return by_function(node, at, Function.of(proto, Builder())) if proto else None
