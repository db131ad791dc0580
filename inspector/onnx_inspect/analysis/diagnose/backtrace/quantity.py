"""What a trace follows backward, and what one step can say about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from onnx_inspect.run.tape import OMITTED, Cell, Step
from onnx_inspect.tensors.values import Value

Read = Callable[[Cell], Value]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Quantity:
    """One fact about a cell: the size of axis `at`, the element at flat index `at`, and so on."""

    cell: Cell
    aspect: Literal["size", "element", "rank", "type"]
    at: int = 0


@dataclass(frozen=True)
class Derivation:
    """What made a quantity as it is. With no sources, the node itself did.

    `copied` says that the first source is the very same number. `minor` sources took a part, but
    are seldom to blame. `act` says what the node did that may surprise. `shrink` says the same of a
    window, which matters only where two paths from one tensor have come to differ.
    """

    sources: Sequence[Quantity] = ()
    minor: Sequence[Quantity] = ()
    copied: bool = False
    act: str | None = None
    shrink: str | None = None


def copy_of(quantity: Quantity) -> Derivation:
    return Derivation([quantity], copied=True)


@dataclass(frozen=True)
class TracedStep:
    """The step that made a cell, as the rules of a trace see it. Slots number its inputs."""

    step: Step
    cell: Cell
    read: Read
    inputs: Sequence[Cell]

    @property
    def op(self) -> str:
        """Empty where the rules of the standard operator may not hold."""
        is_foreign = self.step.node.domain or self.step.engine in ("user kernel", "onnxruntime")
        return "" if is_foreign else self.step.node.op

    @property
    def slots(self) -> list[int]:
        """Of the inputs that are tensors."""
        return [slot for slot, cell in enumerate(self.inputs) if cell.shape is not None]

    @property
    def result(self) -> Shape:
        return self.cell.shape or ()

    def has(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] is not OMITTED

    def shape(self, slot: int) -> Shape:
        return self.inputs[slot].shape or ()

    def tensor(self, slot: int) -> Any:
        return self.read(self.inputs[slot])

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.step.node.attributes.get(name, default)

    def integers(self, slot: int, attribute: str) -> list[int] | None:
        """A list that newer opsets take as an input, and older ones as an attribute."""
        found = self.tensor(slot).ravel().tolist() if self.has(slot) else self.attribute(attribute)
        return None if found is None else list(found)

    def size(self, slot: int, axis: int) -> Quantity:
        return Quantity(self.inputs[slot], "size", axis % len(self.shape(slot)))

    def element(self, slot: int, index: int = 0) -> Quantity:
        return Quantity(self.inputs[slot], "element", index)
