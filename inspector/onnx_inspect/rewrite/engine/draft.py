"""A revision while patches are applied to it.

A patch costs time in proportion to its own size, and each rule sees all earlier patches, so
matches cannot conflict. `freeze` gives the next revision, which shares all that was not touched.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from onnx import ValueInfoProto

from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.names import (
    Names,
    names_used_elsewhere,
    node_names,
    trained_names,
    value_names,
)
from onnx_inspect.rewrite.engine.patch import Patch, Renaming, after_renamings
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.likely import likely_types


class DraftGraph:
    """One graph of a draft. Nodes are known by their ids, since rewiring makes new versions."""

    def __init__(self, draft: "Draft", graph: Graph, outer: "DraftGraph | None") -> None:
        self.draft, self.base, self.outer = draft, graph, outer
        self.nodes: dict[int, Node] = {}  # Only `node` brings one up to date.
        self._renamings: dict[int, list[Renaming]] = {}  # Those that it has yet to get.
        self.inner: dict[int, dict[str, DraftGraph]] = {}
        self.places: dict[int, tuple[int, ...]] = {}
        self.producers = {name: node.id for name, node in graph.producers.items()}
        self.readers: defaultdict[str, dict[int, None]] = defaultdict(dict)  # Nested ones too.
        self.weights = dict(graph.weights)
        self.inputs = {info.name: info for info in graph.inputs}
        self.outputs = list(graph.outputs)
        self.value_info = {info.name: info for info in graph.value_info}
        self.types: dict[str, ValueType] = {}  # Those that patches declared.
        self.facts: dict[str, Facts] = {}  # Those proved so far.
        self.pinned: set[str] = set()  # Names that must stay, as those of outputs.
        self.broken = _broken_names(graph)
        self._frozen: Graph | None = graph
        draft.definitions.update(graph.defined)
        for name in graph.output_names:
            self.owner(name).pinned.add(name)
        for place, node in enumerate(graph.order):
            self._link(node, (place,))

    def defines(self, name: str) -> bool:
        return name in self.producers or name in self.weights or name in self.inputs

    def owner(self, name: str) -> "DraftGraph":
        """The scope that defines a name as this one sees it; the main graph if none does."""
        scope = self
        while scope.outer and not scope.defines(name):
            scope = scope.outer
        return scope

    def node(self, node_id: int) -> Node:
        """A node as it is now, with its subgraphs as they are now."""
        node = self.nodes[node_id]
        if renamings := self._renamings.pop(node_id, None):
            node = self.nodes[node_id] = after_renamings(node, renamings)
        if inner := self.inner.get(node_id):
            subgraphs = {attribute: scope.freeze() for attribute, scope in inner.items()}
            if subgraphs != node.subgraphs:
                node = self.nodes[node_id] = replace(node, subgraphs=subgraphs)
        return node

    def holds(self, node: Node) -> bool:
        """Whether no patch has removed or changed this version of a node."""
        return self.nodes.get(node.id) is node and node.id not in self._renamings

    def ordered(self) -> list[int]:
        return sorted(self.nodes, key=self.places.__getitem__)

    def is_after(self, node_id: int, other_id: int) -> bool:
        return self.places[node_id] > self.places[other_id]

    def is_fixed(self, name: str) -> bool:
        """Whether an initializer keeps its value, whatever the caller feeds or trains."""
        if name in self.broken or (not self.outer and name in self.draft.trained):
            return False
        return name not in self.inputs or self.draft.base.ir_version < FREE_INITIALIZERS

    def weight(self, name: str) -> Weight | None:
        """The stored tensor behind one of this scope's values, if that is constant."""
        if name in self.weights:
            return self.weights[name] if self.is_fixed(name) else None
        node = self.nodes.get(self.producers.get(name, -1))
        return node.constant if node and name not in self.broken else None

    def apply(self, patch: Patch, place: tuple[int, ...]) -> None:
        homes = self.draft.homes
        for node in patch.removed:
            homes[node.id]._remove(node.id)
        for weight in patch.removed_weights:
            self.owner(weight.name)._remove_weight(weight.name)
        for node in patch.rewired:
            homes[node.id]._rewire(node)
        for renaming in patch.renamings:
            homes[renaming.node.id]._drop_old_names(renaming)
        self.inputs |= {info.name: info for info in patch.inputs}
        self.draft.definitions.update(info.name for info in patch.inputs)
        for weight in patch.added_weights:
            self._add_weight(weight)
        for node in patch.added:
            self._define(node.id, node.outputs)
        # Only now is each old name free, and after that each new one has its owner.
        for renaming in patch.renamings:
            homes[renaming.node.id]._define(renaming.node.id, renaming.writes.values())
        for renaming in patch.renamings:
            homes[renaming.node.id]._read(renaming.node.id, renaming.reads.values())
        for offset, node in enumerate(patch.added):
            self._link(node, (*place, offset))
        self.outputs += patch.outputs
        self.pinned.update(info.name for info in patch.outputs)
        for name, kind in patch.types.items():
            self.owner(name)._declare(name, kind)
        self._touch()

    def forget_types_after(self, patch: Patch) -> None:
        """Drop the value_info of all that depends on a patch which changes results."""
        draft = self.draft
        changed = [node.id for node in (*patch.added, *patch.rewired)]
        changed += [renaming.node.id for renaming in patch.renamings]
        for weight in patch.added_weights:
            self.value_info.pop(weight.name, None)
            changed += self.readers[weight.name]
        while changed:
            if (node_id := changed.pop()) in draft.stale:
                continue
            draft.stale.add(node_id)
            home = draft.homes[node_id]
            for name in home.node(node_id).outputs:
                if name in home.value_info and name not in home.types:
                    del home.value_info[name]
                    home._touch()
                changed += home.readers[name]
            for scope in home.inner.get(node_id, {}).values():
                changed += scope.nodes
            if home.outer:
                changed.append(draft.holders[home])

    def freeze(self) -> Graph:
        if self._frozen is None:
            graph = replace(
                self.base,
                nodes=tuple(map(self.node, self.ordered())),
                inputs=tuple(self.inputs.values()),
                outputs=tuple(self.outputs),
                initializers=tuple(self.weights.values()),
                value_info=tuple(
                    info for name, info in self.value_info.items() if self.owner(name).defines(name)
                ),
            )
            self._frozen = graph if graph.is_sorted else replace(graph, nodes=graph.order)
        return self._frozen

    def _touch(self) -> None:
        scope: DraftGraph | None = self
        while scope and scope._frozen is not None:
            scope._frozen, scope = None, scope.outer

    def _define(self, node_id: int, names: Iterable[str]) -> None:
        for name in filter(None, names):
            self.producers[name] = node_id
            self.draft.definitions[name] += 1

    def _undefine(self, names: Iterable[str]) -> None:
        for name in filter(None, names):
            self.producers.pop(name, None)
            self.draft.definitions[name] -= 1

    def _link(self, node: Node, place: tuple[int, ...]) -> None:
        self.nodes[node.id], self.places[node.id] = node, place
        self.draft.homes[node.id] = self
        self._read(node.id, node.inputs)
        if node.subgraphs:
            inner = {name: DraftGraph(self.draft, g, self) for name, g in node.subgraphs.items()}
            self.inner[node.id] = inner
            self.draft.holders |= dict.fromkeys(inner.values(), node.id)

    def _read(self, node_id: int, names: Iterable[str]) -> None:
        sources = self.draft.sources[node_id]
        for name in filter(None, names):
            sources[name] = owner = self.owner(name)
            owner.readers[name][node_id] = None

    def _unread(self, node_id: int, names: Iterable[str]) -> None:
        for name in names:
            del self.draft.sources[node_id].pop(name).readers[name][node_id]

    def _unlink(self, node_id: int) -> None:
        self._unread(node_id, list(self.draft.sources[node_id]))
        self._undefine(self.node(node_id).outputs)
        self._touch()

    def _drop_old_names(self, renaming: Renaming) -> None:
        node_id = renaming.node.id
        self._renamings.setdefault(node_id, []).append(renaming)
        self._unread(node_id, renaming.reads)
        self._undefine(renaming.writes)
        self._touch()

    def _rewire(self, node: Node) -> None:
        self._unlink(node.id)
        self.nodes[node.id] = node
        self._define(node.id, node.outputs)
        self._read(node.id, node.inputs)

    def _remove(self, node_id: int) -> None:
        for scope in self.inner.pop(node_id, {}).values():
            self.draft.definitions.subtract({*scope.inputs, *scope.weights})
            for nested in list(scope.nodes):
                scope._remove(nested)
        self._unlink(node_id)
        del self.nodes[node_id], self.draft.homes[node_id]

    def _add_weight(self, weight: Weight) -> None:
        self.weights[weight.name] = weight
        self.draft.definitions[weight.name] += 1
        if self.draft.base.ir_version < FREE_INITIALIZERS:
            self.inputs[weight.name] = declaration(weight.name, weight.type)

    def _remove_weight(self, name: str) -> None:
        del self.weights[name]
        self.inputs.pop(name, None)
        self.draft.definitions[name] -= 1
        self._touch()

    def _declare(self, name: str, kind: ValueType) -> None:
        def redeclared(info: ValueInfoProto) -> ValueInfoProto:
            return declaration(name, kind, info) if info.name == name else info

        self.types[name] = kind
        if name in self.pinned:
            self.outputs = list(map(redeclared, self.outputs))
        for infos in (self.inputs, self.value_info):
            if name in infos:
                infos[name] = redeclared(infos[name])
        self._touch()


