"""The values of a run in chunks: joining them, and finding where they leave the whole."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.streaming import Pairs, carried
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import CHUNKS
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Overrides, run_job
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Value

Values = Mapping[str, Value]


def joined(pieces: Sequence[Value], whole: Value) -> Value:
    """Along the axis on which they fall short of the whole. If none does, the last one counts."""
    shape, shapes = shape_of(whole), [shape_of(piece) for piece in pieces]
    for axis in range(len(shape)) if shapes[-1] != shape else ():
        rest = shape[:axis] + shape[axis + 1 :]
        if all(len(s) == len(shape) and s[:axis] + s[axis + 1 :] == rest for s in shapes):
            return np.concatenate([np.asarray(piece) for piece in pieces], axis)
    return pieces[-1]


def shape_of(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else ()


def first_to_differ(
    job: Job, dimensions: Dimensions, pairs: Pairs, cuts: Sequence[Values], outputs: Iterable[str]
) -> dict[str, str]:
    """For each output that differs, the value of the main graph at which that begins."""
    runs = _Runs(job, dimensions, pairs, cuts)
    return {output: runs.first_behind(output) for output in outputs}


class _Runs:
    def __init__(
        self, job: Job, dimensions: Dimensions, pairs: Pairs, cuts: Sequence[Values]
    ) -> None:
        self._job, self._dimensions, self._pairs, self._cuts = job, dimensions, pairs, cuts
        self._graph, self._whole = job.revision.graph, _values_of(job, {})
        self._chunks = self._run([{}] * len(cuts))
        self._noise = NoiseRuns(job, self._whole)
        self._stateful = set(pairs.values())
        for node in self._graph.order:
            if not self._stateful.isdisjoint(node.reads):
                self._stateful.update(node.outputs)

    def first_behind(self, output: str) -> str:
        """Back to the values that agree, and through those that cannot be joined.

        What differs before a value that agrees, as positions do before their offset, is meant to.
        """
        found, seen, left = {output}, {output}, [(output, output)]
        while left:
            name, later = left.pop()
            node = self._graph.producers.get(name)
            for source in node.reads if node and node.op not in SHAPE_READERS else ():
                if source in seen:
                    continue
                seen.add(source)
                if (differs := self._differs(source, self._chunks)) is None:
                    left.append((source, later))
                elif differs and not self._awaits_state(source, later):
                    found.add(source)
                    left.append((source, source))
        return next(name for name in self._whole if name in found)

    def _awaits_state(self, name: str, later: str) -> bool:
        """Whether it lacks only the past, which the state brings in on the way to `later`.

        Such a value is right in the first chunk, and the whole's in its place mends nothing.
        """
        if name in self._stateful or later not in self._stateful:
            return False
        whole, pieces = np.asarray(self._whole[name]), [chunk[name] for chunk in self._chunks]
        axis = next(i for i, size in enumerate(shape_of(pieces[-1])) if size != whole.shape[i])
        parts = np.split(whole, np.cumsum([shape_of(p)[axis] for p in pieces[:-1]]), axis)
        if self._differs(name, [self._chunks[0], *({name: part} for part in parts[1:])]):
            return False
        return self._differs(later, self._run([{((), name): part} for part in parts])) is not False

    def _differs(self, name: str, chunks: Sequence[Values]) -> bool | None:
        """None for a value whose chunks do not join up to the whole."""
        if name not in self._graph.producers or not all(name in chunk for chunk in chunks):
            return None
        whole, pieces = self._whole[name], [chunk[name] for chunk in chunks]
        together = joined(pieces, whole)
        if together is pieces[-1] or shape_of(together) != shape_of(whole):
            return None
        return judge(whole, together, CHUNKS, self._noise.of(name)).differs

    def _run(self, overrides: Sequence[Overrides]) -> list[Values]:
        chunks, state = list[Values](), dict[str, Value]()
        for cut, replaced in zip(self._cuts, overrides, strict=True):
            values = _values_of(replace(self._job, inputs={**cut, **state}), replaced)
            if not values.keys() >= self._pairs.keys():  # A replaced value made it fail.
                return [{}]
            state |= carried(self._dimensions, self._pairs, values)
            caches = {*self._pairs, *state}  # They are large, and no chunks join up to them.
            chunks.append({name: value for name, value in values.items() if name not in caches})
        return chunks


def _values_of(job: Job, overrides: Overrides) -> dict[str, Value]:
    """Those of the main graph, in running order."""
    graph, values = job.revision.graph, dict(job.inputs)

    def keep(step: Step, name: str, value: Value) -> None:
        if graph.producers.get(name) is step.node:
            values[name] = value

    machine = run_job(job, "Finding where the chunks differ", on_result=keep, overrides=overrides)
    return values | machine.read_all(graph.output_names)
