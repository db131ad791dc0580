"""Changing what the model is fed."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from onnx_inspect.api.experiments import set_inputs
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs import parsing
from onnx_inspect.model.types import ValueType
from onnx_inspect.public import ImageOptions
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.commands.text import feed_text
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
        Field(example="inputs.npz"),
        "An .npz, a test_data_set_N folder, or JSON.",
    )


async def _read_samples(workspace: Workspace) -> None:
    graph = workspace.state.snapshot.job.revision.graph
    fields = {"A folder, a CSV table or a stacked .npz": Field(example="photos")}
    may_be_image = any(_may_be_image(graph.declared_type(name)) for name in graph.input_names)
    hint = "The debugger shows the first. 'Run all samples' in the palette goes through them."
    form = Form("Read many samples", fields | (_IMAGE_FIELDS if may_be_image else {}), hint)

    async def accept() -> None:
        path, *image = form.answers
        options = _image_options(*image) if any(image) else None
        await _feed(workspace, data=as_path(path), image=options)

    await workspace.converse(form, accept)


def _may_be_image(declared: ValueType) -> bool:
    return len(declared.shape or ()) in (3, 4)


async def _set_one(name: str, workspace: Workspace) -> None:
    declared = workspace.state.snapshot.job.revision.graph.declared_type(name)
    may_be_image = _may_be_image(declared)
    label = "An .npy, .pb, image or WAV file, a literal like [1,2], or a shape to generate: 1x128"
    form = Form(f"{name}: {declared}", {label: Field()} | (_IMAGE_FIELDS if may_be_image else {}))

    async def accept() -> None:
        text, *image = form.answers
        if _SHAPE.fullmatch(text):
            await _feed(workspace, shapes=parsing.parse_shapes([f"{name}:{text}"]))
        else:
            options = _image_options(*image) if any(image) else None
            await _feed(workspace, inputs={name: text}, image=options)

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
