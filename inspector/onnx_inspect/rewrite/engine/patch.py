"""A change to a graph, as a value."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onnx import ValueInfoProto

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight


@dataclass(frozen=True, eq=False)
class Patch:
    """All that one match changes; nothing is cleaned up behind it.

    `rewired` holds new versions of nodes that stay, but read or write other names.
    """

    removed: tuple[Node, ...] = ()
    added: tuple[Node, ...] = ()
    rewired: tuple[Node, ...] = ()
    removed_weights: tuple[Weight, ...] = ()
    added_weights: tuple[Weight, ...] = ()
    inputs: tuple[ValueInfoProto, ...] = ()
    outputs: tuple[ValueInfoProto, ...] = ()
    types: Mapping[str, ValueType] = field(default_factory=dict)
    # For the check: the value that each new input stands for, and sizes at which to compare.
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    right_at: Mapping[str, int] = field(default_factory=dict)
    # For the report: what a repair had to guess.
    doubts: tuple[str, ...] = ()
