"""The values that the user gave: read, checked and converted."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs import images, sound
from onnx_inspect.inputs.conventions import Input
from onnx_inspect.inputs.convert import Conversion, Unfit, to_tensor
from onnx_inspect.inputs.parsing import parse_literal
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.sizes import misfit
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.shell import command
from onnx_inspect.tensors.files import UNNAMED, read_first, read_value
from onnx_inspect.tensors.values import Value, is_float
from onnx_inspect.text import listed

_SUFFIXES = (".npy", ".npz", ".pb", ".json", *images.SUFFIXES, *sound.SUFFIXES)


@dataclass
class Given:
    values: dict[str, Value] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    frames: sound.Frames | None = None
    implied: set[str] = field(default_factory=set)
    images: dict[str, Path] = field(default_factory=dict)


def read_given(graph: Graph, request: InputRequest) -> Given:
    given = Given()
    declared = {info.name: info for info in graph.inputs}
    casts: dict[tuple[str, str], list[str]] = {}
    sounds: dict[str, Path] = {}
    for name, raw, file in _sources(graph, request, given.findings):
        if name not in declared:
            raise unknown_input(graph, name, file)
        conversion, info = Conversion(), declared[name]
        try:
            meant = raw if file else _interpret(raw, ValueType.of(info.type))
            if isinstance(meant, Path) and meant.suffix.lower() in sound.SUFFIXES:
                sounds[name] = meant
                continue
            if isinstance(meant, Path):
                file = meant
                if file.suffix.lower() in images.SUFFIXES:
                    given.images[name] = file
                meant = _read_file(meant, info, request, given.notes)
            given.values[name] = conversion.value(meant, info.type)
        except Unfit as reason:
            place = f" in {file}" if file else ""
            raise refusal(graph, f"the input '{name}'{place} {reason}", name) from None
        if isinstance(meant, np.ndarray) and not meant.dtype.isnative:
            given.notes[name] = "converted from big-endian bytes, which onnxruntime would misread"
        for source, target in conversion.casts:
            given.notes[name] = f"converted from {source} to {target}"
            casts.setdefault((source, target), []).append(name)
    given.findings += (_cast_warning(*cast, names) for cast, names in casts.items())
    stated = dict(given.values)
    for name, path in sounds.items():  # Last, since they go by the rate that is given.
        _add_sound(given, path, name, graph, request, stated)
    return given


def _add_sound(
    given: Given,
    path: Path,
    name: str,
    graph: Graph,
    request: InputRequest,
    stated: dict[str, Value],
) -> None:
    try:
        read = sound.read_sound(path, name, graph, request, stated)
        if why := misfit(read.values[name].shape, graph.declared_type(name)):
            raise Unfit(why)
    except Unfit as reason:
        raise refusal(graph, f"the input '{name}' in {path} {reason}", name) from None
    if read.frames and given.frames:
        raise InspectError(f"only one sound can be fed in frames, and {path} is a second")
    given.values |= read.values
    given.notes |= read.notes
    given.implied |= read.values.keys() - {name}
    given.findings += read.findings
    given.frames = given.frames or read.frames


def as_path(raw: Any) -> Path | None:
    """A path, or text that names a file of values. No shell expands the ~ in `x=~/x.npy`."""
    if isinstance(raw, str) and raw.lower().endswith(_SUFFIXES):
        return Path(os.path.expanduser(raw))  # noqa: PTH111  (Path's own raises on "~name".)
    return Path(raw) if isinstance(raw, os.PathLike) else None


def _interpret(raw: Any, declared: ValueType) -> Any:
    """What typed text stands for: a path, a literal or, for a string input, itself."""
    if path := as_path(raw):
        return path
    if not isinstance(raw, str):
        return raw
    takes_text = declared.dtype == object and not declared.containers
    try:
        literal = parse_literal(raw)
    except ValueError:
        if not takes_text:
            raise Unfit(
                f"is {raw!r:.60}, which is neither a literal such as 16000 or [1,2,3] "
                "nor an .npy, .npz, .pb, .json, image or sound file"
            ) from None
        literal = raw
    if takes_text and not isinstance(literal, list):
        text = literal if isinstance(literal, str) else raw
        return np.full([1] * len(declared.shape or ()), text, object)
    return literal


def unknown_input(graph: Graph, name: str, file: Path | None = None) -> InspectError:
    if file and re.fullmatch(UNNAMED.replace("0", r"\d+"), name):
        return refusal(
            graph, f"{file} does not name its arrays, as np.savez(file, name=array) does"
        )
    place = f", which {file} holds" if file else ""
    return refusal(graph, f"the model has no input '{name}'{place}")


def refusal(graph: Graph, reason: str, first: str = "") -> InspectError:
    """An error that lists the model's inputs, beginning with the one at issue."""
    inputs = sorted(graph.required_inputs or graph.inputs, key=lambda info: info.name != first)
    described = listed((f"{info.name}: {ValueType.of(info.type)}" for info in inputs), 12)
    return InspectError(f"{reason}. The model takes {described or 'no inputs'}")


