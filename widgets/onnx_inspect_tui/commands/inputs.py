"""Changing what the model is fed."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from onnx_inspect.api.experiments import ImageOptions, set_inputs
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs import parsing
from onnx_inspect.model.types import ValueType
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.commands.text import feed_text
from onnx_inspect_tui.completion import PATHS
from onnx_inspect_tui.dialogs import Choice, Field, Form, words_of
from onnx_inspect_tui.formatting import brief
from onnx_inspect_tui.workspace import Workspace

_SHAPE = re.compile(r"\d+(x\d+)+")
_IMAGE_FIELDS = {
    "For an image: size": Field(example="as declared, or 224x224"),
    "Scale": Field(example="1/255"),
    "Mean": Field(example="0, or one for each channel"),
    "Standard deviation": Field(example="1, or one for each channel"),
    "Channels, fit and filter": Field(example="rgb or bgr, crop=256 or letterbox=114, bicubic"),
}
_SOUND_FIELDS = {"For a sound: samples in a run": Field(example="all, or 512+64 with context")}


async def change_inputs(workspace: Workspace) -> None:
    feed = workspace.state.snapshot.feed
    sizes = " ".join(f"{name}={size}" for name, size in feed.dims.items())
    choices: list[Choice[Callable[[Workspace], Awaitable[None]]]] = [
        Choice(partial(_generate, sizes), "Generate all: other sizes or seed", sizes),
        Choice(_read_file, "Read them from a file"),
        Choice(_read_samples, "Read many samples", "a folder, a CSV table or a stacked .npz"),
        Choice(feed_text, "Tokenize a text"),
        *(
            Choice(partial(_set_one, name), name, f"{brief(value)} {feed.notes.get(name, 'given')}")
            for name, value in feed.values.items()
        ),
    ]
    await (await workspace.pick("Inputs", choices))(workspace)
    workspace.state.follow()
    workspace.say("The run starts afresh on the new inputs.")


async def _generate(sizes: str, workspace: Workspace) -> None:
    seed = workspace.state.snapshot.job.options.seed
    fields = {"Sizes": Field(sizes, "batch=4 seq=9", is_suggestion=True), "Seed": Field(str(seed))}
    form = Form("Generate all inputs", fields)

    async def accept() -> None:
        dims, seed = form.answers
        if not seed.isdecimal():
            raise InspectError(f"the seed '{seed}' is not a number from 0 up")
        await _feed(workspace, dims=parsing.parse_dims(words_of(dims)), seed=int(seed), keep=False)

    await workspace.converse(form, accept)


async def _read_file(workspace: Workspace) -> None:
    await workspace.ask(
        "Read the inputs from",
        lambda text: _feed(workspace, inputs=as_path(text)),
        Field(example="inputs.npz", completes=PATHS),
        "An .npz, a test_data_set_N folder, or JSON.",
    )


async def _read_samples(workspace: Workspace) -> None:
    graph = workspace.state.snapshot.job.revision.graph
    fields = {"A folder, a CSV table or a stacked .npz": Field(example="photos", completes=PATHS)}
    fields |= _file_fields([graph.declared_type(info.name) for info in graph.required_inputs])
    hint = "The debugger shows the first. 'Run all samples' in the palette goes through them."
    form = Form("Read many samples", fields, hint)

    async def accept() -> None:
        path, *others = form.answers
        await _feed(workspace, data=as_path(path), **_file_options(others))

    await workspace.converse(form, accept)


def _file_fields(inputs: Sequence[ValueType]) -> dict[str, Field]:
    """Those for an image or for a sound, if one of the inputs may take either."""
    shapes = [declared.shape or () for declared in inputs]
    is_float = [declared.dtype is not None and declared.dtype.kind == "f" for declared in inputs]
    has_state = len(shapes) > 1 and all(len(shape) < 4 for shape in shapes)
    if any(len(shape) in (3, 4) for shape in shapes) and not has_state:
        return _IMAGE_FIELDS
    return _SOUND_FIELDS if any(is_float) and any(shapes) else {}


def _file_options(answers: Sequence[str]) -> dict[str, Any]:
    if not any(answers):
        return {}
    if len(answers) == len(_SOUND_FIELDS):
        return {"frame": parsing.parse_frame(answers[0])}
    return {"image": _image_options(*answers)}


async def _set_one(name: str, workspace: Workspace) -> None:
    declared = workspace.state.snapshot.job.revision.graph.declared_type(name)
    label = "An .npy, .pb, image or WAV file, a literal like [1,2], or a shape to generate: 1x128"
    form = Form(f"{name}: {declared}", {label: Field(completes=PATHS)} | _file_fields([declared]))

    async def accept() -> None:
        text, *others = form.answers
        if _SHAPE.fullmatch(text):
            await _feed(workspace, shapes=parsing.parse_shapes([f"{name}:{text}"]))
        else:
            await _feed(workspace, inputs={name: text}, **_file_options(others))

    await workspace.converse(form, accept)


def _image_options(size: str, scale: str, mean: str, std: str, manner: str) -> ImageOptions:
    return ImageOptions(
        parsing.parse_image_size(size) if size else None,
        parsing.parse_number(scale) if scale else None,
        parsing.parse_numbers(mean or "0"),
        parsing.parse_numbers(std or "1"),
        **parsing.parse_image_manner(manner),
    )


async def _feed(workspace: Workspace, **changes: Any) -> None:
    await workspace.work(lambda session: set_inputs(session, **changes))
