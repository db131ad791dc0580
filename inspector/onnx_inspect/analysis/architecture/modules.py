"""A graph as a tree of modules, with blocks that are alike taken together."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from onnx_inspect.analysis.architecture.gist import TELLING
from onnx_inspect.analysis.architecture.parameters import Parameters
from onnx_inspect.analysis.architecture.repeats import repeats_in
from onnx_inspect.model.graph import Node
from onnx_inspect.model.module_paths import module_paths
from onnx_inspect.ops.traits import PRODUCTS, QUANTIZERS, family_of

LARGE = 60  # Nodes. Fewer are easier to read one by one.
_CROWDED = 6  # Parts of one module.
_LOOSE = 4  # Nodes in a row between modules.
_LONG = 8  # Nodes in a row that only prepare something, such as a mask.
_DEEPEST = 24
_NUMBERED = re.compile(r"(.*\D|)(\d{1,9})", re.DOTALL | re.ASCII)


@dataclass(frozen=True, eq=False)
class Module:
    """Its parts are in running order. Without a `path`, the file has no name for it.

    With `repeats`, its parts are that many blocks. They have the same operators and, if it
    `is_uniform`, the same attributes and shapes of weights. One that `differs` is unlike most
    of its siblings.
    """

    title: str
    parts: tuple["Module | Node", ...]
    path: str = ""
    repeats: int = 0
    is_uniform: bool = True
    differs: bool = False

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        found: list[Node] = []
        for part in self.parts:
            found += part.nodes if isinstance(part, Module) else (part,)
        return tuple(found)

    @cached_property
    def has_repeats(self) -> bool:
        return any(isinstance(p, Module) and (p.repeats or p.has_repeats) for p in self.parts)

    @cached_property
    def blocks(self) -> int:
        """How many repeated blocks it holds, with their unlike siblings.

        Lists that stand side by side, such as of attentions and of norms, make up the same blocks.
        """
        inner = [part for part in self.parts if isinstance(part, Module)]
        if self.repeats or not any(module.repeats for module in inner):
            return self.repeats or sum(module.blocks for module in inner)
        lists: Counter[object] = Counter()
        for module in inner:
            first = module.parts[0] if module.repeats else module
            if match := isinstance(first, Module) and _NUMBERED.fullmatch(first.path):
                lists[match[1]] += module.repeats or 1
            else:
                lists[module] = module.repeats
        return max(lists.values())


Part = Module | Node
_Placed = tuple[Node, tuple[str, ...]]


def nodes_of(part: Part) -> tuple[Node, ...]:
    return part.nodes if isinstance(part, Module) else (part,)


def module_tree(nodes: Sequence[Node], parameters: Parameters) -> Module:
    """Of these nodes of a graph, which are in running order."""
    return _Builder(nodes, parameters).root()


class _Builder:
    def __init__(self, nodes: Sequence[Node], parameters: Parameters) -> None:
        self._nodes, self._parameters = nodes, parameters
        self._is_large = len(nodes) > LARGE

    def root(self) -> Module:
        paths = list(map(module_paths, self._nodes))
        if not any(paths):
            return Module("", tuple(self._by_structure(self._nodes, is_top=True)))
        _move_quantizers(self._nodes, paths)
        root = self._module("", list(_placed(self._nodes, paths)), 0)
        return root if root.path or not root.repeats else Module("", (root,))

    @cached_property
    def _position(self) -> dict[Node, int]:
        return {node: i for i, node in enumerate(self._nodes)}

    def _module(self, path: str, placed: list[_Placed], depth: int) -> Module:
        inner: defaultdict[str, list[_Placed]] = defaultdict(list)
        parts: list[Part] = []
        for each in placed:
            node, paths = each
            if depth < len(paths) and depth < _DEEPEST:
                inner[paths[depth]].append(each)
            else:
                parts.append(node)
        if not inner and len(parts) <= LARGE:  # As most modules are.
            return Module(path, tuple(parts), path)
        for first, *others in _siblings(inner):
            if shared := self._shared(inner[first], (inner[other] for other in others)):
                parts += shared
                inner[first] = [each for each in inner[first] if each[0] not in shared]
        for inner_path, members in inner.items():
            if len(members) < (_LOOSE if self._is_large else 2):  # Not worth a row of its own.
                parts += [node for node, _ in members]
            else:
                parts.append(self._module(inner_path, members, depth + 1))
        parts.sort(key=self._middle)
        parts = self._by_structure(self._by_number(parts), is_top=not depth)
        # A wrapper adds nothing, but a numbered block must stay to be found among its siblings.
        if len(parts) == 1 and isinstance(parts[0], Module) and not _NUMBERED.fullmatch(path):
            return parts[0]
        return Module(path, tuple(parts), path)

    def _shared(self, first: list[_Placed], others: Iterable[list[_Placed]]) -> set[Node]:
        """What every block needs, such as a mask, an exporter computes once, in the first."""
        nodes = [node for node, _ in first]
        own: set[str] = set()  # The values that come from the block's parameters.
        for node in nodes:
            if self._parameters.of(node) or not own.isdisjoint(node.reads):
                own.update(node.outputs)
        wanted = {name for node in nodes for name in node.outputs if name} - own
        for block in itertools.chain([first], others):
            if not (wanted := {n for node, _ in block for n in node.reads if n in wanted}):
                return set()
        shared = set()
        for node in reversed(nodes):
            if not wanted.isdisjoint(node.outputs):
                shared.add(node)
                wanted.update(filter(None, node.reads))
        return shared

    def _middle(self, part: Part) -> int:
        """Exporters move single nodes of a module far from the others."""
        nodes = nodes_of(part)
        return self._position[nodes[len(nodes) // 2]]

    def _by_number(self, parts: list[Part]) -> list[Part]:
        """Take layer.0, layer.1 and so on together, in the place of the first."""
        siblings: defaultdict[str, list[Module]] = defaultdict(list)
        for part in parts:
            if isinstance(part, Module) and (match := _NUMBERED.fullmatch(part.path)):
                siblings[match[1]].append(part)
        changed: dict[Part, Module | None] = {}
        named = {part.path: part for part in parts if isinstance(part, Module) and part.path}
        for stem, blocks in siblings.items():
            if stem.endswith("_") and (first := named.get(stem[:-1])):  # Keras leaves out "_0".
                blocks = blocks if _NUMBERED.fullmatch(first.path) else [first, *blocks]
            for run, differs in self._alike(blocks) if len(blocks) > 1 else ():
                changed |= dict.fromkeys(run)
                changed[run[0]] = _together(stem + _numbers(run, stem), run, differs)
        return [kept for part in parts if (kept := changed.get(part, part))]

    def _by_structure(self, parts: Sequence[Part], *, is_top: bool) -> list[Part]:
        """Find repeats among the loose nodes and, where they crowd out the modules, bundle them."""
        if not self._is_large or len(parts) <= _CROWDED:
            return list(parts)
        found: list[Part] = []
        for nodes, modules in _runs(parts):
            found += self._with_repeats(nodes) if len(nodes) > LARGE else nodes or modules
        inner = [part for part in found if isinstance(part, Module)]
        is_outline = any(is_top or module.repeats or module.has_repeats for module in inner)
        if not inner or len(found) <= _CROWDED:
            return found
        stays, least = (self._parameters.is_heavy, _LOOSE) if is_outline else (self._tells, _LONG)
        bundled: list[Part] = []
        for nodes, modules in _runs(found):
            bundled += modules
            for is_kept, group in itertools.groupby(nodes, stays):
                run = list(group)
                bundled += run if is_kept or len(run) < least else [_bundle(run)]
        return bundled

    def _tells(self, node: Node) -> bool:
        return family_of(node.op) in TELLING or bool(self._parameters.of(node))

    def _with_repeats(self, nodes: list[Node]) -> Iterator[Part]:
        done = 0
        for starts in repeats_in(nodes):
            yield from nodes[done : starts.start]
            title = next(f"{n.op} block" for n in nodes[starts.start :] if n.op in PRODUCTS)
            blocks = [Module(title, tuple(nodes[i : i + starts.step])) for i in starts]
            runs = self._alike(blocks)
            odd = sum(len(run) for run, differs in runs if differs)
            if len(runs) == 1 or 0 < odd <= len(blocks) / 4:
                yield from (_together(title, run, differs) for run, differs in runs)
            else:
                yield replace(_together(title, blocks, False), is_uniform=False)
            done = starts.stop
        yield from nodes[done:]

    def _alike(self, blocks: list[Module]) -> list[tuple[list[Module], bool]]:
        """The runs of equal blocks, and whether each differs from what most blocks are."""
        kinds = {b: frozenset(Counter(map(self._kinds.get, b.nodes)).items()) for b in blocks}
        ((usual, count),) = Counter(kinds.values()).most_common(1)
        has_usual = count > len(blocks) / 2
        runs = itertools.groupby(blocks, kinds.__getitem__)
        return [(list(run), has_usual and kind != usual) for kind, run in runs]

    @cached_property
    def _kinds(self) -> dict[Node, int]:
        """Nodes that are alike have the same number."""
        numbers: dict[Hashable, int] = {}
        return {n: numbers.setdefault(self._signature(n), len(numbers)) for n in self._nodes}

    def _signature(self, node: Node) -> Hashable:
        weights, attributes = self._parameters.of(node), node.proto.attribute
        if not weights and not attributes:
            return node.op
        shapes = frozenset([(weight.type_code, weight.shape) for weight in weights])
        if node.subgraphs:  # The names in them differ from block to block.
            return node.op, shapes, tuple(n.op for g in node.subgraphs.values() for n in g.walk())
        return node.op, shapes, frozenset([each.SerializeToString() for each in attributes])


def _siblings(paths: Iterable[str]) -> list[list[str]]:
    """The groups of paths that differ only in their last number."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        if match := _NUMBERED.fullmatch(path):
            groups[match[1]].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _move_quantizers(nodes: Sequence[Node], paths: list[tuple[str, ...]]) -> None:
    """A quantizer is named after the module that makes its input, but serves the one that reads."""
    waiting: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in node.inputs if waiting else ():
            if name in waiting:
                paths[waiting.pop(name)] = paths[position]
        if node.op in QUANTIZERS and node.outputs:
            waiting[node.outputs[0]] = position