def _sources(
    graph: Graph, request: InputRequest, findings: list[Finding]
) -> Iterator[tuple[str, Any, Path | None]]:
    """Each name, its value as it was given, and the file of several values that it was in."""
    file = request.file
    if file and file.suffix.lower() in (*images.SUFFIXES, *sound.SUFFIXES):
        if (name := _taker(graph, file, request)) not in request.values:
            yield name, file, None
    elif file:
        defaulted = (info for info in graph.inputs if info.name in graph.weights)
        declared = (*graph.required_inputs, *(defaulted if file.is_dir() else ()))
        if not file.is_dir():  # An unnamed array is for the one input that is left.
            declared = tuple(i for i in declared if i.name not in request.values) or declared
        try:
            first, count = read_first(file, declared)
        except InspectError as error:
            raise refusal(graph, str(error)) from None
        if not first and graph.required_inputs:
            raise refusal(graph, f"{file} holds no values")
        if count > 1:
            message = f"{file} holds {count} sets of inputs, and only the first is used"
            findings.append(Finding("suspicious", message, "warning"))
        for name, value in _with_sequences(graph, first).items():
            if name not in request.values:
                yield name, value, file
    yield from ((name, value, None) for name, value in request.values.items())


def _taker(graph: Graph, file: Path, request: InputRequest) -> str:
    """The one input that an image or a sound can be meant for."""
    is_image = file.suffix.lower() in images.SUFFIXES
    inputs = [Input.of(info) for info in graph.required_inputs]
    for may_take in (
        lambda input: input.name not in request.values,
        lambda input: input.role in ("data", "audio"),
        lambda input: len(input.type.shape or ()) > 2 if is_image else input.role == "audio",
    ):
        if len(inputs) > 1:
            inputs = list(filter(may_take, inputs))
    if len(inputs) != 1:
        option = command("--input", f"NAME={file}")
        what = "image" if is_image else "sound"
        raise refusal(graph, f"{file} is one {what}; give it as {option}, or the others so")
    return inputs[0].name


def _with_sequences(graph: Graph, values: dict[str, Any]) -> dict[str, Any]:
    """An .npz holds a sequence as `name[0]`, `name[1]` and so on."""
    for info in graph.inputs:
        if ValueType.of(info.type).containers and info.name not in values:
            items: list[Any] = []
            while (key := f"{info.name}[{len(items)}]") in values:
                items.append(values.pop(key))
            if items:
                values[info.name] = items
    return values


def _read_file(
    path: Path, info: ValueInfoProto, request: InputRequest, notes: dict[str, str]
) -> Any:
    if path.suffix.lower() not in images.SUFFIXES:
        try:
            return read_value(path, info.type, info.name)
        except InspectError as error:
            raise Unfit(f"is unusable: {error}") from None
    declared = ValueType.of(info.type)
    dtype = np.dtype(np.float32) if declared.dtype is None else declared.dtype
    shape = request.shapes.get(info.name, declared.shape)
    bound = [request.dims.get(size) if isinstance(size, str) else size for size in shape or ()]
    sizes = None if shape is None else bound
    pixels, applied = images.read_image(path, sizes, dtype, request.image)
    notes[info.name] = f"image {path.name}, {applied}"
    return to_tensor(pixels if is_float(dtype) else np.rint(pixels), dtype)


def _cast_warning(source: str, target: str, names: list[str]) -> Finding:
    quoted = listed((f"'{name}'" for name in names), 3)
    subject = f"the input {quoted} was" if len(names) == 1 else f"the inputs {quoted} were"
    return Finding(
        "suspicious",
        f"{subject} converted from {source} to the declared {target}; onnxruntime refuses {source}",
        "warning",
        causes=tuple(names[:3]),
        advice=f"convert to {target} in the code that feeds the model",
    )
