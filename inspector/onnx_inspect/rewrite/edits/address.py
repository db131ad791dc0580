"""How recipes speak of nodes and values, so that they are found again in another export."""

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision


class NoMatch(InspectError):
    """What a step speaks of is not in this model, so that a recipe skips the step."""


def address_of(revision: Revision, node: Node) -> str:
    """The node's name if no other has it, or else its first output, as in "-> y"."""
    nodes = list(revision.graph.walk())
    if not any(other.id == node.id for other in nodes):
        raise InspectError(
            f"{node.label} is not in the graph; for a node of a function, apply inline-functions"
        )
    if node.name and sum(other.name == node.name for other in nodes) == 1:
        return node.name
    twins = [other.id for other in nodes if _by_output(other) == _by_output(node)]
    return _by_output(node) + (f" #{twins.index(node.id) + 1}" if len(twins) > 1 else "")


def node_at(revision: Revision, address: str) -> Node:
    """The node of an address or of a label."""
    nodes = list(revision.graph.walk())
    found = [node for node in nodes if address in (node.label, _by_output(node))]
    if len(found) > 1:
        raise InspectError(f"{len(found)} nodes are called '{address}'")
    output, _, number = address.rpartition(" #")
    twins = (node for node in nodes if _by_output(node) == output)
    if found := found or [node for i, node in enumerate(twins, 1) if str(i) == number]:
        return found[0]
    raise NoMatch(f"no node is called '{address}'")


def _by_output(node: Node) -> str:
    return f"-> {next(filter(None, node.outputs), '')}"
