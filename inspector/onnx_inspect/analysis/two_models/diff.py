"""The nodes and weights that differ between two models, in bodies and functions too."""

from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import partial
from itertools import zip_longest

from onnx_inspect.analysis.two_models.alignment import Alignment
from onnx_inspect.analysis.two_models.graph_view import Constant, GraphView, attributes_of
from onnx_inspect.analysis.two_models.report import NodeChange, WeightChange
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import (
    NODE,
)
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Tensor, describe, is_float

_LONGEST_ATTRIBUTE = 40


class ModelDiff:
    """`inputs`, `twins` and `partners` lead from the second model to the first."""

    def __init__(self, first: Revision, second: Revision, inputs: Mapping[str, str]) -> None:
        self.same = 0
        self.changes: list[NodeChange] = []
        self.weights: dict[tuple[Constant, Constant], WeightChange] = {}
        self.weights_of: dict[int, list[WeightChange]] = {}  # By the first's node id.
        self.attributes_of: dict[int, tuple[str, ...]] = {}  # Their changes, by that id too.
        self.partners: dict[int, Node] = {}  # By node id.
        self._compared: set[tuple[Graph, Graph]] = set()
        main = Alignment(GraphView(Scope.of(first)), GraphView(Scope.of(second)), inputs)
        self.twins: Mapping[str, str] = main.twins
        self._add(main, ChainMap())

    def _add(self, alignment: Alignment, outer: ChainMap[str, None]) -> Container[str]:
        """Gives the first model's values with a twin. `outer` holds those around a body."""
        roots = map(alignment.first.root, alignment.twins.maps[0].values())
        twinned = outer.new_child(dict.fromkeys((*roots, *alignment.first.graph.input_names)))
        for node in alignment.second.nodes:
            if not (partner := alignment.partners.get(node)):
                self.changes.append(
                    NodeChange("added", node.op, other=node.label, other_id=node.id)
                )
                continue
            self.partners[node.id] = partner
            inputs = zip_longest(partner.inputs, node.inputs, fillvalue="")
            own = tuple(_own_changes(alignment, partner, node))
            if (partner.domain, partner.op) == (node.domain, node.op):
                self.attributes_of[partner.id] = own
            details = (*own, *self._read_changes(alignment, partner, inputs, twinned))
            if details:
                names = partner.op, partner.label, node.label
                self.changes.append(NodeChange("changed", *names, details, partner.id, node.id))
            self.same += not details
            self._add_bodies(alignment, partner, node, twinned)
        self.changes += [
            NodeChange("removed", node.op, node.label, node_id=node.id)
            for node in alignment.first.nodes
            if node not in alignment.paired
        ]
        return twinned

    def _add_bodies(
        self, outer: Alignment, partner: Node, node: Node, twinned: ChainMap[str, None]
    ) -> None:
        others = outer.second.scope.bodies(node)
        for name, body in outer.first.scope.bodies(partner).items():
            if not (other := others.get(name)) or (body.graph, other.graph) in self._compared:
                continue
            self._compared.add((body.graph, other.graph))
            names = zip(other.graph.input_names, body.graph.input_names, strict=False)
            inputs = ChainMap(dict(names), *([outer.twins] if body.outer else []))
            inner = Alignment(outer.first.body(body), outer.second.body(other), inputs)
            seen = self._add(inner, twinned if body.outer else ChainMap())
            results = zip(body.graph.output_names, other.graph.output_names, strict=False)
            changes = self._read_changes(inner, partner, results, seen)
            if details := tuple(f"the end of {name}: {change}" for change in changes):
                # The change has run once a node of this very body has.
                ids = [*body.graph.nodes, partner][0].id, [*other.graph.nodes, node][0].id
                labels = partner.op, partner.label, node.label
                self.changes.append(NodeChange("changed", *labels, details, *ids))

    def _read_changes(
        self,
        alignment: Alignment,
        partner: Node,
        names: Iterable[tuple[str, str]],
        twinned: Container[str],
    ) -> Iterator[str]:
        first, second = alignment.first, alignment.second
        for old, new in names:
            weight, other = first.constant(old), second.constant(new)
            if weight and other:
                if weight.stored.digest != other.stored.digest:
                    yield self._note_weight(weight, other, partner)
            elif not old or not new:
                if old or new:
                    yield f"reads '{new}' too" if new else f"no longer reads '{old}'"
            elif old == new and (weight or other):
                yield f"'{old}' is {'no longer' if weight else 'now'} a constant"
            elif weight or other:
                yield f"reads '{new}' in place of '{old}'"
            # A node that was added or removed before this one is a change of its own.
            elif first.root(old) in twinned:
                twin = alignment.twins.get(second.root(new), old)
                if first.root(twin) != first.root(old) and old != new:
                    yield f"reads '{new}' in place of '{old}'"

    def _note_weight(self, weight: Constant, other: Constant, reader: Node) -> str:
        if (weight, other) not in self.weights:
            self.weights[weight, other] = _weight_change(weight, other)
        change = self.weights[weight, other]
        self.weights_of.setdefault(reader.id, []).append(change)
        return f"'{weight.name}' {change.message}"


def _own_changes(alignment: Alignment, old: Node, new: Node) -> Iterator[str]:
    if (old.domain, old.op) != (new.domain, new.op):
        yield f"became {'.'.join(filter(None, [new.domain, new.op]))}"
        return
    # An attribute that only one opset has defaults to what the other opset did.
    ours, theirs = alignment.first.defaults(old), alignment.second.defaults(new)
    before, after = attributes_of(old, {**theirs, **ours}), attributes_of(new, {**ours, **theirs})
    for name in before | after:
        values = before.get(name, "unset"), after.get(name, "unset")
        if values[0] != values[1]:
            is_short = all(isinstance(v, str) and len(v) <= _LONGEST_ATTRIBUTE for v in values)
            yield f"{name} was {values[0]}, is {values[1]}" if is_short else f"{name} differs"


def _weight_change(weight: Constant, other: Constant) -> WeightChange:
    old, new = weight.stored.array, other.stored.array
    change = partial(WeightChange, weight.name, other.name)
    retyping = f"was {describe(old)}, is {describe(new)}"
    if old.dtype != new.dtype and not (is_float(old.dtype) and is_float(new.dtype)):
        return change(retyping, retyped=old.shape == new.shape)
    found = difference(old, new, same_type=False)

    def is_new(values: Tensor) -> bool:
        if old.dtype == new.dtype:
            return difference(values, new).is_zero
        return not judge(values, new, NODE, same_type=False).differs

    if old.dtype != new.dtype and is_new(old):
        return change(retyping, retyped=True)
    if found.is_zero:
        return change("differs in the sign of a zero or a NaN")
    swapped = (old.T, old.swapaxes(-1, -2), old.swapaxes(0, 1)) if old.ndim > 1 else ()
    if any(map(is_new, swapped)):
        return change("is transposed")
    return change(retyping if found.clash else f"differs: {found}")
