"""Kernels and rules of the user's own."""

import runpy
from collections.abc import Iterable
from typing import TypeVar, cast

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike

T = TypeVar("T")


def load_plugins(given: Iterable[T | PathLike], kind: type[T]) -> tuple[T, ...]:
    """Each is an object of `kind`, or the path of a Python file that defines some."""
    plugins: list[T] = []
    for each in given:
        plugins += [each] if isinstance(each, kind) else _defined_in(cast(PathLike, each), kind)
    return tuple(plugins)


def _defined_in(path: PathLike, kind: type[T]) -> list[T]:
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise InspectError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if found := [value for value in defined.values() if isinstance(value, kind)]:
        return found
    raise InspectError(f"{path} defines no {kind.__name__.lower()}")
