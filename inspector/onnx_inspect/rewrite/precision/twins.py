"""The values that a coarse model shares with its original: where one can take over."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.schema import TypeKey
from onnx_inspect.ops.traits import QUANTIZED
from onnx_inspect.rewrite.precision.ranges import Range, Ranges
from onnx_inspect.tensors.values import FLOAT32, DType, is_float, is_integer


@dataclass(frozen=True)
class Twin:
    """The coarse model's names for a value: as it is `made`, and as its nodes `read` it.

    They differ where it passes a QuantizeLinear and a DequantizeLinear. `dtypes` holds the coarse
    type and the precise one, where those differ. `grid` names the scale and the zero point of a
    value that the coarse model has only in integers.
    """

    made: str
    read: str
    dtypes: tuple[DType, DType] | None = None
    grid: tuple[str, ...] = ()


def find_twins(
    coarse: Revision, precise: Revision, ranges: Ranges, aligned: Mapping[str, str]
) -> dict[str, Twin]:
    """By the precise model's names. Converters keep most names, and `aligned` tells the others.

    A wrong pair costs only size, since the search sees the harm and puts back the part around it.
    """
    ours, theirs = _values(coarse.graph, ranges), _values(precise.graph, ranges)
    named = {n: n if n in theirs else n.removesuffix("_quantized") for n in ours}
    pairs = {twin: name for name, twin in aligned.items() if named.get(name) not in theirs}
    pairs |= {twin: name for name, twin in named.items()}
    pairs |= {name: name for name in ours}
    twins = {}
    for name, own in pairs.items():
        if name not in theirs or own not in ours or ours[own].size != theirs[name].size:
            continue
        dtype, wanted = ours[own].type, theirs[name].type
        if str(dtype) == str(wanted):
            twins[name] = Twin(own, _requantized(coarse.graph, own))
        elif _is_computed_in(dtype) and _is_computed_in(wanted):
            twins[name] = Twin(own, _requantized(coarse.graph, own), (dtype, wanted))
        elif str(wanted) == str(FLOAT32) and (grid := _grid(coarse, own, dtype)):
            twins[name] = Twin(own, own, grid=grid)
    return twins


def is_unchanged(node: Node, coarse: Scope, precise: Scope, twins: Mapping[str, Twin]) -> bool:
    """Whether the coarse model has this very node, so that putting it back would do nothing."""

    def is_same(name: str, own: str) -> bool:
        if weight := precise.constant(name):
            return bool((other := coarse.constant(own)) and other.digest == weight.digest)
        if twin := twins.get(name):
            return twin.made == own and not twin.dtypes and not twin.grid
        kinds = (scope.declared(name).dtype for scope in (coarse, precise))
        return name == own and not precise.producer(name) and len(set(kinds)) == 1

    twin = twins.get(node.outputs[0])
    other = coarse.producer(twin.made) if twin and twin.read == twin.made else None
    if not other or node.subgraphs or (other.domain, other.op) != (node.domain, node.op):
        return False
    names, own = (*node.inputs, *node.outputs), (*other.inputs, *other.outputs)
    is_alike = len(names) == len(own) and list(node.proto.attribute) == list(other.proto.attribute)
    return is_alike and all(map(is_same, names, own))


def _is_computed_in(kind: TypeKey) -> TypeGuard[DType]:
    """An 8-bit float means nothing without its scale."""
    return isinstance(kind, np.dtype) and is_float(kind) and kind.itemsize > 1


def _grid(coarse: Revision, name: str, kind: TypeKey) -> tuple[str, ...]:
    """A quantized operator takes each operand's scale and zero point right after it."""
    if not isinstance(kind, np.dtype) or not is_integer(kind):
        return ()
    scope = Scope.of(coarse)
    for reader in coarse.graph.consumers.get(name, ()):
        if reader.op in QUANTIZED and name in reader.inputs:
            grid = reader.inputs[reader.inputs.index(name) + 1 :][:2]
            found = [(w.array.dtype, w.size) for n in grid if (w := scope.constant(n))]
            if found == [(FLOAT32, 1), (kind, 1)]:
                return grid
    return ()


def _values(graph: Graph, ranges: Ranges) -> dict[str, Range]:
    nodes = (node for node in graph.nodes if not node.constant)
    return {name: known for node in nodes for name, known in ranges.outputs.get(node, {}).items()}


def _requantized(graph: Graph, name: str) -> str:
    """A quantizer drops a Relu and lets the range clip, so only the rounded value is right."""
    for quantizer in graph.consumers.get(name, ()):
        if quantizer.op == "QuantizeLinear" and quantizer.inputs[0] == name:
            for reader in graph.consumers.get(quantizer.outputs[0], ()):
                if reader.op == "DequantizeLinear":
                    return reader.outputs[0]
    return name
