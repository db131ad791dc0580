"""Stepping past nodes that do not count, such as the constants that a front hides."""

from collections.abc import Callable, Set

from onnx_inspect.run.debugger import Stop
from onnx_inspect.session import Session

Move = Callable[[Session], Stop]


def forward(session: Session, move: Move, skipped: Set[int]) -> None:
    """One move, and those before and after it that run the nodes with the `skipped` ids."""
    debugger = session.debugger

    def skip() -> bool:
        while (step := debugger.current) and step.node.id in skipped:
            if debugger.step_over().reason != "step":
                return False
        return True

    if skip() and move(session).reason == "step":
        skip()


def backward(session: Session, move: Move, skipped: Set[int]) -> None:
    """Move until the run stands at a node that counts, or at its start."""
    debugger = session.debugger
    move(session)
    while debugger.cursor and (step := debugger.current) and step.node.id in skipped:
        move(session)
    if all(debugger.tape[number].node.id in skipped for number in range(debugger.cursor)):
        debugger.restart()
