"""Reading a model file. A broken graph loads; a broken file gets a message with its cause."""

import io
import mmap
import stat
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import onnx
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
    text_format,
)
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.model import wire
from onnx_inspect.model.external import external_tensors, map_file
from onnx_inspect.model.file_types import HEAD, other_file_type
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.revision import Revision
from onnx_inspect.text import bytes_text

MAX_BYTES = 2**31 - 1
MAX_TEXT_BYTES = 100_000_000
MAX_NODES = 1_000_000
MAX_NESTING = 30

_IR_WITH_OPSETS = 3
_TOO_DEEP = f"has nesting past the limit of {MAX_NESTING} subgraphs; flatten its control flow"
_AGAIN = "export or download it again"
_TEXT_ERRORS = (
    onnx.parser.ParseError,
    text_format.ParseError,
    json_format.ParseError,
    ValueError,
    IndexError,
    RuntimeError,
)


class _Refusal(Exception):
    """What is wrong with the file, as a phrase that follows its name."""


@gc_paused()
def load(model: PathLike | ModelProto) -> Revision:
    try:
        return _from_proto(model) if isinstance(model, ModelProto) else _from_file(Path(model))
    except _Refusal as refusal:
        name = "the model" if isinstance(model, ModelProto) else model
        raise InspectError(f"{name} {refusal}") from None
    except FileNotFoundError:
        raise InspectError(f"{model} does not exist: no such file; check the path") from None
    except OSError as error:
        raise InspectError(f"cannot read {model}: {error.strerror}") from None


def form_of(path: Path) -> str:
    """onnx's name for the form that a model of this name has."""
    registry = onnx.serialization.registry
    return registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def is_model(path: Path) -> bool:
    """Whether a file that is not empty holds a model, however faulty."""
    with suppress(_Refusal, DecodeError), path.open("rb") as file, map_file(file) as data:
        if (form := form_of(path)) == "protobuf":
            return wire.is_model(data)
        return len(data) <= MAX_TEXT_BYTES and _parse_text(data[:], form).HasField("graph")
    return False


def _from_proto(proto: ModelProto) -> Revision:
    own = ModelProto()
    own.CopyFrom(proto)
    return _checked(own, None)


def _from_file(path: Path) -> Revision:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        example = next((f", such as {file}" for file in sorted(path.glob("*.onnx"))), "")
        raise _Refusal(f"is a folder; give the model file itself{example}")
    if not stat.S_ISREG(status.st_mode):
        raise _Refusal("is not a regular file; save the model to one first")
    if not status.st_size:
        raise _Refusal(f"is an empty file; {_AGAIN}")
    form = form_of(path)
    limit = MAX_BYTES if form == "protobuf" else MAX_TEXT_BYTES
    with path.open("rb") as file, map_file(file) as data:
        if what := other_file_type(data[:HEAD]):
            raise _Refusal(f"is {what}")
        if len(data) > limit:
            raise _Refusal(
                f"has a size of {bytes_text(len(data))}, past the limit of {bytes_text(limit)} "
                "for its format; save it as .onnx with external data"
            )
        if form != "protobuf":
            return _checked(_parse_text(data[:], form), path)
        proto, detached = _parse_binary(data, file)
        if proto.ir_version >= _IR_WITH_OPSETS and _ends_with_graph(proto):
            raise _Refusal(f"is truncated: it ends before its opsets; {_AGAIN}")
    revision = _checked(proto, path)
    weights = [replace(w, raw=detached.get(i)) for i, w in enumerate(revision.graph.initializers)]
    return replace(revision, graph=replace(revision.graph, initializers=tuple(weights)))


def _parse_binary(
    data: mmap.mmap, file: io.BufferedReader
) -> tuple[ModelProto, dict[int, memoryview]]:
    try:
        proto, spans = wire.parse(data)
        return proto, {position: wire.read_span(file, span) for position, span in spans.items()}
    except DecodeError as error:
        if "alloc" in str(error):
            raise MemoryError from None
        if data[0] != ModelProto.IR_VERSION_FIELD_NUMBER << 3:
            raise _Refusal(
                f"is not an ONNX model; {_AGAIN} or, if it is one in text form, name it "
                ".onnxtxt, .textproto or .json"
            ) from None
        if isinstance(error, wire.Truncated):
            raise _Refusal(
                f"is truncated: it ends early, at byte {len(data):,}; {_AGAIN}"
            ) from None
        raise _Refusal(_TOO_DEEP if _is_depth(error) else f"is damaged; {_AGAIN}") from None


