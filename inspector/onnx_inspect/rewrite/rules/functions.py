"""Putting the body of a model's own function in place of each call."""

from dataclasses import replace

from onnx_inspect.model.editing import renamed_graph, renumbered
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.ops.schema import differs_between
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined


@rule(
    "inline-functions", summary="Put the body of each of the model's functions in its calls' place."
)
def inline_function(node: Node, at: Context) -> Patch | None:
    """F(x)  ->  the nodes of F, on x"""
    if not (function := at.revision.function_of(node)):
        return None
    if any(function.body in at.revision.graphs_under(inner) for inner in function.body.nodes):
        raise Declined(f"{node.op} calls itself")
    _require_same_operators(function, at)
    return by_function(node, at, function)


def by_function(node: Node, at: Context, function: Function) -> Patch:
    """The patch that puts a function's body in a node's place."""
    body = _made_unique(function.called_by(node), at, node.name or node.op)
    missing = [""] * (len(body.inputs) - len(node.inputs))
    return at.replace(node, *at.inline(body, *node.inputs, *missing))


def _require_same_operators(function: Function, at: Context) -> None:
    for node in function.body.walk():
        own = function.opsets.get(node.domain, 1)
        model = at.revision.opsets.get(node.domain, own)
        if differs_between(node, own, model):
            raise Declined(f"its {node.op} is that of opset {own}, and the model has opset {model}")


def _made_unique(graph: Graph, at: Context, call: str) -> Graph:
    """A copy of a body whose nodes and values, at every depth, belong to one call."""

    def own(node: Node) -> Node:
        subgraphs = {name: _made_unique(g, at, call) for name, g in node.subgraphs.items()}
        name = at.fresh_node_name(f"{call}/{node.name or node.op}")
        return renumbered(replace(node, name=name, subgraphs=subgraphs))

    defined = (*graph.input_names, *graph.weights, *reversed(list(graph.producers)))
    graph = renamed_graph(graph, {name: at.fresh(name) for name in defined})
    return replace(graph, nodes=tuple(map(own, graph.nodes)))
