"""From the suspects of a finding to its likeliest causes, in names and in words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.leads import Lead, Site
from onnx_inspect.analysis.diagnose.sizes import reshape_target, unmatched
from onnx_inspect.analysis.diagnose.trail import Blame, Origin, Trail, is_input
from onnx_inspect.findings import Finding
from onnx_inspect.ops.call import Dim, Element, Suspect
from onnx_inspect.ops.traits import RECURRENT, role_of
from onnx_inspect.run.accounts import number_text
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import OMITTED, Step
from onnx_inspect.tensors.values import dtype_name
from onnx_inspect.text import listed, shape_text

_MOST_CAUSES = 3
_MOST_LEADS = 8


def leads_of(debugger: Debugger, step: Step, finding: Finding) -> list[Lead]:
    """Where the search for the cause of a step's finding starts."""
    leads = []
    for suspect in _suspects(debugger, step):
        if suspect.input >= len(step.inputs):
            continue
        cell = step.inputs[suspect.input]
        if (shape := cell.shape) is None:
            continue
        if finding.kind == "invalid":
            leads.append(Lead(cell, "type"))
        elif isinstance(suspect, Dim):
            has_axis = suspect.axis is not None and -len(shape) <= suspect.axis < len(shape)
            axis = (suspect.axis or 0) % max(len(shape), 1)
            leads.append(Lead(cell, "size", axis) if has_axis else Lead(cell, "rank"))
        elif suspect.index is not None:
            leads.append(Lead(cell, "element", suspect.index))
        elif (values := np.asarray(debugger.read(cell)).ravel()).dtype.kind in "iuf":
            largest = np.argsort(-np.abs(values.astype(float)), kind="stable")
            leads += [Lead(cell, "element", int(index)) for index in largest[:_MOST_CAUSES]]
    leads += _sequence_length(step)
    # No index fits an empty axis, so what emptied it says more.
    leads.sort(key=lambda lead: lead.aspect != "size" or 0 not in (lead.cell.shape or ()))
    return leads[:_MOST_LEADS]


def _sequence_length(step: Step) -> list[Lead]:
    """PyTorch exports `unbind` as a sequence that is as long as the axis that was split."""
    sequence = step.inputs[0] if step.node.op == "SequenceAt" and step.inputs else OMITTED
    if not sequence.step or sequence.step.node.op != "SplitToSequence" or not sequence.sources:
        return []
    whole, axis = sequence.sources[0], sequence.step.node.attributes.get("axis", 0)
    return [Lead(whole, "size", axis % len(whole.shape or [1]))]


def _suspects(debugger: Debugger, step: Step) -> Sequence[Suspect]:
    """Those that the kernel named, and the other side of a mismatch where it named only one."""
    if step.outputs or step.findings[0].kind != "error":
        return step.suspects
    site = Site(step, OMITTED, debugger.read, step.inputs)
    match site.op, step.suspects:
        case "Reshape", _:
            return _misfits(site)
        case "Split", [Element(1), *_, Dim(0) as whole] if (site.tensor(1) == 1).all():
            return [Dim(1, 0), whole]  # A traced `unbind`: what is baked is the number of parts.
        case "ScatterND" | "ScatterElements", [Dim(2, int(axis)) as updates]:
            is_indexed = axis < len(site.shape(1)) - (site.op == "ScatterND")
            return [Dim(1, axis) if is_indexed else Dim(0, axis - len(site.shape(2))), updates]
        case op, [Dim(slot, int(axis)) as state] if (
            op in RECURRENT and role_of(op, slot) == "state"
        ):
            return [state, Dim(0, axis)] if axis == 1 - site.attribute("layout", 0) else [state]
    return step.suspects


def _misfits(site: Site) -> Sequence[Suspect]:
    """A Reshape that splits 384 into 12 and 32 is innocent of those three."""
    shape, stated = site.shape(0), site.integers(1, "shape") or []
    target = reshape_target(shape, stated, site.attribute("allowzero", 0))
    if 0 in shape or min(target, default=0) < -1 or target.count(-1) > 1 or 0 in target:
        return site.step.suspects
    axes, places = unmatched(shape, target)
    stated_places = [place for place in places if target[place] != -1]
    # A size that does not even divide the data is the likeliest to be wrong.
    stated_places.sort(key=lambda place: math.prod(shape) % target[place] == 0)
    return [*(Element(1, place) for place in stated_places), *(Dim(0, axis) for axis in axes)]


