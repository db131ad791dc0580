"""The `accuracy_level` of MatMulNBits, with which a model lets a runtime round the input."""

from collections.abc import Iterator
from dataclasses import replace

import ml_dtypes
import numpy as np

from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.numerics.judge import Noise, judge, reach
from onnx_inspect.numerics.policy import Policy
from onnx_inspect.tensors.values import FLOAT16, FLOAT32, Tensor

_HALVES = {2: FLOAT16, 3: np.dtype(ml_dtypes.bfloat16)}
_INT8 = 4
_RANDOM_TRIALS = 6
ALLOWED_ROUNDING = "its accuracy_level lets onnxruntime round the input to fewer bits"


def is_within_level(run: NodeRun, ours: Tensor, theirs: Tensor, policy: Policy) -> bool:
    """Whether rounding the input to the type that the node allows explains the difference."""
    level = run.node.attributes.get("accuracy_level", 0) if run.node.op == "MatMulNBits" else 0
    if dtype := _HALVES.get(level):
        return not judge(ours, theirs, replace(policy, dtype=dtype)).differs
    if level != _INT8:
        return False
    node = run.node
    inputs = _in_int8(np.asarray(run.inputs[0]), node.attributes["block_size"])
    reaches = (reach(ours, run.again({node.inputs[0]: x}).get(node.outputs[0])) for x in inputs)
    noise = Noise(reaches=(each for each in reaches if each is not None))
    found = judge(ours, theirs, replace(policy, allows_sensitive=True, scale="tensor"), noise)
    return not found.differs


def _in_int8(x: Tensor, block_size: int) -> Iterator[Tensor]:
    """Rounded with a step for each block, then moved as far at random: kernels differ in ties."""
    wide, size = x.astype(FLOAT32), x.shape[-1]
    largest = np.maximum.reduceat(np.abs(wide), np.arange(0, size, block_size), axis=-1)
    step = largest.repeat(block_size, axis=-1)[..., :size] / 127
    yield (np.rint(wide / np.where(step, step, 1)) * step).astype(x.dtype)
    rng = np.random.default_rng(0)
    for _ in range(_RANDOM_TRIALS):
        yield (wide + step * rng.uniform(-0.5, 0.5, x.shape)).astype(x.dtype)
