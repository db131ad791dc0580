"""What a model's nodes require of the free dimensions of its inputs.

A size that the model merely states, as in a Reshape's target or a stored mask, is never adopted:
tracing may have frozen it.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.conventions import is_by_feature, is_by_position, is_length
from onnx_inspect.inputs.uses import origin
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.traits import PRODUCTS, VIEWS
from onnx_inspect.shapes.constraints import AtLeast, Batch, Equal, Time
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.likely import LikelyShapes
from onnx_inspect.shapes.size import Formula, Size, evaluate, name_of, names_of, period

_LARGEST_MULTIPLE = 1024
_LARGEST_SIZE = 1 << 20
_MOST_SIDES = 64
# Two sizes are taken for one function of their dimensions if they agree at these.
_PROBES = (3 << 10, 5 << 10)


@dataclass
class Requirements:
    """By dimension. `fixed` is a weight's own size, and `exact` what a later weight leads to.

    `features` is the size of a stored mean or scale, and `met` any number that it has to equal.
    `widths` holds the sizes of the weights of all layers.
    """

    equal: list[tuple[str, str]] = field(default_factory=list)
    multiple: dict[str, int] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)
    fixed: dict[str, int] = field(default_factory=dict)
    exact: dict[str, int] = field(default_factory=dict)
    features: dict[str, int] = field(default_factory=dict)
    met: dict[str, int] = field(default_factory=dict)
    widths: set[Size] = field(default_factory=set)
    batches: set[str] = field(default_factory=set)
    times: set[str] = field(default_factory=set)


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
    found.widths.update(_widths(shapes))
    exact: list[tuple[Size, int]] = []
    for constraint in dict.fromkeys(shapes.constraints):
        match constraint:
            case Equal(Formula() as first, Formula() as second):
                _add_equal(found, first, second)
            case Equal(Formula() as size, int(wanted), "weight") if name := name_of(size):
                found.fixed.setdefault(name, wanted)
            case Equal(Formula() as size, int(wanted), "statistic" | "vector"):
                if not _holds_features(revision, constraint):
                    continue
                if name := name_of(size):
                    found.features.setdefault(name, wanted)
                elif not size.functions and not any(map(is_length, names_of(size) or ())):
                    exact.append((size, wanted))  # The features of several inputs, joined.
            case Equal(size, int(wanted), None) | Equal(int(wanted), size, None):
                if name := name_of(size):
                    found.met.setdefault(name, wanted)
            # Positions that are stored for the input's own length may be frozen, and so may a
            # Squeeze of it. Those of the patches that a window cuts are not.
            case Equal(Formula() as size, int(wanted), fixer) if fixer == "weight" or (
                fixer and size.functions and found.least.keys() >= set(names_of(size) or ())
            ):
                exact.append((size, wanted))
            case AtLeast(Formula() as size, int(least)):
                _add_least(found, size, least)
            case Batch(size) if name := name_of(size):
                found.batches.add(name)
            case Time(size) if name := name_of(size):
                found.times.add(name)
    # One dimension has little choice, and a product of several can make up for it.
    for size, wanted in sorted(exact, key=lambda pair: len(names_of(pair[0]) or ())):
        _add_exact(found, size, wanted)
    return found


def _widths(shapes: LikelyShapes) -> Iterator[Size]:
    for graph, known in shapes.facts.items():
        for node in graph.nodes:
            operands = (known.get(name, Facts()) for name in node.inputs[:2])
            for shape in (facts.shape or () for facts in operands if facts.is_weight):
                if node.op in PRODUCTS:
                    yield from shape[:2]
                elif node.op == "Gather":
                    yield from shape[1:]


def _holds_features(revision: Revision, constraint: Equal) -> bool:
    """Whether the stored operand is neither a mask nor a count of positions."""
    scope, name = origin(Scope.of(revision), constraint.source)
    if (view := scope.producer(name)) and view.op in VIEWS and view.inputs:
        scope, name = origin(scope, view.inputs[0])
    if is_by_position(name):
        return False
    if constraint.fixed_by == "statistic" or is_by_feature(name):
        return True
    with suppress(InspectError):  # The run reports a damaged weight.
        if weight := scope.constant(name):
            values = weight.array.ravel().astype(np.float32)
            is_mask = ((values == 0) | (values == 1) | (values <= -1e4)).all()
            return not is_mask and not np.array_equal(values, np.arange(values.size))
    return False


def _add_multiple(found: Requirements, size: Size) -> None:
    match names_of(size):
        case [name]:
            multiple = math.lcm(found.multiple.get(name, 1), period(size))
            if multiple <= _LARGEST_MULTIPLE:
                found.multiple[name] = multiple


def _add_equal(found: Requirements, first: Size, second: Size) -> None:
    """Each may also have names that the other has, as in "a + n" and "b + n"."""
    ours, theirs = set(names_of(first) or ()), set(names_of(second) or ())
    match sorted(ours - theirs), sorted(theirs - ours):
        case [one], [other]:
            if all(evaluate(first, {}, n) == evaluate(second, {}, n) for n in _PROBES):
                found.equal.append((one, other))


def _add_least(found: Requirements, size: Size, least: int) -> None:
    if (side := _side(size, least, found.fixed)) is not None:
        for name in set(names_of(size) or ()) - found.fixed.keys():
            found.least[name] = max(found.least.get(name, 1), side)


def _add_exact(found: Requirements, size: Size, wanted: int) -> None:
    """Open dimensions are equal if they can be, and else as near to it as one other size gets."""
    known = found.exact | found.fixed
    names = [name for name in names_of(size) or () if name not in known]
    if square := _equal_sides(found, size, wanted, known):
        found.exact |= square
    elif len(names) > 1:
        solutions = [
            {name: side} | rest
            for name in names
            for side in _sides(found, name)
            if (rest := _equal_sides(found, size, wanted, known | {name: side}))
        ]
        found.exact |= min(solutions, key=lambda sizes: max(sizes.values()), default={})


def _sides(found: Requirements, name: str) -> range:
    stride = found.multiple.get(name, 1)
    first = math.ceil(found.least.get(name, 1) / stride) * stride
    return range(first, first + _MOST_SIDES * stride, stride)


def _equal_sides(
    found: Requirements, size: Size, wanted: int, known: Mapping[str, int]
) -> dict[str, int]:
    """Of the sizes that give `wanted`, one that the strides divide is the likeliest."""
    names = [name for name in names_of(size) or () if name not in known]
    if not names or (side := _side(size, wanted, known)) is None:
        return {}
    side = max(side, *(found.least.get(name, 1) for name in names))
    stride = math.lcm(*(found.multiple.get(name, 1) for name in names))
    for candidate in (math.ceil(side / stride) * stride, side):
        if evaluate(size, known, candidate) == wanted:
            return dict.fromkeys(names, candidate)
    return {}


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
