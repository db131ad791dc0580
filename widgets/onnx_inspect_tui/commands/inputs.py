"""Changing what the model is fed."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from onnx_inspect.api.experiments import set_inputs
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs import parsing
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
    "Channels": Field(example="rgb, or bgr"),
}


async def change_inputs(workspace: Workspace) -> None:
    feed = workspace.state.snapshot.feed
    sizes = " ".join(f"{name}={size}" for name, size in feed.dims.items())
    choices: list[Choice[Callable[[Workspace], Awaitable[None]]]] = [
        Choice(partial(_generate, sizes), "Generate all: other sizes or seed", sizes),
        Choice(_read_file, "Read them from a file"),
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


async def _set_one(name: str, workspace: Workspace) -> None:
    declared = workspace.state.snapshot.job.revision.graph.declared_type(name)
    may_be_image = len(declared.shape or ()) in (3, 4)
    label = "An .npy, .pb or image file, a literal such as [1,2,3], or a shape to generate: 1x128"
    form = Form(f"{name}: {declared}", {label: Field()} | (_IMAGE_FIELDS if may_be_image else {}))

    async def accept() -> None:
        text, *image = form.answers
        if _SHAPE.fullmatch(text):
            await _feed(workspace, shapes=parsing.parse_shapes([f"{name}:{text}"]))
        else:
            options = _image_options(*image) if any(image) else None
            await _feed(workspace, inputs={name: text}, image=options)

    await workspace.converse(form, accept)


def _image_options(size: str, scale: str, mean: str, std: str, channels: str) -> ImageOptions:
    if channels.lower() not in ("", "rgb", "bgr"):
        raise InspectError(f"the channels are rgb or bgr, and not '{channels}'")
    return ImageOptions(
        parsing.parse_image_size(size) if size else None,
        parsing.parse_number(scale) if scale else None,
        parsing.parse_numbers(mean or "0"),
        parsing.parse_numbers(std or "1"),
        "bgr" if channels.lower() == "bgr" else "rgb",
    )


async def _feed(workspace: Workspace, **changes: Any) -> None:
    await workspace.work(lambda session: set_inputs(session, **changes))
