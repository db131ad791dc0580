"""One immutable state of a model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from onnx import AttributeProto, ModelProto, ValueInfoProto

from onnx_inspect.model.build import Builder, opsets_of, standard_domain
from onnx_inspect.model.external import DataFiles
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.weight import Weight

FunctionKey = tuple[str, str, str]

# Before this IR version each initializer must be an input too, and none can be overridden.
FREE_INITIALIZERS = 4
_TENSORS = (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR)


@dataclass(frozen=True, eq=False, repr=False)
class Revision:
    """The fields override the proto's; all else in the proto is carried along as it is."""

    proto: ModelProto
    graph: Graph
    functions: Mapping[FunctionKey, Function]
    opsets: Mapping[str, int]
    ir_version: int
    source: Path | None = None
    files: DataFiles | None = None
    file_bytes: int | None = None  # Of the source and its data files.
    freed: tuple[tuple[str, int], ...] = ()  # Dimensions that edits freed, with their old sizes.

    @classmethod
    def of(cls, proto: ModelProto, source: Path | None = None) -> "Revision":
        """Wrap a proto, which must not change afterwards."""
        files = DataFiles(source.absolute().parent) if source else None
        builder = Builder(files)
        functions = {
            (standard_domain(f.domain), f.name, f.overload): Function.of(f, builder, index)
            for index, f in enumerate(proto.functions)
        }
        graph, opsets = builder.graph(proto.graph), opsets_of(proto.opset_import)
        return cls(proto, graph, functions, opsets, proto.ir_version, source, files)

    @cached_property
    def overridable(self) -> frozenset[str]:
        """The initializers that are only the defaults of inputs."""
        if self.ir_version < FREE_INITIALIZERS:
            return frozenset()
        return frozenset(self.graph.weights.keys() & self.graph.input_names)

    @property
    def node_count(self) -> int:
        return sum(len(graph.nodes) for graph in self.graphs())

    def check_files(self) -> None:
        """Refuse to go on if a data file has changed since it was opened."""
        if self.files:
            self.files.check_unchanged()

    def exposing(self, names: Iterable[str]) -> "Revision":
        """With these values of the main graph as outputs too."""
        known = set(self.graph.output_names)
        if not (added := [ValueInfoProto(name=name) for name in names if name not in known]):
            return self
        return replace(self, graph=replace(self.graph, outputs=(*self.graph.outputs, *added)))

    def function_of(self, node: Node) -> Function | None:
        """The model-local function that a node calls."""
        if not self.functions:
            return None
        return self.functions.get(_key_of(node))

    def graphs(self) -> Iterator[Graph]:
        """Every graph: the main one, subgraphs and the bodies of functions."""
        yield from self.graph.graphs()
        for function in self.functions.values():
            yield from function.body.graphs()

    def nodes(self) -> Iterator[Node]:
        """The nodes of every graph."""
        return (node for graph in self.graphs() for node in graph.nodes)

    def called_functions(self, caller: Graph | None = None) -> dict[FunctionKey, Function]:
        """Those that a graph calls, through any depth of calls. By default it is the main one."""
        caller = caller or self.graph
        graphs = {caller, *(graph for node in caller.nodes for graph in self.graphs_under(node))}
        keys = {_key_of(node) for graph in graphs for node in graph.nodes} & self.functions.keys()
        in_order = sorted(keys, key=lambda key: (self.functions[key].index, key))
        return {key: self.functions[key] for key in in_order}

    def graphs_under(self, node: Node) -> list[Graph]:
        """The graphs that may run while a node does, through any depth of calls."""
        found: dict[Graph, None] = {}
        unvisited = [node]
        while unvisited:
            holder = unvisited.pop()
            function = self.function_of(holder)
            called = [function.body] if function else []
            for graph in (*holder.subgraphs.values(), *called):
                if graph not in found:
                    found[graph] = None
                    unvisited.extend(graph.nodes)
        return list(found)

    def weights(self) -> Iterator[Weight]:
        """Every stored tensor: initializers and tensor attributes."""
        for graph in self.graphs():
            yield from graph.initializers
            for node in graph.nodes:
                for attribute in node.proto.attribute:
                    if attribute.type in _TENSORS and not attribute.ref_attr_name:
                        yield node.attributes[attribute.name]


def _key_of(node: Node) -> FunctionKey:
    return node.domain, node.op, node.proto.overload
