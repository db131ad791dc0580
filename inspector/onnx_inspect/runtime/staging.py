"""Writing models where the worker can load them."""

import itertools
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx import NodeProto, TensorProto, helper

from onnx_inspect.model.export import to_proto
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.traits import RANDOM
from onnx_inspect.runtime import wire
from onnx_inspect.runtime.launcher import scratch_errors
from onnx_inspect.runtime.worker import stored_form
from onnx_inspect.tensors.values import TYPE_CODES

_WEIGHTS_FILE = "weights"
# Shape inference reads only tensors that are inside the model.
_INLINE_ELEMENTS = 1024
# onnxruntime sees each node under a name that holds its id, since names can be missing or repeated.
_TAG = re.compile(r"node@(\d+)@")


@dataclass(frozen=True)
class Staged:
    path: Path
    nodes: Mapping[int, Node]

    def node_in(self, text: str) -> Node | None:
        """The innermost node that a name or a message of onnxruntime's speaks of."""
        tags = _TAG.findall(text)
        return self.nodes.get(int(tags[-1])) if tags else None

    def worded(self, text: str) -> str:
        """A message with the nodes' own names."""
        return _TAG.sub(lambda tag: n.label if (n := self.node_in(tag[0])) else tag[0], text)


class Stage:
    """Large weights go once into one data file, which all staged models share.

    So no model meets protobuf's 2 GB limit, nor onnxruntime's refusal of linked data files.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By the id of a weight's proto, which its renamed copies share. The weight holds that.
        self._stored: dict[int, tuple[Weight, TensorProto]] = {}
        self._numbers = itertools.count()

    def put(self, revision: Revision) -> Staged:
        nodes = {node.id: node for node in revision.nodes()}
        attributes = {
            value
            for node in nodes.values()
            if node.op != "Constant"
            for value in node.attributes.values()
            if isinstance(value, Weight)
        }
        path = self._folder / f"{next(self._numbers)}.onnx"
        with scratch_errors():
            model = to_proto(revision, lambda weight: self._store(weight, weight in attributes))
            _mark(revision.graph.nodes, model.graph.node)
            for function, written in zip(revision.functions.values(), model.functions, strict=True):
                _mark(function.body.nodes, written.node)
            path.write_bytes(model.SerializeToString())
        return Staged(path, nodes)

    def _store(self, weight: Weight, is_attribute: bool) -> TensorProto | None:
        if known := self._stored.get(id(weight.proto)):
            return known[1]
        is_inline = is_attribute or weight.size <= _INLINE_ELEMENTS or weight.dtype == object
        if is_inline and not weight.is_external:
            return None
        proto = TensorProto(data_type=TYPE_CODES[weight.dtype], dims=weight.shape)
        if is_inline:
            proto.raw_data = stored_form(weight.array).tobytes()
            return proto
        with (self._folder / _WEIGHTS_FILE).open("ab") as file:
            offset, length = wire.append(file, stored_form(weight.array))
        proto.data_location = TensorProto.EXTERNAL
        for key, value in {"location": _WEIGHTS_FILE, "offset": offset, "length": length}.items():
            proto.external_data.add(key=key, value=str(value))
        self._stored[id(weight.proto)] = weight, proto
        return proto


def _mark(nodes: Iterable[Node], protos: Iterable[NodeProto]) -> None:
    """Tag each node, and seed the random ones so that every session draws the same."""
    for node, proto in zip(nodes, protos, strict=True):
        proto.name = f"node@{node.id}@"
        is_dropout = node.op == "Dropout" and len(node.inputs) > 2
        draws = not node.domain and (is_dropout or node.op in RANDOM)
        if draws and all(attribute.name != "seed" for attribute in proto.attribute):
            seed = zlib.crc32("".join(node.outputs).encode()) >> 8
            proto.attribute.append(
                helper.make_attribute("seed", seed if is_dropout else float(seed))
            )
        for attribute in proto.attribute:
            if attribute.name in node.subgraphs:
                _mark(node.subgraphs[attribute.name].nodes, attribute.g.node)
