"""Sizes as they come out in two runs, in which each symbolic dimension is another prime."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class SizePair(NamedTuple):
    first: int
    second: int

    @property
    def is_fixed(self) -> bool:
        return self.first == self.second

    def over(self, other: "SizePair") -> "SizePair | None":
        """The quotient, if it is whole."""
        if 0 in other or self.first % other.first or self.second % other.second:
            return None
        return SizePair(self.first // other.first, self.second // other.second)


ShapePair = tuple[SizePair, ...]
# A product of sizes that vary and are no products themselves, with the value it had when traced.
Equation = tuple[tuple[SizePair, ...], int]


class Product(NamedTuple):
    """As "2 * batch * seq". The factors are sorted."""

    coefficient: int
    factors: tuple[SizePair, ...] = ()

    @property
    def size(self) -> SizePair:
        return product([fixed(self.coefficient), *self.factors])


def fixed(size: int) -> SizePair:
    return SizePair(size, size)


def product(sizes: Iterable[SizePair]) -> SizePair:
    return SizePair(*map(math.prod, zip(fixed(1), *sizes, strict=True)))


def factored(size: SizePair, factors: Iterable[SizePair]) -> Product | None:
    found = []
    for factor in factors:
        while not size.is_fixed and (rest := size.over(factor)):
            size = rest
            found.append(factor)
    return Product(size.first, tuple(sorted(found))) if size.is_fixed else None


def solved(equations: Iterable[Equation]) -> Mapping[SizePair, int] | None:
    """The traced values that follow from some equations, or None if they contradict each other."""
    values: dict[SizePair, int] = {}
    while True:
        rests: dict[tuple[SizePair, ...], int] = {}
        for factors, total in equations:
            rest, left = divmod(total, math.prod(values.get(factor, 1) for factor in factors))
            unknown = tuple(factor for factor in factors if factor not in values)
            if left or (not unknown and rest != 1) or rests.setdefault(unknown, rest) != rest:
                return None
        news = {unknown[0]: rest for unknown, rest in rests.items() if len(unknown) == 1}
        if not news:
            return values
        values |= news
