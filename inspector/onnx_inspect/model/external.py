"""The data files beside a model."""

import math
import mmap
import os
from pathlib import Path

from onnx import TensorProto

from onnx_inspect.errors import InspectError
from onnx_inspect.model.impostors import HEAD, placeholder
from onnx_inspect.tensors.values import DTYPES, stored_bytes
from onnx_inspect.text import as_text


class DataFiles:
    """Maps each data file once. A mapping keeps its content when an export replaces the file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mapped: dict[str, memoryview] = {}

    @property
    def paths(self) -> list[Path]:
        return [self.folder / location for location in self._mapped]

    def bytes_of(self, tensor: TensorProto) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = as_text(entries.get("location", ""))
        if not location:
            raise InspectError(f"'{tensor.name}' names no data file; export the model again")
        if location not in self._mapped:
            self._mapped[location] = self._map(location)
        data = self._mapped[location]
        try:
            needed = stored_bytes(DTYPES[tensor.data_type], math.prod(tensor.dims))
            start = int(entries.get("offset", 0))
            end = start + max(int(entries.get("length", 0)), needed)
        except (KeyError, ValueError):
            raise InspectError(
                f"the reference of '{tensor.name}' into {location} is damaged; export it again"
            ) from None
        if not 0 <= start <= end <= len(data):
            raise InspectError(
                f"the data file {location} is short: it has {len(data):,} bytes, and "
                f"'{tensor.name}' ends at byte {max(start, end):,}; copy or download it again"
            )
        return data[start:end]

    def _map(self, location: str) -> memoryview:
        # Judged by its text, since the Hugging Face cache links each file to another folder.
        if Path(location).is_absolute() or Path(os.path.normpath(location)).parts[:1] == ("..",):
            raise InspectError(
                f"the data path {location} leaves the model's folder; "
                "save the model again with its data file beside it"
            )
        try:
            if not (self.folder / location).is_file():
                raise FileNotFoundError
            with (self.folder / location).open("rb") as file:
                if not os.fstat(file.fileno()).st_size:
                    return memoryview(b"")
                if what := placeholder(file.read(HEAD)):
                    raise InspectError(f"the data file {location} is {what}")
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except FileNotFoundError:
            raise InspectError(
                f"the data file {location} is missing; put it in {self.folder}, beside the model"
            ) from None
        except OSError as error:
            raise InspectError(f"cannot read the data file {location}: {error.strerror}") from None
