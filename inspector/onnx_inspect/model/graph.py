"""Frozen nodes and graphs over a file's own protos. Change one with `dataclasses.replace`."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto, helper

from onnx_inspect.model.external import DataFiles
from onnx_inspect.model.names import NameList
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight

# Importing networkx takes a tenth of a short command's time, and most commands do without it.
if TYPE_CHECKING:
    import networkx as nx

_LITERALS = {
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), "int64"),
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), "float32"),
    **dict.fromkeys((AttributeProto.STRING, AttributeProto.STRINGS), "object"),
}


@dataclass(frozen=True, eq=False)
class Node:
    """One operator call. Its name, inputs, outputs and subgraphs override those of its proto."""

    id: int
    proto: NodeProto
    op: str
    domain: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    subgraphs: Mapping[str, "Graph"]
    index: int
    files: DataFiles | None = None
    made_by: str | None = None

    @property
    def label(self) -> str:
        """What reports call the node."""
        return self.name or f"{self.op}#{self.index}"

    @property
    def reads(self) -> tuple[str, ...]:
        """The values that it needs: its inputs, and what its subgraphs capture."""
        inputs = tuple(filter(None, self.inputs)) if "" in self.inputs else self.inputs
        for graph in self.subgraphs.values():
            inputs += graph.captures
        return inputs

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        """Every attribute but the subgraphs. Strings are str, and tensors are Weights."""
        return {
            attribute.name: self._decode(attribute)
            for attribute in self.proto.attribute
            if attribute.type != AttributeProto.GRAPH and not attribute.ref_attr_name
        }

    @cached_property
    def constant(self) -> Weight | None:
        """The tensor of a Constant, whichever attribute holds it."""
        for attribute in self.proto.attribute if (self.op, self.domain) == ("Constant", "") else ():
            if isinstance(value := self.attributes.get(attribute.name), Weight):
                return value
            if value is not None and attribute.type in _LITERALS:
                return Weight.of(self.label, np.array(value, _LITERALS[attribute.type]))
        return None

    def _decode(self, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return Weight(self.label, attribute.t, self.files)
            case AttributeProto.SPARSE_TENSOR:
                return Weight(self.label, attribute.sparse_tensor, self.files)
        return attribute_value(attribute)


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Nodes in the file's order. It may be unsorted or dangling, or repeat names."""

    proto: GraphProto
    nodes: tuple[Node, ...]
    inputs: tuple[ValueInfoProto, ...]
    outputs: tuple[ValueInfoProto, ...]
    initializers: tuple[Weight, ...] = ()
    value_info: tuple[ValueInfoProto, ...] = ()

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return NameList(info.name for info in self.inputs)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return NameList(info.name for info in self.outputs)

    @cached_property
    def weights(self) -> Mapping[str, Weight]:
        return {weight.name: weight for weight in self.initializers}

    @cached_property
    def required_inputs(self) -> tuple[ValueInfoProto, ...]:
        """An input that is also an initializer has that as its default."""
        return tuple(info for info in self.inputs if info.name not in self.weights)

    @cached_property
    def declared(self) -> Mapping[str, ValueInfoProto]:
        return {info.name: info for info in (*self.value_info, *self.inputs, *self.outputs)}

    def declared_type(self, name: str) -> ValueType:
        return ValueType.of(self.declared[name].type) if name in self.declared else ValueType()

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        """The node that first defines each name."""
        return {name: node for node in reversed(self.nodes) for name in node.outputs if name}

    @cached_property
    def consumers(self) -> Mapping[str, list[Node]]:
        """The nodes that read each name, through their subgraphs too."""
        found = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.reads):
                found[name].append(node)
        return dict(found)

    @cached_property
    def defined(self) -> frozenset[str]:
        return frozenset((*self.input_names, *self.weights, *self.producers))

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The names that it reads but does not define."""
        read = dict.fromkeys(
            [*(name for node in self.nodes for name in node.reads), *self.output_names]
        )
        return tuple(name for name in read if name not in self.defined)

    @cached_property
    def topology(self) -> "nx.MultiDiGraph[Node]":
        """The data flow. An edge's key is the input slot, or the name of a captured value."""
        import networkx as nx

        flow: nx.MultiDiGraph[Node] = nx.MultiDiGraph()
        flow.add_nodes_from(self.nodes)
        for node in self.nodes:
            captured = [(name, name) for g in node.subgraphs.values() for name in g.captures]
            for key, name in (*enumerate(node.inputs), *captured):
                if producer := self.producers.get(name):
                    flow.add_edge(producer, node, key)
        return flow

    @cached_property
    def is_sorted(self) -> bool:
        return not any(self.early_reads(self.nodes))

    def early_reads(self, order: Iterable[Node]) -> Iterator[tuple[Node, set[str]]]:
        """The nodes that, run in this order, would read values before they are made."""
        pending = set(self.producers)
        for node in order:
            if not pending.isdisjoint(node.reads):
                yield node, pending.intersection(node.reads)
            pending.difference_update(node.outputs)

    @cached_property
    def order(self) -> tuple[Node, ...]:
        """Producers before their readers, as close to the file's order as that allows."""
        if self.is_sorted:
            return self.nodes
        import networkx as nx

        position = {node: i for i, node in enumerate(self.nodes)}
        groups = nx.condensation(self.topology)  # A cycle becomes one group.
        members = {g: sorted(groups.nodes[g]["members"], key=position.__getitem__) for g in groups}
        ordered = nx.lexicographical_topological_sort(groups, lambda g: position[members[g][0]])
        return tuple(node for group in ordered for node in members[group])

    def needed_for(self, node: Node, have: Container[str] = ()) -> tuple[Node, ...]:
        """A node and all that it depends on, short of the values at hand, in running order."""
        needed, unvisited = {node}, [node]
        while unvisited:
            for name in unvisited.pop().reads:
                producer = self.producers.get(name)
                if (
                    producer
                    and producer not in needed
                    and not all(n in have for n in producer.outputs if n)
                ):
                    needed.add(producer)
                    unvisited.append(producer)
        return tuple(node for node in self.order if node in needed)

    def downstream(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that depend on them."""
        found = set(nodes)
        unvisited = list(found)
        while unvisited:
            readers = {r for name in unvisited.pop().outputs for r in self.consumers.get(name, ())}
            unvisited += readers - found
            found |= readers
        return found

    def graphs(self) -> Iterator["Graph"]:
        """This graph and all that are nested in it."""
        yield self
        for graph in self.subgraphs:
            yield from graph.graphs()

    @cached_property
    def subgraphs(self) -> tuple["Graph", ...]:
        return tuple(graph for node in self.nodes for graph in node.subgraphs.values())

    def walk(self) -> Iterator[Node]:
        """Every node, each followed by those of its subgraphs."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs.values():
                yield from graph.walk()
