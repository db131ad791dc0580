"""Whether a row of a batch gives the same as it does alone."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from onnx_inspect.findings import Finding
from onnx_inspect.model.locate import finding_at
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import BATCH_ROWS
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.values import Tensor, is_float


def row_finding(batch: Debugger, axes: Mapping[str, int]) -> Finding | None:
    """Run the last and the first row of a finished run alone, and find where either differs."""
    inputs = batch.job.inputs
    [rows, *others] = {np.shape(inputs[name])[axis] for name, axis in axes.items()}  # type: ignore[arg-type]
    if others or rows < 2 or any(step.is_random for step in batch.tape):
        return None
    for row in (rows - 1, 0):
        cut = {name: np.take(np.asarray(inputs[name]), [row], axis) for name, axis in axes.items()}
        alone = Debugger(replace(batch.job, inputs={**inputs, **cut}))
        if not alone.machine.finish() and (found := _Rows(batch, alone, row, rows).finding()):
            return found
    return None


class _Rows:
    def __init__(self, batch: Debugger, alone: Debugger, row: int, rows: int) -> None:
        self._batch, self._alone, self._row, self._rows = batch, alone, row, rows
        outputs = alone.machine.read_all(alone.job.revision.graph.output_names)
        self._noise = NoiseRuns(alone.job, outputs)

    def finding(self) -> Finding | None:
        batch, alone = self._batch.machine.root, self._alone.machine.root
        for name in batch.graph.output_names:
            ours, theirs = batch.bindings.get(name), alone.bindings.get(name)
            # An output without a batch axis, such as a loss, is meant to mix the rows.
            if not ours or not theirs or ours.description == theirs.description:
                continue
            if (gap := self._gap(ours, theirs, name)) and (
                step := self._first_to_differ(ours, theirs)
            ):
                message = (
                    f"rows of the batch affect each other from here on: row {self._row} of "
                    f"{self._rows} differs from the same row run alone, by {gap:.3g} in '{name}'"
                )
                path = step.scope.path
                return finding_at(step.node, "suspicious", message, severity="warning", path=path)
        return None

    def _first_to_differ(self, ours: Cell, theirs: Cell) -> Step | None:
        while ours.step and theirs.step and ours.step.node.id == theirs.step.node.id:
            pairs = zip(ours.sources, theirs.sources, strict=False)
            earlier = next((pair for pair in pairs if pair[0].step and self._gap(*pair)), None)
            if not earlier:
                break
            ours, theirs = earlier
        return ours.step

    def _gap(self, ours: Cell, theirs: Cell, output: str = "") -> float:
        """By how much the row differs, or 0 where that is rounding or cannot be told."""
        whole, single = self._batch.read(ours), self._alone.read(theirs)
        if not isinstance(whole, np.ndarray) or not isinstance(single, np.ndarray):
            return 0.0
        is_shape = not is_float(whole.dtype) and whole.ndim < 2 and whole.shape == single.shape
        if is_shape or not single.size or whole.dtype.kind in "Oc":
            return 0.0
        noise = self._noise.of(output) if output else None
        # Inside the model there is no measure of noise, so only the whole is judged there.
        policy = BATCH_ROWS if output else replace(BATCH_ROWS, scale="tensor", by_channel=False)
        judged = [judge(single, part, policy, noise) for part in self._parts(whole, single.shape)]
        if not all(each.differs for each in judged):
            return 0.0
        return min(((each.small or each.difference).absolute for each in judged), default=0.0)

    def _parts(self, whole: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
        """Where the row may be: the batch may be the outer or the inner part of a merged axis."""
        if whole.shape == shape:
            return [whole]
        grown = [axis for axis, size in enumerate(shape[: whole.ndim]) if whole.shape[axis] != size]
        if whole.ndim != len(shape) or len(grown) != 1:
            return []
        [axis] = grown
        places = np.arange(whole.shape[axis])
        if len(places) != self._rows * shape[axis]:
            return []
        outer, inner = places.reshape(self._rows, -1)[self._row], places[self._row :: self._rows]
        return [whole.take(outer, axis), whole.take(inner, axis)]
