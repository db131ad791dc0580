"""From a rule's wish, "these values are now those", to a patch that keeps the graph whole.

This is the one place that guards graph outputs, captured values, shared weights and names.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from onnx import TensorProto

from onnx_inspect.model.build import make_node
from onnx_inspect.model.editing import renamed, renamed_weight, renumbered
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import FREE_INITIALIZERS
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.draft import DraftGraph
from onnx_inspect.rewrite.engine.patch import Patch, Renaming


class Declined(Exception):
    """Raised by a rule at a near miss, with the reason in a sentence."""


class Unneeded(Declined):
    """A repair's near miss that has no fault to mend."""


def splice(
    scope: DraftGraph, subject: Node | Weight, changes: Mapping[str, str], built: Patch, rule: str
) -> Patch:
    """Give every reader of each old value its new one, and remove what that leaves unused.

    `built` holds what the rule made. A new value takes over the name of the one that it replaces.
    """
    for old in changes:
        if scope.owner(old) is not scope:
            raise Declined(f"'{old}' belongs to an outer graph")
        if not scope.defines(old):
            raise Declined(f"'{old}' is not a value of this graph")
    return _Splice(scope, subject, changes, built, rule).patch()


class _Splice:
    def __init__(
        self,
        scope: DraftGraph,
        subject: Node | Weight,
        changes: Mapping[str, str],
        built: Patch,
        rule: str,
    ) -> None:
        self.scope, self.draft, self.subject, self.rule = scope, scope.draft, subject, rule
        self.changes = {old: new for old, new in changes.items() if old != new and self._used(old)}
        self.built = built
        self.needed = {*self.changes.values(), *(info.name for info in built.outputs)}
        self.added = self._needed_nodes()
        self.weights = [weight for weight in built.added_weights if weight.name in self.needed]
        self.removed: dict[int, Node] = {}
        self.removed_weights: dict[Weight, None] = {}
        self.gone: set[int] = set()  # With the nodes of removed subgraphs.
        self.lost: Counter[tuple[DraftGraph, str]] = Counter()
        self.renamings: dict[int, Renaming] = {}
        self.names: dict[str, str] = {}  # What each value is called afterwards, where that differs.

    def patch(self) -> Patch:
        self._remove_unused()
        copies = self._hand_over_names()
        added = [renamed(node, self.names, self.names) for node in self._distinct(self.added)]
        weights = [renamed_weight(w, self.names.get(w.name, w.name)) for w in self.weights]
        added += copies
        constants = [weight for weight in weights if self._needs_a_node(weight)]
        patch = replace(
            self.built,
            removed=tuple(sorted(self.removed.values(), key=self._place)),
            added=(*map(self._constant_node, constants), *added),
            renamings=tuple(self.renamings.values()),
            removed_weights=tuple(self.removed_weights),
            added_weights=tuple(weight for weight in weights if weight not in constants),
            types={self.names.get(name, name): kind for name, kind in self.built.types.items()},
        )
        self._refuse_idle(patch)
        return patch

    def _used(self, name: str) -> bool:
        return bool(self.scope.readers[name]) or name in self.scope.pinned

    def _place(self, node: Node) -> tuple[int, ...]:
        return self.draft.homes[node.id].places[node.id]

    def _needed_nodes(self) -> list[Node]:
        kept = []
        for node in reversed(self.built.added):
            if not self.needed.isdisjoint(filter(None, node.outputs)):
                self.needed.update(node.reads)
                kept.append(node)
        return kept[::-1]

    def _is_unused(self, owner: DraftGraph, name: str) -> bool:
        if not name:
            return True
        if name in owner.broken or (name in self.needed and self.scope.owner(name) is owner):
            return False
        if owner is self.scope and name in self.changes:
            return True
        return name not in owner.pinned and len(owner.readers[name]) == self.lost[owner, name]

    def _remove_unused(self) -> None:
        subject = self.subject
        own = subject.outputs if isinstance(subject, Node) else (subject.name,)
        suspects = [(self.scope, name) for name in (*self.changes, *own)]
        while suspects:
            owner, name = suspects.pop()
            if not self._is_unused(owner, name):
                continue
            if name in owner.weights and owner.is_fixed(name):
                if self.draft.holders.get(owner) not in self.gone:
                    self.removed_weights[owner.weights[name]] = None
            elif (node_id := owner.producers.get(name, -1)) in owner.nodes:
                node = owner.node(node_id)
                if node_id not in self.gone and all(
                    self._is_unused(owner, n) for n in node.outputs
                ):
                    self.removed[node_id] = node
                    nested = list(self.draft.nested(node_id))
                    self.gone.update(nested)
                    reads = (read for n in nested for read in self.draft.sources[n].items())
                    sources = [(home, value) for value, home in reads]
                    self.lost.update(sources)
                    suspects += sources

    def _hand_over_names(self) -> list[Node]:
        """Returns an Identity for each output that can get its value in no other way."""
        scope, names = self.scope, self.names
        new_values = {n for node in self.added for n in node.outputs}
        new_values.update(weight.name for weight in self.weights)
        waiting = {}
        for old, new in self.changes.items():
            is_fed = old in scope.inputs and not (old in scope.weights and scope.is_fixed(old))
            if not is_fed and new in new_values and new not in names:
                self._vacate(old)
                names[new] = old
            else:
                waiting[old] = new
        copied = {}
        for old, new in waiting.items():
            if old not in scope.pinned:
                continue
            if old in scope.inputs:
                raise Declined(f"'{old}' is both an input and an output of its graph")
            self._vacate(old)
            if self._can_rename(new, old):
                self._rename(new, old)
            else:
                copied[old] = new
        for old, new in waiting.items():
            if old not in scope.pinned:
                self._redirect(old, names.get(new, new))
        return [self._node("Identity", [names.get(new, new)], old) for old, new in copied.items()]

    def _vacate(self, name: str) -> None:
        """Free a name whose old value may still be needed."""
        scope = self.scope
        if weight := scope.weights.get(name):
            if weight not in self.removed_weights:
                self.removed_weights[weight] = None
                self.weights.append(weight)
                self.names[name] = self.draft.value_names.fresh(name)
        elif (producer := scope.producers[name]) not in self.gone:
            self.names[name] = self.draft.value_names.fresh(name)
            self._renaming(producer).writes[name] = self.names[name]

    def _can_rename(self, name: str, output: str) -> bool:
        """Whether the node that makes a value can write it straight to an output."""
        scope = self.scope
        return (
            name in scope.producers
            and name not in scope.pinned
            and name not in self.names
            and name not in self.changes
            and self.draft.definitions[output] == 1
        )

    def _rename(self, old: str, new: str) -> None:
        self.names[old] = new
        self._renaming(self.scope.producers[old]).writes[old] = new
        self._redirect(old, new)

    def _redirect(self, old: str, new: str) -> None:
        owner = self.scope.owner(new)
        for reader in self.scope.readers[old]:
            if reader not in self.gone:
                if self.draft.homes[reader].owner(new) is not owner:
                    raise Declined(f"a subgraph that reads '{old}' has a '{new}' of its own")
                self._renaming(reader).reads[old] = new

    def _renaming(self, node_id: int) -> Renaming:
        node = self.draft.homes[node_id].nodes[node_id]
        return self.renamings.setdefault(node_id, Renaming(node))

    def _distinct(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """A copy inherits the id and the name of its original, if that goes."""
        seen = set()
        for node in nodes:
            if node.id in seen or (node.id in self.draft.homes and node.id not in self.gone):
                name = self.draft.node_names.fresh(node.label)
                node = replace(renumbered(node), name=name)
            seen.add(node.id)
            yield node

    def _needs_a_node(self, weight: Weight) -> bool:
        """Runtimes mishandle an initializer that is an output, or in an old model's subgraph."""
        is_old = self.draft.base.ir_version < FREE_INITIALIZERS
        is_output = weight.name in self.scope.pinned and weight.name not in self.scope.weights
        return is_output or (is_old and self.scope.outer is not None)

    def _constant_node(self, weight: Weight) -> Node:
        tensor = Weight.of("", weight.array).to_proto()
        assert isinstance(tensor, TensorProto)
        return self._node("Constant", [], weight.name, value=tensor)

    def _node(self, op: str, inputs: Sequence[str], output: str, **attributes: object) -> Node:
        name = self.draft.node_names.fresh(f"{output}/{op}")
        return make_node(op, inputs, [output], name=name, made_by=self.rule, **attributes)

    def _refuse_idle(self, patch: Patch) -> None:
        subject = self.subject
        if not any(vars(patch).values()):
            raise Declined("it is still in use")
        if isinstance(subject, Node) and not self.added and len(patch.added) == 1:
            new = patch.added[0]
            if (new.op, new.inputs, new.outputs) == (subject.op, subject.inputs, subject.outputs):
                raise Declined(f"'{new.outputs[0]}' is an output, and needs a node of its own")