def _ends_with_graph(proto: ModelProto) -> bool:
    """Fields are written by number, and the opsets come next."""
    return max(field.number for field, _ in proto.ListFields()) == ModelProto.GRAPH_FIELD_NUMBER


def _parse_text(data: bytes, form: str) -> ModelProto:
    try:
        text = data.decode("utf-8-sig")
        if form == "onnxtxt":
            return onnx.parser.parse_model(text)
        if form == "json":
            return json_format.Parse(text, ModelProto())
        return text_format.Parse(text, ModelProto())
    except UnicodeDecodeError:
        raise _Refusal("is not UTF-8 text; save it so or, if it is binary, name it .onnx") from None
    except (*_TEXT_ERRORS, DecodeError) as error:
        if _is_depth(error):
            raise _Refusal(_TOO_DEEP) from None
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise _Refusal(
            f"is not an ONNX model in {form} form: {' '.join(str(said).split())[:300]}"
        ) from None


def _is_depth(error: Exception) -> bool:
    return isinstance(error, RecursionError) or "depth" in str(error).lower()[-120:]


def _checked(proto: ModelProto, source: Path | None) -> Revision:
    if not proto.HasField("graph"):
        raise _Refusal(f"has no graph: it is truncated, or not an ONNX model; {_AGAIN}")
    if source:
        _check_names(proto)
    revision = Revision.of(proto, source)
    if _nesting(revision.graph) > MAX_NESTING:
        raise _Refusal(_TOO_DEEP)
    if (nodes := revision.node_count) > MAX_NODES:
        raise _Refusal(f"has a size of {nodes:,} nodes, past the limit of {MAX_NODES:,}; split it")
    _check_bodies(revision)
    for weight in revision.weights():
        weight.locate_data()
    _embed_defaults(revision)
    files = [source, *revision.files.paths] if source and revision.files else []
    return replace(revision, file_bytes=sum(file.stat().st_size for file in files) or None)


def _check_bodies(revision: Revision) -> None:
    """A node holds its subgraphs by name, so an export would lose one of two namesakes."""
    for node in (node for graph in revision.graphs() if graph.subgraphs for node in graph.nodes):
        for name in node.subgraphs:
            if sum(attribute.name == name for attribute in node.proto.attribute) > 1:
                raise _Refusal(f"is damaged: {node.label} has '{name}' twice; {_AGAIN}")


def _embed_defaults(revision: Revision) -> None:
    """A function's default attributes are copied into its callers, where no data file follows."""
    defaults = (default for f in revision.proto.functions for default in f.attribute_proto)
    for default in defaults:
        for tensor in external_tensors(default):
            if revision.files:
                revision.files.embed(tensor)


def _nesting(graph: Graph) -> int:
    return max((1 + _nesting(inner) for inner in graph.subgraphs), default=0)


def _check_names(proto: ModelProto) -> None:
    try:
        _strict_model()().ParseFromString(proto.SerializeToString())
    except DecodeError as error:
        damaged = f"is damaged: a name in it is not UTF-8 text; {_AGAIN}"
        raise _Refusal(_TOO_DEEP if _is_depth(error) else damaged) from None


@cache
def _strict_model() -> type[Message]:
    """ModelProto under proto3's rules, which check that strings are UTF-8.

    onnx's own would hand us bytes in place of such a name. Free text may stay as it is.
    """
    file = descriptor_pb2.FileDescriptorProto.FromString(
        onnx.ModelProto.DESCRIPTOR.file.serialized_pb
    )
    file.syntax = "proto3"
    for message in file.message_type:
        for field in message.field:
            if field.type == field.TYPE_STRING and field.name in ("doc_string", "value"):
                field.type = field.TYPE_BYTES
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("onnx.ModelProto"))
