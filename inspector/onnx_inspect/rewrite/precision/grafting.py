"""A coarse model with some nodes of its precise original in place of its own."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace

from onnx_inspect.model.build import make_node
from onnx_inspect.model.editing import renamed, renamed_graph, renamed_weight
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.traits import PRODUCTS
from onnx_inspect.rewrite.engine.names import Names, node_names, value_names
from onnx_inspect.rewrite.precision.aim import RESTORE
from onnx_inspect.rewrite.precision.twins import Twin
from onnx_inspect.tensors.values import TYPE_CODES, DType


def grafted(
    coarse: Revision, precise: Revision, twins: Mapping[str, Twin], parts: Set[Node]
) -> Revision:
    """Each of the `parts` brings along all that it needs, back to the values that have twins."""
    if not parts:
        return coarse
    graph = _Graft(coarse, precise, twins, parts).graph()
    domains = {node.domain for node in graph.walk()}
    opsets = {domain: n for domain, n in precise.opsets.items() if domain in domains}
    whole = replace(
        coarse,
        graph=graph,
        opsets={**opsets, **coarse.opsets},
        functions={**precise.functions, **coarse.functions},
        ir_version=max(coarse.ir_version, precise.ir_version),
    )
    return replace(whole, functions=whole.called_functions())


class _Graft:
    def __init__(
        self, coarse: Revision, precise: Revision, twins: Mapping[str, Twin], parts: Set[Node]
    ) -> None:
        self._coarse, self._precise, self._twins = coarse.graph, precise.graph, twins
        self._values = Names((*value_names(coarse), *value_names(precise)))
        self._node_names = Names((*node_names(coarse), *node_names(precise)))
        self._nodes: list[Node] = []
        self._weights: list[Weight] = []
        self._names: dict[str, str] = {}  # Of the precise model's values, in the result.
        self._replaced: dict[str, str] = {}  # Values that the coarse nodes no longer define.
        self._stand_ins: dict[str, str] = {}  # Fresh names, with those that they stand for.
        self._dequantized: set[str] = set()
        for node in self._needed(parts):
            self._add(node, node in parts)

    def graph(self) -> Graph:
        coarse = self._coarse
        own = [renamed(node, {}, self._replaced) for node in coarse.nodes]
        whole = replace(coarse, nodes=(*own, *self._nodes))
        live = _live(whole)
        read = {*coarse.input_names, *coarse.output_names, *(n for x in live for n in x.reads)}
        labels = {node.name for node in own if node in live}
        twice = {node for node in self._nodes if node.name and node.name in labels}
        nodes = (
            replace(node, name=self._node_names.fresh(node.name)) if node in twice else node
            for node in whole.order
            if node in live
        )
        weights = (w for w in (*coarse.initializers, *self._weights) if w.name in read)
        graph = replace(coarse, nodes=tuple(nodes), initializers=tuple(weights))
        infos = tuple(info for info in coarse.value_info if info.name in graph.defined)
        taken = {name for inner in graph.graphs() for name in inner.defined}
        freed = {new: old for new, old in self._stand_ins.items() if old not in taken}
        return renamed_graph(replace(graph, value_info=infos), freed)

    def _needed(self, parts: Set[Node]) -> Iterable[Node]:
        needed, unvisited = set(parts), list(parts)
        while unvisited:
            for name in unvisited.pop().reads:
                producer = self._precise.producers.get(name)
                if producer and producer not in needed and name not in self._twins:
                    needed.add(producer)
                    unvisited.append(producer)
        return (node for node in self._precise.order if node in needed)

    def _add(self, node: Node, is_part: bool) -> None:
        reads = {name: self._read(name) for name in node.reads}
        if node.op in PRODUCTS:
            reads[node.inputs[0]] = self._shielded(reads[node.inputs[0]])
        writes = {name: self._write(name, is_part) for name in node.outputs if name}
        self._nodes.append(replace(renamed(node, reads, writes), made_by=RESTORE))

    def _shielded(self, name: str) -> str:
        """onnxruntime would quantize the weight of a layer right behind a DequantizeLinear again.

        A Sum of one operand is a copy that it does not remove.
        """
        producer = self._coarse.producers.get(name)
        is_own = producer and producer.op == "DequantizeLinear" and name not in self._replaced
        if not is_own and name not in self._dequantized:
            return name
        result = self._values.fresh(f"{name}_copy")
        self._make("Sum", [name], result)
        return result

    def _write(self, name: str, is_part: bool) -> str:
        twin = self._twins.get(name) if is_part else None
        if twin:
            self._replaced[twin.made] = self._values.fresh(twin.made)
        is_alike = twin and not twin.dtypes and not twin.grid
        self._names[name] = twin.made if twin and is_alike else self._stand_in(name)
        if twin and twin.grid:
            self._make("QuantizeLinear", [self._names[name], *twin.grid], twin.made)
        if twin and twin.dtypes:
            self._cast(self._names[name], twin.made, twin.dtypes[0])
        return self._names[name]

    def _read(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self._from_outside(name)
        return self._names[name]

    def _from_outside(self, name: str) -> str:
        """A weight, or a value of the coarse model in the precise type."""
        if (twin := self._twins.get(name)) and twin.grid:
            self._dequantized.add(result := self._stand_in(name))
            self._make("DequantizeLinear", [twin.read, *twin.grid], result)
            return result
        if twin:
            return self._as(twin.read, twin.dtypes[1]) if twin.dtypes else twin.read
        if name in self._coarse.input_names:
            dtype = self._precise.declared_type(name).dtype
            if dtype is None or dtype == self._coarse.declared_type(name).dtype:
                return name
            return self._as(name, dtype)
        weight, own = self._precise.weights[name], self._coarse.weights.get(name)
        if own and own.type == weight.type and own.digest == weight.digest:
            return name
        self._weights.append(renamed_weight(weight, self._stand_in(name)))
        return self._weights[-1].name

    def _stand_in(self, name: str) -> str:
        self._stand_ins[fresh := self._values.fresh(f"{name}_precise")] = name
        return fresh

    def _as(self, name: str, dtype: DType) -> str:
        self._cast(name, result := self._values.fresh(f"{name}_{dtype.name}"), dtype)
        return result

    def _make(self, op: str, inputs: list[str], result: str) -> None:
        name = self._node_names.fresh(f"{result}_{op}")
        self._nodes.append(make_node(op, inputs, [result], name=name, made_by=RESTORE))

    def _cast(self, source: str, result: str, dtype: DType) -> None:
        name, code = self._node_names.fresh(f"{result}_Cast"), TYPE_CODES[dtype]
        self._nodes.append(
            make_node("Cast", [source], [result], name=name, made_by=RESTORE, to=code)
        )


def _live(graph: Graph) -> set[Node]:
    live, unvisited = set(), list(graph.output_names)
    while unvisited:
        if (producer := graph.producers.get(unvisited.pop())) and producer not in live:
            live.add(producer)
            unvisited += producer.reads
    return live
