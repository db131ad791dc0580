"""Marking nodes, and cutting the model there."""

import shlex
from collections.abc import Iterable, Set

from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect_tui.commands.navigation import selected
from onnx_inspect_tui.commands.rewriting import take_step
from onnx_inspect_tui.completion import Names
from onnx_inspect_tui.dialogs import Field, Form, words_of
from onnx_inspect_tui.graph.index import GraphIndex
from onnx_inspect_tui.workspace import Workspace

TITLE = "Cut out the part between values"


def toggle_mark(workspace: Workspace) -> None:
    """A folded row stands for all its nodes."""
    state, row = workspace.state, workspace.graph.current
    index = state.graph_index
    nodes = row.members if row and row.members else (selected(workspace).node,)
    ids = {node.id for node in nodes if index.scope_of[node.id] is index.main}
    if not ids:
        raise InspectError("a model cannot be cut inside a body; mark the node that holds it")
    state.marked = state.marked - ids if ids & state.marked else state.marked | ids
    if state.marked:
        workspace.say("ctrl+x keeps the part from the first marked nodes to the last.")


async def cut(workspace: Workspace) -> None:
    """Without marks, the part ends at the selected node."""
    state = workspace.state
    starts, ends = _ends_of(state.graph_index, state.marked or {selected(workspace).node.id})
    known = Names(state.graph_index.revision.graph.defined)
    fields = {
        "From these values; nothing keeps the inputs": _field(starts, known),
        "To these; nothing keeps the outputs": _field(ends, known),
    }
    form = Form(TITLE, fields, "In the graph, space marks the ends.")

    async def accept() -> None:
        inputs, outputs = map(words_of, form.answers)
        await take_step(workspace, lambda session: rewriting.cut(session, inputs, outputs))

    await workspace.converse(form, accept)


def _field(names: Iterable[str], known: Names) -> Field:
    return Field(
        shlex.join(dict.fromkeys(filter(None, names))), is_suggestion=True, completes=known
    )


def _ends_of(index: GraphIndex, marked: Set[int]) -> tuple[list[str], list[str]]:
    """What enters the marked nodes that lead to others, and what leaves those that do not."""
    main = index.main
    nodes = [node for node in main.nodes if node.id not in index.constants]
    after: set[str] = set()  # The values that come from a marked node.
    for node in nodes:
        if node.id in marked or not after.isdisjoint(node.reads):
            after.update(node.outputs)
    before: set[str] = set()  # Those that lead to one.
    for node in reversed(nodes):
        if node.id in marked or not before.isdisjoint(node.outputs):
            before.update(node.reads)

    def entering(node: Node) -> list[str]:
        sources = {name: main.source(name) for name in node.reads if name not in after}
        return [name for name, made in sources.items() if made and made.id not in index.constants]

    starts: list[str] = []
    ends: list[str] = []
    for node in (node for node in main.nodes if node.id in marked):
        if not before.isdisjoint(node.outputs):
            starts += entering(node)
        elif node.id not in index.constants or len(marked) == 1:
            ends += node.outputs or node.inputs
    return starts, ends
