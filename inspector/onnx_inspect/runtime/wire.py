"""Messages between the debugger and its worker: a line of JSON, and a file of the tensors' bytes.

The worker imports this under any interpreter, so it needs only NumPy and Python 3.8.
"""

from __future__ import annotations

import json
import mmap
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Callable, NamedTuple  # noqa: UP035

import numpy as np

_ALIGNMENT = 64
# A larger file is mapped. Mappings hold a descriptor each, so small files are read.
_MAPPED = 16 << 20


class Packed(NamedTuple):
    """A tensor of a type that NumPy lacks, such as bfloat16 or int4, laid out as in ONNX files."""

    code: int
    shape: list[int]
    data: Any


def append(file: BinaryIO, array: Any) -> list[int]:
    """Write an array's bytes at an aligned place. Returns their offset and length."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    return [file.tell(), file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)]


def write(pipe: Any, folder: Path, header: dict[str, Any], values: dict[str, Any]) -> None:
    """Empties `values`, so that the file can have the memory of each that it has taken."""
    name = secrets.token_hex(8)
    with (folder / name).open("wb") as file:
        encoded = {key: _encode(values.pop(key), file) for key in list(values)}
    pipe.write(json.dumps([header, name, encoded]).encode() + b"\n")
    pipe.flush()


def read(
    line: bytes, folder: Path, unpack: Callable[[Packed], Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the values. Their arrays are read-only."""
    header, name, encoded = json.loads(line)
    path = folder / name
    with path.open("rb") as file:
        is_large = path.stat().st_size > _MAPPED
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
    with suppress(OSError):  # Windows keeps a mapped file until its folder goes.
        path.unlink()
    return header, {key: _decode(item, memoryview(data), unpack) for key, item in encoded.items()}


def _encode(value: Any, file: BinaryIO) -> list[Any]:
    if value is None:
        return ["none"]
    if isinstance(value, Packed):
        return ["packed", value.code, value.shape, *append(file, value.data)]
    if isinstance(value, list):
        return ["sequence", *(_encode(item, file) for item in value)]
    if isinstance(value, dict):
        return ["map", *([np.asarray(part).tolist() for part in pair] for pair in value.items())]
    if value.dtype.kind in "OU":
        return ["strings", value.shape, value.ravel().tolist()]
    return ["tensor", value.dtype.str, value.shape, *append(file, value)]


def _decode(item: list[Any], data: memoryview, unpack: Callable[[Packed], Any]) -> Any:
    kind, *parts = item
    if kind == "none":
        return None
    if kind == "sequence":
        return [_decode(part, data, unpack) for part in parts]
    if kind == "map":
        return dict(parts)
    if kind == "strings":
        return np.array(parts[1], object).reshape(parts[0])
    dtype, shape, offset, length = parts
    stored = data[offset : offset + length]
    if kind == "packed":
        return unpack(Packed(dtype, shape, stored))
    return np.frombuffer(stored, dtype).reshape(shape)
