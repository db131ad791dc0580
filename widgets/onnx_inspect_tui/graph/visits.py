"""Which execution of a node the screen means, when its body has run many times.

It is the one in the turn that is under way or, once the body's holder is done, in its last turn.
A value from an earlier iteration or from another call is never shown in its place.
"""

from collections.abc import Callable

from onnx_inspect.model.graph import Node
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Frame
from onnx_inspect_tui.graph.atlas import Atlas, Body
from onnx_inspect_tui.snapshot import Execution, Snapshot

FrameFinder = Callable[[Debugger], Frame | None]


def execution_of(snapshot: Snapshot, atlas: Atlas, node: Node) -> Execution | None:
    body = atlas.home[node.id]
    if (depth := _depth_of(snapshot, body)) is not None:
        since = snapshot.stack[depth - 1].since if depth else -1
        return snapshot.latest(node, since, snapshot.cursor)
    call = execution_of(snapshot, atlas, body.holder) if body.holder else None
    return call and snapshot.latest(node, call.previous, call.number)


def frame_finder(snapshot: Snapshot, atlas: Atlas, body: Body) -> FrameFinder:
    """For the frame of the body or, if that has not run, of the nearest around it that has."""
    if (depth := _depth_of(snapshot, body)) is not None:
        return lambda debugger: debugger.frame.stack()[depth]
    if body.graph.order and (first := execution_of(snapshot, atlas, body.graph.order[0])):
        return lambda debugger: debugger.tape[first.number].scope
    return frame_finder(snapshot, atlas, body.outer) if body.outer else lambda debugger: None


def _depth_of(snapshot: Snapshot, body: Body) -> int | None:
    """Where the body is on the stack, if it is."""
    if not body.holder:
        return 0
    levels = reversed(list(enumerate(snapshot.stack, 1)))
    return next((depth for depth, at in levels if at.graph.proto is body.graph.proto), None)
