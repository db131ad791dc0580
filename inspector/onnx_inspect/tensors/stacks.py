"""Arrays that are stacked along their first axis, read and written one slice at a time."""

import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from onnx_inspect.files import replacing, writing_to
from onnx_inspect.tensors.files import UNNAMED, arrays_of, read_npy, reading
from onnx_inspect.tensors.values import Tensor, Value


class StoredStack:
    """An open .npy. An array without axes is the same in every slice."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._is_by_column, self._dtype = read_header(file)
        self._file, self._name = file, name

    def __iter__(self) -> Iterator[Tensor]:
        if self._is_by_column or self._dtype.hasobject or not self.shape:
            # No slice of these lies in one piece.
            self._file.seek(0)
            whole = read_npy(self._file, f"'{self._name}'")
            while not self.shape:
                yield whole
            yield from map(np.asarray, whole)
            return
        size = math.prod(self.shape[1:]) * self._dtype.itemsize
        for index in range(self.shape[0]):
            if len(data := self._file.read(size)) < size:
                raise ValueError(f"'{self._name}' is cut short at sample {index}")
            yield np.ndarray(self.shape[1:], self._dtype, data)


@contextmanager
def open_stacks(path: Path) -> Iterator[dict[str, StoredStack]]:
    """Those of an .npz by name, or the one of an .npy."""
    with reading(path), ExitStack() as opened:
        files: dict[str, IO[bytes]] = {}
        if path.suffix.lower() == ".npy":
            files[UNNAMED] = opened.enter_context(path.open("rb"))
        else:
            archive = opened.enter_context(zipfile.ZipFile(path))
            for entry in archive.namelist():
                files[entry.removesuffix(".npy")] = opened.enter_context(archive.open(entry))
        yield {name: StoredStack(file, name) for name, file in files.items()}


class StackWriter:
    """Keeps each sample's values on disk, until they are written as one .npz.

    Values whose shape differs between samples cannot be stacked, and become `name[0]` and so on.
    """

    def __init__(self) -> None:
        self.count = 0
        self._spools: dict[str, _Spool] = {}
        self._files = ExitStack()

    def add(self, values: Mapping[str, Value]) -> None:
        with writing_to(Path(tempfile.gettempdir())):
            for name, value in values.items():
                for key, array in arrays_of(name, value):
                    if key not in self._spools:
                        file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                        self._spools[key] = _Spool(file, array)
                    self._spools[key].add(self.count, array)
        self.count += 1

    def write(self, path: Path) -> None:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, spool in self._spools.items():
                if spool.is_even and spool.count == self.count:
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        spool.write_stacked(entry)
                    continue
                for index, array in spool:
                    with archive.open(f"{name}[{index}].npy", "w", force_zip64=True) as entry:
                        np.save(entry, array, allow_pickle=False)

    def close(self) -> None:
        self._files.close()


class _Spool:
    def __init__(self, file: IO[bytes], first: Tensor) -> None:
        self._file, self._shape, self._dtype = file, first.shape, first.dtype
        self.count, self.is_even = 0, True

    def add(self, index: int, array: Tensor) -> None:
        self._file.write(index.to_bytes(8))
        np.save(self._file, array, allow_pickle=False)
        self.count += 1
        self.is_even &= array.shape == self._shape
        self._dtype = np.promote_types(self._dtype, array.dtype)  # Strings differ in length.

    def __iter__(self) -> Iterator[tuple[int, Tensor]]:
        self._file.seek(0)
        while index := self._file.read(8):
            yield int.from_bytes(index), read_npy(self._file)

    def write_stacked(self, file: IO[bytes]) -> None:
        shape, descr = (self.count, *self._shape), npy.dtype_to_descr(self._dtype)
        npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
        for _, array in self:
            file.write(array.astype(self._dtype).tobytes())
