"""NumPy expressions that the user types, over the values of a model."""

import ast
import re
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.tensors.scores import softmax, topk

_FUNCTIONS = {"softmax": softmax, "topk": topk}


class Expression:
    """Python, in which NumPy's functions need no `np.`, and a name that is no identifier goes
    between backticks. It is the user's own code; a model's names are only ever looked up.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._quoted: dict[str, str] = {}
        try:
            tree = ast.parse(re.sub(r"`([^`]*)`", self._alias, text).strip(), mode="eval")
            self._code = compile(tree, "<expression>", "eval")
        except (SyntaxError, ValueError) as error:
            raise InspectError(f"cannot read the expression {text}: {error.args[0]}") from None
        identifiers = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - {"np"}
        self._names = {word: self._quoted.get(word, word) for word in identifiers}

    @property
    def names(self) -> set[str]:
        """All that it mentions, values and functions alike."""
        return set(self._names.values())

    def evaluate(self, values: Container[str], read: Callable[[str], Any]) -> Any:
        scope: dict[str, Any] = {"np": np}
        for word, name in self._names.items():
            if word in self._quoted or name in values:
                scope[word] = read(name)
            elif name in _FUNCTIONS:
                scope[word] = _FUNCTIONS[name]
            elif name in np.__all__:
                scope[word] = getattr(np, name)
        try:
            with np.errstate(all="ignore"):
                return eval(self._code, scope)
        except Exception as error:
            raise InspectError(f"cannot evaluate {self.text}: {error}") from error

    def _alias(self, match: re.Match[str]) -> str:
        alias = f"_value_{len(self._quoted)}"
        self._quoted[alias] = match[1]
        return alias
