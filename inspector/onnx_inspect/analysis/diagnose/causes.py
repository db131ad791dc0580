"""From the suspects of a finding to its likeliest causes, in names and in words."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.follow import Backtrace, Blame, Origin, is_input
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, TracedStep
from onnx_inspect.analysis.diagnose.backtrace.sizes import reshape_target, unmatched
from onnx_inspect.findings import Finding
from onnx_inspect.ops.call import Dim, Element, Suspect
from onnx_inspect.ops.traits import RECURRENT, role_of
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.non_finite.message import number_text
from onnx_inspect.run.tape import OMITTED, Step
from onnx_inspect.tensors.values import dtype_name
from onnx_inspect.text import listed, shape_text

_MOST_CAUSES = 3
_MOST_QUANTITIES = 8


def suspect_quantities(debugger: Debugger, step: Step, finding: Finding) -> list[Quantity]:
    """Where the search for the cause of a step's finding starts."""
    quantities = []
    for suspect in _suspects(debugger, step):
        if suspect.input >= len(step.inputs):
            continue
        cell = step.inputs[suspect.input]
        if (shape := cell.shape) is None:
            continue
        if finding.kind == "invalid":
            quantities.append(Quantity(cell, "type"))
        elif isinstance(suspect, Dim):
            has_axis = suspect.axis is not None and -len(shape) <= suspect.axis < len(shape)
            axis = (suspect.axis or 0) % max(len(shape), 1)
            quantities.append(Quantity(cell, "size", axis) if has_axis else Quantity(cell, "rank"))
        elif suspect.index is not None:
            quantities.append(Quantity(cell, "element", suspect.index))
        elif (values := np.asarray(debugger.read(cell)).ravel()).dtype.kind in "iuf":
            largest = np.argsort(-np.abs(values.astype(float)), kind="stable")
            quantities += [
                Quantity(cell, "element", int(index)) for index in largest[:_MOST_CAUSES]
            ]
    quantities += _sequence_length(step)
    # No index fits an empty axis, so what emptied it says more.
    quantities.sort(
        key=lambda quantity: quantity.aspect != "size" or 0 not in (quantity.cell.shape or ())
    )
    return quantities[:_MOST_QUANTITIES]


def _sequence_length(step: Step) -> list[Quantity]:
    """PyTorch exports `unbind` as a sequence that is as long as the axis that was split."""
    sequence = step.inputs[0] if step.node.op == "SequenceAt" and step.inputs else OMITTED
    if not sequence.step or sequence.step.node.op != "SplitToSequence" or not sequence.sources:
        return []
    whole, axis = sequence.sources[0], sequence.step.node.attributes.get("axis", 0)
    return [Quantity(whole, "size", axis % len(whole.shape or [1]))]


def _suspects(debugger: Debugger, step: Step) -> Sequence[Suspect]:
    """Those that the kernel named, and the other side of a mismatch where it named only one."""
    if step.outputs or step.findings[0].kind != "error":
        return step.suspects
    traced = TracedStep(step, OMITTED, debugger.read, step.inputs)
    match traced.op, step.suspects:
        case "Reshape", _:
            return _misfits(traced)
        case "Split", [Element(1), *_, Dim(0) as whole] if (traced.tensor(1) == 1).all():
            return [Dim(1, 0), whole]  # A traced `unbind`: what is baked is the number of parts.
        case "ScatterND" | "ScatterElements", [Dim(2, int(axis)) as updates]:
            is_indexed = axis < len(traced.shape(1)) - (traced.op == "ScatterND")
            return [Dim(1, axis) if is_indexed else Dim(0, axis - len(traced.shape(2))), updates]
        case op, [Dim(slot, int(axis)) as state] if (
            op in RECURRENT and role_of(op, slot) == "state"
        ):
            return [state, Dim(0, axis)] if axis == 1 - traced.attribute("layout", 0) else [state]
    return step.suspects


def _misfits(traced: TracedStep) -> Sequence[Suspect]:
    """A Reshape that splits 384 into 12 and 32 is innocent of those three."""
    shape, stated = traced.shape(0), traced.integers(1, "shape") or []
    target = reshape_target(shape, stated, traced.attribute("allowzero", 0))
    if 0 in shape or min(target, default=0) < -1 or target.count(-1) > 1 or 0 in target:
        return traced.step.suspects
    axes, places = unmatched(shape, target)
    stated_places = [place for place in places if target[place] != -1]
    # A size that does not even divide the data is the likeliest to be wrong.
    stated_places.sort(key=lambda place: math.prod(shape) % target[place] == 0)
    return [*(Element(1, place) for place in stated_places), *(Dim(0, axis) for axis in axes)]