class Draft:
    def __init__(self, base: Revision) -> None:
        self.base = base
        self.homes: dict[int, DraftGraph] = {}  # By node id.
        self.holders: dict[DraftGraph, int] = {}
        # What each node reads, with the scope that defines it.
        self.sources: defaultdict[int, dict[str, DraftGraph]] = defaultdict(dict)
        self.definitions: Counter[str] = Counter()  # How many graphs define each name.
        self.stale: set[int] = set()
        self.trained = frozenset(trained_names(base))
        self.root = DraftGraph(self, base.graph, None)
        self.root.pinned.update(names_used_elsewhere(base))

    @cached_property
    def value_names(self) -> Names:
        return Names(value_names(self.base))

    @cached_property
    def node_names(self) -> Names:
        return Names(node_names(self.base))

    @cached_property
    def inferred(self) -> Mapping[Graph, Mapping[str, ValueType]]:
        """Without the file's value_info, which is often that of one traced input."""
        return likely_types(self.base, trust_declared=False)

    def nested(self, node_id: int) -> Iterator[int]:
        """A node, and all nodes of its subgraphs."""
        yield node_id
        for scope in self.homes[node_id].inner.get(node_id, {}).values():
            for inner in scope.nodes:
                yield from self.nested(inner)

    def freeze(self) -> Revision:
        graph = self.root.freeze()
        if graph is self.base.graph:
            return self.base
        base, changed = self.base, replace(self.base, graph=graph)
        spent = base.functions and base.called_functions().keys() - changed.called_functions()
        functions = {key: f for key, f in base.functions.items() if key not in spent}
        imported = {domain: v for f in base.functions.values() for domain, v in f.opsets.items()}
        opsets = dict(base.opsets)
        had = {node.domain for node in base.graph.walk()}
        for domain in sorted({node.domain for node in graph.walk()} - had):
            opsets.setdefault(domain, imported.get(domain, 1))
        changed = replace(changed, functions=functions)
        # Some runtimes refuse a domain that they do not know, even if no node is of it.
        used = {"", *(node.domain for node in changed.nodes()), *(key[0] for key in functions)}
        return replace(
            changed, opsets={d: v for d, v in opsets.items() if d in used or d not in had}
        )


def _broken_names(graph: Graph) -> frozenset[str]:
    """The names that a graph defines twice, or through a cycle."""
    written = (name for node in graph.nodes for name in node.outputs if name)
    defaults = (info.name for info in graph.required_inputs)
    counts = Counter((*written, *defaults, *(weight.name for weight in graph.initializers)))
    broken = {name for name, count in counts.items() if count > 1}
    if not graph.is_sorted:
        broken.update(name for _, names in graph.early_reads(graph.order) for name in names)
    return frozenset(broken)