def _placed(nodes: Sequence[Node], paths: list[tuple[str, ...]]) -> Iterator[_Placed]:
    """A node that a later tool has added belongs to the modules that lie on both sides of it."""
    before: tuple[str, ...] = ()
    waiting: list[Node] = []
    for node, own in zip(nodes, paths, strict=True):
        if not own and not node.name.startswith("/"):
            waiting.append(node)
            continue
        if waiting:
            shared = tuple(a for a, b in zip(before, own, strict=False) if a == b)
            yield from ((added, shared) for added in waiting)
        yield node, own
        before, waiting = own, []
    yield from ((added, ()) for added in waiting)


def _runs(parts: Iterable[Part]) -> Iterator[tuple[list[Node], list[Module]]]:
    """Each run has only nodes, or only modules."""
    for _, group in itertools.groupby(parts, type):
        run = list(group)
        yield [p for p in run if isinstance(p, Node)], [p for p in run if isinstance(p, Module)]


def _bundle(nodes: Sequence[Node]) -> Module:
    title = f"{nodes[0].op} … {nodes[-1].op}" if len(nodes) > 1 else nodes[0].op
    return Module(title, tuple(nodes))


def _together(title: str, blocks: list[Module], differs: bool) -> Module:
    if len(blocks) == 1:
        return replace(blocks[0], differs=differs)
    return Module(title, tuple(blocks), repeats=len(blocks), differs=differs)


def _numbers(blocks: list[Module], stem: str) -> str:
    """As in "0–5" or "3,5,7"."""
    numbers = sorted(int(block.path[len(stem) :] or 0) for block in blocks)
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]}–{numbers[-1]}"
    return ",".join(map(str, numbers if len(numbers) < 5 else [*numbers[:2], "…", numbers[-1]]))
