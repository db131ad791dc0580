"""Opening values, and looking around in them."""

from dataclasses import replace

from onnx_inspect.api.answering import answers, set_labels
from onnx_inspect.api.dequantizing import dequantized_at
from onnx_inspect.api.values import evaluate_on_demand
from onnx_inspect.errors import InspectError
from onnx_inspect.session import Session
from onnx_inspect.tensors.statistics import Index, statistics
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import shape_text
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.commands.navigation import selected
from onnx_inspect_tui.completion import PATHS, value_names
from onnx_inspect_tui.dialogs import Field, Form
from onnx_inspect_tui.node_values import ShownValue
from onnx_inspect_tui.panes.tensor import ANSWERS
from onnx_inspect_tui.tensor.view import View, ViewSettings, subscripted
from onnx_inspect_tui.workspace import Workspace

EXPRESSION_HINT = "NumPy over the model's values. A name like `/a/b_output_0` goes in backticks."
_DEQUANTIZED = "dequantized"


def quoted(name: str) -> str:
    """A name as an expression has it."""
    return name if name.isidentifier() else f"`{name}`"


async def open_value(workspace: Workspace) -> ShownValue:
    """The value in the tensor pane. If it has not run yet, only what it depends on runs."""
    state, node = workspace.state, selected(workspace).node
    if state.shown.absent is not None:
        if not (name := state.shown.name):
            raise InspectError("this node has no values")
        value = await workspace.read(lambda session: session.debugger.value(name, node))
        state.asked = ShownValue(name, value, note="on demand")
    return state.shown


async def evaluate_expression(workspace: Workspace) -> None:
    async def accept(expression: str) -> None:
        value = await workspace.read(lambda session: _evaluated(session, expression, shown))
        workspace.state.asked = ShownValue(expression, value, note="evaluated")
        workspace.focus_on(workspace.tensor)

    shown = workspace.state.shown
    hint = f"{EXPRESSION_HINT}\n_ is the open value. What has not run yet is computed."
    names = value_names(workspace.state.graph_index.revision)
    await workspace.ask(
        "Evaluate", accept, Field(example="abs(_).max(axis=-1)", completes=names), hint
    )


async def toggle_numbers(workspace: Workspace) -> None:
    state, node = workspace.state, selected(workspace).node
    if state.shown.note == _DEQUANTIZED:
        state.asked = None
        return
    name = (await open_value(workspace)).name
    numbers = await workspace.read(lambda session: dequantized_at(session, name, node))
    state.asked = ShownValue(name, numbers, note=_DEQUANTIZED)
    workspace.focus_on(workspace.tensor)


async def toggle_watch(workspace: Workspace) -> None:
    shown, watches = workspace.state.shown, workspace.state.watches
    if not shown.name:
        raise InspectError("no value is open")
    expression = shown.name if shown.note == "evaluated" else quoted(shown.name)
    if watches.pop(expression, None) is None:
        watches[expression] = ""


def show_as(mode: str, workspace: Workspace) -> None:
    workspace.tensor.chosen_mode = mode
    if not workspace.tensor.is_on_screen or workspace.report or workspace.has_class("-narrow"):
        workspace.focus_on(workspace.tensor)


async def show_answers(workspace: Workspace) -> None:
    """Of the open value or, if that has none, of the first output that has."""
    state = workspace.state
    if not state.shown.answers:
        await _ask_for_answers(workspace)
    workspace.tensor.set_view(replace(workspace.tensor.settings, subscripts=()))
    show_as(ANSWERS, workspace)


async def name_classes(workspace: Workspace) -> None:
    async def accept(path: str) -> None:
        await workspace.work(lambda session: set_labels(session, as_path(path)))
        await _ask_for_answers(workspace)
        show_as(ANSWERS, workspace)

    hint = "One name to a line, a JSON list or map, or a Hugging Face config.json."
    await workspace.ask(
        "Read the labels from", accept, Field(example="labels.txt", completes=PATHS), hint
    )


