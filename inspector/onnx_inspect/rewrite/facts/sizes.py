"""Integers that are not known before a run, and as much algebra as tells when two are equal."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest

# No axis is taken to be longer, so a Slice that ends here ends with its axis.
LONGEST = 2**31 - 1
# A formula with more terms or factors than this becomes an unknown of its own.
_MOST_PARTS = 8


@dataclass(frozen=True, eq=False)
class _Unknown:
    signed: bool


@dataclass(frozen=True)
class _Broadcast:
    """The one of some sizes that is not 1."""

    sizes: frozenset["Size"]
    signed = False


_Factors = frozenset[tuple[_Unknown | _Broadcast, int]]  # Each with its power.
_CONSTANT: _Factors = frozenset()


@dataclass(frozen=True)
class Formula:
    """A polynomial in unknowns. Equal formulas are equal in every run; others may be."""

    terms: frozenset[tuple[_Factors, int]]

    def __add__(self, other: "Size") -> "Size":
        total = Counter(_terms(self))
        total.update(_terms(other))
        return _size(total)

    def __mul__(self, other: "Size") -> "Size":
        total: Counter[_Factors] = Counter()
        for left, a in self.terms:
            for right, b in _terms(other).items():
                total[frozenset((Counter(dict(left)) + Counter(dict(right))).items())] += a * b
        return _size(total)

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


Size = int | Formula
Shape = tuple[Size, ...]


def unknown(*, signed: bool = False) -> Formula:
    return _formula(_Unknown(signed))


def is_natural(size: Size) -> bool:
    """Whether it is never negative."""
    terms = _terms(size).items()
    return all(count >= 0 and not any(f.signed for f, _ in factors) for factors, count in terms)


def is_plain(size: Size) -> bool:
    """Whether it is the length of one axis, and so fits in 32 bits."""
    return (factor := _sole_factor(size)) is not None and not factor.signed


def quotient(dividend: Size, divisor: Size) -> Size | None:
    """The result of a division that leaves no remainder, whatever the unknowns."""
    if divisor == 0 or len(_terms(divisor)) > 1:
        return None
    ((below, count),) = _terms(divisor).items()
    result = {}
    for factors, coefficient in _terms(dividend).items():
        above, powers = Counter(dict(factors)), Counter(dict(below))
        if coefficient and (coefficient % count or not above >= powers):
            return None
        result[frozenset((above - powers).items())] = coefficient // count
    return _size(result)


def broadcast(*shapes: Shape) -> Shape:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(_broadcast, columns))[::-1]


def _broadcast(column: Iterable[Size]) -> Size:
    sizes: set[Size] = set()
    for size in column:
        factor = _sole_factor(size)
        sizes |= factor.sizes if isinstance(factor, _Broadcast) else {size} - {1}
    if len(sizes) <= 1:
        return next(iter(sizes), 1)
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == 1:
        return numbers[0]
    if numbers or len(sizes) > _MOST_PARTS:
        return unknown()
    return _formula(_Broadcast(frozenset(sizes)))


def _sole_factor(size: Size) -> _Unknown | _Broadcast | None:
    match [(*factors, count) for factors, count in _terms(size).items()]:
        case [((_Unknown() | _Broadcast() as factor, 1), 1)]:
            return factor
    return None


def _formula(factor: _Unknown | _Broadcast) -> Formula:
    return Formula(frozenset({(frozenset({(factor, 1)}), 1)}))


def _terms(size: Size) -> dict[_Factors, int]:
    return dict(size.terms) if isinstance(size, Formula) else {_CONSTANT: size}


def _size(terms: Mapping[_Factors, int]) -> Size:
    kept = {factors: count for factors, count in terms.items() if count}
    if kept.keys() <= {_CONSTANT}:
        return kept.get(_CONSTANT, 0)
    degree = max(sum(power for _, power in factors) for factors in kept)
    if max(len(kept), degree) > _MOST_PARTS or max(map(abs, kept.values())) > LONGEST:
        return unknown(signed=True)
    return Formula(frozenset(kept.items()))
