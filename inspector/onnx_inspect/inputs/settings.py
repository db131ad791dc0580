"""Values for generated inputs that serve as shapes, bounds or axes.

The shape rules say which sizes do not fit. One element at a time is changed by what they are off,
for as long as that brings the model nearer to running as it is declared.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from onnx_inspect.inputs.dataflow import after_arranging, settings_from
from onnx_inspect.inputs.generate import Generator
from onnx_inspect.inputs.uses import Use
from onnx_inspect.model.types import ValueType
from onnx_inspect.shapes.constraints import AtLeast, Equal
from onnx_inspect.shapes.facts import FOLLOWED, SMALL, Facts
from onnx_inspect.shapes.likely import LikelyShapes
from onnx_inspect.tensors.values import Tensor, Value, is_float

Settings = dict[str, Tensor]
Misfit = tuple[int, int]  # A size, and what it should be.

# The search walks the model once for each value that it tries.
_MOST_WALKS, _MOST_NODES_IN_ALL = 2_000, 30_000
_MOST_MISFITS, _HIGHEST_RANK = 6, 8
# A setting is not grown without end to chase a declaration.
_LARGEST = 1 << 16


@dataclass(frozen=True)
class _Fit:
    """`lost` counts the values that have no shape, as those behind a node that fails."""

    failures: int
    lost: int
    misfits: list[Misfit]

    @property
    def cost(self) -> tuple[int, ...]:
        distance = sum(abs(size - wanted) for size, wanted in self.misfits)
        empty = sum(size == 0 for size, _ in self.misfits)
        return self.lost, self.failures, empty, len(self.misfits), distance


def fitted_settings(
    generator: Generator, values: Mapping[str, Value], generated: Iterable[str]
) -> Settings:
    """Other values for those of the generated inputs whose first ones do not fit."""
    scope = generator.dimensions.scope
    small = {name: value for name in generated if _may_be_setting(value := values[name])}
    settings_behind = cache(partial(settings_from, scope))
    uses = {n: found for n in small if (found := settings_behind(after_arranging(scope, n)))}
    if not uses:
        return {}
    best = {name: np.asarray(values[name]) for name in uses}
    fit = _fit(generator, values, best)
    walks = min(_MOST_WALKS, _MOST_NODES_IN_ALL // scope.revision.node_count)
    changes = _changes(best, uses, fit)
    for _ in range(walks):
        if not (fit.failures or fit.misfits) or (change := next(changes, None)) is None:
            break
        if (other := _fit(generator, values, best | change)).cost < fit.cost:
            best, fit = best | change, other
            changes = _changes(best, uses, fit)
    return {name: value for name, value in best.items() if value is not values[name]}


def _may_be_setting(value: Value) -> bool:
    if not isinstance(value, np.ndarray) or not 0 < value.size <= SMALL:
        return False
    return value.dtype.kind == "i" or (is_float(value.dtype) and value.ndim < 2)


def _fit(generator: Generator, values: Mapping[str, Value], settings: Settings) -> _Fit:
    revision = generator.dimensions.scope.revision
    inputs = {name: _facts(value) for name, value in values.items()}
    inputs |= {name: Facts.of_array(value) for name, value in settings.items()}
    shapes = LikelyShapes(revision, inputs, _MOST_NODES_IN_ALL)
    known = [facts for graph in shapes.facts.values() for facts in graph.values()]
    misfits = [*_unmet(shapes), *_against_declarations(generator, shapes.facts[revision.graph])]
    return _Fit(shapes.failures, sum(facts.shape is None for facts in known), misfits)


def _facts(value: Value) -> Facts:
    if not isinstance(value, np.ndarray):
        return Facts()
    if value.dtype in FOLLOWED and value.size <= SMALL:
        return Facts.of_array(value)
    return Facts.of_tensor(value.dtype, value.shape)


def _unmet(shapes: LikelyShapes) -> Iterator[Misfit]:
    for constraint in shapes.constraints:
        match constraint:
            case Equal(int(size), int(wanted)) if size != wanted:
                yield size, wanted
            case AtLeast(int(size), int(least)) if size < least:
                yield size, least


def _against_declarations(generator: Generator, known: Mapping[str, Facts]) -> Iterator[Misfit]:
    """A result that is not declared should at least not be empty."""
    graph = generator.dimensions.scope.graph
    for name, info in graph.declared.items():
        if (shape := known.get(name, Facts()).shape) is None:
            continue
        declared = ValueType.of(info.type).shape
        if declared is not None and len(declared) != len(shape):
            yield len(shape), len(declared)
            continue
        for size, stated in zip(shape, declared or [None] * len(shape), strict=True):
            wanted = generator.size(stated)
            if isinstance(size, int) and wanted not in (None, size):
                yield size, wanted or 0
            elif size == 0 and wanted is None and name in graph.output_names:
                yield 0, 1


def _changes(settings: Settings, uses: Mapping[str, list[Use]], fit: _Fit) -> Iterator[Settings]:
    """Axes come first, since they decide what the other settings mean."""
    axes = [name for name in settings if any(use.role == "axes" for use in uses[name])]
    for name in axes:
        value = settings[name]
        for chosen in itertools.combinations(range(_HIGHEST_RANK), value.size):
            yield {name: np.array(chosen, value.dtype).reshape(value.shape)}
    misfits = list(dict.fromkeys(fit.misfits))[:_MOST_MISFITS]
    sizes = [name for name in settings if name not in axes]
    pads = [name for name in sizes if any(use.node.op == "Pad" for use in uses[name])]
    # A pad that cuts is the last resort.
    for names, least, together in ((sizes, 0, False), (sizes, 0, True), (pads, -_LARGEST, False)):
        for name in names:
            others = _other_values(settings[name], misfits, least, together)
            yield from ({name: other} for other in others)


def _other_values(
    value: Tensor, misfits: list[Misfit], least: int, together: bool
) -> Iterator[Tensor]:
    """With one element changed or, `together`, with another that keeps their sum or product."""
    elements = value.ravel().tolist()
    for size, wanted in misfits if together else ():
        # A product whose factors lead nowhere starts afresh, with all of it in one element.
        whole, rest = divmod(math.prod(elements) * wanted, size or 1)
        if not rest and 0 < whole <= _LARGEST:
            fresh = [*[1] * (value.size - 1), whole]
            yield np.array(fresh).astype(value.dtype).reshape(value.shape)
    for place, old in enumerate(elements):
        numbers = [number for misfit in misfits for number in _numbers(old, *misfit)]
        for new in dict.fromkeys(max(number, least) for number in numbers):
            changes = _made_up_for(elements, place, new) if together else [{place: new}]
            for change in changes:
                is_whole = is_float(value.dtype) or all(n == int(n) for n in change.values())
                if new != old and is_whole and all(least <= n <= _LARGEST for n in change.values()):
                    changed = [change.get(index, n) for index, n in enumerate(elements)]
                    yield np.array(changed).astype(value.dtype).reshape(value.shape)


def _made_up_for(elements: list[float], place: int, new: float) -> Iterator[dict[int, float]]:
    old = elements[place]
    for other, element in enumerate(elements):
        if other != place:
            yield {place: new, other: element + old - new}
            if new:
                yield {place: new, other: element * old / new}


def _numbers(old: float, size: int, wanted: int) -> Iterator[float]:
    """What an element must be if it is the size, a term of it or a factor. Either side may move."""
    yield from (wanted, size, old + wanted - size, old + size - wanted)
    if size > 0 and wanted > 0:
        # A scale's product is rounded down, so the middle of the next step is safe.
        yield from (old * wanted / size, old * size / wanted, old * (wanted + 0.5) / size)
