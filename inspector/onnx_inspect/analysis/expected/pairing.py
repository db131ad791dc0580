"""Finding the values of a run that a saved array may stand for."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.analysis.expected.modules import Modules
from onnx_inspect.analysis.expected.report import MatchedBy
from onnx_inspect.analysis.expected.results import before_zipmap, is_returned, outputs_by_array
from onnx_inspect.analysis.padding import Padding
from onnx_inspect.analysis.recording import RecordedValue, Recording
from onnx_inspect.numerics.judge import Agreement, Noise, judge
from onnx_inspect.numerics.policy import (
    Policy,
    rounding_of,
)
from onnx_inspect.run.tape import Cell
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.similarity import distance
from onnx_inspect.tensors.values import Tensor, Value, is_numbers

# Values that are farther apart than this say nothing by which is the closer.
UNRELATED = 0.5


@dataclass(frozen=True, eq=False)
class Pair:
    """A value of the run, set against a saved array."""

    place: RecordedValue
    how: MatchedBy
    saved: Value  # In the value's layout.
    layout: str | None
    agreement: Agreement  # Without noise, and with the model's value first.
    distance: float
    rounding: float
    without_padding: bool = False
    whole: Value = None  # As `saved`, but with its own numbers at padded positions.

    @property
    def difference(self) -> Difference:
        return self.agreement.difference


class Pairing:
    """Each method gives its pairs with the likeliest first."""

    def __init__(self, run: Recording, saved: Mapping[str, Value], policy: Policy) -> None:
        self._run, self._saved, self._policy = run, saved, policy
        self.modules = Modules(run, saved)
        self._results = outputs_by_array(saved, run.job.revision.graph.output_names)
        self._padding = Padding(run.job)
        outputs = (run.main[n] for n in run.job.revision.graph.output_names if n in run.main)
        # For each output, the value that an array of numbers stands for.
        self.outputs = {place.name: before_zipmap(run, place) for place in outputs}
        self._named: defaultdict[str, list[RecordedValue]] = defaultdict(list)
        for place in run.recorded_values:
            self._named[place.name].append(place)

    def by_name(self, name: str) -> list[Pair]:
        """By ONNX's name or by module path. The dynamo exporter's "linear" may well be both."""
        run, saved = self._run, self._saved[name]
        graph = run.job.revision.graph
        if name in self._results and name not in graph.defined:
            return self._as_result(name)
        named = [run.main[name]] if name in run.main else self._named.get(name, [])
        if name in self.outputs and isinstance(saved, np.ndarray):
            named = [self.outputs[name]]
        if name in graph.weights and not named:
            named = [RecordedValue(name, Cell(name, graph.weights[name].array))]
        if name not in (*graph.input_names, *graph.output_names):
            results = self.modules.results(name)
            if pairs := self._pairs(results, "module", saved):
                agreeing = [p for p in self._pairs(named, "name", saved) if p.distance < p.rounding]
                return _ranked(agreeing + pairs)
        return self._pairs(named, "name", saved) or [
            self._pair(place, "name", saved, None) for place in named[-1:]
        ]

    def _as_result(self, name: str) -> list[Pair]:
        """It must have the output's shape, but scikit-learn's vectors become columns in ONNX."""
        saved, output = self._saved[name], self._results[name]
        if output not in self.outputs:
            return []
        place = self.outputs[output] if isinstance(saved, np.ndarray) else self._run.main[output]
        is_vector = isinstance(saved, np.ndarray) and saved.ndim < 2 and not is_returned(name)
        if is_vector and place.cell.shape == (*np.shape(saved), 1):  # type: ignore[arg-type]
            return self._pairs([place], "order", saved)
        return [self._pair(place, "order", saved, None)]

    def by_value(self, name: str) -> list[Pair]:
        saved = self._saved[name]
        if not is_numbers(saved):
            return []
        near = (self._run.similar.near(array) for array, _ in _layouts(saved))
        return self._pairs(dict.fromkeys(p for places in near for p in places), "value", saved)

    def among(self, places: Iterable[RecordedValue], how: MatchedBy, name: str) -> list[Pair]:
        return self._pairs(places, how, self._saved[name])

    def judge(self, place: RecordedValue, saved: Value, noise: Noise | None = None) -> Agreement:
        policy = replace(self._policy, by_channel=place in self.outputs.values())
        return judge(saved, self._run.read(place), policy, noise, same_type=False).swapped()

    def _pairs(self, places: Iterable[RecordedValue], how: MatchedBy, saved: Value) -> list[Pair]:
        pairs = (self._closest_layout(place, how, saved) for place in places)
        return _ranked([pair for pair in pairs if pair])

    def _closest_layout(self, place: RecordedValue, how: MatchedBy, saved: Value) -> Pair | None:
        value = self._run.read(place)
        if not isinstance(value, np.ndarray) or not isinstance(saved, np.ndarray):
            return self._pair(place, how, saved, None) if how == "name" else None
        if value.size != saved.size:
            return None
        pairs = []
        for array, layout in _layouts(saved):
            fits = squeezed(array) == squeezed(value)
            if fits or (how in ("module", "value") and not layout):
                note = layout or (None if array.shape == value.shape else "reshaped")
                pair = self._pair(place, how, array.reshape(value.shape), note)
                if fits or pair.distance < UNRELATED:
                    pairs.append(pair)
        return min(pairs, key=lambda pair: min(pair.distance, UNRELATED), default=None)

    def _pair(self, place: RecordedValue, how: MatchedBy, saved: Value, layout: str | None) -> Pair:
        value = self._run.read(place)
        agreement = self.judge(place, saved)
        whole, real = saved, None
        if agreement.differs and is_numbers(saved) and is_numbers(value) and place.step:
            real = self._padding.left_out(saved, value, place.cell)
        if real is not None:
            saved, agreement = real, self.judge(place, real)
        found = agreement.difference
        apart = 0.0 if found.is_zero else math.inf
        if apart and not found.clash and is_numbers(saved) and is_numbers(value):
            apart = distance(saved, value)
        rounding = rounding_of(value, saved)
        return Pair(place, how, saved, layout, agreement, apart, rounding, real is not None, whole)


def squeezed(tensor: Tensor) -> tuple[int, ...]:
    return tuple(size for size in tensor.shape if size != 1)


def _layouts(saved: Tensor) -> Iterator[tuple[Tensor, str | None]]:
    yield saved, None
    if saved.ndim >= 3:
        yield np.moveaxis(saved, -1, 1), "saved with channels last"
        yield np.moveaxis(saved, 1, -1), "saved with channels first"


def _ranked(pairs: list[Pair]) -> list[Pair]:
    """Among equals, one that fits as it is, then the latest, which blames no node too early."""
    return sorted(pairs, key=lambda p: (min(p.distance, UNRELATED), bool(p.layout), -p.place.time))
