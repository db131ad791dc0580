"""Sizes as multiples of the inputs' dimensions, and the arithmetic that models do on them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Extent:
    """`factor` times the product of `symbols`, give or take what windows and pads change."""

    factor: Fraction
    symbols: tuple[str, ...]


Length = Extent | int | None  # None where it is not known.
Lengths = tuple[Length, ...]


def length_of(axis: int | str) -> Length:
    return Extent(Fraction(1), (axis,)) if isinstance(axis, str) else axis


def product(lengths: Iterable[Length]) -> Length:
    factor, symbols = Fraction(1), list[str]()
    for length in lengths:
        if length is None:
            return None
        factor *= length.factor if isinstance(length, Extent) else length
        symbols += length.symbols if isinstance(length, Extent) else ()
    return _length(factor, symbols)


def quotient(whole: Length, part: Length) -> Length:
    if whole is None or not part:
        return None
    above, below = (
        Extent(Fraction(length), ()) if isinstance(length, int) else length
        for length in (whole, part)
    )
    symbols = Counter(above.symbols)
    symbols.subtract(below.symbols)
    if min(symbols.values(), default=0) < 0:
        return None
    return _length(above.factor / below.factor, list(symbols.elements()))


def total(lengths: Sequence[Length]) -> Length:
    """Known only for numbers, or for multiples of the same symbols."""
    if len(numbers := [length for length in lengths if isinstance(length, int)]) == len(lengths):
        return sum(numbers)
    extents = [length for length in lengths if isinstance(length, Extent)]
    if len(extents) < len(lengths) or len({extent.symbols for extent in extents}) > 1:
        return None
    return Extent(sum((extent.factor for extent in extents), Fraction()), extents[0].symbols)


def _length(factor: Fraction, symbols: Sequence[str]) -> Length:
    if symbols and factor:
        return Extent(factor, tuple(sorted(symbols))) if factor > 0 else None
    return int(factor)
