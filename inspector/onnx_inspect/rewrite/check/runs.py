"""One run of a model, as the check of a rewrite sees it."""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Tensor, Value, describe

_GLIMPSE = 256
# A step costs about as much as reading this many elements.
_STEP_WORK = 2000


@dataclass(frozen=True, eq=False)
class Run:
    """`kinds` holds the type and shape of each computed value, as first seen.

    `exercised` holds the ids of the nodes that gave a value with elements in it. `draws` gives,
    for each random draw, the node of the main graph that made it. `glimpses` holds some elements
    of the watched values, and `work` is a rough count of the elements that were read.
    """

    job: Job
    failure: Finding | None
    outputs: Mapping[str, Value]
    kinds: Mapping[str, str]
    exercised: frozenset[int]
    draws: Mapping[tuple[object, ...], Node]
    glimpses: Mapping[str, Tensor]
    work: int

    def misfit(self, dims: Mapping[str, int]) -> str | None:
        """How the first output that contradicts its declaration does so."""
        for info in self.job.revision.graph.outputs:
            value, declared = self.outputs.get(info.name), ValueType.of(info.type)
            if isinstance(value, np.ndarray) and not _fits(value, declared, dims):
                return f"'{info.name}' is {describe(value)}, but is declared {declared}"
        return None


def run(job: Job, also: Iterable[str] = (), watched: Container[str] = ()) -> Run:
    """Run to the end, and keep the outputs and the values of the main graph named in `also`."""
    wider = job.revision.exposing(name for name in also if name in job.revision.graph.defined)
    failure = None
    machine = Machine.start(replace(job, revision=wider), {}, recording=False)
    glimpses: dict[str, Tensor] = {}

    def watch(step: Step, name: str, value: Value) -> None:
        if name in watched and name not in glimpses and isinstance(value, np.ndarray):
            glimpses[name] = value.flat[:: value.size // _GLIMPSE | 1]

    machine.on_result = watch if watched else None
    try:
        if step := machine.finish("Checking"):
            failure = step.findings[0]
    except InspectError as error:
        failure = Finding("unsupported", str(error))
    names = () if failure else wider.graph.output_names
    outputs = machine.read_all(names)
    if missing := [name for name in names if name not in outputs]:
        failure = Finding("invalid", f"nothing defines the output '{missing[0]}'")
    kinds: dict[str, str] = {}
    exercised, fixed, draws = set(), set(), {}
    for step in machine.tape:
        if step.frame is machine.root:
            outermost = step.node
        # A value that no input bears on has shown all that it can, even if it is empty.
        sources = (c.step in fixed if c.step else c.name not in job.inputs for c in step.inputs)
        if not step.node.subgraphs and all(sources):
            fixed.add(step)
        for name, cell in zip(step.node.outputs, step.outputs, strict=False):
            kinds.setdefault(name, cell.description)
            if name and (step in fixed or 0 not in (cell.shape or ())):
                exercised.add(step.node.id)
        if step.is_random:
            draws[*step.scope.seed, step.node.outputs[0]] = outermost
    read = sum(math.prod(cell.shape or ()) for step in machine.tape for cell in step.inputs)
    work = read + _STEP_WORK * len(machine.tape)
    return Run(job, failure, outputs, kinds, frozenset(exercised), draws, glimpses, work)


def _fits(value: Tensor, declared: ValueType, dims: Mapping[str, int]) -> bool:
    if declared.dtype is not None and declared.dtype != value.dtype:
        return False
    if declared.shape is None:
        return True
    sizes = [dims.get(size) if isinstance(size, str) else size for size in declared.shape]
    pairs = zip(sizes, value.shape, strict=False)
    return len(sizes) == value.ndim and all(size in (None, actual) for size, actual in pairs)
