"""Following leads backward over the tape, to where their numbers were set."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

from onnx_inspect.analysis.diagnose.elements import why_element
from onnx_inspect.analysis.diagnose.leads import (
    Because,
    Lead,
    Read,
    Site,
    copy_of,
)
from onnx_inspect.analysis.diagnose.sizes import why_size
from onnx_inspect.progress import tick
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Step

# A value that a long Loop carries has as long a history, and the newest part of it says enough.
_MOST_LEADS = 20_000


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
    """Where a trail ends, or a node on it that did something of note (`act`)."""

    lead: Lead
    blame: Blame
    is_same: bool  # The number is the one from which the trail started.
    act: str | None = None

    @property
    def name(self) -> str:
        cell = self.lead.cell
        return cell.step.node.label if cell.step else cell.name


@dataclass
class Trail:
    """`origins` are in order of blame."""

    start: Lead
    origins: list[Origin] = field(default_factory=list)
    steps: set[Step] = field(default_factory=set)


def is_input(debugger: Debugger, cell: Cell) -> bool:
    return cell.step is None and cell.name in debugger.job.inputs


def why(lead: Lead, read: Read) -> Because:
    """One step backward. Nothing is said of a cell that no node computed."""
    cell = lead.cell
    if cell.step is None or cell.is_constant or cell.shape is None:
        return Because()
    site = Site(cell.step, cell, read, cell.sources)
    if site.op == "SequenceAt" and (item := _item(site)):
        return copy_of(replace(lead, cell=item))
    match lead.aspect:
        case "size":
            return why_size(site, lead.at)
        case "element":
            return why_element(site, lead.at)
        case "rank":
            return _why_rank(site)
        case "type":
            return _why_type(site)


def follow(debugger: Debugger, start: Lead) -> Trail:
    trail, seen = Trail(start), set[Lead]()
    unvisited = [(start, True, True)]
    while unvisited and len(seen) < _MOST_LEADS:
        tick("Tracing the cause", len(seen))
        lead, is_major, is_same = unvisited.pop()
        if lead in seen:
            continue
        seen.add(lead)
        because = why(lead, debugger.read)
        if lead.cell.step:
            trail.steps.add(lead.cell.step)
        if because.act or because.shrink:
            blame = Blame.STATED if because.act else Blame.SHRUNK
            trail.origins.append(Origin(lead, blame, is_same, because.act or because.shrink))
        elif not because.leads and not because.minor:
            trail.origins.append(Origin(lead, _blame(debugger, lead, is_major, is_same), is_same))
        onward = [(other, is_major, is_same and because.copied) for other in because.leads]
        onward += [(other, False, False) for other in because.minor]
        unvisited += reversed(onward)
    trail.origins.sort(key=lambda origin: origin.blame)
    return trail


def copies(lead: Lead, read: Read) -> list[Lead]:
    """A lead, and each earlier one of which it is a mere copy."""
    chain = [lead]
    while (because := why(chain[-1], read)).copied and because.leads:
        chain.append(because.leads[0])
    return chain


def _blame(debugger: Debugger, lead: Lead, is_major: bool, is_same: bool) -> Blame:
    cell = lead.cell
    if is_input(debugger, cell):
        return Blame.FED if lead.aspect == "element" else Blame.FREE
    if cell.step and not cell.is_constant:
        return Blame.FED if is_major and (is_same or lead.aspect != "size") else Blame.PART
    if lead.aspect in ("element", "type"):
        return Blame.STATED if is_major else Blame.PART
    return Blame.STORED if is_same else Blame.FACTOR


def _item(site: Site) -> Cell | None:
    """The cell that a SequenceAt takes, where the sequence was built by appending."""
    sequence, appended = site.inputs[0], []
    while (
        sequence.step and sequence.step.node.op == "SequenceInsert" and len(sequence.sources) == 2
    ):
        sequence, item = sequence.sources
        appended.append(item)
    if not sequence.step or sequence.step.node.op not in ("SequenceConstruct", "SequenceEmpty"):
        return None
    return [*sequence.sources, *reversed(appended)][int(site.tensor(1).item())]


def _why_rank(site: Site) -> Because:
    rank = len(site.result)
    if site.op in ("Reshape", "Flatten", "ConstantOfShape") or not site.slots:
        return Because()
    if same := [slot for slot in site.slots if len(site.shape(slot)) == rank]:
        return copy_of(Lead(site.inputs[same[0]], "rank"))
    data = [Lead(site.inputs[site.slots[0]], "rank")]
    if site.op == "Squeeze" and not site.integers(1, "axes"):
        return Because(data, act="has no axes, so it drops every axis that happens to be 1")
    return Because(data, shrink=f"turns rank {len(site.shape(site.slots[0]))} into {rank}")


def _why_type(site: Site) -> Because:
    same = [cell for cell in site.inputs if str(cell.dtype) == str(site.cell.dtype)]
    if same and site.op not in ("Cast", "Shape", "Size", "ConstantOfShape"):
        return copy_of(Lead(same[0], "type"))
    return Because()
