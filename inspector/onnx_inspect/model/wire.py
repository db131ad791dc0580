"""Parsing a binary model with its large weights kept out of the proto.

Protobuf would copy a weight once to parse it and again whenever it is read. Here it is copied once,
into an aligned buffer that NumPy uses as it is. The file is not kept mapped, since the user's next
export will overwrite it.
"""

import mmap
from collections.abc import Iterator

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

_LARGE = 4096
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


class Truncated(DecodeError):
    """A field ends past the end of the file."""


def parse(data: mmap.mmap) -> tuple[ModelProto, dict[int, memoryview]]:
    """The model, and the raw data that was left out, by the initializer's position."""
    model, detached = ModelProto(), {}
    for graph in _merge_around(data, range(len(data)), model, ModelProto.GRAPH_FIELD_NUMBER):
        for stored in _merge_around(data, graph, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER):
            tensor = model.graph.initializer.add()
            for raw in _merge_around(data, stored, tensor, TensorProto.RAW_DATA_FIELD_NUMBER):
                copy = np.frombuffer(data, np.uint8, len(raw), raw.start).copy()
                detached[len(model.graph.initializer) - 1] = copy.data.toreadonly()
    return model, detached


def _merge_around(data: mmap.mmap, span: range, message: Message, number: int) -> Iterator[range]:
    """Parse a span into a message, but yield the large fields of one number instead."""
    merged = position = span.start
    while position < span.stop:
        start = position
        tag, position = _varint(data, position)
        if tag & 7 == _VARINT:
            position = _varint(data, position)[1]
        elif tag & 7 in (_FIXED32, _FIXED64):
            position += 4 if tag & 7 == _FIXED32 else 8
        elif tag & 7 == _BYTES:
            length, content = _varint(data, position)
            position = content + length
        else:
            raise DecodeError
        if position > span.stop:
            raise Truncated if span.stop == len(data) and not span.start else DecodeError
        if tag == number << 3 | _BYTES and length >= _LARGE:
            message.MergeFromString(data[merged:start])
            yield range(content, position)
            merged = position
    message.MergeFromString(data[merged : span.stop])


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            raise Truncated
        byte = data[position]
        value, position = value | (byte & 0x7F) << shift, position + 1
        if byte < 0x80:
            return value, position
    raise DecodeError
