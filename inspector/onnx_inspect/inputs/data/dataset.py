"""The samples of `--data`, each as the request that feeds it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs import images
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.model.graph import Graph
from onnx_inspect.progress import tick


@dataclass(frozen=True, eq=False)
class Record:
    """One run's worth of the data. `request` has no `data`, and gives just this."""

    label: str  # As in "photos/3.png".
    request: InputRequest


@dataclass(frozen=True)
class Dataset:
    """It can be gone through any number of times, and holds one record at a time."""

    count: int
    read: Callable[[], Iterator[Record]]

    def __iter__(self) -> Iterator[Record]:
        for done, record in enumerate(self.read()):
            tick("Samples", done, self.count)
            yield record


def dataset_of(graph: Graph, request: InputRequest) -> Dataset:
    """Without `data`, the one sample that the request gives."""
    if not request.data:
        return Dataset(1, lambda: iter([Record("the inputs", request)]))
    return _folder(request.data, replace(request, data=None))


def _folder(folder: Path, request: InputRequest) -> Dataset:
    suffixes = (".npz", *images.SUFFIXES)
    files = sorted(file for file in folder.glob("*") if file.suffix.lower() in suffixes)
    if not files:
        raise InspectError(f"{folder} holds no samples")
    return Dataset(len(files), lambda: (Record(str(f), replace(request, file=f)) for f in files))
