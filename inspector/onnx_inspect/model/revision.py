"""One immutable state of a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx import AttributeProto, ModelProto

from onnx_inspect.model.build import Builder, opsets_of, standard_domain
from onnx_inspect.model.external import DataFiles
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.weight import Weight

FunctionKey = tuple[str, str, str]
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

    @classmethod
    def of(cls, proto: ModelProto, source: Path | None = None) -> "Revision":
        """Wrap a proto, which must not change afterwards."""
        files = DataFiles(source.absolute().parent) if source else None
        builder = Builder(files)
        functions = {
            (standard_domain(f.domain), f.name, f.overload): Function.of(f, builder)
            for f in proto.functions
        }
        graph, opsets = builder.graph(proto.graph), opsets_of(proto.opset_import)
        return cls(proto, graph, functions, opsets, proto.ir_version, source, files)

    def function_of(self, node: Node) -> Function | None:
        """The model-local function that a node calls."""
        if not self.functions:
            return None
        return self.functions.get((node.domain, node.op, node.proto.overload))

    def graphs(self) -> Iterator[Graph]:
        """Every graph: the main one, subgraphs and the bodies of functions."""
        yield from self.graph.graphs()
        for function in self.functions.values():
            yield from function.body.graphs()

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
