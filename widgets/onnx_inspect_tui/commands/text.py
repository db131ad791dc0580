"""Feeding a text, and letting the model write on from it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from onnx_inspect.api.experiments import set_inputs
from onnx_inspect.api.generation import GenerationReport, generate
from onnx_inspect.errors import InspectError
from onnx_inspect.present.generation import describe_generation
from onnx_inspect.text import printable
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.completion import PATHS
from onnx_inspect_tui.dialogs import Field, Form
from onnx_inspect_tui.workspace import Workspace


async def feed_text(workspace: Workspace) -> None:
    form, feed = await _text_form(workspace, "Feed a text", {})
    await workspace.converse(form, feed)


async def generate_text(workspace: Workspace) -> None:
    fields = {"Tokens to generate": Field("10", is_default=True)}
    form, feed = await _text_form(workspace, "Generate text", fields)

    async def accept() -> GenerationReport:
        if not (count := form.answers[-1]).isdecimal():
            raise InspectError(f"'{count}' is not a number of tokens")
        await feed()
        return await workspace.work(lambda session: generate(session, int(count)))

    state = workspace.state
    try:
        report = await workspace.converse(form, accept)
    finally:
        state.follow()
    state.findings = replace(state.findings, explained=report.findings)
    workspace.show_results(
        "Generation", describe_generation(report), "the graph shows the last run"
    )


async def _text_form(
    workspace: Workspace, title: str, others: dict[str, Field]
) -> tuple[Form, Callable[[], Awaitable[None]]]:
    """The form, and what feeds its answers."""
    request = await workspace.read(lambda session: session.request)
    present = request.text or ""
    fields = {
        "Text": Field(present, "The capital of France is", is_suggestion=True),
        "Tokenizer": Field(
            str(request.tokenizer.path) if request.tokenizer else "",
            "tokenizer.json",
            completes=PATHS,
        ),
    }
    form = Form(title, fields | others)

    async def feed() -> None:
        typed, file, *_ = form.answers
        if not file:
            raise InspectError("give the path of the model's tokenizer.json")
        # A field shows a line break as \n, and loses the spaces at its ends.
        text = present if typed == printable(present).strip() else typed
        await workspace.work(lambda s: set_inputs(s, text=text, tokenizer=as_path(file)))

    return form, feed
