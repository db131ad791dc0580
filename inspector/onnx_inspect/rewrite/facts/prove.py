"""Working out the facts of a value in a draft, once, and only when a rule asks."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import KernelError
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.rewrite.draft import Scope
from onnx_inspect.rewrite.facts.elements import elements_of
from onnx_inspect.rewrite.facts.known import FOLLOWED, SMALL, Facts, Site, Unproved
from onnx_inspect.rewrite.facts.shapes import SHAPES
from onnx_inspect.rewrite.facts.sizes import unknown
from onnx_inspect.rewrite.facts.standard import inferred
from onnx_inspect.tensors.values import DTYPES

# What a node that cannot execute raises, if onnx's inference has let it pass.
_BROKEN = (KernelError, ValueError, IndexError, ZeroDivisionError, OverflowError)


def facts_of(scope: Scope, name: str) -> Facts:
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


def site_of(scope: Scope, node: Node) -> Site:
    inputs = [facts_of(scope, name) if name else Facts() for name in node.inputs]
    return Site(node, scope.draft.base.opsets.get(node.domain, 1), inputs)


def _of_input(scope: Scope, name: str) -> Facts:
    """Runtimes hold the caller to the declared shapes, but not the iterations of a Loop."""
    kind = ValueType.of(scope.inputs[name].type) if name in scope.inputs else ValueType()
    if kind.containers:
        return Facts()
    if scope.outer or kind.shape is None:
        return Facts(kind.dtype)
    shape = tuple(size if isinstance(size, int) else unknown() for size in kind.shape)
    return _with_elements(Facts(kind.dtype, shape))


def _of_outputs(scope: Scope, node: Node) -> list[Facts]:
    nothing = [Facts()] * len(node.outputs)
    site = site_of(scope, node)
    schema = find_schema(node.domain, node.op, site.opset)
    if node.domain or not schema or scope.draft.base.function_of(node):
        return nothing
    if node.subgraphs:
        return (_of_bodies(node, scope.inner[node.id].values()) + nothing)[: len(nothing)]
    if not (outputs := inferred(site, schema)):
        return nothing
    if node.op == "Cast":  # Its type is known even where that of its input is not.
        outputs[0] = replace(outputs[0], dtype=DTYPES.get(node.attributes.get("to", 0)))
    try:
        if node.op in SHAPES:
            with suppress(Unproved):
                outputs[0] = replace(outputs[0], shape=SHAPES[node.op](site))
        return [_with_elements(facts, site, position) for position, facts in enumerate(outputs)]
    except _BROKEN:
        return nothing


def _with_elements(facts: Facts, site: Site | None = None, output: int = 0) -> Facts:
    shape = facts.static_shape
    if shape is not None and min(shape, default=0) < 0:
        return Facts(facts.dtype)
    if facts.dtype not in FOLLOWED or shape is None or math.prod(shape) > SMALL:
        return facts
    with suppress(Unproved):
        if site and len(elements := elements_of(site, output, facts)) == math.prod(shape):
            return replace(facts, elements=elements)
    return replace(facts, elements=tuple(unknown(signed=True) for _ in range(math.prod(shape))))


def _of_bodies(node: Node, bodies: Iterable[Scope]) -> list[Facts]:
    results = [[facts_of(body, info.name) for info in body.outputs] for body in bodies]
    if node.op == "If" and len(results) == 2:
        return list(map(_common, *results))
    if node.op in ("Loop", "Scan"):  # A Loop's body gives its condition first.
        return [Facts(facts.dtype) for facts in results[0][node.op == "Loop" :]]
    return []


def _common(a: Facts, b: Facts) -> Facts:
    dtype = a.dtype if a.dtype is not None and b.dtype is not None and a.dtype == b.dtype else None
    if a.shape is None or b.shape is None or a.rank != b.rank:
        return Facts(dtype)
    shape = tuple(m if m == n else unknown() for m, n in zip(a.shape, b.shape, strict=True))
    return _with_elements(Facts(dtype, shape))
