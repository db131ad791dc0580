"""Saved values as users give them, turned into the model's kinds of value."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.files import read_values
from onnx_inspect.tensors.values import Value


def read_saved(expected: Mapping[str, Any] | PathLike, graph: Graph) -> dict[str, Value]:
    if isinstance(expected, str | os.PathLike):
        expected = read_values(Path(expected), graph.outputs, "output")
    if not isinstance(expected, Mapping):
        raise InspectError(f"expected is a dict by name, or a path, not {type(expected).__name__}")
    if not expected:
        raise InspectError("the expected values are empty; save at least one array")
    sequences = {
        info.name
        for info in graph.outputs
        if ValueType.of(info.type).containers[:1] == ("sequence",)
    }
    maps = {info.name for info in graph.outputs if "map" in ValueType.of(info.type).containers}
    saved: dict[str, Any] = {}
    for name, value in expected.items():
        # An .npz holds a sequence as "name[0]", "name[1]" and so on.
        if (item := re.fullmatch(r"(.*)\[\d+\]", name)) and item[1] in sequences - expected.keys():
            saved.setdefault(item[1], []).append(_value(name, value))
        elif name in maps and isinstance(value, np.ndarray) and value.dtype.kind == "f":
            saved[name] = value  # The probabilities, without their labels.
        elif name in sequences and np.iterable(value):
            saved[name] = [_value(name, item) for item in value]
        else:
            saved[name] = _value(name, value)
    return saved


def _value(name: str, given: Any) -> Value:
    if given is None or isinstance(given, dict):
        return given
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InspectError(f"the expected '{name}' is not an array: {error}") from None
    if array.dtype.names == ("key", "value"):
        return dict(array.tolist())
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    is_text = array.dtype == object and all(isinstance(item, str) for item in array.flat)
    if not is_text and array.dtype.kind != "U" and not np.can_cast(array.dtype, np.complex128):
        raise InspectError(
            f"the expected '{name}' holds {array.dtype}, not numbers or text; save it as float32"
        )
    return array
