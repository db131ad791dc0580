"""Moving through the graph, and choosing what of it shows."""

import math
from collections.abc import Sequence, Set
from copy import copy
from dataclasses import replace

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.progress import tick
from onnx_inspect.text import counted
from onnx_inspect_tui.dialogs import Choice, Picker
from onnx_inspect_tui.graph.outline import Outline, scopes_of
from onnx_inspect_tui.probe import port_names
from onnx_inspect_tui.profile import profile
from onnx_inspect_tui.state import Place, State
from onnx_inspect_tui.workspace import Workspace


def selected(workspace: Workspace) -> Place:
    if not (place := workspace.state.place):
        raise InspectError("the graph is empty")
    return place


def go(workspace: Workspace, place: Place) -> None:
    workspace.state.visit(place)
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
    node, atlas = selected(workspace).node, workspace.state.atlas
    ids = await workspace.read(lambda session: atlas.relatives(node, upstream=upstream))
    if upstream:
        ids = ids - atlas.constants | {node.id}
    kin = "ancestors" if upstream else "descendants"
    await _show_only(workspace, ids, f"{kin} of {node.label}")


async def only_non_finite(workspace: Workspace) -> None:
    costs = await workspace.read(lambda session: profile(session.debugger))
    ids = {cost.node.id for cost in costs if not math.isfinite(cost.peak or 0)}
    if not ids:
        raise InspectError("no node has given a NaN or an infinity so far")
    await _show_only(workspace, ids, "NaN or infinity")


async def to_producer(workspace: Workspace) -> None:
    state, place = workspace.state, selected(workspace)
    node, body = place.node, state.atlas.home[place.node.id]
    names = [place.port] if place.port and place.port in node.reads else dict.fromkeys(node.reads)
    found = [Place(s, name) for name in names if isinstance(s := body.source(name), Node)]
    computed = [place for place in found if place.node.id not in state.outline.hidden]
    await _go_to_one(workspace, "Producers", computed or found, "no node produces what it reads")


async def to_consumer(workspace: Workspace) -> None:
    place, atlas = selected(workspace), workspace.state.atlas
    node = place.node
    names = (
        [place.port] if place.port and place.port in node.outputs else filter(None, node.outputs)
    )
    found = [Place(reader) for name in names for reader in atlas.readers(node, name)]
    await _go_to_one(workspace, "Consumers", found, "no node reads its outputs")


def next_port(workspace: Workspace) -> None:
    node, state = selected(workspace).node, workspace.state
    if names := port_names(node):
        name = state.probe.shown.name
        following = names.index(name) + 1 if name in names else 0
        state.select(Place(node, names[following % len(names)]))


def to_current(workspace: Workspace) -> None:
    workspace.state.follow()


def go_back(workspace: Workspace) -> None:
    _retrace(workspace.state, workspace.state.earlier, workspace.state.later)


def go_forward(workspace: Workspace) -> None:
    _retrace(workspace.state, workspace.state.later, workspace.state.earlier)


def fold_all(workspace: Workspace) -> None:
    state = workspace.state
    main = [node for node in state.atlas.main.nodes if node.id not in state.outline.hidden]
    scopes = {scope for node in main for scope in scopes_of(node)}
    # One row for the whole model would show nothing.
    scopes -= {s for s in scopes if s.count("/") < 4 and _holds_most(s, main)}
    state.fold(replace(state.outline.folds, scopes=scopes, opened=frozenset()))
    if state.place and (holders := state.atlas.holders(state.place.node)):
        state.select(Place(holders[-1]))


def unfold_all(workspace: Workspace) -> None:
    state = workspace.state
    state.fold(replace(state.outline.folds, scopes=frozenset(), opened=set(state.atlas.bodies)))


def toggle_constants(workspace: Workspace) -> None:
    state, folds = workspace.state, workspace.state.outline.folds
    state.fold(replace(folds, show_constants=not folds.show_constants, revealed=frozenset()))
    if state.place:
        state.reveal(Place(state.next_shown(state.place.node)))
    verb = "Folded" if folds.show_constants else "Showing"
    workspace.say(f"{verb} {counted(len(state.atlas.constants), 'constant node')}.")


def _holds_most(scope: str, nodes: Sequence[Node]) -> bool:
    sample = nodes[:: len(nodes) // 50 + 1]
    return sum(node.name.startswith(f"{scope}/") for node in sample) > len(sample) / 2


async def _everything(workspace: Workspace) -> list[Choice[Place]]:
    still = copy(workspace.state)  # The cursor and the folds can change meanwhile.
    return await workspace.read(lambda session: _choices(still))


def _choices(state: State) -> list[Choice[Place]]:
    """The nodes, then the weights at a node that reads each."""
    nodes, weights = [], {}
    for node in state.atlas.nodes.values():
        tick("Listing")
        body, execution = state.atlas.home[node.id], state.execution(node)
        name = next(iter(node.outputs or node.inputs), "")
        result = execution.results[0] if execution else state.expected(body, name)
        nodes.append(Choice(Place(node), node.label, f"{node.op} {result}", " ".join(node.outputs)))
        for name in node.inputs:
            if name in body.graph.weights and name not in weights:
                weights[name] = Choice(
                    Place(node, name), name, f"weight {state.expected(body, name)}"
                )
    nodes.sort(key=lambda choice: choice.value.node.id in state.outline.hidden)
    return [*nodes, *weights.values()]


async def _show_only(workspace: Workspace, ids: Set[int], reason: str) -> None:
    state, atlas = workspace.state, workspace.state.atlas
    if not ids:
        raise InspectError("nothing matches")
    folds = replace(state.outline.folds, only=ids, reason=reason)
    state.outline = await workspace.read(lambda session: Outline(atlas, folds))
    if state.outline.rows and not (state.place and state.place.node.id in state.outline.row_of):
        state.select(Place(state.outline.rows[0].node))
    workspace.close_report()


async def _go_to_one(workspace: Workspace, title: str, places: list[Place], none: str) -> None:
    if not places:
        raise InspectError(none)
    choices = [Choice(place, place.node.label, place.node.op) for place in places]
    place = places[0] if len(places) == 1 else await workspace.pick(title, choices)
    go(workspace, place)


def _retrace(state: State, source: list[Place], target: list[Place]) -> None:
    if not source or not state.place:
        raise InspectError("there is no place to go back or forward to")
    target.append(state.place)
    state.reveal(source.pop())
