"""Following quantities backward over the tape, to where their numbers were set."""

from dataclasses import dataclass, field
from enum import IntEnum

from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxes, dropped_by_chance
from onnx_inspect.analysis.diagnose.backtrace.quantity import Derivation, Quantity, Read, TracedStep
from onnx_inspect.analysis.diagnose.backtrace.why import why
from onnx_inspect.progress import tick
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Step

# A value that a long Loop carries has as long a history, and the newest part of it says enough.
_MOST_QUANTITIES = 20_000


class Blame(IntEnum):
    """How likely an origin is to be the cause, the likeliest first."""

    STATED = 0  # The number is written in the model, or a node did something that may surprise.
    FED = 1  # An element of an input, or one that a node computed from many.
    STORED = 2  # The size of a weight.
    PART = 3  # A number that only took a part.
    FREE = 4  # The size of an input.
    FACTOR = 5  # The size of a weight that only took a part.
    SHRUNK = 6  # A window changed the size, as windows do.


@dataclass(frozen=True)
class Origin:
    """Where a backtrace ends, or a node on it that did something of note (`act`)."""

    quantity: Quantity
    blame: Blame
    is_same: bool  # The number is the one from which the backtrace started.
    act: str | None = None

    @property
    def name(self) -> str:
        cell = self.quantity.cell
        return cell.step.owner.node.label if cell.step else cell.name


@dataclass
class Backtrace:
    """`origins` are in order of blame."""

    start: Quantity
    origins: list[Origin] = field(default_factory=list)
    steps: set[Step] = field(default_factory=set)


def is_input(debugger: Debugger, cell: Cell) -> bool:
    return cell.step is None and cell.name in debugger.job.inputs


def follow(debugger: Debugger, start: Quantity) -> Backtrace:
    backtrace, seen = Backtrace(start), set[Quantity]()
    unvisited = [(start, True, True)]
    axes = FreeAxes(debugger.job.revision.graph, debugger.read)
    while unvisited and len(seen) < _MOST_QUANTITIES:
        tick("Tracing the cause", len(seen))
        quantity, is_major, is_same = unvisited.pop()
        if quantity in seen:
            continue
        seen.add(quantity)
        derivation = _derivation(quantity, debugger.read, axes)
        if quantity.cell.step:
            backtrace.steps.add(quantity.cell.step)
        if derivation.act or derivation.shrink:
            blame = Blame.STATED if derivation.act else Blame.SHRUNK
            backtrace.origins.append(
                Origin(quantity, blame, is_same, derivation.act or derivation.shrink)
            )
        elif not derivation.sources and not derivation.minor:
            backtrace.origins.append(
                Origin(quantity, _blame(debugger, quantity, is_major, is_same), is_same)
            )
        onward = [(other, is_major, is_same and derivation.copied) for other in derivation.sources]
        onward += [(other, False, False) for other in derivation.minor]
        unvisited += reversed(onward)
    backtrace.origins.sort(key=lambda origin: origin.blame)
    return backtrace


def _derivation(quantity: Quantity, read: Read, axes: FreeAxes) -> Derivation:
    """A Squeeze that drops a free dimension moves the other sizes to the wrong axes."""
    derivation, cell = why(quantity, read), quantity.cell
    if quantity.aspect != "size" or not cell.step:
        return derivation
    if free := dropped_by_chance(TracedStep(cell.step, cell, read, cell.sources), axes):
        return Derivation([free.quantity], act=f"has no axes, so it also drops {free.name}")
    return derivation


def copies(quantity: Quantity, read: Read) -> list[Quantity]:
    """A quantity, and each earlier one of which it is a mere copy."""
    chain = [quantity]
    while (derivation := why(chain[-1], read)).copied and derivation.sources:
        chain.append(derivation.sources[0])
    return chain


def _blame(debugger: Debugger, quantity: Quantity, is_major: bool, is_same: bool) -> Blame:
    cell = quantity.cell
    if is_input(debugger, cell):
        return Blame.FED if quantity.aspect == "element" else Blame.FREE
    if cell.step and not cell.is_constant:
        return Blame.FED if is_major and (is_same or quantity.aspect != "size") else Blame.PART
    if quantity.aspect in ("element", "type"):
        return Blame.STATED if is_major else Blame.PART
    return Blame.STORED if is_same else Blame.FACTOR
