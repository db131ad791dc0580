"""Writing users' files safely, and loading their plug-ins."""

import os
import runpy
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from onnx_inspect.errors import InspectError

T = TypeVar("T")
PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole."""
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise InspectError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def load_plugins(path: PathLike, kind: type[T]) -> list[T]:
    """Run a user's Python file, and return the objects of `kind` that it defines."""
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise InspectError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if found := [value for value in defined.values() if isinstance(value, kind)]:
        return found
    raise InspectError(f"{path} defines no {kind.__name__.lower()}")
