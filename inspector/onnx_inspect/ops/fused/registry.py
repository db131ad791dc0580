"""The one definition of each fused operator: its kernel, its shape rule and its lowering."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
from onnx import AttributeProto, GraphProto, ValueInfoProto

from onnx_inspect.model.graph import Graph, Node, attribute_value
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused import definitions
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import listed

F = TypeVar("F", bound=Callable[..., Any])
MICROSOFT = "com.microsoft"

Operands = Mapping[int, Tensor]  # A node's inputs or outputs by slot, less those that it omits.
Check = Callable[[Operands], None]
Undefined = Callable[[Operands, Operands], Operands]


@dataclass(frozen=True)
class Definition:
    """A function of a Body, then of the inputs as terms or None, with attributes as keywords.

    It gives a term or a tuple of them, and raises Unsupported for a form that it does not honour.
    So is any input, attribute or output that it does not have.

    `check` raises KernelError for values that the operator refuses, and its body would not.
    `undefined` maps the inputs and outputs to masks of the elements that a runtime may leave open.
    """

    function: Callable[..., Any]
    check: Check | None = None
    undefined: Undefined | None = None

    def body(self, node: Node, opset: int, inputs: Sequence[ValueType]) -> Graph:
        """With an input and an output for each of the node's. Raises KernelError."""
        attributes = (a for a in node.proto.attribute if not a.name.startswith("__"))
        kinds = (kind if name else None for name, kind in zip(node.inputs, inputs, strict=True))
        written = tuple(attribute.SerializeToString() for attribute in attributes)
        return _build(self, opset, tuple(kinds), written, tuple(map(bool, node.outputs)))


_DEFINED: dict[tuple[str, str], Definition] = {}


def fused(
    *ops: str,
    domain: str = MICROSOFT,
    check: Check | None = None,
    undefined: Undefined | None = None,
) -> Callable[[F], F]:
    def register(function: F) -> F:
        _DEFINED.update({(domain, op): Definition(function, check, undefined) for op in ops})
        return function

    return register


@cache
def all_definitions() -> dict[tuple[str, str], Definition]:
    for module in pkgutil.walk_packages(definitions.__path__, f"{definitions.__name__}."):
        importlib.import_module(module.name)
    return _DEFINED


def definition_of(node: Node, opset: int) -> Definition | None:
    """None for an operator of the standard. `opset` is that of the node's domain."""
    if find_schema(node.domain, node.op, opset):
        return None
    return all_definitions().get((node.domain, node.op))


@lru_cache(maxsize=256)  # The layers of a model repeat.
def _build(
    definition: Definition,
    opset: int,
    inputs: tuple[ValueType | None, ...],
    written: tuple[bytes, ...],
    wanted: tuple[bool, ...],
) -> Graph:
    body = Body(opset, wanted)
    attributes = {a.name: attribute_value(a) for a in map(AttributeProto.FromString, written)}
    names = _input_names(definition.function, inputs, attributes)
    terms = [_term(body, slot, names[slot], kind) for slot, kind in enumerate(inputs)]
    while terms and terms[-1] is None:
        terms.pop()
    try:
        results = definition.function(body, *terms, **attributes)
    except (TypeError, AttributeError, LookupError, ValueError, ZeroDivisionError) as error:
        raise Unsupported(f"its definition does not fit this node ({error})") from error
    results = results if isinstance(results, tuple) else (results,)
    outputs = [_output(body, results, place, names) for place in range(len(wanted))]
    return Graph(
        GraphProto(),
        _needed(body.nodes, outputs),
        tuple(ValueInfoProto(name=name) for name in names),
        tuple(ValueInfoProto(name=name) for name in outputs),
    )


def _input_names(
    function: Callable[..., Any], inputs: Sequence[ValueType | None], attributes: dict[str, Any]
) -> list[str]:
    """Those of the function's parameters. It must take all that the node gives."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    kinds = {p.kind for p in parameters}
    unknown = attributes.keys() - {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
        raise Unsupported(f"its definition does not take the attribute {listed(sorted(unknown))}")
    extra = [slot for slot in range(len(names), len(inputs)) if inputs[slot]]
    if extra and inspect.Parameter.VAR_POSITIONAL not in kinds:
        raise Unsupported(f"its definition does not take input {listed(extra)}")
    return [names[slot] if slot < len(names) else f"input_{slot}" for slot in range(len(inputs))]


def _term(body: Body, slot: int, name: str, kind: ValueType | None) -> Term | None:
    if kind is None:
        return None
    if kind.dtype is None:
        raise Unsupported(f"the type of its input {name} is not known")
    sizes = tuple(size if isinstance(size, int) else None for size in kind.shape or ())
    return Term(body, name, kind.dtype, None if kind.shape is None else sizes, slot)


def _output(body: Body, results: Sequence[Term | None], place: int, inputs: list[str]) -> str:
    if not body.wants(place):
        return body.term(np.zeros(0, np.float32)).name
    if place >= len(results) or (result := results[place]) is None:
        raise Unsupported(f"its definition does not give output {place}")
    is_shared = result.name in inputs or result in results[:place]
    return body.op("Identity", result).name if is_shared else result.name


def _needed(nodes: Sequence[Node], outputs: Sequence[str]) -> tuple[Node, ...]:
    names, kept = set(outputs), []
    for node in reversed(nodes):
        if not names.isdisjoint(node.outputs):
            names.update(node.inputs)
            kept.append(node)
    return tuple(reversed(kept))
