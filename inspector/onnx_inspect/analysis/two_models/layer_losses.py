"""What each layer loses in lower precision.

The coarse model runs again, and each value that has a twin in the precise model is measured and
then replaced by it. So every layer gets exact inputs, and its error is its own.
"""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from onnx_inspect.analysis.recording import RecordedValue, Recording
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.graph_view import GraphView
from onnx_inspect.analysis.two_models.paired_run import PairedRun, Replacement
from onnx_inspect.analysis.two_models.quantization import scales_of
from onnx_inspect.analysis.two_models.report import LayerLoss
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.numerics.channels import lost_channel
from onnx_inspect.numerics.policy import (
    MODEL,
)
from onnx_inspect.ops.traits import CONVERSIONS
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.similarity import distance
from onnx_inspect.tensors.values import Tensor, Value, is_float, is_numbers

# A value with no name or place to go by is no twin if it is farther away than this.
_FARTHEST = 0.5
_FLOAT32_ROUNDING = 1e-5
# The advice covers this share of all squared errors, with at most so many nodes.
_SHARE, _MOST_KEPT = 0.75, 12
# Quantizers drop these, and let the range of the quantized value do the clipping.
_CLIPS = {"Relu", "Clip"}


class LayerLosses:
    """`diff` leads from the coarse model to the precise one.

    With `keeps_results`, `results` has each layer's precise value, and what the coarse one gave.
    """

    def __init__(
        self, precise: Recording, coarse: Recording, diff: ModelDiff, keeps_results: bool = False
    ) -> None:
        self.results: dict[str, tuple[RecordedValue, Tensor]] = {}
        self._keeps_results = keeps_results
        self._precise, self._coarse, self._diff = precise, coarse, diff
        self._view = GraphView(Scope.of(coarse.job.revision))
        self._scales = scales_of(self._view)
        self._kept = set(diff.partners.values())
        self._twins = self._find_twins()
        self._errors: defaultdict[Node, float] = defaultdict(float)
        self._by_channel: Collection[int] = ()

    @np.errstate(all="ignore")
    def ranked(self, by_channel: Collection[int] = ()) -> list[LayerLoss]:
        """Values of the sizes in `by_channel` count by their worst channel."""
        self._by_channel = by_channel
        partners = self._diff.partners
        run = PairedRun(self._precise, self._coarse.job, partners, self._observe)
        run.machine.finish("Ranking")
        losses = [LayerLoss(node.label, node.op, error) for node, error in self._errors.items()]
        return sorted((x for x in losses if x.error > _FLOAT32_ROUNDING), key=lambda x: -x.error)

    def _real(self, name: str, value: Value) -> Tensor | None:
        if not is_numbers(value):
            return None
        if value.itemsize <= 2 and name in self._scales and not is_float(value.dtype):
            return self._scales[name].real(value)
        return value if is_float(value.dtype) and value.itemsize > 1 else None

    @np.errstate(all="ignore")
    def _find_twins(self) -> dict[str, RecordedValue]:
        twins: dict[str, RecordedValue] = {}
        claims: dict[RecordedValue, tuple[float, str]] = {}  # Each twin's closest lookalike.
        for place, value in self._coarse.values():
            name, real = place.name, self._real(place.name, value)
            if real is None or not place.step or not self._is_measured(place.step.node):
                continue
            apart, twin = self._closest(real, self._namesakes(name))
            near = self._precise.similar.near(real, within=2 * _FARTHEST)
            # A value whose name the coarse model has kept is that one's twin, and no other's.
            closer, alike = self._closest(
                real, [p for p in near if p.name not in self._coarse.main]
            )
            if alike and closer < min(apart / 2, _FARTHEST):
                if place.step.node.op in CONVERSIONS:
                    twin = alike
                else:
                    claims[alike] = min(claims.get(alike, (math.inf, "")), (closer, name))
            if twin:
                twins[name] = twin
        taken = {twin for name, twin in twins.items() if self._view.root(name) == name}
        return twins | {name: twin for twin, (_, name) in claims.items() if twin not in taken}

    def _is_measured(self, node: Node) -> bool:
        """A conversion's loss is its readers', unless it rounds a quantized node's result."""
        if node.op not in CONVERSIONS:
            return node.op != "Constant"
        producers = self._view.graph.producers
        source = producers.get(node.inputs[0])
        if not source or self._view.constant(node.inputs[0]):
            return False
        if node.op == "QuantizeLinear":
            feeders = (producers.get(name) for name in source.inputs)
            return any(feeder and feeder.op == "DequantizeLinear" for feeder in feeders)
        # What a node on integers lost must not be charged to the float nodes after it too.
        leaves_integers = node.op == "DequantizeLinear" and source.op not in CONVERSIONS
        return leaves_integers or node.outputs[0] in self._view.graph.output_names

    def _namesakes(self, name: str) -> list[RecordedValue]:
        root = self._view.root(name)
        names = [
            self._diff.twins.get(root, ""),
            root,
            root.removesuffix("_quantized").removesuffix("_QuantizeLinear_Input"),
            name.removesuffix("_quantized").removesuffix("_QuantizeLinear_Output"),
        ]
        if name in self._scales:
            names = [self._clipped(each) for each in names]
        return [place for place in map(self._precise.main.get, dict.fromkeys(names)) if place]

    def _clipped(self, name: str) -> str:
        match self._precise.job.revision.graph.consumers.get(name):
            case [reader] if self._is_dropped_clip(reader):
                return reader.outputs[0]
        return name

    def _is_dropped_clip(self, node: Node) -> bool:
        return node.op in _CLIPS and node not in self._kept

    def _closest(
        self, real: Tensor, places: list[RecordedValue]
    ) -> tuple[float, RecordedValue | None]:
        values = ((place, self._precise.read(place)) for place in places if place.step)
        measured = [
            (distance(value, real), place)
            for place, value in values
            if is_numbers(value) and is_float(value.dtype) and value.shape == real.shape
        ]
        return min(measured, key=lambda pair: pair[0], default=(math.inf, None))

    def _observe(
        self, place: RecordedValue, value: Value, partner: Step | None
    ) -> Replacement | None:
        twin = self._twins.get(place.name) if place.is_main else None
        real = self._real(place.name, value)
        if not twin or real is None or not is_numbers(value) or not place.step:
            return None
        reference = self._precise.read(twin)
        if not is_numbers(reference) or reference.shape != real.shape:
            return None
        error = distance(reference, real)
        if real.size in self._by_channel:
            lost = lost_channel(reference, real, MODEL)
            error = max(error, lost.error if lost else 0.0)
        layer = self._layer(twin)
        if self._keeps_results and error > self._errors[layer]:
            self.results[layer.label] = twin, real.astype(reference.dtype, copy=False)
        self._errors[layer] = max(self._errors[layer], error)
        if place.step.node.op == "QuantizeLinear":
            return None
        dtype, scale = value.dtype, None if real is value else self._scales[place.name]

        def exact() -> Value:
            tensor = np.asarray(self._precise.read(twin))
            return scale.stored(tensor, dtype) if scale else tensor.astype(dtype, copy=False)

        return exact

    def _layer(self, twin: RecordedValue) -> Node:
        assert twin.step
        node = twin.step.node
        if self._is_dropped_clip(node):
            return self._precise.job.revision.graph.producers.get(node.inputs[0], node)
        return node


def worth_keeping(ranked: list[LayerLoss]) -> list[LayerLoss]:
    """The worst layers: all that overflow, or else those that make up most of the loss."""
    if overflowing := [layer for layer in ranked if math.isinf(layer.error)]:
        return overflowing
    effects = [layer.effect or 0.0 for layer in ranked]  # A divergence grows as the square too.
    squares = np.cumsum(effects if any(effects) else [layer.error**2 for layer in ranked])
    count = int(np.searchsorted(squares, _SHARE * squares[-1])) + 1 if ranked else 0
    return ranked[: min(count, _MOST_KEPT)]
