"""One forward rule for each operator whose sizes onnx's own inference loses, or that needs some.

A rule gives the shape of the first output. It returns None where not even onnx's can be trusted,
and raises Unproved to let onnx's stand.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache

from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import Shape

# A list holds a shape for each output.
ShapeRule = Callable[[Operands], Shape | list[Shape] | None]
_RULES: dict[str, ShapeRule] = {}


def shape_rule(*ops: str) -> Callable[[ShapeRule], ShapeRule]:
    def register(rule: ShapeRule) -> ShapeRule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


@cache
def shape_rules() -> dict[str, ShapeRule]:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return _RULES
