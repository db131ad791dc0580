"""The text forms of inputs, sizes and shapes, as typed on the command line and on screen."""

import ast
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from typing import Any, TypeVar

from onnx_inspect.errors import InspectError

T = TypeVar("T")


def parse_inputs(texts: Iterable[str]) -> dict[str, str]:
    """NAME=VALUE. The value stays text, since what it means depends on the input's type."""
    return _named(texts, lambda text: text.partition("="), str, "NAME=VALUE, such as x=x.npy")


def parse_dims(texts: Iterable[str]) -> dict[str, int]:
    """NAME=SIZE."""
    return _named(texts, lambda text: text.rpartition("="), _size, "NAME=SIZE, such as batch=4")


def parse_shapes(texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """NAME:1x3x224x224, NAME:1,3,224,224 or NAME:[1,3,224,224]. Names may hold colons."""
    form = "NAME:SHAPE, such as x:1x3x224x224"
    return _named(texts, lambda text: text.rpartition(":"), _shape, form)


def parse_image_size(text: str) -> tuple[int, int]:
    with suppress(ValueError):
        if len(sizes := _shape(text)) in (1, 2):
            return sizes[0], sizes[-1]
    raise InspectError(f"'{text}' is not an image size; write HEIGHTxWIDTH, such as 480x640")


def parse_image_manner(text: str) -> dict[str, Any]:
    """Words such as "bgr crop=256 bicubic", as fields of the image options."""
    fields: dict[str, Any] = {}
    for word in text.lower().replace(",", " ").split():
        match word.split("="):
            case ["rgb" | "bgr"]:
                fields["channels"] = word
            case ["bilinear" | "bicubic" | "nearest"]:
                fields["filter"] = word
            case ["stretch" | "crop" | "letterbox"]:
                fields["fit"] = word
            case ["crop" | "letterbox" as fit, number] if number.isdecimal():
                fields |= {"fit": fit, "resize" if fit == "crop" else "pad": int(number)}
            case _:
                raise InspectError(
                    f"'{word}' is none of rgb or bgr; stretch, crop, crop=SIDE, letterbox or "
                    "letterbox=GREY; bilinear, bicubic or nearest"
                )
    return fields


def parse_frame(text: str) -> tuple[int, int]:
    size, _, context = text.partition("+")
    with suppress(ValueError):
        if _size(size):
            return _size(size), _size(context or "0")
    raise InspectError(f"'{text}' is not a frame; write SIZE or SIZE+CONTEXT, such as 512+64")


def parse_number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise InspectError(f"'{text}' is not a number such as 0.5 or 1/255") from None


def parse_numbers(text: str) -> tuple[float, ...]:
    return tuple(map(parse_number, text.strip("[]() ").split(",")))


def parse_literal(text: str) -> Any:
    """A number, a boolean or nested lists, as JSON or Python writes them. Raises ValueError."""
    for parse in (json.loads, ast.literal_eval, float):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text.strip())
    raise ValueError(text)


def _named(
    texts: Iterable[str],
    split: Callable[[str], tuple[str, str, str]],
    parse: Callable[[str], T],
    form: str,
) -> dict[str, T]:
    parsed: dict[str, T] = {}
    for text in texts:
        name, separator, rest = (part.strip() for part in split(text))
        try:
            if not (name and separator):
                raise ValueError(text)
            value = parse(rest)
        except ValueError:
            raise InspectError(f"'{text}' is not of the form {form}") from None
        if parsed.setdefault(name, value) != value:
            raise InspectError(f"'{name}' is given twice, with different values")
    return parsed


def _size(text: str) -> int:
    if (size := int(text)) < 0:
        raise ValueError(text)
    return size


def _shape(text: str) -> tuple[int, ...]:
    if text in ("[]", "()"):
        return ()
    return tuple(map(_size, re.split(r"[xX,\u00d7]", text.strip("[](), "))))
