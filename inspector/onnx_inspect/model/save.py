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
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import onnx
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import is_same_file, replacing
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.progress import tick
from onnx_inspect.tensors.values import DTYPES, stored_bytes

# Protobuf holds 2 GiB. The rest is left for the graph.
_MOST_EMBEDDED = 2**31 - 2**27
# Smaller tensors stay in the model, where shape inference can read them.
_SMALL = 1024
# Runtimes can map a tensor that starts at a multiple of this; it is worth the gap from 1 MiB on.
_ALIGNMENT, _ALIGNED_FROM = 1 << 16, 1 << 20
_PIECE = 1 << 26
_FIRST_BYTE = ModelProto.IR_VERSION_FIELD_NUMBER << 3
_PENDING = "\0"  # The location of what this export has written, until the file has a name.


def save(revision: Revision, path: Path) -> tuple[Path, ...]:
    """Returns the files written. There is a data file if the model has one, or past 2 GB."""
    check_target(revision, path)
    superseded = _data_files_of(path)
    total = sum(_bytes_of(weight) or 0 for weight in revision.weights())
    is_large = total > _MOST_EMBEDDED
    written = [path]
    if is_large or any(weight.is_external for weight in revision.weights()):
        data = next(name for name in _data_names(path) if not os.path.lexists(name))
        with replacing(data) as file:
            model = to_proto(revision, partial(_store, file, is_large, total))
        written.append(data)
    else:
        model = to_proto(revision)
    try:
        if written[1:] or (revision.files and revision.proto.training_info):
            _settle_locations(model, revision, written[-1].name)
        serializer = onnx.serialization.registry.get(_form_of(path))
        with replacing(path) as file:
            file.write(serializer.serialize_proto(model))
    except BaseException:
        for data in written[1:]:
            data.unlink()
        raise
    for old in superseded:
        with suppress(OSError):
            if not any(_mentions(other, old.name) for other in _models_beside(path, revision)):
                old.unlink()
    return tuple(written)


def check_target(revision: Revision, path: Path) -> None:
    """Refuse a path that `save` cannot write to."""
    if _form_of(path) == "onnxtxt":
        raise InspectError(f"{path.suffix} cannot hold all of a model; use .onnx or .textproto")
    if path.is_dir():
        raise InspectError(f"{path} is a folder; name a file, such as {path / 'out.onnx'}")
    if not path.parent.is_dir():
        raise InspectError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise InspectError(f"{path} is not a regular file; name one to write the model to")
    if revision.files and any(is_same_file(path, data) for data in revision.files.paths):
        raise InspectError(f"{path} is the data file of the source; choose another name")


def _form_of(path: Path) -> str:
    registry = onnx.serialization.registry
    return registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def _store(file: BinaryIO, is_large: bool, total: int, weight: Weight) -> TensorProto | None:
    """Write a tensor to the data file. What the source embeds stays so, unless it cannot."""
    is_new = weight.files is None
    if not weight.is_external and not ((is_large or is_new) and (_bytes_of(weight) or 0) >= _SMALL):
        return None
    tensor = TensorProto()
    tensor.CopyFrom(cast(TensorProto, weight.to_proto()))
    if weight.is_external and weight.files:
        content = weight.files.bytes_of(tensor)[: _bytes_of(weight)]
    else:
        content = memoryview(tensor.raw_data or numpy_helper.from_array(weight.array).raw_data)
    for field in tensor.DESCRIPTOR.fields:
        if field.name.endswith("_data"):
            tensor.ClearField(field.name)
    if len(content) >= _ALIGNED_FROM:
        file.write(bytes(-file.tell() % _ALIGNMENT))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": _PENDING, "offset": file.tell(), "length": len(content)}.items():
        tensor.external_data.add(key=key, value=str(value))
    for start in range(0, len(content), _PIECE):
        tick("Writing", file.tell(), total)
        file.write(content[start : start + _PIECE])
    return tensor


def _bytes_of(weight: Weight) -> int | None:
    """None for strings, and for element types that are newer than this onnx."""
    if (dtype := DTYPES.get(weight.type_code)) is None or dtype.kind == "O":
        return None
    return stored_bytes(dtype, weight.size)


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
        is_model = data[0] == _FIRST_BYTE or _form_of(model) != "protobuf"
        return is_model and data.find(os.fsencode(name)) >= 0
