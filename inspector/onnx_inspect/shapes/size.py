"""Sizes that are not known before a run, and as much algebra as tells when two are equal."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

# No axis is taken to be longer, so a Slice that ends here ends with its axis.
LONGEST = 2**31 - 1
# Exporters write "to the end" as this, or as the largest int32 or int64.
OPEN_END = 10**9
# A formula with more terms or factors than this, or more terms in all, becomes an unknown.
_MOST_PARTS, _LONGEST_FORMULA = 8, 24
_serials = itertools.count()


@dataclass(frozen=True)
class Symbol:
    """A dimension by its name, or an unknown by its number. Only a signed one can be negative."""

    name: str | int
    signed: bool = False

    def __str__(self) -> str:
        return self.name if isinstance(self.name, str) else "?"


@dataclass(frozen=True)
class Nonlinear:
    """A floor division, a minimum, a maximum or a broadcast, which no polynomial can express."""

    name: str
    operands: "tuple[Size, Size] | frozenset[Size]"
    signed: bool

    def __str__(self) -> str:
        if self.name == "floor":
            return "//".join(map(_bracketed, self.operands))
        texts = sorted(map(str, self.operands), key=lambda text: (text.isdigit(), text))
        return f"{'min' if self.name == 'min' else 'max'}({', '.join(texts)})"


_FUNCTIONS: dict[str, Callable[..., int | Fraction]] = {
    "floor": operator.floordiv,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}
_Factor = Symbol | Nonlinear
_Factors = frozenset[tuple[_Factor, int]]  # Each with its power.
_Number = int | Fraction
_CONSTANT: _Factors = frozenset()


@dataclass(frozen=True)
class Formula:
    """A polynomial. Equal formulas are equal in every run; others may be.

    Its coefficients are fractions only on the way to a `floor`, as where a model divides floats.
    """

    terms: frozenset[tuple[_Factors, _Number]]

    def __add__(self, other: "Size") -> "Size":
        if other == 0:
            return self
        total = _terms(self)
        for factors, count in _terms(other).items():
            total[factors] = total.get(factors, 0) + count
        return _size(total)

    def __mul__(self, other: "Size | Fraction") -> "Size":
        if other == 1:
            return self
        if not isinstance(other, Formula):
            return _size({factors: count * other for factors, count in self.terms})
        total: dict[_Factors, _Number] = {}
        for (left, a), (right, b) in itertools.product(self.terms, other.terms):
            factors = frozenset((Counter(dict(left)) + Counter(dict(right))).items())
            total[factors] = total.get(factors, 0) + a * b
        return _size(total)

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    @cached_property
    def functions(self) -> frozenset[Nonlinear]:
        return frozenset(
            f for factors, _ in self.terms for f, _ in factors if isinstance(f, Nonlinear)
        )

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        own = (f for factors, _ in self.terms for f, _ in factors if isinstance(f, Symbol))
        inner = (symbols_of(size) for f in self.functions for size in f.operands)
        return frozenset(own).union(*inner)

    @cached_property
    def sole_factor(self) -> _Factor | None:
        match [(*factors, count) for factors, count in self.terms]:
            case [((Symbol() | Nonlinear() as factor, 1), 1)]:
                return factor
        return None

    @cached_property
    def length(self) -> int:
        """How many terms it has when written out, the nested ones included."""
        inner = (s for f in self.functions for s in f.operands if isinstance(s, Formula))
        return len(self.terms) + sum(size.length for size in inner)

    def __str__(self) -> str:
        """As in "2*batch*seq + 1"."""
        texts = []
        for factors, count in self.terms:
            is_alone = len(factors) == 1 and count == 1
            words = [str(f) if is_alone else _bracketed(f) for f, n in factors for _ in range(n)]
            number = [str(abs(count))] if abs(count) != 1 or not words else []
            texts.append((not words, count < 0, "*".join([*number, *sorted(words)])))
        signed = (f"{'-' if is_negative else '+'} {text}" for _, is_negative, text in sorted(texts))
        return " ".join(signed).removeprefix("+ ")


Size = int | Formula
Shape = tuple[Size, ...]


def symbol(name: str) -> Formula:
    return _formula(Symbol(name))


def unknown(*, signed: bool = False) -> Formula:
    return _formula(Symbol(next(_serials), signed))


def fraction(number: Fraction) -> Size:
    return _size({_CONSTANT: number})


def symbols_of(size: Size) -> frozenset[Symbol]:
    return size.symbols if isinstance(size, Formula) else frozenset()


def names_of(size: Size) -> list[str] | None:
    """The dimensions that it depends on, or None if it also depends on an unknown."""
    names = [each.name for each in symbols_of(size) if isinstance(each.name, str)]
    return sorted(names) if len(names) == len(symbols_of(size)) else None


def name_of(size: Size) -> str | None:
    """The dimension that it is, if it is just that."""
    factor = _sole_factor(size)
    return factor.name if isinstance(factor, Symbol) and isinstance(factor.name, str) else None


def evaluate(size: Size, sizes: Mapping[Any, int], others: int | None = None) -> int | None:
    """Its value, given sizes by the names of symbols. All the others have the size `others`."""

    def of_factor(factor: _Factor) -> _Number:
        if isinstance(factor, Nonlinear):
            return _FUNCTIONS[factor.name](*map(of_size, factor.operands))
        if factor.name in sizes or others is None or factor.signed:
            return sizes[factor.name]
        return others

    def of_size(size: Size) -> _Number:
        terms = _terms(size).items()
        return sum(count * math.prod(of_factor(f) ** n for f, n in fs) for fs, count in terms)

    try:
        return int(of_size(size))
    except (KeyError, ZeroDivisionError):
        return None


def is_natural(size: Size) -> bool:
    """Whether it is never negative."""
    if isinstance(size, int):
        return size >= 0
    return all(
        count >= 0 and not any(f.signed for f, _ in factors) for factors, count in size.terms
    )


def fits_32_bits(size: Size) -> bool:
    """Whether it is no more than the length of one axis."""
    factor = _sole_factor(size)
    if not isinstance(factor, Nonlinear) or factor.signed or factor.name == "broadcast":
        return factor is not None and not factor.signed
    return factor.name == "min" and any(map(fits_32_bits, factor.operands))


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


def divided(dividend: Size, divisor: Size) -> Size | None:
    """Without rounding, where the divisor is a number or leaves no remainder."""
    terms = _terms(divisor)
    if divisor == 0 or terms.keys() != {_CONSTANT}:
        return quotient(dividend, divisor)
    return _size({f: Fraction(count) / terms[_CONSTANT] for f, count in _terms(dividend).items()})


def floor_divide(dividend: Size, divisor: Size) -> Size:
    """Rounded down. A chain of strides becomes one division, so that equal chains are equal."""
    if divisor == 1:
        return dividend
    if not isinstance(divisor, int) or divisor <= 0:
        if (exact := quotient(dividend, divisor)) is not None:
            return exact
        signed = not (is_natural(dividend) and is_natural(divisor))
        return _applied(Nonlinear("floor", (dividend, divisor), signed))
    terms = {factors: int(count) for factors, count in _terms(dividend).items()}
    carry, constant = divmod(terms.pop(_CONSTANT, 0), divisor)
    whole = carry + _size(
        {f: count // divisor for f, count in terms.items() if not count % divisor}
    )
    if not (rest := {factors: count for factors, count in terms.items() if count % divisor}):
        return whole
    common = math.gcd(divisor, *rest.values())
    divisor //= common
    above = _size({factors: count // common for factors, count in rest.items()})
    match _sole_factor(above):
        case Nonlinear("floor", (inner, int(stride))) if stride > 0:
            return whole + floor_divide(inner + constant // common * stride, stride * divisor)
    above += constant // common
    return whole + _applied(Nonlinear("floor", (above, divisor), not is_natural(above)))


def floor(size: Size, *, upward: bool = False) -> Size:
    """The whole number below a size with fractions in it or, `upward`, the one above."""
    common = math.lcm(*(count.denominator for count in _terms(size).values()))
    return floor_divide(size * common + (common - 1 if upward else 0), common)


def minimum(a: Size, b: Size) -> Size:
    if is_natural(a - b) or is_natural(b - a):
        return b if is_natural(a - b) else a
    return _applied(Nonlinear("min", frozenset((a, b)), not (is_natural(a) and is_natural(b))))


def maximum(a: Size, b: Size) -> Size:
    if is_natural(a - b) or is_natural(b - a):
        return a if is_natural(a - b) else b
    return _applied(Nonlinear("max", frozenset((a, b)), not (is_natural(a) or is_natural(b))))


def broadcast(*shapes: Shape) -> Shape:
    if len(distinct := {shape for shape in shapes if shape}) == 1:
        return distinct.pop()
    return tuple(map(_broadcast, columns(shapes)))


def columns(shapes: Iterable[Shape]) -> list[Shape]:
    """For each axis of their broadcast, the size that each of the shapes has there."""
    return list(itertools.zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]


def period(size: Size) -> int:
    """For a size of one dimension: the multiples of this leave none of its divisions a rest."""
    functions = size.functions if isinstance(size, Formula) else ()
    inner = (period(operand) for function in functions for operand in function.operands)
    slopes = (_slope(_formula(function)) for function in functions)
    # A scale such as 0.709 is meant to leave a rest.
    return math.lcm(*inner, *(s.denominator for s in slopes if abs(s.numerator) <= _MOST_PARTS))


def _slope(size: Size) -> Fraction:
    """How fast it grows with its dimension, or 0 where that is not steady."""
    total = Fraction()
    for factors, count in _terms(size).items():
        match [*factors]:
            case [(Symbol(), 1)]:
                total += count
            case [(Nonlinear("floor", (dividend, int(divisor))), 1)] if divisor:
                total += count * _slope(dividend) / divisor
            case [(Nonlinear("min" | "max", operands), 1)]:
                total += count * max(map(_slope, operands))
    return total


def _broadcast(column: Iterable[Size]) -> Size:
    sizes: set[Size] = set()
    for size in column:
        factor = _sole_factor(size)
        is_broadcast = isinstance(factor, Nonlinear) and factor.name == "broadcast"
        sizes.update(
            factor.operands if isinstance(factor, Nonlinear) and is_broadcast else {size} - {1}
        )
    if len(sizes) <= 1:
        return next(iter(sizes), 1)
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == 1:
        return numbers[0]
    if numbers or len(sizes) > _MOST_PARTS:
        return unknown()
    return _applied(Nonlinear("broadcast", frozenset(sizes), signed=False))


def _applied(function: Nonlinear) -> Formula:
    formula = _formula(function)
    return formula if formula.length <= _LONGEST_FORMULA else unknown(signed=function.signed)


def _sole_factor(size: Size) -> _Factor | None:
    return size.sole_factor if isinstance(size, Formula) else None


def _formula(factor: _Factor) -> Formula:
    return Formula(frozenset({(frozenset({(factor, 1)}), 1)}))


def _terms(size: Size) -> dict[_Factors, _Number]:
    return dict(size.terms) if isinstance(size, Formula) else {_CONSTANT: size}


def _size(terms: Mapping[_Factors, _Number]) -> Size:
    kept = {f: n.numerator if n.denominator == 1 else n for f, n in terms.items() if n}
    if kept.keys() <= {_CONSTANT} and isinstance(number := kept.get(_CONSTANT, 0), int):
        return number
    degree = max(sum(power for _, power in factors) for factors in kept)
    is_large = any(abs(n.numerator) > LONGEST or n.denominator > LONGEST for n in kept.values())
    if max(len(kept), degree) > _MOST_PARTS or is_large:
        return unknown(signed=True)
    return Formula(frozenset(kept.items()))


def _bracketed(part: object) -> str:
    text = str(part)
    is_single = text.replace("_", "").isalnum() or text.startswith(("min(", "max("))
    return text if is_single and " + " not in text and " - " not in text else f"({text})"
