"""Dimensions whose names are formulas, such as `past_sequence_length + 1`."""

import ast
import math
import operator
from collections.abc import Callable, Container
from fractions import Fraction
from functools import partial, reduce

from onnx_inspect.shapes.size import (
    Size,
    divided,
    evaluate,
    floor,
    floor_divide,
    fraction,
    maximum,
    minimum,
    names_of,
    symbol,
)

_LONGEST_TEXT = 200
_HIGHEST_POWER = 8


def parse_size(text: str, known: Container[str]) -> Size | None:
    """None for a plain name. `batch-size` is one, unless a part of it is `known`.

    The text comes from a model, so it is interpreted here and never handed to `eval`.
    """
    if text.isidentifier() or len(text) > _LONGEST_TEXT:
        return None
    try:
        size = _size(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, TypeError, ArithmeticError):
        return None
    if (names := names_of(size)) is None or evaluate(size, {}, 1024) is None:
        return None
    has_sign = any(sign in text for sign in ("+", "*", "(", "//"))
    return floor(size) if has_sign or not names or any(name in known for name in names) else None


def _floor_divide(a: Size, b: Size) -> Size:
    exact = divided(a, b)
    return floor_divide(a, b) if exact is None else floor(exact)


def _divide(a: Size, b: Size) -> Size:
    exact = divided(a, b)
    return floor_divide(a, b) if exact is None else exact


def _power(base: Size, exponent: Size) -> Size:
    if not isinstance(exponent, int) or not 0 <= exponent <= _HIGHEST_POWER:
        raise ValueError(exponent)
    if isinstance(base, int) and abs(base) >= 2**32:
        raise OverflowError(base)
    return math.prod([base] * exponent)


_OPERATORS: dict[type, Callable[..., Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: lambda a, b: a - b * _floor_divide(a, b),
    ast.Pow: _power,
    ast.USub: lambda a: 0 - a,
}
_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "floor": floor,
    "ceil": partial(floor, upward=True),
    "ceiling": partial(floor, upward=True),
    "min": lambda *sizes: reduce(minimum, sizes),
    "max": lambda *sizes: reduce(maximum, sizes),
}


def _size(tree: ast.expr) -> Size:
    match tree:
        case ast.Constant(int(number) | float(number)):
            return fraction(Fraction(str(number)))
        case ast.Name(name):
            return symbol(name)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_size(left), _size(right))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_size(operand))
        case ast.Call(ast.Name(function), arguments):
            return _FUNCTIONS[function.lower()](*map(_size, arguments))
    raise ValueError(tree)
