"""Edits by hand. Each is a form whose answers go to one function of the api."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from onnx_inspect.api import rewriting
from onnx_inspect.api.snapshot import Entry
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.parsing import parse_literal
from onnx_inspect.model.weight import Weight
from onnx_inspect_tui.commands import cutting
from onnx_inspect_tui.commands.navigation import selected
from onnx_inspect_tui.commands.rewriting import take_step
from onnx_inspect_tui.completion import Names, value_names
from onnx_inspect_tui.dialogs import Choice, Field, Form
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.workspace import Workspace

_LONGEST_LITERAL = 200


@dataclass(frozen=True)
class _Blank:
    text: str = ""
    parse: Callable[[str], Any] = str
    completes: Names | None = None


@dataclass(frozen=True)
class _Edit:
    """`function` takes the session, then `given`, then what is typed into the `blanks`."""

    title: str
    function: Callable[..., Entry]
    given: tuple[object, ...]
    blanks: Mapping[str, _Blank]


async def edit(workspace: Workspace) -> None:
    kinds = (_constant_edits, _node_edits, _value_edits, _port_edits)
    options = [option for edits in kinds for option in edits(workspace)]
    choices: list[Choice[_Edit | None]] = [Choice(option, option.title) for option in options]
    chosen = await workspace.pick("Edit", [*choices, Choice(None, cutting.TITLE)])
    await (_fill_in(workspace, chosen) if chosen else cutting.cut(workspace))


async def _fill_in(workspace: Workspace, chosen: _Edit) -> None:
    fields = {
        label: Field(blank.text, is_suggestion=True, completes=blank.completes)
        for label, blank in chosen.blanks.items()
    }
    form = Form(chosen.title, fields)

    async def accept() -> None:
        pairs = zip(chosen.blanks.values(), form.answers, strict=True)
        arguments = [*chosen.given, *(blank.parse(answer) for blank, answer in pairs)]
        await take_step(workspace, lambda session: chosen.function(session, *arguments))

    await (workspace.converse(form, accept) if fields else accept())


def _node_edits(workspace: Workspace) -> Iterator[_Edit]:
    node, port = selected(workspace).node, workspace.state.node_values.shown.name
    if is_input_or_output(node):
        return
    for name, value in node.attributes.items():
        if not isinstance(value, Weight):
            blanks = {"Value; nothing takes it away": _Blank(repr(value), _attribute)}
            yield _Edit(
                f"Change the attribute {name}", rewriting.set_attribute, (node, name), blanks
            )
    blanks = {"Name": _Blank(), "Value": _Blank("", _attribute)}
    yield _Edit("Add an attribute", rewriting.set_attribute, (node,), blanks)
    yield _Edit("Rename the node", rewriting.rename_node, (node,), {"Name": _Blank(node.name)})
    slot = node.inputs.index(port) if port in node.inputs else 0
    if node.inputs:
        read = node.inputs[slot]
        yield _Edit(f"Bypass the node with {read}", rewriting.bypass_node, (node, slot), {})
        values = value_names(workspace.state.graph_index.revision)
        blanks = {
            "Input, from 0": _Blank(str(slot), _whole),
            "Value to read": _Blank(read, completes=values),
        }
        yield _Edit("Reconnect an input", rewriting.reconnect, (node,), blanks)
    yield _Edit("Delete the node and all that depends on it", rewriting.delete_node, (node,), {})


def _constant_edits(workspace: Workspace) -> Iterator[_Edit]:
    node = selected(workspace).node
    body = workspace.state.graph_index.scope_of[node.id]
    for constant in dict.fromkeys((*node.inputs, *node.outputs)):
        if stored := body.constant(constant):
            text = str(stored.array.tolist()) if stored.size <= _LONGEST_LITERAL else ""
            blanks = {"Value, such as [0, -1, 8]": _Blank(text, _literal)}
            yield _Edit(
                f"Change the constant {constant}", rewriting.set_constant, (constant,), blanks
            )


def _value_edits(workspace: Workspace) -> Iterator[_Edit]:
    node, name = selected(workspace).node, workspace.state.node_values.shown.name
    if name:
        yield _Edit(
            f"Rename the value {name}", rewriting.rename_value, (name,), {"Name": _Blank(name)}
        )
    for output in filter(None, node.outputs):
        yield _Edit(f"Mark {output} as an output", rewriting.mark_output, (output,), {})


def _port_edits(workspace: Workspace) -> Iterator[_Edit]:
    state, node = workspace.state, selected(workspace).node
    for name, size in state.snapshot.feed.dims.items():
        blanks = {"Size": _Blank(str(size), _whole)}
        yield _Edit(f"Fix the dimension {name}", rewriting.fix_dimension, (name,), blanks)
    inputs = state.graph_index.main.inputs
    blanks = {
        "Input": _Blank(
            node.name if node.name in inputs else next(iter(inputs), ""), completes=Names(inputs)
        ),
        "Axis": _Blank("0", _whole),
        "A number fixes it, a name frees it": _Blank("", lambda t: int(t) if t.isdecimal() else t),
    }
    yield _Edit("Fix or free an axis of an input", rewriting.set_dimension, (), blanks)


def _whole(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise InspectError(f"'{text}' is not a whole number")
    return int(text)


def _literal(text: str) -> Any:
    try:
        return parse_literal(text)
    except ValueError:
        raise InspectError(f"'{text}' is not a number or a list such as [0, -1, 8]") from None


def _attribute(text: str) -> Any:
    """A word needs no quotes."""
    is_word = text.isidentifier() and text not in ("inf", "nan")
    return text if is_word else _literal(text) if text else None
