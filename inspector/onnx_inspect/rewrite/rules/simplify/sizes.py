"""Computing a vector of sizes in fewer steps than an exporter does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.rules.builders import ints
from onnx_inspect.rewrite.rules.simplify.common import simplifies
from onnx_inspect.shapes.elements import SIZE_OPS
from onnx_inspect.shapes.facts import numbers
from onnx_inspect.shapes.size import Size

# How many values are searched for the sizes, which bounds the work at each node.
_MOST_SOURCES = 32
_SLICING_SHAPE = 15  # The opset from which Shape has `start` and `end`.


@dataclass(frozen=True)
class _Source:
    """Sizes at hand: the elements of a vector, or the axes of a tensor."""

    name: str
    sizes: tuple[Size, ...]
    is_vector: bool

    def run(self, wanted: Sequence[Size]) -> range:
        """The places of as many of the first wanted sizes as it has in a row."""
        first = self.sizes.index(wanted[0]) if wanted[0] in self.sizes else len(self.sizes)
        pairs = zip(self.sizes[first:], wanted, strict=False)
        return range(first, first + len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))))

    def is_free(self, run: range) -> bool:
        return self.is_vector and len(run) == len(self.sizes)

    def take(self, run: range, at: Context) -> str:
        if not self.is_vector:
            return at.op("Shape", self.name, start=run.start, end=run.stop)
        return self.name if self.is_free(run) else at.op("Gather", self.name, ints(run))


@simplifies(
    "shorten-sizes",
    *SIZE_OPS,
    summary="Rebuild a computed shape from the tensors whose sizes it holds, in fewer nodes.",
)
def shorten_sizes(node: Node, at: Context) -> Patch | None:
    """Concat(Shape(x)[0:1], Shape(x)[1:2], [4])  ->  Concat(Shape<end=2>(x), [4])"""
    wanted = _vector(node.outputs[0], at)
    if not wanted or len(node.outputs) > 1:
        return None
    if not any(at.uses(name) == 1 and at.producer(name, *SIZE_OPS) for name in node.inputs if name):
        return None
    sources = list(_sources(node, at))
    parts: list[Operand] = []
    while wanted:
        if known := numbers(list(takewhile(lambda size: isinstance(size, int), wanted))):
            parts.append(ints(known))
            wanted = wanted[len(known) :]
            continue
        offers = [(source, run) for source in sources if (run := source.run(wanted))]
        if not offers:
            return None
        source, run = max(offers, key=lambda offer: _merit(*offer))
        parts.append(source.take(run, at))
        wanted = wanted[len(run) :]
    patch = at.replace(node, parts[0] if len(parts) == 1 else at.op("Concat", *parts, axis=0))
    saved = sum(old.op != "Constant" for old in patch.removed) - len(patch.added)
    return patch if saved > 0 else None


def _merit(source: _Source, run: range) -> tuple[int, bool, bool]:
    """The most sizes for the fewest nodes."""
    dynamic = sum(not isinstance(source.sizes[place], int) for place in run)
    return dynamic, source.is_free(run), not source.is_vector


def _vector(name: str, at: Context) -> tuple[Size, ...] | None:
    facts = at.facts(name)
    return facts.elements if facts.rank == 1 and facts.dtype == np.int64 else None


def _sources(node: Node, at: Context) -> Iterator[_Source]:
    """Upstream of a node. The farthest come first, as using them frees the most."""
    names = list(filter(None, node.inputs))
    measured = []
    for name in names:
        if len(names) < _MOST_SOURCES and (producer := at.producer(name, *SIZE_OPS)):
            if producer.op == "Shape":
                measured.append(producer.inputs[0])
            elif at.facts(name).elements:
                names += [n for n in producer.inputs if n and n not in names and not at.weight(n)]
    for name in reversed(names):
        if sizes := _vector(name, at):
            yield _Source(name, sizes, is_vector=True)
    for name in measured if at.opset >= _SLICING_SHAPE else ():
        yield _Source(name, at.facts(name).shape or (), is_vector=False)
