"""What a model's nodes require of the free dimensions of its inputs.

A size that the model merely states, as in a Reshape's target or a stored mask, is never adopted:
tracing may have frozen it.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.shapes.constraints import AtLeast, Batch, Equal
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.likely import LikelyShapes
from onnx_inspect.shapes.size import Formula, Size, evaluate, name_of, names_of, period

_LARGEST_MULTIPLE = 1024
_LARGEST_SIZE = 1 << 20
# Two sizes are taken for one function of their dimensions if they agree at these.
_PROBES = (3 << 10, 5 << 10)


@dataclass
class Requirements:
    """By dimension. `fixed` is a weight's own size, and `exact` what a later weight leads to."""

    equal: list[tuple[str, str]] = field(default_factory=list)
    multiple: dict[str, int] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)
    fixed: dict[str, int] = field(default_factory=dict)
    exact: dict[str, int] = field(default_factory=dict)
    batches: set[str] = field(default_factory=set)


@cached_while_alive
def requirements_of(
    revision: Revision, inputs: tuple[tuple[str, ValueType], ...], budget: int
) -> Requirements:
    """From the first `budget` nodes. Every free size of the inputs has a name."""
    given = {name: Facts.declared(kind, by_name=True) for name, kind in inputs}
    shapes, found = LikelyShapes(revision, given, budget, keeps_formulas=True), Requirements()
    values = (facts for known in shapes.facts.values() for facts in known.values())
    for size in {size for facts in values for size in facts.shape or ()}:
        _add_multiple(found, size)
    for constraint in dict.fromkeys(shapes.constraints):
        match constraint:
            case Equal(Formula() as first, Formula() as second):
                _add_equal(found, first, second)
            case Equal(Formula() as size, int(wanted), "weight") if name := name_of(size):
                found.fixed.setdefault(name, wanted)
            # Positions that are stored for the input's own length may be frozen. Those of the
            # patches that a window cuts are not.
            case Equal(Formula() as size, int(wanted), fixer) if fixer == "weight" or (
                fixer and size.functions and found.least.keys() >= set(names_of(size) or ())
            ):
                _add_exact(found, size, wanted)
            case AtLeast(Formula() as size, int(least)):
                _add_least(found, size, least)
            case Batch(size) if name := name_of(size):
                found.batches.add(name)
    return found


def _add_multiple(found: Requirements, size: Size) -> None:
    match names_of(size):
        case [name]:
            multiple = math.lcm(found.multiple.get(name, 1), period(size))
            if multiple <= _LARGEST_MULTIPLE:
                found.multiple[name] = multiple


def _add_equal(found: Requirements, first: Size, second: Size) -> None:
    match names_of(first), names_of(second):
        case [one], [other] if one != other:
            if all(evaluate(first, {}, n) == evaluate(second, {}, n) for n in _PROBES):
                found.equal.append((one, other))


def _add_least(found: Requirements, size: Size, least: int) -> None:
    if (side := _side(size, least, found.fixed)) is not None:
        for name in set(names_of(size) or ()) - found.fixed.keys():
            found.least[name] = max(found.least.get(name, 1), side)


def _add_exact(found: Requirements, size: Size, wanted: int) -> None:
    """Of the sizes that give `wanted`, one that the strides divide is the likeliest."""
    known = found.exact | found.fixed
    names = set(names_of(size) or ()) - known.keys()
    if not names or (side := _side(size, wanted, known)) is None:
        return
    stride = math.lcm(*(found.multiple.get(name, 1) for name in names))
    for candidate in (math.ceil(side / stride) * stride, side):
        if evaluate(size, known, candidate) == wanted:
            found.exact |= dict.fromkeys(names, candidate)
            return


def _side(size: Size, least: int, known: Mapping[str, int]) -> int | None:
    """The smallest size that gives at least `least`, when all the open dimensions have it."""

    def is_enough(side: int) -> bool:
        value = evaluate(size, known, side)
        return value is not None and value >= least

    if names_of(size) is None or not is_enough(_LARGEST_SIZE):
        return None
    # From the top down, since a product of sizes below zero is large too.
    low = _LARGEST_SIZE
    while low > 1 and is_enough(low // 16):
        low //= 16
    return bisect_left(range(low + 1), True, low // 16 + 1, key=is_enough)