async def _ask_for_answers(workspace: Workspace) -> None:
    def read(session: Session) -> ShownValue:
        if not (found := answers(session)):
            raise InspectError(
                "no output is known to hold scores or boxes; 'Name the classes' in the palette "
                "marks one that has a score for each label"
            )
        name = wanted if wanted in found else next(iter(found))
        return ShownValue(name, session.value(name), note="on demand", answers=found[name])

    wanted = workspace.state.shown.name
    workspace.state.asked = await workspace.read(read)


def turn(distance: int, workspace: Workspace) -> None:
    workspace.tensor.set_view(workspace.tensor.view.turned(distance))


async def slice_value(workspace: Workspace) -> None:
    shown, pane = await open_value(workspace), workspace.tensor
    form = Form(
        "Slice",
        {"": Field("][".join(pane.settings.subscripts), "0, :, 2:10")},
        "A NumPy subscript. Leave it empty for the whole value.",
    )

    async def accept() -> None:
        text = form.answers[0]
        if text:
            await workspace.read(lambda session: subscripted(shown.value, text))
        pane.set_view(ViewSettings((text,) if text else ()))
        workspace.focus_on(pane)

    await workspace.converse(form, accept)


async def choose_axes(workspace: Workspace) -> None:
    view, pane = await _view(workspace), workspace.tensor
    shape = view.tensor.shape
    fields = {
        "Axis of the rows, then of the columns": Field(" ".join(map(str, view.axes))),
        "Position": Field(" ".join(map(str, view.index))),
    }
    hint = f"The shape is {shape_text(shape)}. The first axis is also that of the channels."
    form = Form("Axes", fields, hint)

    async def accept() -> None:
        axes, index = (_integers(answer) for answer in form.answers)
        axes = tuple(axis + len(shape) * (axis < 0) for axis in axes)
        if len(axes) > 2 or len(set(axes)) < len(axes) or not set(axes) <= set(range(len(shape))):
            raise InspectError(f"give one or two different axes below {len(shape)}")
        if len(index) != len(shape) or any(
            not -n <= i < n for i, n in zip(index, shape, strict=True)
        ):
            raise InspectError(f"{list(index)} is no position in {shape_text(shape)}")
        index = tuple(i % n for i, n in zip(index, shape, strict=True))
        pane.set_view(replace(pane.settings, axes=axes, index=index))
        workspace.focus_on(pane)

    await workspace.converse(form, accept)


async def jump_to_largest(workspace: Workspace) -> None:
    tensor = (await _view(workspace)).tensor
    summary = await workspace.read(lambda session: statistics(tensor))
    _jump(workspace, summary.largest, "no element is a finite number")


async def jump_to_nan(workspace: Workspace) -> None:
    tensor = (await _view(workspace)).tensor
    summary = await workspace.read(lambda session: statistics(tensor))
    index = summary.first_infinity if summary.first_nan is None else summary.first_nan
    _jump(workspace, index, "it holds no NaN and no infinity")


def open_item(workspace: Workspace) -> None:
    """Of a sequence or a map."""
    pane, view = workspace.tensor, workspace.tensor.view
    if view.holds_values and view.tensor.size:
        key = view.keys[view.index[0]] if view.keys else view.index[0]
        pane.set_view(ViewSettings((*pane.settings.subscripts, repr(key))))


async def _view(workspace: Workspace) -> View:
    await open_value(workspace)
    workspace.tensor.redraw()
    return workspace.tensor.view


def _jump(workspace: Workspace, index: Index | None, otherwise: str) -> None:
    if index is None:
        raise InspectError(otherwise)
    pane = workspace.tensor
    pane.set_view(replace(pane.settings, index=index))
    pane.chosen_mode = "Values"
    workspace.focus_on(pane)


def _integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.strip("[]").replace(",", " ").split())
    except ValueError:
        raise InspectError(f"'{text}' is not a list of whole numbers") from None


def _evaluated(session: Session, expression: str, shown: ShownValue) -> Value:
    def open_one() -> Value:
        return shown.value if shown.absent is None else session.debugger.value(shown.name)

    return evaluate_on_demand(session, expression, open_one)
