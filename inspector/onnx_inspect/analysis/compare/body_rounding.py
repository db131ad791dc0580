"""Rounding boundaries inside an If, a Loop, a Scan or a function.

onnxruntime shows a body's values only when the body is cut out, and may round them otherwise in
place. A Floor in there turns that into a whole step in the result of the node around it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.numerics.judge import Noise, judge, reach
from onnx_inspect.numerics.policy import Policy, epsilon, precision_of
from onnx_inspect.ops.traits import DECIDING, QUANTIZING
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.noise import NoiseRuns
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Value

_ULPS = 4


def is_tipped_in_body(run: NodeRun, name: str, ours: Value, theirs: Value, policy: Policy) -> bool:
    """Whether rounding in the node's body moves the very elements that differ, or their number."""
    if not run.node.subgraphs and not run.machine.job.revision.function_of(run.node):
        return False
    trials = _trials(run, name, ours)
    if difference(ours, theirs).clash:
        is_tensor = isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)
        if is_tensor and _form(ours) != _form(theirs):
            return False
        return any(difference(ours, moved).clash for moved in trials)
    reaches = (reach(ours, moved) for moved in trials)
    noise = Noise(reaches=(each for each in reaches if each is not None))
    return judge(ours, theirs, replace(policy, allows_sensitive=True), noise).is_noise


def _form(value: Value) -> object:
    tensor = np.asarray(value)
    return tensor.dtype, tensor.ndim


def _trials(run: NodeRun, name: str, ours: Value) -> Iterator[Value]:
    job = run.alone({})
    for direction in (1, -1):
        machine = run_job(job, "Measuring noise", on_inputs=partial(_pushed, direction * _ULPS))
        if not machine.failure:
            yield from machine.read_all([name]).values()
    yield from NoiseRuns(job, {name: ours}, foreign=True).stirred(name)


def _pushed(ulps: int, step: Step, values: list[Value]) -> list[Value]:
    """Moves what the body computed, all one way, as it comes to a boundary."""
    if step.node.op not in DECIDING | QUANTIZING:
        return values
    for slot, (cell, value) in enumerate(zip(step.inputs, values, strict=True)):
        if not cell.is_source and isinstance(value, np.ndarray) and precision_of([value]):
            factor = 1 + ulps * epsilon(value.dtype)
            values[slot] = np.asarray(value.astype(np.float64) * factor, value.dtype)
            break
    return values
