"""Writing a revision to a file, and its large tensors to a data file beside it.

No data file is ever written over: the new one gets a free name, and the model's own rename then
switches to it. So an export is whole or absent, and no other model loses its data.
"""

import itertools
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import replacing
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.progress import tick
from onnx_inspect.tensors.values import PACKED_BITS
from onnx_inspect.text import as_text

# Protobuf holds 2 GiB. The rest is left for the graph.
_MOST_EMBEDDED = 2**31 - 2**27
# Smaller tensors stay in the model, where shape inference can read them.
_SMALL = 1024
# Runtimes can map a tensor that starts at a multiple of this; it is worth the gap from 1 MiB on.
_ALIGNMENT, _ALIGNED_FROM = 1 << 16, 1 << 20
_PIECE = 1 << 26
_PENDING = "\0"  # The location of what this export has written, until the file has a name.


def save(revision: Revision, path: Path) -> tuple[Path, ...]:
    """Returns the files written. There is a data file if the source has one, or past 2 GB."""
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    if form == "onnxtxt":
        raise InspectError(f"{path.suffix} cannot hold all of a model; use .onnx or .textproto")
    if path.is_dir():
        raise InspectError(f"{path} is a folder; give the name of a file, such as {path}/out.onnx")
    in_use = revision.files.paths if revision.files else []
    if any(is_same_file(path, data) for data in in_use):
        raise InspectError(f"{path} is the data file of the source; choose another name")
    serializer = onnx.serialization.registry.get(form or "protobuf")
    is_large = sum(map(_bytes_of, revision.weights())) > _MOST_EMBEDDED
    if not in_use and not is_large:
        with replacing(path) as file:
            file.write(serializer.serialize_proto(to_proto(revision)))
        return (path,)
    data = next(name for name in _data_names(path) if not os.path.lexists(name))
    superseded = [name for name in _data_files_of(path) if name != data]
    try:
        with replacing(data) as file:
            model = to_proto(revision, _DataWriter(file, revision, is_large))
        _settle_locations(model, revision, data.name)
        with replacing(path) as file:
            file.write(serializer.serialize_proto(model))
    except BaseException:
        data.unlink(missing_ok=True)
        raise
    for old in superseded:
        with suppress(OSError):
            if not any(_mentions(other, old.name) for other in _models_beside(path, revision)):
                old.unlink()
    return path, data


def is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


class _DataWriter:
    """A store for `to_proto`. What the source embeds stays embedded, unless the model is large."""

    def __init__(self, file: BinaryIO, revision: Revision, is_large: bool) -> None:
        self._file, self._is_large = file, is_large
        self._total = sum(map(_bytes_of, revision.weights()))

    def __call__(self, weight: Weight) -> TensorProto | None:
        is_new = weight.files is None
        moves = (self._is_large or is_new) and _bytes_of(weight) >= _SMALL
        if weight.dtype.kind == "O" or not (weight.is_external or moves):
            return None
        stored = weight.to_proto()
        assert isinstance(stored, TensorProto)
        if weight.is_external and weight.files:
            content = weight.files.bytes_of(stored)[: _bytes_of(weight)]
        elif stored.HasField("raw_data"):
            content = memoryview(stored.raw_data)
        else:
            content = memoryview(numpy_helper.from_array(weight.array).raw_data)
        if len(content) >= _ALIGNED_FROM:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        tensor = TensorProto(data_type=stored.data_type, dims=stored.dims)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.metadata_props.extend(stored.metadata_props)
        if stored.HasField("doc_string"):
            tensor.doc_string = as_text(stored.doc_string)
        place = {"location": _PENDING, "offset": self._file.tell(), "length": len(content)}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        for start in range(0, len(content), _PIECE):
            tick("Writing", self._file.tell(), self._total)
            self._file.write(content[start : start + _PIECE])
        return tensor


def _bytes_of(weight: Weight) -> int:
    return -(-weight.size * PACKED_BITS.get(weight.dtype, 8 * weight.dtype.itemsize) // 8)


def _settle_locations(model: ModelProto, revision: Revision, location: str) -> None:
    """Name the data file, and embed what no store sees: sparse tensors and training info."""
    for tensor in _external_tensors(model):
        if tensor.external_data and tensor.external_data[0].value == _PENDING:
            tensor.external_data[0].value = location
        elif revision.files:
            size = _bytes_of(Weight(tensor.name, tensor))
            tensor.raw_data = bytes(revision.files.bytes_of(tensor)[:size])
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")


def _external_tensors(message: Message) -> Iterator[TensorProto]:
    if isinstance(message, TensorProto):
        if message.data_location == TensorProto.EXTERNAL:
            yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in value if field.is_repeated else (value,):
                    yield from _external_tensors(part)


def _data_names(path: Path) -> Iterator[Path]:
    yield path.with_name(f"{path.name}.data")
    yield from (path.with_name(f"{path.name}.{n}.data") for n in itertools.count(1))


def _data_files_of(path: Path) -> list[Path]:
    """The data files, named as we name them, that the model now at `path` refers to."""
    ours = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    with suppress(OSError):
        beside = path.parent.iterdir()
        return [file for file in beside if ours.fullmatch(file.name) and _mentions(path, file.name)]
    return []


def _models_beside(path: Path, revision: Revision) -> Iterator[Path]:
    """Any file may be a model: backups have names such as model.onnx.bak."""
    yield from (file for file in path.parent.iterdir() if file.is_file() and file.suffix != ".data")
    if revision.source:
        yield revision.source


def _mentions(model: Path, name: str) -> bool:
    if not 0 < model.stat().st_size < 2**31:
        return False
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(os.fsencode(name)) >= 0