def with_causes(debugger: Debugger, finding: Finding, backtraces: Sequence[Backtrace]) -> Finding:
    if not (found := _ranked(backtraces)):
        return finding
    backtrace, first = found[0]
    # The other side of a mismatch gets its say, however many suspects the first side has.
    rival = next((origin for other, origin in found if other is not backtrace), first)
    names = list(dict.fromkeys(origin.name for _, origin in found))[:_MOST_CAUSES]
    if rival.name not in names:
        names[-1] = rival.name
    words = _sentence(debugger, backtrace.start, first)
    if contrast := _contrast(debugger, first, ends_of(backtraces), rival):
        words += f", where {contrast}"
    return replace(finding, causes=tuple(names), explanation=words)


def ends_of(backtraces: Sequence[Backtrace]) -> list[Origin]:
    """The first cause, and then the origins to set it against, the most telling first.

    A number that went into the wrong one, as a baked batch does into a -1, met its rival there.
    """
    found = _ranked(backtraces)
    if found and not found[0][1].is_same:
        own = found[0][0]
        found.sort(key=lambda pair: pair[0] is not own)
    return [origin for _, origin in found]


def _ranked(backtraces: Sequence[Backtrace]) -> list[tuple[Backtrace, Origin]]:
    """What two sides have in common cannot be why they differ, so it comes last."""
    sides = Counter(origin.quantity for backtrace in backtraces for origin in backtrace.origins)
    have_parted = any(count > 1 for count in sides.values())

    def blame(origin: Origin) -> tuple[bool, Blame]:
        is_key = have_parted and origin.blame == Blame.SHRUNK
        return sides[origin.quantity] > 1, Blame.STATED if is_key else origin.blame

    found = [(backtrace, origin) for backtrace in backtraces for origin in backtrace.origins]
    return sorted(found, key=lambda pair: blame(pair[1]))


def symbol_of(debugger: Debugger, quantity: Quantity) -> str | None:
    """The name of the symbolic dimension, if the quantity is such an axis of an input."""
    if quantity.aspect != "size" or not is_input(debugger, quantity.cell):
        return None
    shape = debugger.job.revision.graph.declared_type(quantity.cell.name).shape or ()
    symbol = shape[quantity.at] if quantity.at < len(shape) else None
    return symbol if isinstance(symbol, str) else None


def _sentence(debugger: Debugger, start: Quantity, origin: Origin) -> str:
    quantity, cell = origin.quantity, origin.quantity.cell
    subject = f"the {_number(debugger, start)}"
    if cell.step and not cell.is_constant:
        node = _maker(cell.step)
        return f"{subject} comes from {node}" + (f", which {origin.act}" if origin.act else "")
    shape, holder = cell.shape or (), _holder(debugger, origin)
    if quantity.aspect in ("rank", "type"):
        return f"{subject} comes from {holder}, {cell.description}"
    if quantity.aspect == "size":
        symbol = symbol_of(debugger, quantity)
        holder = f"axis {quantity.at} of {holder} {shape_text(shape)}"
        holder = f"{symbol}, {holder}" if symbol else holder
    elif math.prod(shape) > 1:
        holder = f"element {shape_text(np.unravel_index(quantity.at, shape))} of {holder}"
    if origin.is_same:
        return f"{subject} is {holder}"
    return f"{subject} comes from {holder}, which is {_number(debugger, quantity)}"


def _contrast(
    debugger: Debugger, first: Origin, origins: list[Origin], rival: Origin
) -> str | None:
    sizes = [
        (f"{symbol} = {_number(debugger, origin.quantity)}", origin)
        for origin in origins
        if origin.name != first.name and (symbol := symbol_of(debugger, origin.quantity))
    ]
    if sizes:
        # A count of patches is made of a height and a width, and either may be the wrong one.
        is_product = first.is_same and not any(origin.is_same for _, origin in sizes[:2])
        return f"the data has {listed(dict.fromkeys(text for text, _ in sizes[: 1 + is_product]))}"
    cell = rival.quantity.cell
    if rival.name != first.name and rival.quantity.aspect == "size" and not cell.sources:
        return f"{_holder(debugger, rival)} is {shape_text(cell.shape or ())}"
    return None


def _maker(step: Step) -> str:
    owner = step.owner
    node = f"{owner.node.op} {owner.node.label}"
    return node if owner is step else f"{step.node.label} in the body of {node}"


def _holder(debugger: Debugger, origin: Origin) -> str:
    cell = origin.quantity.cell
    if cell.step and cell.step.owner is not cell.step:
        return _maker(cell.step)
    if cell.step:
        return f"the constant {origin.name}"
    if any(name == cell.name for _, name in debugger.overrides):
        return f"the replaced value {origin.name}"
    return f"the {'input' if is_input(debugger, cell) else 'initializer'} {origin.name}"


def _number(debugger: Debugger, quantity: Quantity) -> str:
    shape = quantity.cell.shape or ()
    match quantity.aspect:
        case "size":
            return str(shape[quantity.at])
        case "rank":
            return f"shape {shape_text(shape)}"
        case "type":
            return (
                quantity.cell.description
                if quantity.cell.dtype is None
                else dtype_name(quantity.cell.dtype)
            )
        case "element":
            value = np.asarray(debugger.read(quantity.cell)).item(quantity.at)
            return number_text(value) if isinstance(value, float) else repr(value)
