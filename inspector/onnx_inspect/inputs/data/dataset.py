"""The samples of `--data`, each as the request that feeds it."""

import gc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.data import table
from onnx_inspect.inputs.data.folder import SUFFIXES, sample_files
from onnx_inspect.inputs.data.stacked import Stacked
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.model.graph import Graph
from onnx_inspect.progress import tick
from onnx_inspect.tensors.files import reading
from onnx_inspect.text import counted, listed

_PER_COLLECTION = 50  # Samples.


class NoLongerFits(InspectError):
    """A sample is sound, but an edit has changed the inputs that it was for."""


@dataclass(frozen=True, eq=False)
class Record:
    """One run's worth of the data. `request` has no `data`, and gives just this."""

    label: str  # As in "photos/3.png".
    request: InputRequest


@dataclass(frozen=True)
class Dataset:
    """It can be gone through any number of times, and holds one record at a time.

    `has_rows` means that the samples have no batch axis of their own, and were given one.
    `notes` says, by input, where its values come from.
    """

    count: int
    read: Callable[[], Iterator[Record]]
    has_rows: bool = False
    notes: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    noun: str = "sample"

    def __iter__(self) -> Iterator[Record]:
        for done, record in enumerate(self.read()):
            tick("Samples", done, self.count)
            yield record
            if done % _PER_COLLECTION == _PER_COLLECTION - 1:
                gc.collect()  # A run's record is cyclic, and Python is slow to free old ones.


def dataset_of(graph: Graph, request: InputRequest) -> Dataset:
    """Without `data`, the one sample that the request gives."""
    if not (path := request.data):
        return Dataset(1, lambda: iter([Record("the inputs", request)]))
    if request.file:
        raise InspectError(
            f"both {path} and {request.file} are to give the inputs; beside the samples, "
            "give single values with --input NAME=VALUE"
        )
    with reading(path):
        path.stat()
        dataset = _read(graph, path, replace(request, data=None))
    if not dataset.count:
        raise InspectError(f"{path} holds no samples")
    return dataset


def _read(graph: Graph, path: Path, request: InputRequest) -> Dataset:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _files(*sample_files(path), request)
    if suffix in (".npz", ".npy"):
        stacked = Stacked(path, graph)
        return Dataset(stacked.count, lambda: _records(iter(stacked), request), stacked.has_rows)
    if suffix in table.SUFFIXES:
        rows = table.Table(path, graph, request.values)
        findings = tuple(map(_warning, rows.doubts))
        return Dataset(
            rows.count, lambda: _records(iter(rows), request), True, rows.notes, findings
        )
    if suffix in SUFFIXES:
        return _files([str(path)], [], request)
    raise InspectError(f"{path} is not a folder, an .npz or a .csv; save a spreadsheet as CSV")


def _files(files: list[str], passed_over: list[str], request: InputRequest) -> Dataset:
    def read() -> Iterator[Record]:
        return (Record(file, replace(request, file=Path(file))) for file in files)

    message = f"passed over {counted(len(passed_over), 'file')} of another kind than the samples: "
    findings = [_warning(message + listed(passed_over, 3))] if passed_over else []
    return Dataset(len(files), read, findings=tuple(findings))


def _records(
    samples: Iterator[tuple[str, dict[str, Any]]], request: InputRequest
) -> Iterator[Record]:
    for label, values in samples:
        yield Record(label, replace(request, values={**values, **request.values}))


def _warning(message: str) -> Finding:
    return Finding("suspicious", message, "warning")
