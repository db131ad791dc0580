"""Numbers and values in few characters, and the engine's advice in terms of keys."""

import re
from typing import Any

import numpy as np

from onnx_inspect.tensors.values import Value, describe, is_float

SMALL = 6
_SHORT_NAMES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_LONG_NAME = re.compile(rf"\b({'|'.join(_SHORT_NAMES)})(?=\d+(?:\[|$|_e))")
_TOP_LEVEL_COMMA = re.compile(r",(?! )")  # A formula has a space after each of its own.
_INPUT_FLAG = r"""--(?:inputs FILE\.npz|input .+?=\S+|dim .+?=N|shape .+?:SHAPE)['"]?"""
_KEYS_FOR_FLAGS = {
    rf"{_INPUT_FLAG}(?: or {_INPUT_FLAG})?$": "the key i",
    r"--provider-option (\S+)": r"the option \1, under the key X,",
    r"reload the model$": "L reloads the model, and can take your rewrites again",
    r"as --runtime-python": "under the key X",
    r"--rtol (\S+)": r"a relative tolerance of \1, under the key X",
    r"--rtol": "a relative tolerance, under the key X",
}


def with_keys(advice: str) -> str:
    """Flags that no key stands for, such as --kernels, stay."""
    for flag, key in _KEYS_FOR_FLAGS.items():
        advice = re.sub(flag, key, advice)
    return advice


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


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
