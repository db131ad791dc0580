"""A debugger for ONNX models. docs/python.md lists the public names, which are those below."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx_inspect.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Importing onnx takes about a second, which `--help` must not wait for.
    if name == "backend":
        return importlib.import_module("onnx_inspect.backend")
    if name == "__all__" or not name.startswith("_"):
        public = importlib.import_module("onnx_inspect.public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module 'onnx_inspect' has no attribute '{name}'")
