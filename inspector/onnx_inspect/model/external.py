"""The data files beside a model, which the user's next export may change at any time."""

import errno
import math
import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import Message
from onnx import TensorProto, ValueInfoProto

from onnx_inspect.errors import InspectError
from onnx_inspect.memory import free_memory
from onnx_inspect.model.file_types import HEAD, placeholder
from onnx_inspect.tensors.values import DTYPES, Tensor, stored_bytes
from onnx_inspect.text import as_text

# To touch the mapping of a file that has been cut short kills the process. So tensors are copied,
# up to what a model without data files could hold, and small ones always.
_MOST_COPIED, _ALWAYS_COPIED = 2**31, 2**16


class DataFiles:
    """Opens each data file once, and reads a tensor only when it is needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._opened: dict[str, _DataFile] = {}
        self._room: int | None = None

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._opened.values()]

    def check_unchanged(self) -> None:
        for file in list(self._opened.values()):
            file.check_unchanged()

    def bytes_of(self, tensor: TensorProto) -> memoryview:
        file, start, end = self.locate(tensor)
        return file.read(start, end)

    def locate(self, tensor: TensorProto) -> tuple["_DataFile", int, int]:
        """Where the tensor's bytes start and end, checked to be there."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = as_text(entries.get("location", ""))
        if not location:
            raise InspectError(f"'{tensor.name}' names no data file; export the model again")
        if location not in self._opened:
            self._opened[location] = self._open(location)
        file = self._opened[location]
        try:
            needed = stored_bytes(DTYPES[tensor.data_type], math.prod(tensor.dims))
            start = int(entries.get("offset", 0))
            end = start + max(int(entries.get("length", 0)), needed)
        except (KeyError, ValueError):
            raise InspectError(
                f"the reference of '{tensor.name}' into {location} is damaged; export it again"
            ) from None
        if not 0 <= start <= end <= file.size:
            raise InspectError(
                f"the data file {location} is short: it has {file.size:,} bytes, and "
                f"'{tensor.name}' ends at byte {max(start, end):,}; copy or download it again"
            )
        return file, start, end

    def embed(self, tensor: TensorProto) -> None:
        """Put an external tensor's bytes into its proto."""
        content = self.bytes_of(tensor)
        size = stored_bytes(DTYPES[tensor.data_type], math.prod(tensor.dims))
        tensor.raw_data = bytes(content[:size])
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")

    def _open(self, location: str) -> "_DataFile":
        # Judged by its text, since the Hugging Face cache links each file to another folder.
        if Path(location).is_absolute() or Path(os.path.normpath(location)).parts[:1] == ("..",):
            raise InspectError(
                f"the data path {location} leaves the model's folder; "
                "save the model again with its data file beside it"
            )
        if self._room is None:
            self._room = min(_MOST_COPIED, free_memory() // 2)
        try:
            if not (self.folder / location).is_file():
                raise FileNotFoundError
            file = _DataFile(self.folder / location, self._room)
        except FileNotFoundError:
            raise InspectError(
                f"the data file {location} is missing; put it in {self.folder}, beside the model"
            ) from None
        except OSError as error:
            raise InspectError(f"cannot read the data file {location}: {error.strerror}") from None
        if what := placeholder(bytes(file.read(0, min(HEAD, file.size)))):
            raise InspectError(f"the data file {location} is {what}")
        self._room -= file.size
        return file


class _DataFile:
    """One that is larger than `room` is mapped."""

    def __init__(self, path: Path, room: int) -> None:
        self.path, self._file = path, path.open("rb")
        weakref.finalize(self, self._file.close)
        status = os.fstat(self._file.fileno())
        self.size, self._stamp = status.st_size, _stamp(status)
        self._turn = threading.Lock()
        self._copies = weakref.WeakValueDictionary[tuple[int, int], Tensor]()
        self._mapped = None
        if self.size > max(room, _ALWAYS_COPIED):
            self._mapped = memoryview(map_file(self._file))

    def read(self, start: int, end: int) -> memoryview:
        if self._mapped and end - start > _ALWAYS_COPIED:
            content = self._mapped[start:end]
        else:
            content = self._copy(start, end).data.toreadonly()
        self.check_unchanged()
        return content

    def check_unchanged(self) -> None:
        """A file that was only moved or deleted is still whole to us."""
        stamps = {_stamp(os.fstat(self._file.fileno()))}
        if os.path.exists(self.path):  # noqa: PTH110  (Path's own may raise.)
            stamps.add(_stamp(self.path.stat()))
        if stamps != {self._stamp}:
            raise InspectError(
                f"the data file {self.path.name} has changed since the model was opened; "
                "reload the model"
            )

    def _copy(self, start: int, end: int) -> Tensor:
        with self._turn:
            if (copy := self._copies.get((start, end))) is None:
                copy = np.empty(end - start, np.uint8)
                try:
                    self._file.seek(start)
                    self._file.readinto(copy.data)
                except OSError as error:
                    raise InspectError(f"cannot read {self.path}: {error.strerror}") from None
                self._copies[start, end] = copy
            return copy


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def map_file(file: BinaryIO) -> mmap.mmap:
    try:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError(f"cannot map {file.name}") from None
        raise


def external_tensors(message: Message) -> Iterator[TensorProto]:
    """Those at any depth of a proto."""
    if isinstance(message, TensorProto):
        if message.data_location == TensorProto.EXTERNAL:
            yield message
    elif not isinstance(message, ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in value if field.is_repeated else (value,):
                    yield from external_tensors(part)
