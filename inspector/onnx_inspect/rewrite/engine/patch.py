"""A change to a graph, as a value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnx import ValueInfoProto

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight


@dataclass(frozen=True, eq=False)
class Renaming:
    """Other names for some of the values that a node reads and writes, by their present ones."""

    node: Node
    reads: dict[str, str] = field(default_factory=dict)
    writes: dict[str, str] = field(default_factory=dict)


def after_renamings(node: Node, renamings: Sequence[Renaming]) -> Node:
    """The node after each of them in turn, in one pass over its inputs and outputs."""
    reads: dict[str, str] = {}
    writes: dict[str, str] = {}
    for renaming in reversed(renamings):
        reads |= {old: reads.get(new, new) for old, new in renaming.reads.items()}
        writes |= {old: writes.get(new, new) for old, new in renaming.writes.items()}
    inputs = tuple(reads.get(name, name) for name in node.inputs)
    outputs = tuple(writes.get(name, name) for name in node.outputs)
    return replace(node, inputs=inputs, outputs=outputs)


@dataclass(frozen=True, eq=False)
class Patch:
    """All that one match changes; nothing is cleaned up behind it.

    `rewired` holds new versions of nodes that stay. `renamings` tell only what differs, so that
    a patch beside a node with thousands of inputs stays small.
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
    renamings: tuple[Renaming, ...] = ()
