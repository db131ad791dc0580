"""Working out the facts of a value in a draft, once, and only when a rule asks."""

from dataclasses import replace

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.traits import CONTROL_FLOW
from onnx_inspect.rewrite.engine.draft import DraftGraph
from onnx_inspect.shapes.control import after_bodies
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.node import infer_node
from onnx_inspect.shapes.operands import Operands


def facts_of(scope: DraftGraph, name: str) -> Facts:
    """They outlast the patches that keep results, since a name then keeps its value."""
    home = scope.owner(name)
    waiting = [(home, name)]
    while name not in home.facts:  # Without recursion, since chains of nodes are long.
        owner, value = waiting.pop()
        if value in owner.facts:
            continue
        if value in owner.broken:
            owner.facts[value] = Facts()
        elif weight := owner.weight(value):
            owner.facts[value] = Facts.of(weight)
        elif value not in owner.producers:
            owner.facts[value] = _of_input(owner, value)
        else:
            node = owner.node(owner.producers[value])
            sources = ((owner.owner(read), read) for read in node.reads)
            if missing := [(s, read) for s, read in sources if read not in s.facts]:
                waiting += [(owner, value), *missing]
                continue
            for output, facts in zip(node.outputs, _of_outputs(owner, node), strict=True):
                if output and output not in owner.broken:
                    owner.facts.setdefault(output, facts)
    return home.facts[name]


def operands_of(scope: DraftGraph, node: Node) -> Operands:
    inputs = [facts_of(scope, name) if name else Facts() for name in node.inputs]
    return Operands(node, scope.draft.base.opsets.get(node.domain, 1), inputs)


def _of_input(scope: DraftGraph, name: str) -> Facts:
    """Runtimes hold the caller to the declared shapes, but not the iterations of a Loop."""
    kind = ValueType.of(scope.inputs[name].type) if name in scope.inputs else ValueType()
    return Facts.declared(replace(kind, shape=None) if scope.outer else kind, by_name=False)


def _of_outputs(scope: DraftGraph, node: Node) -> list[Facts]:
    operands, found = operands_of(scope, node), None
    bodies = scope.inner.get(node.id, {})
    needed = {"then_branch", "else_branch"} if node.op == "If" else {"body"}
    if node.op in CONTROL_FLOW and not node.domain and bodies.keys() == needed:
        results = {n: [facts_of(body, o.name) for o in body.outputs] for n, body in bodies.items()}
        found = after_bodies(operands, results)
    elif not bodies and not scope.draft.base.function_of(node):
        found = infer_node(operands)
    return [*(found or ()), *[Facts()] * len(node.outputs)][: len(node.outputs)]
