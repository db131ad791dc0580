"""Parsing and writing a binary model with its large weights kept out of the proto.

Protobuf would copy a weight once to parse it and again whenever it is read. Here it is copied once,
into an aligned buffer that NumPy uses as it is. The file is not kept mapped, since the user's next
export will overwrite it. An export writes each weight straight from its buffer.
"""

import io
import itertools
import mmap
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

LARGE = 4096
_VARINT, _FIXED64, _BYTES, _START_GROUP, _END_GROUP, _FIXED32 = range(6)

Piece = bytes | memoryview


class Truncated(DecodeError):
    """A field ends past the end of the file."""


def parse(data: mmap.mmap) -> tuple[ModelProto, dict[int, range]]:
    """The model, and where the raw data lies that was left out, by the initializer's position."""
    model, detached = ModelProto(), {}
    for graph in _merge_around(data, range(len(data)), model, ModelProto.GRAPH_FIELD_NUMBER):
        for stored in _merge_around(data, graph, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER):
            tensor = model.graph.initializer.add()
            for raw in _merge_around(data, stored, tensor, TensorProto.RAW_DATA_FIELD_NUMBER):
                detached[len(model.graph.initializer) - 1] = raw
    return model, detached


def read_span(file: io.BufferedReader, span: range) -> memoryview:
    """Not through the mapping, whose pages would count as a second copy."""
    copy = np.empty(len(span), np.uint8).data
    file.seek(span.start)
    if file.readinto(copy) < len(span):
        raise Truncated
    return copy.toreadonly()


def serialize(model: ModelProto, detached: Mapping[int, memoryview]) -> list[Piece]:
    """The bytes of a model, with these in place of the empty raw data of its initializers."""
    data, positions = model.SerializeToString(), itertools.count()

    def graph(span: range) -> list[Piece]:
        return _replace_fields(data, span, GraphProto.INITIALIZER_FIELD_NUMBER, initializer)

    def initializer(span: range) -> list[Piece]:
        if (raw := detached.get(next(positions))) is None:
            return [data[span.start : span.stop]]
        return _replace_fields(data, span, TensorProto.RAW_DATA_FIELD_NUMBER, lambda _: [raw])

    return _replace_fields(data, range(len(data)), ModelProto.GRAPH_FIELD_NUMBER, graph)


def is_model(data: mmap.mmap) -> bool:
    """By the outermost fields alone. A tensor's may have the same numbers, but include its type."""
    tags = {tag for tag, _, _ in _fields(data, range(len(data)))}
    version = ModelProto.IR_VERSION_FIELD_NUMBER << 3 | _VARINT
    graph = ModelProto.GRAPH_FIELD_NUMBER << 3 | _BYTES
    element_type = TensorProto.DATA_TYPE_FIELD_NUMBER << 3 | _VARINT
    return {version, graph} <= tags and element_type not in tags


def _merge_around(data: mmap.mmap, span: range, message: Message, number: int) -> Iterator[range]:
    """Parse a span into a message, but yield the large fields of one number instead."""
    merged = span.start
    for tag, start, content in _fields(data, span):
        if tag == number << 3 | _BYTES and len(content) >= LARGE:
            message.MergeFromString(data[merged:start])
            yield content
            merged = content.stop
    message.MergeFromString(data[merged : span.stop])


def _replace_fields(
    data: bytes, span: range, number: int, change: Callable[[range], list[Piece]]
) -> list[Piece]:
    """A message, with other content in its fields of one number."""
    pieces: list[Piece] = []
    kept = span.start
    for tag, start, content in _fields(data, span):
        if tag == number << 3 | _BYTES:
            new = change(content)
            pieces += [data[kept:start], _as_varint(tag), _as_varint(sum(map(len, new))), *new]
            kept = content.stop
    return [*pieces, data[kept : span.stop]]


def _fields(data: mmap.mmap | bytes, span: range) -> Iterator[tuple[int, int, range]]:
    """The tag, the start and the content of each field, but for those inside a group."""
    position, depth = span.start, 0
    while position < span.stop or depth:
        start = position
        tag, content = _varint(data, position)
        position, form = content, tag & 7
        if form == _BYTES:
            length, content = _varint(data, position)
            position = content + length
        elif form == _VARINT:
            position = _varint(data, position)[1]
        elif form in (_FIXED32, _FIXED64):
            position += 4 if form == _FIXED32 else 8
        elif form == _START_GROUP:
            depth += 1
        elif form == _END_GROUP and depth:
            depth -= 1
        else:
            raise DecodeError
        if position > span.stop:
            raise Truncated if span.stop == len(data) and not span.start else DecodeError
        if not depth:
            yield tag, start, range(content, position)


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _as_varint(value >> 7)


def _varint(data: mmap.mmap | bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            raise Truncated
        byte = data[position]
        value, position = value | (byte & 0x7F) << shift, position + 1
        if byte < 0x80:
            return value, position
    raise DecodeError
