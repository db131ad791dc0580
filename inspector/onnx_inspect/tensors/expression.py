"""NumPy expressions that the user types, over the values of a model."""

import ast
import re
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError


def evaluate(expression: str, names: Container[str], read: Callable[[str], Any]) -> Any:
    """Evaluate Python, where `names` are values and NumPy's functions need no `np.`.

    A name that is no identifier goes between backticks. The expression is the user's own code;
    text from a model is only ever looked up, never evaluated.
    """
    quoted: dict[str, str] = {}

    def identifier(match: re.Match[str]) -> str:
        quoted[alias := f"_value_{len(quoted)}"] = match[1]
        return alias

    try:
        tree = ast.parse(re.sub(r"`([^`]*)`", identifier, expression).strip(), mode="eval")
        scope: dict[str, Any] = {"np": np}
        for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - {"np"}:
            if name in quoted or name in names:
                scope[name] = read(quoted.get(name, name))
            elif name in np.__all__ and name not in ("int", "float", "bool"):
                scope[name] = getattr(np, name)
        with np.errstate(all="ignore"):
            return eval(compile(tree, "<expression>", "eval"), scope)
    except InspectError:
        raise
    except Exception as error:
        raise InspectError(f"cannot evaluate {expression}: {error}") from error
