"""Writing a revision to a file, and its large tensors to a data file beside it.

No data file is ever written over or deleted, since a model anywhere may link to it. The new one
gets a free name, and the model's own rename then switches to it. So an export is whole or absent.
"""

import filecmp
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import onnx
from onnx import ModelProto, TensorProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import check_writable, drafting, is_same_file, is_stream, publish, replacing
from onnx_inspect.model import wire
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.external import external_tensors
from onnx_inspect.model.load import MAX_BYTES, form_of, load
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.progress import tick
from onnx_inspect.tensors.values import DTYPES, stored_bytes
from onnx_inspect.text import listed

# Protobuf holds 2 GiB. The rest is left for the graph.
_MOST_EMBEDDED = 2**31 - 2**27
# Smaller tensors stay in the model, where shape inference can read them.
_SMALL = 1024
# Runtimes can map a tensor that starts at a multiple of this; it is worth the gap from 1 MiB on.
_ALIGNMENT, _ALIGNED_FROM = 1 << 16, 1 << 20
_PIECE = 1 << 26
_PENDING = "\0"  # The location of what this export has written, until the file has a name.


def save(revision: Revision, path: Path, *, embed: bool = False) -> tuple[Path, ...]:
    """Returns the files written.

    There is a data file past 2 GB or, without `embed`, if the source has one.
    """
    check_savable(revision, path)
    is_large = _total_bytes(revision) > _MOST_EMBEDDED
    had_data = bool(revision.files and revision.files.paths)
    with replacing(path) as file:
        if is_large or (had_data and not embed and _has_one_folder(path)):
            return _write_with_data(revision, file, path)
        _write(revision, file, path)
        return (path,)


def check_savable(revision: Revision, path: Path) -> None:
    """Refuse a path that `save` cannot write this model to."""
    if form_of(path) == "onnxtxt":
        raise InspectError(f"{path.suffix} cannot hold all of a model; use .onnx or .textproto")
    if path.suffix.lower() == ".ort":
        raise InspectError(
            f"onnxruntime reads {path.name} as its own format, which only it can write; use .onnx, "
            "and convert that with `python -m onnxruntime.tools.convert_onnx_models_to_ort`"
        )
    check_writable(path)
    if revision.files and any(is_same_file(path, data) for data in revision.files.paths):
        raise InspectError(f"{path} is the data file of the source; choose another name")
    if not _has_one_folder(path) and _total_bytes(revision) > _MOST_EMBEDDED:
        raise InspectError(
            f"the model needs a data file beside it, and {path} is a pipe or a link to another "
            "folder; name a plain file"
        )


def note_on_leftovers(written: Sequence[Path]) -> str:
    """Names the data files of earlier exports to the same path that this one does not use."""
    unused = [file.name for file in _named_as_data(written[0]) if file not in written]
    if not unused:
        return ""
    return f"{written[0].name} does not use {listed(unused)}; delete what no other model needs"


def _write(revision: Revision, file: BinaryIO, path: Path) -> None:
    """With all tensors embedded. Those of the main graph never pass through protobuf."""
    weights = list(revision.graph.initializers)
    dense = [i for i, weight in enumerate(weights) if isinstance(weight.proto, TensorProto)]
    detached = {}
    for position, i in enumerate(dense if form_of(path) == "protobuf" else ()):
        if (content := _outside_proto(weights[i])) is not None:
            detached[position] = content
            weights[i] = Weight(weights[i].name, _hollow(weights[i]), raw=memoryview(b""))
    hollow = replace(revision, graph=replace(revision.graph, initializers=tuple(weights)))
    model = _completed(to_proto(hollow), revision)
    pieces = wire.serialize(model, detached) if detached else [_serialized(model, path)]
    if sum(map(len, pieces)) > MAX_BYTES:
        raise InspectError("the graph and its weights together pass the limit of 2 GB; split it")
    file.writelines(pieces)
    revision.check_files()  # A data file that is mapped has been read only now.


