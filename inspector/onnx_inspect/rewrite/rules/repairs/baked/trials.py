"""Walks over a model with chosen sizes for its symbolic dimensions."""

import itertools
import math
from collections.abc import Iterator, Mapping

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.sizes import solve
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.rules.repairs.baked.candidates import Candidate
from onnx_inspect.rewrite.rules.repairs.baked.flat_graph import FlatGraph, FlatNode
from onnx_inspect.rewrite.rules.repairs.baked.hypotheses import Given, Hypothesis, Walk
from onnx_inspect.rewrite.rules.repairs.baked.search import TieSearch
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import SizePair, fixed
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair

# Large enough for most windows, and short of the 512 at which models often cut a sequence.
_SMALLEST = (200, 400)


class Trial:
    """Each dimension is a multiple of `scale`, but for those that have a `known` size."""

    def __init__(self, revision: Revision, scale: int, known: Mapping[str, int]) -> None:
        dimensions = Dimensions(revision)
        self.search, self.scale = _search_of(revision), scale
        free = [symbol for symbol in dimensions.symbols if symbol not in dimensions.ties]
        runs = []
        for least in _SMALLEST:
            sizes = zip(free, (scale * prime for prime in _primes(least)), strict=False)
            runs.append(solve(dimensions, {name: known.get(name, size) for name, size in sizes}))
        self.symbols = {name: SizePair(runs[0][name], runs[1][name]) for name in dimensions.symbols}
        self.names = {size: symbol for symbol, size in reversed(self.symbols.items())}
        self.inputs = {}
        for name, axes in dimensions.axes.items():
            kind = dimensions.inputs[name].type
            if kind.dtype is not None and kind.shape is not None and not kind.containers:
                shape = (self.symbols[a] if isinstance(a, str) else fixed(a) for a in axes)
                self.inputs[revision.graph, name] = TensorPair(kind.dtype, tuple(shape))
        self._best: dict[Given, Hypothesis] = {}

    def best(self, given: Given) -> Hypothesis:
        if given not in self._best:
            self._best[given] = self.search.best(self.inputs, self.symbols, given)
        return self._best[given]

    def walk(self, ties: Mapping[FlatNode, Candidate], given: Given) -> Walk:
        return self.search.walk(self.inputs, self.symbols, given, ties)


@cached_while_alive
def trial_of(revision: Revision, scale: int, *known: tuple[str, int]) -> Trial:
    return Trial(revision, scale, dict(known))


@cached_while_alive
def _search_of(revision: Revision) -> TieSearch:
    return TieSearch(FlatGraph(revision))


def _primes(least: int) -> Iterator[int]:
    numbers = itertools.count(least)
    return (n for n in numbers if all(n % d for d in range(2, math.isqrt(n) + 1)))
