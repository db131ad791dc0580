"""Dimensions that exporters label with a formula, such as "past + 1"."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    "floor": math.floor,
    "ceiling": math.ceil,
    "max": max,
    "min": min,
}
_LONGEST = 500


def is_formula(label: str) -> bool:
    return bool(re.search(r"[+*/%(]|\s-\s|-\d", label))


def evaluate(label: str, sizes: Mapping[str, int]) -> int | None:
    """None where the label has an unknown name, or is not arithmetic with a whole result."""

    def value(part: ast.expr) -> Any:
        match part:
            case ast.Constant(value=int(number)):
                return number
            case ast.UnaryOp(op=ast.USub()):
                return -value(part.operand)
            case ast.BinOp():
                return _OPERATIONS[type(part.op)](value(part.left), value(part.right))
            case ast.Call(func=ast.Name(id=name)):
                return _OPERATIONS[name.lower()](*map(value, part.args))
        return sizes[ast.unparse(part)]

    try:
        result = value(ast.parse(label, mode="eval").body) if len(label) < _LONGEST else 0.5
    except (SyntaxError, ValueError, KeyError, TypeError, ArithmeticError):
        return None
    return int(result) if result == int(result) else None
