"""Reading and writing values in the formats that users have. Nothing is ever unpickled."""

import base64
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TypeProto, ValueInfoProto, numpy_helper

from onnx_inspect.errors import InspectError
from onnx_inspect.files import replacing, writing_to
from onnx_inspect.tensors.values import DType, Tensor, Value, describe, is_float
from onnx_inspect.text import counted

Role = Literal["input", "output"]
Named = dict[str, Any]

UNNAMED = "arr_0"  # What np.savez calls an array that was passed without a name.

_CONTAINERS: dict[str | None, Any] = {
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    "map_type": (onnx.MapProto, numpy_helper.to_dict),
}
_DAMAGE = (ValueError, TypeError, KeyError, EOFError, RuntimeError, zlib.error)


def read_values(path: Path, declared: Sequence[ValueInfoProto], role: Role = "input") -> Named:
    """The values in a file or a test_data_set folder, by name; of several sets, the first.

    `declared` names what the file leaves unnamed. Plain JSON gives nested lists, not arrays.
    Names that the model lacks are the caller's to refuse.
    """
    return read_first(path, declared, role)[0]


def read_first(
    path: Path, declared: Sequence[ValueInfoProto], role: Role = "input"
) -> tuple[Named, int]:
    """The first set of values, and how many there are. Only Polygraphy saves more than one."""
    with reading(path):
        if path.is_dir():
            iterations = sorted(file for file in path.glob("*.json") if file.stem.isdecimal())
            if iterations and not numbered_files(path, role):
                return read_values(iterations[0], declared, role), len(iterations)
            return _read_folder(path, declared, role), 1
        match path.suffix.lower():
            case ".npz":
                sets = [_read_npz(path)]
            case ".json":
                sets = _read_json(path)
            case ".npy" | ".pb":
                value = read_value(path, declared[0].type if declared else None)
                sets = [{UNNAMED: value}]
            case _:
                path.stat()
                raise ValueError("it is not an .npz, .json, .npy or .pb file, nor a folder")
    first = sets[0]
    if len(declared) == 1 and set(first) == {UNNAMED}:
        first = {declared[0].name: first[UNNAMED]}
    return first, len(sets)


def read_value(path: Path, declared: TypeProto | None = None, name: str = "") -> Any:
    """The one value in a file or, among several, the one called `name`."""
    with reading(path):
        match path.suffix.lower():
            case ".npy":
                with path.open("rb") as file:
                    return read_npy(file)
            case ".pb":
                return _read_proto(path, declared)[1]
        values = read_values(path, ())
        if name not in values and len(values) != 1:
            raise ValueError(f"it holds {counted(len(values), 'value')}, and none is '{name}'")
        return values[name] if name in values else next(iter(values.values()))


def write_npy(path: Path, value: Value) -> None:
    if not isinstance(value, np.ndarray):
        raise InspectError(f"an .npy file cannot hold this {describe(value)}; use an .npz")
    with replacing(path) as file:
        np.save(file, _portable(value), allow_pickle=False)


def write_npz(path: Path, values: Mapping[str, Value] | Iterable[tuple[str, Value]]) -> int:
    """Write one value at a time, so pairs may be made lazily. Returns how many there were."""
    count = 0
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in values.items() if isinstance(values, Mapping) else values:
            count += 1
            for key, array in arrays_of(name, value):
                with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
    return count


def write_test_data(
    folder: Path,
    values: Mapping[str, Value],
    declared: Sequence[ValueInfoProto],
    role: Role = "input",
) -> None:
    """Write a test_data_set folder. Its files are numbered in the order of `declared`."""
    present = [info for info in declared if info.name in values]
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number, info in enumerate(present):
            with replacing(folder / f"{role}_{number}.pb") as file:
                file.write(_to_proto(info, values[info.name]).SerializeToString())
        for number, stale in numbered_files(folder, role).items():
            if number >= len(present):
                stale.unlink()


def is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def is_npz(path: Path) -> bool:
    """A PyTorch checkpoint is a zip archive too."""
    with suppress(zipfile.BadZipFile, *_DAMAGE), zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
    return False


