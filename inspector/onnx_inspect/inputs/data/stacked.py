"""Samples that are stacked along the first axis of each array in a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.given import unknown_input
from onnx_inspect.model.graph import Graph
from onnx_inspect.tensors.files import UNNAMED
from onnx_inspect.tensors.stacks import open_stacks
from onnx_inspect.text import listed


class Stacked:
    """An array that has just the input's rank is a batch, and each of its rows a sample."""

    def __init__(self, path: Path, graph: Graph) -> None:
        self._path = path
        with open_stacks(path) as stacks:
            shapes = {key: stack.shape for key, stack in stacks.items()}
        self._names = {key: key for key in shapes}
        if set(shapes) == {UNNAMED} and len(graph.required_inputs) == 1:
            self._names[UNNAMED] = graph.required_inputs[0].name
        for name in self._names.values():
            if name not in graph.input_names:
                raise unknown_input(graph, name, path)
        counts = {key: shape[0] for key, shape in shapes.items() if shape}
        if len(set(counts.values())) > 1:
            sizes = listed(f"{count:,} in '{key}'" for key, count in counts.items())
            raise InspectError(
                f"the arrays of {path} differ in their number of samples, the first axis: {sizes}"
            )
        self.count = max(counts.values(), default=0)
        declared = {key: graph.declared_type(self._names[key]).shape for key in counts}
        self._batches = {key for key in counts if len(declared[key] or ()) == len(shapes[key])}
        self.has_rows = self._batches == counts.keys()

    def __iter__(self) -> Iterator[tuple[str, dict[str, Any]]]:
        with open_stacks(self._path) as stacks:
            for index, slices in enumerate(zip(*stacks.values(), strict=False)):
                values = {
                    self._names[key]: array[None] if key in self._batches else array
                    for key, array in zip(stacks, slices, strict=True)
                }
                yield f"{self._path}[{index}]", values
