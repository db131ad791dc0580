"""What the fixed numbers among a node's operands may have stood for when the model was traced."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import slot_of
from onnx_inspect.rewrite.rules.repairs.baked.patterns import Pattern
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import (
    Equation,
    Product,
    ShapePair,
    SizePair,
    factored,
    fixed,
)
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs
from onnx_inspect.shapes.size import OPEN_END

_SCRAMBLING = 3
_MOST_CANDIDATES = 4096
_REST = fixed(-1)
Pairs = frozenset[tuple[SizePair, SizePair]]
# The sizes that vary, as far as a node can see them, each with its traced value if that is known.
Factors = tuple[tuple[SizePair, int | None], ...]


@dataclass(frozen=True)
class Candidate:
    """Other sizes for some entries of one input or, given its `pattern`, for some of its axes.

    Of the candidates that suit the whole model, the least `penalty` wins. A Reshape `joins`
    and `parts` pairs of factors, of which the first is the outer one. A `twin` resizes another
    input along with this one.
    """

    input: int = 0
    ties: tuple[tuple[int, Product], ...] = ()
    equations: frozenset[Equation] = frozenset()
    penalty: int = 0
    pattern: Pattern | None = None
    joins: Pairs = frozenset()
    parts: Pairs = frozenset()
    twin: "Candidate | None" = None

    @property
    def members(self) -> list["Candidate"]:
        """One for each input that it changes."""
        return [self, self.twin] if self.twin else [self]

    def is_like(self, other: "Candidate") -> bool:
        return (self.ties, self.twin) == (other.ties, other.twin)

    def penalty_after(self, joined: Pairs) -> int:
        """Factors that an earlier Reshape joined come apart in the same order."""
        return self.penalty + _SCRAMBLING * len(self.parts & _turned(joined))

    def joined_after(self, joined: Pairs) -> Pairs:
        return joined - _turned(self.joins) | self.joins

    def applied(self, operands: TensorPairs) -> TensorPairs:
        if self.twin:
            operands = self.twin.applied(operands)
        if not self.ties or not (operand := operands[self.input]):
            return operands
        is_entry = self.pattern is None
        sizes = list(operand.entries or () if is_entry else operand.shape)
        for position, tie in self.ties:
            sizes[position] = tie.size
        changed = operand.holding(sizes) if is_entry else TensorPair(operand.dtype, tuple(sizes))
        return (*operands[: self.input], changed, *operands[self.input + 1 :])


LITERAL = Candidate()


def candidates(node: Node, operands: TensorPairs, factors: Factors) -> Sequence[Candidate]:
    """The literal one first."""
    position = slot_of(node.op, "shape", "end")
    if position is None or position >= len(operands) or node.domain:
        return [LITERAL]
    operand = operands[position]
    if not operand or not (entries := operand.entries) or not operands[0]:
        return [LITERAL]
    if node.op == "Reshape":
        return _of_target(operands[0].shape, entries, factors)
    numbers = {i: e.first for i, e in enumerate(entries) if e.is_fixed and 0 < e.first < OPEN_END}
    if node.op == "Slice":
        if not all(size.is_fixed for size in operands[0].entries or ()):
            return [LITERAL]  # It takes a part of a shape.
        starts = operands[1].entries if operands[1] else None
        for inner in (i for i, start in enumerate(starts or ()) if start.first > 1):
            numbers.pop(inner, None)  # It takes a part of a weight or of the channels.
    # PyTorch writes repeat() as an Expand by ones and a Tile, and the Tile has the sizes.
    is_idle = node.op == "Expand" and set(entries) == {fixed(1)}
    tied = _of_numbers(position, numbers, factors)
    return [LITERAL, *(replace(tie, penalty=tie.penalty + is_idle) for tie in tied)]


def resizings(
    input: int, shape: Sequence[int], pattern: Pattern, factors: Factors
) -> Iterator[Candidate]:
    """A regular tensor may have been built for traced sizes, and then stored."""
    axes = pattern.repeated if pattern.kind == "repeat" else range(len(shape))
    for candidate in _of_numbers(input, {axis: shape[axis] for axis in axes}, factors):
        ties = dict(candidate.ties)
        is_square = len({shape[axis] for axis in pattern.varied}) == 1
        if not is_square or len({ties.get(axis) for axis in pattern.varied}) == 1:
            yield replace(candidate, pattern=pattern)


def twins(resized: Sequence[Candidate]) -> Iterator[Candidate]:
    """Positions as a row and as a column, from which a mask or distances are computed."""
    counts = [each for each in resized if each.pattern and each.pattern.kind == "count"]
    for one, other in itertools.combinations(counts, 2):
        is_single = len(one.ties) == len(other.ties) == 1
        if is_single and one.input != other.input and one.equations == other.equations:
            yield replace(one, twin=other)


def _of_numbers(input: int, numbers: dict[int, int], factors: Factors) -> Iterator[Candidate]:
    possible = ([f for f, traced in factors if traced in (None, n)] for n in numbers.values())
    choices = itertools.product(*([None, *each] for each in possible))
    for choice in itertools.islice(choices, 1, _MOST_CANDIDATES):
        tied = {
            position: factor for position, factor in zip(numbers, choice, strict=True) if factor
        }
        ties = tuple((position, Product(1, (factor,))) for position, factor in tied.items())
        equations = frozenset(((factor,), numbers[position]) for position, factor in tied.items())
        yield Candidate(input, ties, equations, penalty=len(ties))


@lru_cache(maxsize=1024)
def _of_target(data: ShapePair, target: ShapePair, factors: Factors) -> Sequence[Candidate]:
    """Every way to hand the varying factors of the data to the entries of a Reshape's target."""
    sizes = [data[i] if e == fixed(0) and i < len(data) else e for i, e in enumerate(target)]
    traced = dict(factors)
    axes = [p for size in data if (p := factored(size, traced))]
    entries = [p for size in sizes if (p := factored(size, traced))]
    is_plain = all(p.coefficient > 0 or p == Product(-1) for p in (*axes, *entries))
    if len(axes) < len(data) or len(entries) < len(sizes) or not is_plain:
        return [LITERAL]
    spare = Counter(f for p in axes for f in p.factors) - Counter(
        f for p in entries for f in p.factors
    )
    loose = list(spare.elements())
    takers = [i for i, entry in enumerate(target) if entry != fixed(0)]
    literal, found = LITERAL, []
    for homes in itertools.islice(itertools.product(takers, repeat=len(loose)), _MOST_CANDIDATES):
        gains = {
            i: tuple(sorted(f for f, h in zip(loose, homes, strict=True) if h == i)) for i in homes
        }
        tied = [i for i in sorted(gains) if target[i] != _REST]
        for result in _filled(axes, entries, gains, traced):
            joins, parts = _joined(axes, result), _joined(result, axes)
            candidate = Candidate(1, penalty=_penalty(axes, result), joins=joins, parts=parts)
            equations = ((gains[i], entries[i].coefficient // result[i].coefficient) for i in tied)
            if tied:
                ties = tuple((i, result[i]) for i in tied)
                found.append(replace(candidate, ties=ties, equations=frozenset(equations)))
            else:
                literal = candidate
    return [literal, *found]


def _filled(
    axes: list[Product],
    entries: list[Product],
    gains: dict[int, tuple[SizePair, ...]],
    traced: dict[SizePair, int | None],
) -> Iterator[list[Product]]:
    """The shapes with as many elements as the data, where each gain stood for a whole number."""
    total = math.prod(axis.coefficient for axis in axes)
    options = [
        _rests(entry.coefficient, total, [traced[factor] for factor in gains[i]])
        if i in gains and entry.coefficient > 0
        else [entry.coefficient]
        for i, entry in enumerate(entries)
    ]
    for coefficients in itertools.product(*options):
        rest, left = divmod(total, abs(math.prod(coefficients)))
        if not left and coefficients.count(-1) in ((0, 1) if rest == 1 else (1,)):
            yield [
                Product(rest if c == -1 else c, tuple(sorted(entry.factors + gains.get(i, ()))))
                for i, (c, entry) in enumerate(zip(coefficients, entries, strict=True))
            ]


def _rests(number: int, total: int, gained: list[int | None]) -> list[int]:
    """What may be left of a number once the sizes that it gains are taken out."""
    rests = _divisors(math.gcd(number, total))
    if None in gained:
        return rests
    return [rest for rest in rests if rest * math.prod(filter(None, gained)) == number]


def _divisors(number: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})


def _joined(apart: list[Product], together: list[Product]) -> Pairs:
    """The factors on different axes of one shape that share an axis of the other."""
    if not (shared := [set(axis.factors) for axis in together if len(axis.factors) > 1]):
        return frozenset()
    pairs = (
        (outer, inner)
        for earlier, later in itertools.combinations(apart, 2)
        for outer, inner in itertools.product(earlier.factors, later.factors)
    )
    return frozenset((a, b) for a, b in pairs if a != b and any({a, b} <= s for s in shared))


def _turned(pairs: Pairs) -> Pairs:
    return frozenset((inner, outer) for outer, inner in pairs)


def _penalty(before: list[Product], after: list[Product]) -> int:
    """How much a Reshape merges, and above all whether it moves a factor past another."""
    merges = sum(len(p.factors) - (p.coefficient == 1) for p in after if p.factors)
    pairs = list(zip(sorted(_places(before)), sorted(_places(after)), strict=False))
    moves = sum(bool(math.gcd(old[3], new[3]) % math.lcm(old[2], new[2])) for old, new in pairs)
    swaps = sum(a[1] < b[1] and c[1] > d[1] for (a, c), (b, d) in itertools.permutations(pairs, 2))
    return merges + _SCRAMBLING * (moves + swaps)


def _places(shape: list[Product]) -> Iterator[tuple[SizePair, int, int, int]]:
    """Each factor with its axis, and the product of the fixed sizes up to and through that axis."""
    outer = 1
    for axis, size in enumerate(shape):
        yield from ((factor, axis, outer, outer * size.coefficient) for factor in size.factors)
        outer *= size.coefficient