def with_causes(debugger: Debugger, finding: Finding, trails: Sequence[Trail]) -> Finding:
    if not (found := _ranked(trails)):
        return finding
    trail, first = found[0]
    # The other side of a mismatch gets its say, however many suspects the first side has.
    rival = next((origin for other, origin in found if other is not trail), first)
    names = list(dict.fromkeys(origin.name for _, origin in found))[:_MOST_CAUSES]
    if rival.name not in names:
        names[-1] = rival.name
    words = _sentence(debugger, trail.start, first)
    if contrast := _contrast(debugger, first, ends_of(trails), rival):
        words += f", where {contrast}"
    return replace(finding, causes=tuple(names), explanation=words)


def ends_of(trails: Sequence[Trail]) -> list[Origin]:
    """The first cause, and then the origins to set it against, the most telling first.

    A number that went into the wrong one, as a baked batch does into a -1, met its rival there.
    """
    found = _ranked(trails)
    if found and not found[0][1].is_same:
        own = found[0][0]
        found.sort(key=lambda pair: pair[0] is not own)
    return [origin for _, origin in found]


def _ranked(trails: Sequence[Trail]) -> list[tuple[Trail, Origin]]:
    """What two sides have in common cannot be why they differ, so it comes last."""
    sides = Counter(origin.lead for trail in trails for origin in trail.origins)
    have_parted = any(count > 1 for count in sides.values())

    def blame(origin: Origin) -> tuple[bool, Blame]:
        is_key = have_parted and origin.blame == Blame.SHRUNK
        return sides[origin.lead] > 1, Blame.STATED if is_key else origin.blame

    found = [(trail, origin) for trail in trails for origin in trail.origins]
    return sorted(found, key=lambda pair: blame(pair[1]))


def symbol_of(debugger: Debugger, lead: Lead) -> str | None:
    """The name of the symbolic dimension, if the lead is such an axis of an input."""
    if lead.aspect != "size" or not is_input(debugger, lead.cell):
        return None
    shape = debugger.job.revision.graph.declared_type(lead.cell.name).shape or ()
    symbol = shape[lead.at] if lead.at < len(shape) else None
    return symbol if isinstance(symbol, str) else None


def _sentence(debugger: Debugger, start: Lead, origin: Origin) -> str:
    lead, cell = origin.lead, origin.lead.cell
    subject = f"the {_number(debugger, start)}"
    if cell.step and not cell.is_constant:
        node = f"{cell.step.node.op} {origin.name}"
        return f"{subject} comes from {node}" + (f", which {origin.act}" if origin.act else "")
    shape, holder = cell.shape or (), _holder(debugger, origin)
    if lead.aspect in ("rank", "type"):
        return f"{subject} comes from {holder}, {cell.description}"
    if lead.aspect == "size":
        symbol = symbol_of(debugger, lead)
        holder = f"axis {lead.at} of {holder} {shape_text(shape)}"
        holder = f"{symbol}, {holder}" if symbol else holder
    elif math.prod(shape) > 1:
        holder = f"element {shape_text(np.unravel_index(lead.at, shape))} of {holder}"
    if origin.is_same:
        return f"{subject} is {holder}"
    return f"{subject} comes from {holder}, which is {_number(debugger, lead)}"


def _contrast(
    debugger: Debugger, first: Origin, origins: list[Origin], rival: Origin
) -> str | None:
    sizes = [
        (f"{symbol} = {_number(debugger, origin.lead)}", origin)
        for origin in origins
        if origin.name != first.name and (symbol := symbol_of(debugger, origin.lead))
    ]
    if sizes:
        # A count of patches is made of a height and a width, and either may be the wrong one.
        is_product = first.is_same and not any(origin.is_same for _, origin in sizes[:2])
        return f"the data has {listed(dict.fromkeys(text for text, _ in sizes[: 1 + is_product]))}"
    cell = rival.lead.cell
    if rival.name != first.name and rival.lead.aspect == "size" and not cell.sources:
        return f"{_holder(debugger, rival)} is {shape_text(cell.shape or ())}"
    return None


def _holder(debugger: Debugger, origin: Origin) -> str:
    cell = origin.lead.cell
    if cell.step:
        return f"the constant {origin.name}"
    if any(name == cell.name for _, name in debugger.overrides):
        return f"the replaced value {origin.name}"
    return f"the {'input' if is_input(debugger, cell) else 'initializer'} {origin.name}"


def _number(debugger: Debugger, lead: Lead) -> str:
    shape = lead.cell.shape or ()
    match lead.aspect:
        case "size":
            return str(shape[lead.at])
        case "rank":
            return f"shape {shape_text(shape)}"
        case "type":
            return lead.cell.description if lead.cell.dtype is None else dtype_name(lead.cell.dtype)
        case "element":
            value = np.asarray(debugger.read(lead.cell)).item(lead.at)
            return number_text(value) if isinstance(value, float) else repr(value)