def _write_with_data(revision: Revision, file: BinaryIO, path: Path) -> tuple[Path, ...]:
    earlier = _data_files_of(path)
    with drafting(path.parent, like=earlier[0] if earlier else path) as draft:
        model = to_proto(revision, partial(_store, draft, _total_bytes(revision)))
        draft.flush()
        same = _equal_file(Path(draft.name), earlier, path)
        data = same or next(name for name in _data_names(path) if not os.path.lexists(name))
        model = _completed(model, revision, data.name if draft.tell() else "")
        file.write(_serialized(model, path))
        file.flush()  # A full disk shows now, and leaves no data file behind.
        if not draft.tell():
            return (path,)
        if not same:
            publish(draft, data)
    return path, data


def _has_one_folder(path: Path) -> bool:
    """Readers look for data beside the name that they open. If that varies, it is embedded."""
    return not is_stream(path) and path.resolve().parent == path.parent.resolve()


def _total_bytes(revision: Revision) -> int:
    return sum(_bytes_of(weight) or 0 for weight in revision.weights())


def _completed(model: ModelProto, revision: Revision, location: str = "") -> ModelProto:
    """With the data file named, and with all embedded that did not go there."""
    files = revision.files
    if location or (files and (files.paths or model.training_info)):
        for tensor in external_tensors(model):
            if tensor.external_data and tensor.external_data[0].value == _PENDING:
                tensor.external_data[0].value = location
            elif files:
                files.embed(tensor)
    revision.check_files()
    return model


def _serialized(model: ModelProto, path: Path) -> bytes:
    return cast(bytes, onnx.serialization.registry.get(form_of(path)).serialize_proto(model))


def _store(file: BinaryIO, total: int, weight: Weight) -> TensorProto | None:
    """Write a tensor to the data file. What the source embeds stays so, unless it cannot."""
    is_large, is_new = total > _MOST_EMBEDDED, weight.files is None
    if not weight.size:
        return None
    if not weight.is_external and not ((is_large or is_new) and (_bytes_of(weight) or 0) >= _SMALL):
        return None
    tensor, content = _hollow(weight), _outside_proto(weight)
    if content is None:
        raw = cast(TensorProto, weight.proto).raw_data
        content = memoryview(raw or numpy_helper.from_array(weight.array).raw_data)
    if len(content) >= _ALIGNED_FROM:
        file.write(bytes(-file.tell() % _ALIGNMENT))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": _PENDING, "offset": file.tell(), "length": len(content)}.items():
        tensor.external_data.add(key=key, value=str(value))
    for start in range(0, len(content), _PIECE):
        tick("Writing", file.tell(), total)
        file.write(content[start : start + _PIECE])
    return tensor


def _outside_proto(weight: Weight) -> memoryview | None:
    """The raw data of a dense tensor, unless its proto holds that."""
    if weight.is_external and weight.files:
        return weight.files.bytes_of(cast(TensorProto, weight.proto))[: _bytes_of(weight)]
    return weight.raw


def _hollow(weight: Weight) -> TensorProto:
    """A dense tensor's proto, without its data or a reference to that."""
    tensor = TensorProto()
    tensor.CopyFrom(cast(TensorProto, weight.proto))
    for field in tensor.DESCRIPTOR.fields:
        if field.name.endswith("_data"):
            tensor.ClearField(field.name)
    if weight.is_external:
        tensor.ClearField("data_location")
    return tensor


def _bytes_of(weight: Weight) -> int | None:
    """None for strings, and for element types that are newer than this onnx."""
    if (dtype := DTYPES.get(weight.type_code)) is None or dtype.kind == "O":
        return None
    return stored_bytes(dtype, weight.size)


def _data_names(path: Path) -> Iterator[Path]:
    yield path.with_name(f"{path.name}.data")
    yield from (path.with_name(f"{path.name}.{n}.data") for n in itertools.count(1))


def _named_as_data(path: Path) -> list[Path]:
    ours = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    with suppress(OSError):
        return sorted(file for file in path.parent.iterdir() if ours.fullmatch(file.name))
    return []


def _data_files_of(path: Path) -> list[Path]:
    """Those of the model that is now at `path`."""
    with suppress(InspectError):
        if files := load(path).files:
            return files.paths
    return []


def _equal_file(draft: Path, earlier: list[Path], path: Path) -> Path | None:
    """The data file of an earlier export, if it can serve again."""
    for file in _named_as_data(path):
        # onnx refuses a data file that is a link of either kind.
        is_usable = file.absolute() in earlier and not file.is_symlink()
        if is_usable and file.stat().st_nlink == 1 and filecmp.cmp(draft, file, shallow=False):
            return file
    return None
