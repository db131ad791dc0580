"""Dimensions that are written in terms of others, such as `past_sequence_length + 1`."""

import ast
import math
import operator
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}
_LONGEST = 200


@dataclass(frozen=True)
class Formula:
    """The text comes from a model, so it is interpreted here and never handed to `eval`."""

    tree: ast.expr

    @classmethod
    def parse(cls, text: str, known: Container[str]) -> "Formula | None":
        """None for a plain name. `batch-size` is one, unless a part of it is `known`."""
        if text.isidentifier() or len(text) > _LONGEST:
            return None
        try:
            formula = cls(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError):
            return None
        symbols = formula.symbols
        is_meant = any(s in known for s in symbols) or any(
            sign in text for sign in ("+", "*", "(", "//")
        )
        computable = formula.size(dict.fromkeys(symbols, 1024)) is not None
        return formula if computable and (is_meant or not symbols) else None

    @classmethod
    def sum(cls, first: int | str, second: int | str = 0) -> "Formula":
        left, right = (
            ast.Name(term) if isinstance(term, str) else ast.Constant(term)
            for term in (first, second)
        )
        return cls(ast.BinOp(left, ast.Add(), right))

    @property
    def symbols(self) -> tuple[str, ...]:
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
        return tuple(dict.fromkeys(names))

    def size(self, sizes: Mapping[str, int]) -> int | None:
        """None if it cannot be computed from these."""
        try:
            return int(_value(self.tree, sizes))
        except (KeyError, ValueError, TypeError, ArithmeticError):
            return None


def _value(tree: ast.expr, sizes: Mapping[str, int]) -> Any:
    match tree:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.Name(name):
            return sizes[name]
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_value(left, sizes), _value(right, sizes))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand, sizes))
        case ast.Call(ast.Name(function), arguments):
            return _FUNCTIONS[function.lower()](*(_value(a, sizes) for a in arguments))
    raise ValueError(tree)
