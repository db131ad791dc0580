"""Moving through the graph, and choosing what of it shows."""

import math
from collections.abc import Set
from copy import copy
from dataclasses import replace

from onnx_inspect.api.profiling import profile
from onnx_inspect.errors import InspectError
from onnx_inspect.progress import tick
from onnx_inspect.text import counted
from onnx_inspect_tui.dialogs import Choice, Picker
from onnx_inspect_tui.graph.outline import Outline
from onnx_inspect_tui.graph.tree import first_look
from onnx_inspect_tui.node_values import port_names
from onnx_inspect_tui.state import Location, State
from onnx_inspect_tui.workspace import Workspace


def selected(workspace: Workspace) -> Location:
    if not (location := workspace.state.location):
        raise InspectError("the graph is empty")
    return location


def go(workspace: Workspace, location: Location) -> None:
    workspace.state.visit(location)
    if workspace.report:
        workspace.close_report()


async def find(workspace: Workspace) -> None:
    go(workspace, await workspace.pick("Find a node or a value", await _everything(workspace)))


async def filter_nodes(workspace: Workspace) -> None:
    hint = "Words to find in names, op types and types, such as: layer.3 MatMul, or i64"
    picker = Picker("Show only the nodes that match", await _everything(workspace), hint)

    async def accept() -> None:
        ids = {choice.value.node.id for choice in picker.matches}
        await _show_only(workspace, ids, f"'{picker.typed}'")

    await workspace.converse(picker, accept)


async def only_relatives(workspace: Workspace, *, upstream: bool) -> None:
    node, graph_index = selected(workspace).node, workspace.state.graph_index
    ids = await workspace.read(lambda session: graph_index.relatives(node, upstream=upstream))
    if upstream:
        ids = ids - graph_index.constants | {node.id}
    kin = "ancestors" if upstream else "descendants"
    await _show_only(workspace, ids, f"{kin} of {node.label}")


async def only_non_finite(workspace: Workspace) -> None:
    costs = await workspace.read(profile)
    ids = {cost.node.id for cost in costs if not math.isfinite(cost.peak or 0)}
    if not ids:
        raise InspectError("no node has given a NaN or an infinity so far")
    await _show_only(workspace, ids, "NaN or infinity")


async def to_producer(workspace: Workspace) -> None:
    state, location = workspace.state, selected(workspace)
    node, body = location.node, state.graph_index.scope_of[location.node.id]
    names = (
        [location.port]
        if location.port and location.port in node.reads
        else dict.fromkeys(node.reads)
    )
    found = [Location(s, name) for name in names if (s := body.source(name))]
    constants = state.outline.hidden & state.graph_index.constants
    computed = [location for location in found if location.node.id not in constants]
    await _go_to_one(workspace, "Producers", computed or found, "no node produces what it reads")


async def to_consumer(workspace: Workspace) -> None:
    location, graph_index = selected(workspace), workspace.state.graph_index
    node = location.node
    names = (
        [location.port]
        if location.port and location.port in node.outputs
        else filter(None, node.outputs)
    )
    found = [Location(reader) for name in names for reader in graph_index.readers(node, name)]
    await _go_to_one(workspace, "Consumers", found, "no node reads its outputs")


def next_port(workspace: Workspace) -> None:
    node, state = selected(workspace).node, workspace.state
    if names := port_names(node):
        name = state.node_values.shown.name
        following = names.index(name) + 1 if name in names else 0
        state.select(Location(node, names[following % len(names)]))


def to_current(workspace: Workspace) -> None:
    workspace.state.follow()


def go_back(workspace: Workspace) -> None:
    _retrace(workspace.state, workspace.state.earlier, workspace.state.later)


def go_forward(workspace: Workspace) -> None:
    _retrace(workspace.state, workspace.state.later, workspace.state.earlier)


def fold_all(workspace: Workspace) -> None:
    state = workspace.state
    # One row for the whole model would show nothing.
    modules, _ = first_look(state.graph_index, workspace.first_rows)
    state.fold(replace(state.outline.folds, modules=modules, opened=frozenset()))
    if state.location and (callers := state.graph_index.callers(state.location.node)):
        state.select(Location(callers[-1]))


def unfold_all(workspace: Workspace) -> None:
    state = workspace.state
    state.fold(replace(state.outline.folds, modules=None, opened=set(state.graph_index.bodies)))


def toggle_constants(workspace: Workspace) -> None:
    state, folds = workspace.state, workspace.state.outline.folds
    state.fold(replace(folds, show_constants=not folds.show_constants, revealed=frozenset()))
    if state.location:
        state.reveal(Location(state.next_shown(state.location.node)))
    verb = "Folded" if folds.show_constants else "Showing"
    workspace.say(f"{verb} {counted(len(state.graph_index.helpers), 'helper node')}.")


def toggle_symbols(workspace: Workspace) -> None:
    state = workspace.state
    state.shows_symbols = not state.shows_symbols
    sizes = "as the model names them" if state.shows_symbols else "for the current inputs"
    workspace.say(f"Showing sizes {sizes}.")


async def _everything(workspace: Workspace) -> list[Choice[Location]]:
    still = copy(workspace.state)  # The cursor and the folds can change meanwhile.
    return await workspace.read(lambda session: _choices(still))


def _choices(state: State) -> list[Choice[Location]]:
    """The nodes, then the weights at a node that reads each."""
    nodes, weights = [], {}
    for node in state.graph_index.nodes.values():
        tick("Listing")
        body, node_run = state.graph_index.scope_of[node.id], state.node_run(node)
        name = next(iter(node.outputs or node.inputs), "")
        result = node_run.results[0] if node_run else state.expected(body, name)
        nodes.append(
            Choice(Location(node), node.label, f"{node.op} {result}", " ".join(node.outputs))
        )
        for name in node.inputs:
            if name in body.graph.weights and name not in weights:
                weights[name] = Choice(
                    Location(node, name), name, f"weight {state.expected(body, name)}"
                )
    nodes.sort(key=lambda choice: choice.value.node.id in state.outline.hidden)
    return [*nodes, *weights.values()]


async def _show_only(workspace: Workspace, ids: Set[int], reason: str) -> None:
    state, graph_index = workspace.state, workspace.state.graph_index
    if not ids:
        raise InspectError("nothing matches")
    folds = replace(state.outline.folds, only=ids, reason=reason)
    state.outline = await workspace.read(lambda session: Outline(graph_index, folds))
    if state.outline.rows and not (
        state.location and state.outline.row_of(state.location.node) is not None
    ):
        state.select(Location(state.outline.rows[0].node))
    workspace.close_report()


async def _go_to_one(
    workspace: Workspace, title: str, locations: list[Location], none: str
) -> None:
    if not locations:
        raise InspectError(none)
    choices = [Choice(location, location.node.label, location.node.op) for location in locations]
    location = locations[0] if len(locations) == 1 else await workspace.pick(title, choices)
    go(workspace, location)


def _retrace(state: State, source: list[Location], target: list[Location]) -> None:
    if not source or not state.location:
        raise InspectError("there is no place to go back or forward to")
    target.append(state.location)
    state.reveal(source.pop())
