"""Which run of a node the screen means, when its body has run many times.

It is the one in the turn that is under way or, once the body's caller is done, in its last turn.
A value from an earlier iteration or from another call is never shown in its place.
"""

from onnx_inspect.api.snapshot import Snapshot, StepSummary
from onnx_inspect.api.values import FrameAddress
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect_tui.graph.index import GraphIndex


def latest_run(snapshot: Snapshot, graph_index: GraphIndex, node: Node) -> StepSummary | None:
    body = graph_index.scope_of[node.id]
    if (depth := _depth_of(snapshot, body)) is not None:
        since = snapshot.stack[depth - 1].since if depth else -1
        return snapshot.latest(node, since, snapshot.cursor)
    call = latest_run(snapshot, graph_index, body.caller) if body.caller else None
    return call and snapshot.latest(node, call.previous, call.number)


def frame_of(snapshot: Snapshot, graph_index: GraphIndex, body: Scope) -> FrameAddress:
    """The frame of the body or, if that has not run, of the nearest around it that has."""
    if (depth := _depth_of(snapshot, body)) is not None:
        return FrameAddress(depth=depth)
    if body.graph.order and (first := latest_run(snapshot, graph_index, body.graph.order[0])):
        return FrameAddress(step=first.number)
    return frame_of(snapshot, graph_index, body.outer) if body.outer else FrameAddress()


def _depth_of(snapshot: Snapshot, body: Scope) -> int | None:
    """Where the body is on the stack, if it is."""
    if not body.caller:
        return 0
    levels = reversed(list(enumerate(snapshot.stack, 1)))
    return next((depth for depth, at in levels if at.graph.proto is body.graph.proto), None)
