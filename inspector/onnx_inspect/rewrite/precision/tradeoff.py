"""What a repair of precision left in full precision, and what that costs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.tensors.difference import json_element
from onnx_inspect.tensors.values import stored_bytes


@dataclass(frozen=True)
class Region:
    """Connected nodes in full precision, and why."""

    nodes: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Point:
    """One form of the model. `error` is the largest of an output, as a share of its scale."""

    parts: int  # How many the search has in full precision.
    weight_bytes: int
    error: float
    is_within: bool


@dataclass(frozen=True)
class Tradeoff:
    """`points` begins with no part put back, and ends with the result."""

    bytes_before: int
    regions: tuple[Region, ...]
    points: tuple[Point, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "weight_bytes": {"before": self.bytes_before, "after": self.points[-1].weight_bytes},
            "regions": [{"nodes": list(r.nodes), "reason": r.reason} for r in self.regions],
            "search": [vars(p) | {"error": json_element(p.error)} for p in self.points],
        }


def weight_bytes(revision: Revision) -> int:
    return sum(stored_bytes(weight.dtype, weight.size) for weight in revision.weights())


def connected(revision: Revision, nodes: Iterable[Node]) -> list[list[Node]]:
    """The groups of these nodes that hand values to each other, all in running order."""
    import networkx as nx

    chosen, groups = set(nodes), []
    for graph in revision.graphs():
        position = {node: place for place, node in enumerate(graph.order) if node in chosen}
        found = nx.weakly_connected_components(graph.topology.subgraph(position))
        ordered = (sorted(group, key=position.__getitem__) for group in found)
        groups += sorted(ordered, key=lambda group: position[group[0]])
    return groups
