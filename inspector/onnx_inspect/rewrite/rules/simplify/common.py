"""Questions that several of the simplifying rules ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import COMMUTATIVE
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import Rule, rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.shapes.operands import Unproved
from onnx_inspect.tensors.values import Tensor

# How many bytes one match may add to the model.
MAX_GROWTH = 1 << 20


def simplifies(
    name: str, *ops: str, summary: str = "", priority: int = 0
) -> Callable[[Callable[[Node, Context], Patch | None]], Rule]:
    """Make a function a rule of the simplify group."""
    return rule(name, *ops, summary=summary, simplify=True, priority=priority)


@contextmanager
def needing(what: str) -> Iterator[None]:
    """Decline if the block asks for a fact that is not known."""
    try:
        yield
    except Unproved:
        raise Declined(f"{what} cannot be known before a run") from None


def require_sole_use(name: str, at: Context) -> None:
    """Merging a value's producer into one reader must not repeat its work."""
    if at.uses(name) > 1:
        raise Declined(f"'{name}' is also used elsewhere")
    if not at.is_local(name):
        raise Declined(f"'{name}' is computed outside this subgraph")


def with_constant(node: Node, at: Context) -> tuple[str, Tensor] | None:
    """The variable and the constant operand of arithmetic. Some may swap them."""
    if len(node.inputs) != 2 or "broadcast" in node.attributes:  # It aligned axes before opset 7.
        return None
    orders = [node.inputs, node.inputs[::-1]]
    for variable, other in orders if node.op in COMMUTATIVE else orders[:1]:
        if not at.weight(variable) and (constant := at.constant(other)) is not None:
            return variable, constant
    return None
