"""How a kernel speaks to the debugger: its errors, its remarks and what it may ask."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Dim:
    """A suspect: the size of one axis of an input or, without an axis, its whole shape."""

    input: int
    axis: int | None = None


@dataclass(frozen=True)
class Element:
    """A suspect: one element of an input, by flat index or, without one, all its values."""

    input: int
    index: int | None = None


Suspect = Dim | Element


class KernelError(Exception):
    """The node cannot execute. In the message, {0}, {1}, ... stand for the names of its inputs.

    The suspects, likeliest first, are where the search for the cause starts.
    """

    def __init__(self, message: str, *suspects: Suspect) -> None:
        super().__init__(message)
        self.message = message
        self.suspects = suspects


def worded(message: str, inputs: Sequence[str]) -> str:
    """A kernel's message, with the names of the node's inputs filled in."""
    names = {f"{{{position}}}": f"'{name}'" for position, name in enumerate(inputs)}
    return re.sub(r"\{\d+\}", lambda match: names.get(match[0], match[0]), message)


class InvalidNode(KernelError):
    """The node breaks ONNX's rules, whatever the values."""


class Unsupported(KernelError):
    """The node is legal, but this kernel cannot compute it."""


@dataclass(frozen=True)
class Remark:
    """Something to report about a node that did give a result."""

    kind: Literal["overflow", "suspicious"]
    message: str
    suspects: tuple[Suspect, ...] = ()


@dataclass(slots=True)
class Call:
    """One execution of a node. A kernel gets it by declaring the keyword `call`."""

    outputs: Sequence[str]
    opset: int
    seed: Sequence[int] = (0,)
    remarks: list[Remark] = field(default_factory=list)
    drew: bool = False

    def wants(self, output: int) -> bool:
        """Whether the node names this optional output."""
        return output < len(self.outputs) and bool(self.outputs[output])

    def rng(self, seed: float | None = None) -> np.random.Generator:
        """A generator that draws the same each time that this very execution is repeated.

        Nodes draw apart from each other, unless they have the same `seed` attribute.
        """
        self.drew = True
        identity = self.outputs[0] if seed is None else repr(seed)
        return np.random.default_rng([*self.seed, zlib.crc32(identity.encode())])

    def warn(self, message: str) -> None:
        """Run a form that the spec forbids but that has one clear meaning."""
        self.remarks.append(Remark("suspicious", message))

    def overflow(self, message: str, *suspects: Suspect) -> None:
        """Integer arithmetic wrapped. The kernel still returns the wrapped result."""
        self.remarks.append(Remark("overflow", message, suspects))
