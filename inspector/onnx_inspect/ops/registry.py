"""Kernels, by domain, operator and first opset."""

import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from onnx_inspect.ops import kernels

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Kernel:
    """A function that computes an operator: inputs are positional, attributes are keywords."""

    function: Callable[..., Any]
    op: str
    domain: str = ""
    since: int = 1
    narrow: bool = True
    moves: bool = False

    @cached_property
    def keywords(self) -> frozenset[str]:
        parameters = self._parameters
        return frozenset(p.name for p in parameters if p.kind is not p.VAR_POSITIONAL)

    @cached_property
    def takes_any_keyword(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self._parameters)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())


_BUILT_IN: defaultdict[tuple[str, str], list[Kernel]] = defaultdict(list)


def kernel(
    op: str, *, domain: str = "", since: int = 1, narrow: bool = False, moves: bool = False
) -> Callable[[F], F]:
    """Register a built-in kernel, which serves from opset `since` until a later one takes over.

    Floats narrower than float32 arrive as float32, and results are rounded to the schema's type.
    With `narrow` they arrive as they are. `moves` says that the kernel only rearranges, selects or
    stores elements, so it needs no widening and no NaN can be born in it.
    """

    def register(function: F) -> F:
        _BUILT_IN[domain, op].append(Kernel(function, op, domain, since, narrow or moves, moves))
        return function

    return register


def user_kernel(
    op: str, *, domain: str = "", since: int = 1
) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a function the kernel of an operator, for `open(kernels=...)` or a `--kernels` file."""
    return lambda function: Kernel(function, op, domain, since)


@cache
def built_in_kernels() -> dict[tuple[str, str], list[Kernel]]:
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
    return _BUILT_IN


@cache
def built_in_kernel(domain: str, op: str, opset: int) -> Kernel | None:
    return newest(built_in_kernels().get((domain, op), ()), domain, op, opset)


def newest(candidates: Iterable[Kernel], domain: str, op: str, opset: int) -> Kernel | None:
    """The operator's newest kernel that is not newer than `opset`."""
    fit = [k for k in candidates if (k.domain, k.op) == (domain, op) and k.since <= opset]
    return max(fit, key=lambda k: k.since, default=None)
