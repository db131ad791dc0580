"""What a rule can ask about the graph around a node, and what it builds its answer with."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from onnx import ValueInfoProto

from onnx_inspect.model.build import make_node
from onnx_inspect.model.editing import declaration, renamed_graph, renamed_weight, with_attributes
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import find_schema, first_opset, schema_of
from onnx_inspect.rewrite.engine.draft import DraftGraph
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.proof import facts_of, operands_of
from onnx_inspect.rewrite.engine.splice import Declined, splice
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.tensors.values import Tensor

# A value's name, a constant to be, or None for an optional input that is left out.
Operand = str | Tensor | np.generic | Weight | None
Subject = TypeVar("Subject", Node, Weight)
# What the rules have met in one walk: a node's id or an initializer's name, by scope and key.
Seen = dict[tuple[DraftGraph, Hashable], Any]


class Context:
    """The graph as it is now, with every earlier match applied. Building changes nothing."""

    def __init__(self, scope: DraftGraph, subject: Node | Weight, rule: str, seen: Seen) -> None:
        self._scope, self._subject, self._rule, self._seen = scope, subject, rule, seen
        self._nodes: list[Node] = []
        self._weights: dict[str, Weight] = {}
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._types: dict[str, ValueType] = {}
        self._stand_ins: dict[str, str] = {}
        self._right_at: dict[str, int] = {}
        self._doubts: list[str] = []

    @property
    def revision(self) -> Revision:
        """The model as it was before this round of matches."""
        return self._scope.draft.base

    @property
    def opset(self) -> int:
        """The version of the default domain."""
        return self.revision.opsets.get("", 1)

    @property
    def in_subgraph(self) -> bool:
        return self._scope.outer is not None

    @property
    def model_inputs(self) -> tuple[str, ...]:
        """The inputs that must be fed and that no subgraph around the node hides."""
        root = self._scope.draft.root
        names = (name for name in root.inputs if name not in root.weights)
        return tuple(name for name in names if self._scope.owner(name) is root)

    def producer(self, name: str, *ops: str) -> Node | None:
        """The node that makes a value, here or in an outer graph, if it is one of `ops`."""
        scope = self._scope
        owner = scope.owner(name)
        if name not in owner.producers or name in owner.broken:
            return None
        if ops and operator_of(owner.nodes[owner.producers[name]]) not in ops:
            return None
        node = owner.node(owner.producers[name])
        if owner is not scope and any(scope.owner(n) is not owner.owner(n) for n in node.inputs):
            return None  # Its inputs have other meanings here.
        return node

    def readers(self, name: str) -> list[Node]:
        """The nodes that have a value as an input, those inside subgraphs too."""
        homes = self._scope.draft.homes
        return [homes[reader].node(reader) for reader in self._scope.owner(name).readers[name]]

    def is_output(self, name: str) -> bool:
        return name in self._scope.owner(name).pinned

    def is_local(self, name: str) -> bool:
        """Whether a value belongs to the node's own graph, and not to one around it."""
        return self._scope.owner(name) is self._scope

    def uses(self, name: str) -> int:
        """How many nodes read a value, and one more if it is an output."""
        return len(self._scope.owner(name).readers[name]) + self.is_output(name)

    def weight(self, name: str) -> Weight | None:
        """The stored tensor behind a constant value, not yet decoded."""
        return self._scope.owner(name).weight(name) or self._weights.get(name)

    def constant(self, name: str) -> Tensor | None:
        """The value of a Constant, or of an initializer that the caller cannot override."""
        weight = self.weight(name)
        return weight.array if weight else None

    def type(self, name: str) -> ValueType:
        """As inferred from the model's inputs. A value made in this round may have none yet."""
        if weight := self.weight(name):
            return weight.type
        owner = self._scope.owner(name)
        if name in owner.types:
            return owner.types[name]
        if name in owner.inputs and not owner.outer:
            return ValueType.of(owner.inputs[name].type)
        return owner.draft.inferred.get(owner.base, {}).get(name, ValueType())

    def facts(self, name: str) -> Facts:
        """What is proved of a value of the graph, where `type` tells what is likely."""
        return facts_of(self._scope, name)

    def operands(self, node: Node) -> Operands:
        """A node with the facts of its inputs."""
        return operands_of(self._scope, node)

    def declared(self, name: str) -> ValueType:
        """What the file says of a value, which may be wrong."""
        owner = self._scope.owner(name)
        return owner.types.get(name, owner.base.declared_type(name))

    def attribute(self, node: Node, name: str) -> Any:
        """An attribute's value, its default in the model's opset, or None."""
        if name in node.attributes:
            return node.attributes[name]
        schema = schema_of(node, self.revision.opsets)
        return schema.defaults.get(name) if schema else None

    def twin(self, subject: Subject, key: Hashable) -> Subject | None:
        """The first node or initializer in sight for which this rule gave the same key."""
        own: Any = subject.id if isinstance(subject, Node) else subject.name
        scope: DraftGraph | None = self._scope
        while scope:
            first = self._seen.get((scope, (self._rule, key)), own)
            found: Any = scope.node(first) if first in scope.nodes else scope.weights.get(first)
            # A patch can put a new node in front of one that was met before it.
            is_later = {first, own} <= scope.nodes.keys() and scope.is_after(first, own)
            if found and first != own and not is_later:
                names = (*found.inputs, *found.outputs) if isinstance(found, Node) else (first,)
                # A subgraph can have its own value of any of these names.
                if all(self._scope.owner(name) is scope.owner(name) for name in names if name):
                    return cast(Subject, found)
            scope = scope.outer
        self._seen[self._scope, (self._rule, key)] = own
        return None

    def op(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        """Build a node, as "Relu" or "com.microsoft::Gelu", and give the name of its output."""
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, outputs: int, *inputs: Operand, **attributes: Any) -> tuple[str, ...]:
        """Build a node with several outputs."""
        domain, _, op = op.rpartition("::")
        if not domain and not find_schema("", op, self.opset) and (first := first_opset("", op)):
            raise Declined(f"it needs {op}, which came in opset {first}; use convert-opset")
        name = self.fresh_node_name(f"{self._subject_label}/{op}")
        node = make_node(op, [], [], name=name, domain=domain or None)
        return self._build(node, [True] * outputs, inputs, attributes)

    def copy(self, node: Node, *inputs: Operand, **attributes: Any) -> tuple[str, ...]:
        """Build a node like `node` on other inputs. An attribute that is None is taken away.

        If the original goes, the copy inherits its name and its breakpoints.
        """
        return self._build(node, list(map(bool, node.outputs)), inputs, attributes)

    def inline(self, graph: Graph, *arguments: str) -> tuple[str, ...]:
        """Build the nodes of a graph here, and give its outputs. It must not be used again."""
        draft = self._scope.draft
        own = (*graph.weights, *graph.producers)
        names = {n: draft.value_names.fresh(n) for n in own if draft.definitions[n] > 1}
        names |= zip((info.name for info in graph.required_inputs), arguments, strict=True)
        graph = renamed_graph(graph, names)
        self._weights |= graph.weights
        for node in graph.order:
            is_repeated = node.name and draft.node_names.is_repeated(node.name)
            name = draft.node_names.fresh(node.name) if is_repeated else node.name
            self._nodes.append(replace(node, name=name))
        return graph.output_names

    def value(self, operand: Operand) -> str:
        """The name of an operand; an array becomes a constant."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = self.fresh("constant")
        if isinstance(operand, Weight):
            self._weights[name] = renamed_weight(operand, name)
        else:
            self._weights[name] = Weight.of(name, np.asarray(operand))
        return name

    def fresh(self, hint: str) -> str:
        """A name that no value of the model has."""
        return self._scope.draft.value_names.fresh(f"{self._subject_label}/{hint}")

    def fresh_node_name(self, hint: str) -> str:
        return self._scope.draft.node_names.fresh(hint)

    def declare(self, name: str, kind: ValueType) -> None:
        """Set the type of a value, and correct the file's declaration of it, even an output's."""
        self._types[name] = kind

    def was_right_at(self, dim: str, size: int) -> None:
        """Tell the check of a repair a size of a symbolic dimension at which results must stay."""
        self._right_at[dim] = size

    def doubt(self, *guesses: str) -> None:
        """Warn in the report of what a repair had to guess, and no check can settle."""
        self._doubts += guesses

    def add_input(self, hint: str, kind: ValueType, was: str = "") -> str:
        """Give the model one more input, and return its name.

        The check feeds it the value that `was` has in the original.
        """
        self._inputs.append(self._port(hint, kind))
        if was:
            self._stand_ins[self._inputs[-1].name] = was
        return self._inputs[-1].name

    def add_output(self, hint: str, value: str, kind: ValueType) -> str:
        """Give the model one more output, and return its name."""
        self._outputs.append(self._port(hint, kind))
        name = self._outputs[-1].name
        label = self.fresh_node_name(f"{name}/Identity")
        self._nodes.append(make_node("Identity", [value], [name], name=label, made_by=self._rule))
        return name

    def replace(self, subject: Node | Weight, *values: Operand) -> Patch:
        """The patch that puts values in place of a node's outputs, or of an initializer.

        Outputs that get no value must be unused, or the node stays for their sake.
        """
        names = subject.outputs if isinstance(subject, Node) else (subject.name,)
        return self.patch(dict(zip(names, values, strict=False)))

    def patch(self, changes: Mapping[str, Operand]) -> Patch:
        """The patch that gives the readers of each named value another one in its place.

        What is left unused goes with it. Nodes that the rule built still read the old values.
        """
        values = {old: self.value(new) for old, new in changes.items() if old and new is not None}
        built = Patch(
            added=tuple(self._nodes),
            added_weights=tuple(self._weights.values()),
            inputs=tuple(self._inputs),
            outputs=tuple(self._outputs),
            types=self._types,
            stand_ins=self._stand_ins,
            right_at=self._right_at,
            doubts=tuple(self._doubts),
        )
        return splice(self._scope, self._subject, values, built, self._rule)

    @property
    def _subject_label(self) -> str:
        subject = self._subject
        if isinstance(subject, Weight):
            return subject.name
        return subject.name or next(filter(None, subject.outputs), subject.op)

    def _build(
        self,
        model: Node,
        wanted: Sequence[bool],
        inputs: Sequence[Operand],
        attributes: Mapping[str, Any],
    ) -> tuple[str, ...]:
        names = list(map(self.value, inputs))
        while names and not names[-1]:
            names.pop()
        outputs = tuple(self.fresh(model.op) if want else "" for want in wanted)
        node = with_attributes(model, attributes)
        self._nodes.append(replace(node, inputs=tuple(names), outputs=outputs, made_by=self._rule))
        return outputs

    def _port(self, hint: str, kind: ValueType) -> ValueInfoProto:
        if self.in_subgraph:
            raise Declined("it is inside a subgraph, which cannot add inputs or outputs")
        return declaration(self._scope.draft.value_names.fresh(hint), kind)


def operator_of(node: Node) -> str:
    """As rules name it: "Relu", or "com.microsoft::Gelu" outside the default domain."""
    return f"{node.domain}::{node.op}" if node.domain else node.op