def is_numpy_own(dtype: DType) -> bool:
    """False for bfloat16 and the other types that an .npy file has no name for."""
    return dtype.type.__module__ == "numpy"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InspectError(f"cannot read {path}: {error.strerror or error}") from None
    except zipfile.BadZipFile:
        raise InspectError(f"cannot read {path}: it is cut short, or not an .npz file") from None
    except json.JSONDecodeError as error:
        raise InspectError(f"cannot read {path}: it is not valid JSON ({error})") from None
    except (DecodeError, onnx.checker.ValidationError, *_DAMAGE) as error:
        raise InspectError(f"cannot read {path}: {error}") from None


def read_npy(file: IO[bytes], called: str = "it") -> Tensor:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise ValueError(f"{called} is not a whole .npy array ({error})") from None
    raise ValueError(
        f"{called} holds pickled Python objects, which could run code and are never loaded; "
        "save arrays of numbers, or of dtype str"
    )


def _read_npz(path: Path) -> Named:
    values: Named = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            name = entry.removesuffix(".npy")
            with archive.open(entry) as file:
                values[name] = read_npy(file, f"'{name}'")
    return values


def _read_json(path: Path) -> list[Named]:
    document = json.loads(path.read_bytes(), object_pairs_hook=_json_object)
    match document:
        case {"polygraphy_class": "RunResults", "lst": [[_, [*iterations]], *_]} if iterations:
            return [iteration["outputs"] for iteration in iterations]
        case dict():
            return [document]
        case [dict(), *others] if all(isinstance(other, dict) for other in others):
            return list(document)
    return [{UNNAMED: document}]


def _json_object(pairs: list[tuple[str, Any]]) -> Any:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it gives '{name}' twice")
    match members:
        case {"polygraphy_class": "ndarray", "array": str(text)}:
            return read_npy(io.BytesIO(base64.b64decode(text)), "one value")
        case {"polygraphy_class": "LazyArray" | "LazyNumpyArray", "values": array}:
            return array
        case {"polygraphy_class": "Tensor"}:
            raise ValueError("it holds pickled PyTorch tensors; save NumPy arrays instead")
    return members


def numbered_files(folder: Path, role: Role) -> dict[int, Path]:
    matches = ((re.fullmatch(rf"{role}_(\d+)\.pb", path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def _read_folder(folder: Path, declared: Sequence[ValueInfoProto], role: Role) -> Named:
    """By the tensors' own names if the model has them all, or else by number as onnx does."""
    files = numbered_files(folder, role)
    if declared and not files:
        raise ValueError(
            f"it holds no {role}_0.pb, so it is not a test_data_set folder, nor Polygraphy's"
        )
    places = dict(enumerate(declared))
    read = {}
    for number, path in files.items():
        with reading(path):
            read[number] = _read_proto(path, places[number].type if number in places else None)
    named = dict(read.values())
    if len(named) == len(read) and named.keys() <= {info.name for info in declared}:
        return named
    return {
        places[number].name if number in places else name or files[number].name: value
        for number, (name, value) in read.items()
    }


def _read_proto(path: Path, declared: TypeProto | None) -> tuple[str, Value]:
    kind = declared.WhichOneof("value") if declared else None
    message, decode = _CONTAINERS.get(kind, (onnx.TensorProto, numpy_helper.to_array))
    proto = message.FromString(path.read_bytes())
    return proto.name, decode(proto, str(path.parent))


def _to_proto(info: ValueInfoProto, value: Any) -> Any:
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    if isinstance(value, list):
        return numpy_helper.from_list(value, info.name)
    if isinstance(value, dict):
        return numpy_helper.from_dict(value, info.name)
    return numpy_helper.from_array(value, info.name)


def arrays_of(name: str, value: Value) -> Iterator[tuple[str, Tensor]]:
    """A sequence is an array per item, a map is a table, and an empty optional is left out."""
    if isinstance(value, dict):
        keys, items = (_portable(np.array(list(column))) for column in (value, value.values()))
        yield name, np.array(list(value.items()), [("key", keys.dtype), ("value", items.dtype)])
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from arrays_of(f"{name}[{index}]", item)
    elif value is not None:
        yield name, _portable(np.asarray(value))


def _portable(tensor: Tensor) -> Tensor:
    """The same values, in a type that plain `np.load` reads."""
    if tensor.dtype == object:
        return tensor.astype(str)
    if is_numpy_own(tensor.dtype):
        return tensor
    return tensor.astype(np.float32 if is_float(tensor.dtype) else np.int8)
