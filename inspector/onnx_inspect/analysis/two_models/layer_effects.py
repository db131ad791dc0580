"""What each layer's loss does to the answers.

The precise model runs on from one layer's coarse result, so the answers move by that layer alone.
That takes part of a run for each layer and sample, so the samples come worst first, and once the
work is past its budget only the leading layers go on.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from onnx_inspect.analysis.changed_answers import changed_answers
from onnx_inspect.analysis.recording import RecordedValue
from onnx_inspect.analysis.two_models.outputs import Runs
from onnx_inspect.analysis.two_models.paired_run import Replacement
from onnx_inspect.analysis.two_models.report import LayerLoss
from onnx_inspect.numerics.answers import total
from onnx_inspect.progress import shown_as
from onnx_inspect.run.machine import ResultHook
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Tensor, Value

# In elements that the steps read, weights included. A run of ResNet-50 reads about 60 million.
_BUDGET = 1e9
_MOST_LAYERS, _FEWEST_LAYERS = 64, 4


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, number: float) -> None:
        self.total += number
        self.count += 1

    @property
    def value(self) -> float:
        return self.total / self.count


def ranked_by_effect(samples: Iterable[Runs]) -> list[LayerLoss]:
    """Without answers to go by, they are ranked by their error over the samples."""
    errors: defaultdict[tuple[str, str], _Mean] = defaultdict(_Mean)
    effects: defaultdict[str, _Mean] = defaultdict(_Mean)
    leading: list[str] | None = None
    spent = 0
    for runs in samples:
        losses, has_answers = runs.layer_losses(keeps_results=True), bool(runs.answers)
        ranked = losses.ranked(runs.by_channel)
        for layer in ranked:
            errors[layer.node, layer.op].add(layer.error**2)
        if not has_answers:
            continue
        tried = [layer.node for layer in ranked[:_MOST_LAYERS]] if leading is None else leading
        results = {name: losses.results[name] for name in tried if name in losses.results}
        moved, work = _effects(runs, results)
        for name in tried:
            effects[name].add(moved.get(name, 0.0))
        if (spent := spent + work) > _BUDGET:
            kept = max(len(tried) // 4, _FEWEST_LAYERS)
            leading = sorted(tried, key=lambda name: -effects[name].value)[:kept]
    layers = [LayerLoss(*key, math.sqrt(squares.value)) for key, squares in errors.items()]
    layers = [
        replace(x, effect=each.value, samples=each.count) if (each := effects.get(x.node)) else x
        for x in layers
    ]
    return sorted(layers, key=lambda x: _rank(x, leading or ()), reverse=True)


def _rank(layer: LayerLoss, leading: Collection[str]) -> tuple[float, ...]:
    """Once layers have dropped out, only those that saw the same samples are set side by side."""
    stage = layer.samples if leading else 0
    return math.isinf(layer.error), stage, layer.effect or 0.0, layer.error


def _effects(
    runs: Runs, results: dict[str, tuple[RecordedValue, Tensor]]
) -> tuple[dict[str, float], int]:
    """It uses up the precise run: from the last layer back, so that what is before one is exact."""
    machine, reference = runs.precise.machine, runs.values[0]
    moved, work = {}, 0
    order = sorted(results, key=lambda name: -results[name][0].time)
    for done, layer in enumerate(order):
        place, coarse = results[layer]
        machine.cut(place.time)
        machine.on_result = _giving(place, coarse)
        with shown_as("Trying layers", done, len(order)):
            has_failed = machine.finish()
        if not has_failed:
            changes = changed_answers(
                runs.reader, machine.job, reference, machine.read_all(reference)
            )
            moved[layer] = total(change.shift for change in changes.values()).mean
        read = (cell for step in machine.tape[place.time :] for cell in step.inputs)
        work += sum(math.prod(cell.shape or ()) for cell in read)
    return moved, work


def _giving(place: RecordedValue, result: Tensor) -> ResultHook:
    def hook(step: Step, name: str, value: Value) -> Replacement | None:
        return (lambda: result) if (step.number, name) == (place.time, place.name) else None

    return hook
