"""Sizes that tracing froze, tied back to the dimensions that they came from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.question import Asking, Question, Readings
from onnx_inspect.rewrite.engine.rule import Rule, rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import ints
from onnx_inspect.rewrite.rules.repairs.baked.building import counted_to, resized, scalar, spliced
from onnx_inspect.rewrite.rules.repairs.baked.doubtful_sizes import GLOBAL_POOLS
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Formula
from onnx_inspect.rewrite.rules.repairs.baked.plan import Change, Plan
from onnx_inspect.rewrite.rules.repairs.baked.ties import NAME, plan_ties


@rule(
    NAME,
    summary="Tie each size that tracing froze back to the symbolic dimension that it came from.",
    effect="repairs",
)
def unbake_dims(node: Node, at: Context) -> Patch | None:
    """Reshape(x: [b,seq,48], [2,12,-1])  ->  Reshape(x, [Shape(x)[0], Shape(x)[1], -1])"""
    return _follow(plan_ties(at.revision, False), node, at)


def _questions(revision: Revision, readings: Readings, is_thorough: bool) -> Sequence[Question]:
    return plan_ties(revision, is_thorough, *readings.items()).questions


def _rule(revision: Revision, readings: Readings) -> Rule:
    plan = plan_ties(revision, False, *readings.items())
    left = Plan(refusals=plan.refusals)

    def once(node: Node, at: Context) -> Patch | None:
        return _follow(plan if at.revision is revision else left, node, at)

    return replace(unbake_dims, function=once)


ASKING = Asking(_questions, _rule)


def _follow(plan: Plan, node: Node, at: Context) -> Patch | None:
    if reason := plan.refusals.get(node.id):
        raise Declined(reason)
    if not (change := plan.changes.get(node.id)):
        return None
    for dim, size in plan.traced.items():
        at.was_right_at(dim, size)
    at.doubt(*plan.guesses)
    for name, kind in change.declared.items():
        at.declare(name, kind)
    if not change.tie.ties and not change.overrides:
        return at.patch({})
    return at.replace(node, *_rebuilt(plan, change, node, at))


def _rebuilt(plan: Plan, change: Change, node: Node, at: Context) -> Sequence[str]:
    def size(formula: Formula) -> Operand:
        return _computed(plan, change, node, at, formula)

    inputs: list[Operand] = list(node.inputs)
    entries: defaultdict[int, dict[int, Operand]] = defaultdict(dict)
    for tie in change.tie.members:
        sizes = {position: size(Formula(product)) for position, product in tie.ties}
        if tie.pattern:
            inputs[tie.input] = resized(at, node.inputs[tie.input], tie.pattern, sizes)
        elif sizes:
            entries[tie.input] = sizes
    for override in change.overrides:
        if override.kind == "entry":
            entries[override.input][override.position] = size(override.formula)
    for slot, tied in entries.items():
        operand = change.operands[slot]
        assert operand
        inputs[slot] = spliced(at, node.inputs[slot], operand, tied)
    for override in change.overrides:
        slot, formula, operand = override.input, override.formula, change.operands[override.input]
        if override.kind == "window":
            return [at.op(GLOBAL_POOLS[node.op], inputs[0])]
        if override.kind == "fill":
            fill = scalar(at, size(formula), formula, node.attributes["value"].dtype)
            return [at.op("Expand", fill, inputs[0])]
        if override.kind == "count":
            inputs[slot] = counted_to(at, size(formula))
        elif override.kind == "value" and operand:
            value = scalar(at, size(formula), formula, operand.dtype)
            if operand.shape:
                value = at.op("Expand", value, at.op("Shape", inputs[slot]))
            inputs[slot] = value
    return at.copy(node, *inputs)


def _computed(plan: Plan, change: Change, node: Node, at: Context, formula: Formula) -> Operand:
    """A size as a vector of one element, read from the node's own data where that has it."""

    def axis_of(name: str, axis: int) -> str:
        return at.op("Gather", at.op("Shape", name), ints([axis]))

    product, data = formula.product, change.operands[0]
    if not product.factors:
        return ints([formula.size.first])
    if data and data.shape.count(product.size) == 1:
        size = axis_of(node.inputs[0], data.shape.index(product.size))
    else:
        sources = (plan.sources[factor] for factor in product.factors)
        size = reduce(lambda a, b: at.op("Mul", a, b), (axis_of(n, a) for (_, n), a in sources))
        if product.coefficient != 1:
            size = at.op("Mul", size, ints([product.coefficient]))
    if formula.over != 1:
        size = at.op("Div", size, ints([formula.over]))
    return at.op("Add", size, ints([formula.shift])) if formula.shift else size
