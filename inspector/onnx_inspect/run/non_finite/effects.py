"""Whether a NaN or an infinity is thrown away, as in `where(x > 0, log(x), 0)`.

The model runs again with numbers in its place. It is thrown away if the outputs stay as they are.
"""

import math
import zlib
from collections.abc import Callable, Set
from dataclasses import replace
from functools import cached_property

import numpy as np

from onnx_inspect.findings import Finding, Reason
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import REWRITE
from onnx_inspect.ops.traits import SOFTMAXES, TEST_FINITE
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine, Overrides, run_job
from onnx_inspect.run.non_finite.damage import damaged_weight_readers, is_spoiled, lineage
from onnx_inspect.run.tape import FrameKey, Step
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import DTYPES, Tensor, Value, is_integer, limits_of

_TASK = "Following a NaN or an infinity"
# Each costs a few runs. Later ones are tried only all together.
_MOST_TRIED_ALONE = 8
# A NaN is tried as each of these, since a comparison that reads it may have any bound.
_STAND_INS = (100.0, -100.0, math.inf, -math.inf, 0.0)
_SEE_THE_ORIGINAL = TEST_FINITE | {"Atan"}


class NonFiniteEffects:
    """Nothing runs until a step has a `non-finite` fault."""

    def __init__(self, job: Job, overrides: Overrides) -> None:
        self._job, self._overrides = job, overrides
        # What the nodes that can tell a NaN or an infinity from a number were given.
        self._tested: dict[tuple[FrameKey, int], list[Value]] = {}
        # A guard behind a Softmax is there for rows that are masked whole, not for these.
        self._spoiled_softmaxes: set[Step] = set()
        self._damaged_weight_readers: set[int] = set()

    def excuse(self, step: Step) -> None:
        """Make the step's fault a warning, if the value is thrown away."""
        if any(map(_is_fault, step.findings)) and step.node.id in self._harmless:
            step.findings = tuple(_excused(f) if _is_fault(f) else f for f in step.findings)

    @cached_property
    def _plain(self) -> Machine:
        return run_job(self._job, _TASK, on_inputs=self._keep_tested, overrides=self._overrides)

    @cached_property
    def _harmless(self) -> Set[int]:
        if self._plain.failure:
            return set()
        steps = (step for step in self._plain.noted if any(map(_is_fault, step.findings)))
        nodes = list(dict.fromkeys(step.node.id for step in steps))
        if not any(map(is_spoiled, _outputs(self._plain))) and self._have_no_effect(set(nodes)):
            return set(nodes)
        tried = nodes[:_MOST_TRIED_ALONE] if len(nodes) > 1 else []
        harmless = {node for node in tried if self._have_no_effect({node})}
        # Something has had an effect, so a fault must stay.
        return harmless if len(harmless) < len(nodes) else set()

    def _keep_tested(self, step: Step, values: list[Value]) -> list[Value]:
        self._damaged_weight_readers |= damaged_weight_readers(step, values)
        if step.node.op in SOFTMAXES and any(map(is_spoiled, values)):
            self._spoiled_softmaxes.add(step)
        is_test = step.node.op in _SEE_THE_ORIGINAL or _casts_to_integer(step)
        if is_test and not all(map(all_finite, values)):
            makers = (source.step for cell in step.inputs for source in lineage(cell))
            if self._spoiled_softmaxes.isdisjoint(makers):
                self._tested[step.frame.key, step.node.id] = list(values)
        return values

    def _have_no_effect(self, nodes: Set[int]) -> bool:
        trials = (self._trial(nodes, nan) for nan in _STAND_INS)
        return all(not trial.failure and _agree(self._plain, trial) for trial in trials)

    def _trial(self, nodes: Set[int], nan: float) -> Machine:
        def on_result(step: Step, name: str, value: Value) -> Callable[[], Value] | None:
            if step.node.id not in nodes or not isinstance(value, np.ndarray) or all_finite(value):
                return None
            return lambda: _with_numbers(value, nan, zlib.crc32(name.encode()))

        return run_job(
            self._job,
            _TASK,
            on_inputs=None if nodes & self._damaged_weight_readers else self._as_tested,
            on_result=on_result,
            overrides=self._overrides,
        )

    def _as_tested(self, step: Step, values: list[Value]) -> list[Value]:
        """A guard such as IsNaN still sees what it saw. A Cast made garbage, and gets a number."""
        seen = self._tested.get((step.frame.key, step.node.id), []) if self._tested else []
        for slot, (old, new) in enumerate(zip(seen, values, strict=False)):
            if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
                continue
            if old.shape == new.shape and not all_finite(old):
                # atan2 is built on the Atan of a division by zero.
                kept = np.isinf(old) if step.node.op == "Atan" else ~np.isfinite(old)
                fill = np.ones_like(old) if _casts_to_integer(step) else old
                values[slot] = np.where(kept, fill, new)
        return values


def _is_fault(finding: Finding) -> bool:
    return finding.kind == "non-finite" and finding.is_fault


def _excused(finding: Finding) -> Finding:
    message = f"{finding.message}; the model throws that away, on these inputs"
    return replace(finding, message=message, severity="warning", reason=Reason("thrown away"))


def _outputs(machine: Machine) -> list[Value]:
    return list(machine.read_all(machine.root.graph.output_names).values())


def _agree(plain: Machine, trial: Machine) -> bool:
    pairs = zip(_outputs(plain), _outputs(trial), strict=True)
    return not any(judge(before, after, REWRITE).differs for before, after in pairs)


def _casts_to_integer(step: Step) -> bool:
    dtype = DTYPES.get(step.node.attributes.get("to", 0)) if step.node.op == "Cast" else None
    return dtype is not None and is_integer(dtype)


def _with_numbers(value: Tensor, nan: float, seed: int) -> Tensor:
    """A NaN becomes about `nan`. An infinity keeps its sign, and is tried huge and small."""
    largest = float(limits_of(value.dtype).max)
    nan, size = min(max(nan, -largest), largest), largest if nan > 0 else 1.0
    shares = np.random.default_rng(seed).uniform(0.25, 1, value.shape)
    numbers = shares * np.where(np.isnan(value), nan, np.sign(value) * np.float64(size))
    return np.where(np.isfinite(value), value, numbers.astype(value.dtype))
