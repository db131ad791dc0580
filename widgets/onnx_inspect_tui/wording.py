"""Numbers and values in few characters."""

import re
from typing import Any

import numpy as np

from onnx_inspect.tensors.values import Value, describe, is_float

SMALL = 6
_SHORT_NAMES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_LONG_NAME = re.compile(rf"\b({'|'.join(_SHORT_NAMES)})(?=\d+(?:\[|$|_e))")
_TOP_LEVEL_COMMA = re.compile(r",(?! )")  # A formula has a space after each of its own.


def short_type(description: str) -> str:
    """From "float32[2,3]" to "f32[2,3]"."""
    return _LONG_NAME.sub(lambda match: _SHORT_NAMES[match[1]], description, count=1)


def squeezed(description: str, width: int) -> str:
    """Shorten the longest names of dimensions, so that all axes show."""
    head, bracket, rest = description.partition("[")
    if len(description) <= width or "=" in head or not rest.endswith("]"):
        return description
    sizes = _TOP_LEVEL_COMMA.split(rest[:-1])
    for limit in range(max(map(len, sizes)), 1, -1):
        cut = (s if len(s) <= limit or s.isdigit() else f"{s[: limit - 1]}…" for s in sizes)
        if len(description := f"{head}{bracket}{','.join(cut)}]") <= width:
            break
    return description


def number(element: Any, digits: int = 4) -> str:
    """One element of any tensor. Integers are never rounded."""
    if isinstance(element, np.generic):
        element = float(element.item()) if is_float(element.dtype) else element.item()
    if isinstance(element, float | complex):
        return f"{element:.{digits}g}".replace("nan", "NaN")
    return repr(element)


def exact(element: Any) -> str:
    """With as many digits as tell it from its neighbours in its type."""
    if isinstance(element, np.floating | np.complexfloating):
        return str(element).replace("nan", "NaN")
    return number(element, 9)


def is_small(value: Value) -> bool:
    """A single number, or what looks like a shape."""
    if not isinstance(value, np.ndarray) or value.ndim > 1:
        return False
    return value.size == 1 or (0 < value.size <= SMALL and value.dtype.kind in "iub")


def brief(value: Value) -> str:
    """Type and shape and, for shapes and other tiny tensors, the values."""
    words = short_type(describe(value))
    if not isinstance(value, np.ndarray) or not is_small(value):
        return words
    elements = ",".join(map(number, value.flat))
    return f"{words.partition('[')[0]} = {f'[{elements}]' if value.ndim else elements}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
