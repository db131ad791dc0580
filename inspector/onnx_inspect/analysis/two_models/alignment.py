"""Which node of one graph is which of another. Structure counts first, and names second."""

from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice

from onnx_inspect.analysis.two_models.graph_view import GraphView, attributes_of
from onnx_inspect.model.graph import Node
from onnx_inspect.progress import tick

# Smaller constants are shapes and epsilons, which tell no node from another.
_FEWEST_IN_WEIGHT = 16
# How many nodes to look through for the way past removed ones.
_LOOKAHEAD = 12


class Alignment:
    """`partners` and `twins` lead from the second graph's nodes and values to the first's."""

    def __init__(self, first: GraphView, second: GraphView, inputs: Mapping[str, str]) -> None:
        self.first, self.second = first, second
        self.partners: dict[Node, Node] = {}
        self.twins: ChainMap[str, str] = ChainMap({}, inputs)  # type: ignore[arg-type]
        self.paired: set[Node] = set()  # Of the first graph.
        self._first_weights = Counter(_weights_key(first, node) for node in first.nodes)
        self._second_weights = Counter(_weights_key(second, node) for node in second.nodes)
        self._second_names = {(node.op, node.name) for node in second.nodes if node.name}
        self._forward()
        self._backward()
        self._across_operators()

    def _forward(self) -> None:
        waiting = _Waiting(self.paired)
        for node in self.first.nodes:
            waiting.add(node, self._keys(self.first, node, loose=not self._is_awaited(node)))
        nearest: dict[str, str] = {}  # For a value without a twin, that of what it came from.
        for done, node in enumerate(self.second.nodes):
            tick("Aligning nodes", done, len(self.second.nodes))
            known = (self.twins.get(name) or nearest.get(name) for name in self.second.data(node))
            origins = list(filter(None, known))
            partner = waiting.take(self._keys(self.second, node)) or self._past_gap(node, origins)
            if partner:
                self._pair(node, partner)
                continue
            for name in node.outputs:
                namesake = self.first.graph.producers.get(name)
                if namesake and namesake not in self.paired:
                    self.twins[name] = name
                elif origins:
                    nearest[name] = origins[0]

    def _keys(self, view: GraphView, node: Node, loose: bool = True) -> Iterator[Hashable]:
        """What a node is recognized by, from the surest to the least sure."""
        operator, attributes = (node.domain, node.op), tuple(attributes_of(node).items())
        tokens = self._tokens(view, node)
        data = tuple(token for token in tokens if not isinstance(token, bytes))
        labels = [label for label in (node.name, node.outputs) if label]
        for label in (*labels, None):
            yield "same", operator, attributes, tokens, label
        weights = _weights_key(view, node)
        is_unique = self._first_weights[weights] == self._second_weights[weights] == 1
        if is_unique and any(w.stored.size >= _FEWEST_IN_WEIGHT for w in view.weights(node)):
            yield "weights", weights
        for label in labels:
            yield "inputs", operator, data, label
        if loose and data:
            yield "inputs", operator, data
        for label in labels:
            yield "named", operator, label

    def _tokens(self, view: GraphView, node: Node) -> tuple[Hashable, ...]:
        """Its inputs, in terms that both graphs share."""

        def token(name: str) -> Hashable:
            if constant := view.constant(name):
                return constant.stored.digest
            if view is self.first or not name:
                return view.root(name)
            twin = self.twins.get(view.root(name))
            return self.first.root(twin) if twin else (name,)

        return tuple(map(token, node.inputs))

    def _is_awaited(self, node: Node) -> bool:
        """Whether the second graph has its very weights, so that it need not take a guess."""
        key = _weights_key(self.first, node)
        return bool(key[1]) and self._second_weights[key] >= self._first_weights[key]

    def _past_gap(self, node: Node, origins: list[str]) -> Node | None:
        """The same operator shortly after, where nodes between were added, removed or fused."""
        consumers = self.first.graph.consumers
        names, budget = deque(origins), _LOOKAHEAD
        while names and budget > 0:
            for reader in islice(consumers.get(names.popleft(), ()), _LOOKAHEAD):
                budget -= 1
                if reader in self.paired:
                    continue
                is_named_later = (reader.op, reader.name) in self._second_names
                if reader.op == node.op and not is_named_later and not self._is_awaited(reader):
                    return reader
                names.extend(reader.outputs)
        return None

    def _backward(self) -> None:
        """What feeds partners in the same place, and has the same operator, is a partner too."""
        for node in reversed(self.second.nodes):
            if partner := self.partners.get(node):
                for ours, theirs in zip(node.inputs, partner.inputs, strict=False):
                    feeder = self.second.graph.producers.get(self.second.root(ours))
                    other = self.first.graph.producers.get(self.first.root(theirs))
                    if not feeder or not other or feeder in self.partners or other in self.paired:
                        continue
                    if feeder.op == other.op != "Constant":
                        self._pair(feeder, other)

    def _across_operators(self) -> None:
        waiting = _Waiting(self.paired)
        for node in self.first.nodes:
            if node not in self.paired:
                waiting.add(node, [self._tokens(self.first, node)])
        for node in self.second.nodes:
            if node not in self.partners and (
                partner := waiting.take([self._tokens(self.second, node)])
            ):
                self._pair(node, partner)

    def _pair(self, node: Node, partner: Node) -> None:
        self.partners[node] = partner
        self.paired.add(partner)
        outputs = zip(node.outputs, partner.outputs, strict=False)
        self.twins.update({ours: theirs for ours, theirs in outputs if ours and theirs})


class _Waiting:
    """Nodes without a partner, in running order under each of their keys."""

    def __init__(self, paired: set[Node]) -> None:
        self._paired = paired
        self._queues: defaultdict[Hashable, list[Node]] = defaultdict(list)
        self._passed: Counter[Hashable] = Counter()

    def add(self, node: Node, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._queues[key].append(node)

    def take(self, keys: Iterable[Hashable]) -> Node | None:
        for key in keys:
            queue = self._queues.get(key, [])
            while self._passed[key] < len(queue):
                node = queue[self._passed[key]]
                self._passed[key] += 1
                if node not in self._paired:
                    return node
        return None


def _weights_key(view: GraphView, node: Node) -> tuple[str, tuple[bytes, ...]]:
    return node.op, tuple(weight.stored.digest for weight in view.weights(node))
