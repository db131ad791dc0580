"""All that decides the outcome of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.registry import Kernel
from onnx_inspect.tensors.values import Value

MAX_ITERATIONS = 100_000

# Runs a node that has no kernel, given the opsets and its input values. Raises KernelError.
Fallback = Callable[[Node, Mapping[str, int], Sequence[Value]], list[Value]]


@dataclass(frozen=True)
class Options:
    """`memory` is the budget for recorded tensors, in bytes; None is half of what is free."""

    seed: int = 0
    memory: int | None = None
    max_iterations: int = MAX_ITERATIONS
    kernels: tuple[Kernel, ...] = ()
    fallback: Fallback | None = None


@dataclass(frozen=True, eq=False)
class Job:
    revision: Revision
    inputs: Mapping[str, Value]
    options: Options = field(default_factory=Options)
