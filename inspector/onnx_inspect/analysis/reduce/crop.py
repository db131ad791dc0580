"""Making the tensors of a reproduction smaller."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import ValueInfoProto

from onnx_inspect.model.weight import Weight
from onnx_inspect.run.job import Job
from onnx_inspect.tensors.values import Tensor, Value

# Below this, a smaller file is not worth values that differ from those of the real run.
_SMALL_BYTES = 64_000


def cropped(job: Job, shows: Callable[[Job], bool]) -> Job:
    """Halve the longest axes for as long as the fault stays. Axes of one size change together."""
    spent: set[int] = set()
    while True:
        tensors = [value for value in job.inputs.values() if isinstance(value, np.ndarray)]
        tensors += [weight.array for weight in job.revision.graph.initializers]
        large = [tensor for tensor in tensors if tensor.nbytes > _SMALL_BYTES // len(tensors)]
        size = max({size for tensor in large for size in tensor.shape} - spent, default=1)
        if size == 1 or sum(tensor.nbytes for tensor in tensors) <= _SMALL_BYTES:
            return job
        half = (size + 1) // 2
        halves = (_halved(job, size, part) for part in (range(half), range(half, size)))
        if smaller := next(filter(shows, halves), None):
            job = smaller
        else:
            spent.add(size)


def _halved(job: Job, size: int, part: range) -> Job:
    def crop(tensor: Tensor) -> Tensor:
        window = (slice(part.start, part.stop) if s == size else slice(None) for s in tensor.shape)
        return tensor[*window, ...]

    def declare(info: ValueInfoProto) -> ValueInfoProto:
        changed = ValueInfoProto()
        changed.CopyFrom(info)
        for dim in changed.type.tensor_type.shape.dim:
            if dim.dim_value == size:
                dim.dim_value = len(part)
        return changed

    graph = job.revision.graph
    graph = replace(
        graph,
        inputs=tuple(map(declare, graph.inputs)),
        outputs=tuple(map(declare, graph.outputs)),
        value_info=tuple(map(declare, graph.value_info)),
        initializers=tuple(
            Weight.of(weight.name, crop(weight.array)) if size in weight.shape else weight
            for weight in graph.initializers
        ),
    )
    inputs: dict[str, Value] = {
        name: crop(value) if isinstance(value, np.ndarray) else value
        for name, value in job.inputs.items()
    }
    return replace(job, revision=replace(job.revision, graph=graph), inputs=inputs)
