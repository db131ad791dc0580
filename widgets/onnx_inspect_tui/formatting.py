"""Numbers and values in few characters."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.weight import Weight
from onnx_inspect.tensors.values import Value, describe, dtype_name, is_float
from onnx_inspect.text import shape_text

SMALL = 6
_SHORT_NAMES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_LONG_NAME = re.compile(rf"\b({'|'.join(_SHORT_NAMES)})(?=\d+(?:\[|$|_e))")
_TOP_LEVEL_COMMA = re.compile(r",(?! )")  # A formula has a space after each of its own.
_NAME = re.compile(r"[^\W\d]\w*\b(?!\()")  # Not that of a function, such as min.
_OPERATOR = re.compile(r" ([-+]) ")


def short_type(description: str) -> str:
    """From "float32[2,3]" to "f32[2,3]"."""
    return _LONG_NAME.sub(lambda match: _SHORT_NAMES[match[1]], description, count=1)


def squeezed(description: str, width: int) -> str:
    """Shorten the sizes in a type, so that all axes show."""
    head, bracket, rest = description.partition("[")
    if len(description) <= width or "=" in head or not rest.endswith("]"):
        return description
    for sizes in _ever_shorter(_TOP_LEVEL_COMMA.split(rest[:-1])):
        if len(description := f"{head}{bracket}{','.join(sizes)}]") <= width:
            break
    return description


def _ever_shorter(sizes: list[str]) -> Iterator[list[str]]:
    """A formula loses its spaces first, then the ends of its names, and its own end last."""
    sizes = [_OPERATOR.sub(r"\1", size) for size in sizes]
    names = {name for size in sizes for name in _NAME.findall(size)}
    shortened = sizes
    for limit in range(max(map(len, names), default=0), 1, -1):
        yield (shortened := [_with_short_names(size, limit) for size in sizes])
    for limit in range(max(map(len, shortened)), 1, -1):
        yield [size if size.isdigit() else _cut(size, limit) for size in shortened]


def _with_short_names(size: str, limit: int) -> str:
    return _NAME.sub(lambda name: _cut(name[0], limit), size)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1].rstrip('…')}…"


def number(element: Any, digits: int = 4) -> str:
    """One element of any tensor. Integers are never rounded."""
    if isinstance(element, np.generic):
        element = float(element.item()) if is_float(element.dtype) else element.item()
    if isinstance(element, float) and 10**digits <= abs(round(element, 0)) < 1e6:
        return f"{element:.0f}"  # Shorter than with an exponent, and closer.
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


def weight_text(weight: Weight) -> str:
    try:
        if weight.size <= SMALL:
            return brief(weight.array)
        return short_type(dtype_name(weight.dtype) + shape_text(weight.shape))
    except InspectError:
        return "damaged"


def rounded_count(count: float) -> str:
    """As in "10.6M"."""
    for unit in ("", "k", "M", "G", "T"):
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:.0f}P"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
