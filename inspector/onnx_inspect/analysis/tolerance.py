"""How much of a difference is rounding, by type, operator and provider."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.runtime.providers import short_name
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.values import (
    FLOAT16,
    FLOAT32,
    DType,
    Tensor,
    Value,
    is_float,
    limits_of,
    tensors_in,
)

# As shares of a tensor's scale. Right float32 kernels stay under 5e-6 on real models.
_BY_TYPE = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_MOST_ACCUMULATED = 0.03
# Approximations of these have a small absolute error, however near zero the result is.
_SATURATING = re.compile(
    r"Sigmoid|Tanh|Erf|Gelu|Softplus|Mish|Swish|[CS]?[Ee]lu|LSTM|GRU|RNN|Sin|Cos|Log|LogSoftmax"
    r"|SoftmaxCrossEntropyLoss"
)
_SATURATING_ULPS = 8
_SUMMING = re.compile(
    r"Reduce(?!Max|Min).*|.*(Average|Lp)Pool|Cum.*|.*Normalization|.*Softmax|MatMul|Gemm|Einsum"
    r"|.*Loss|Det"
)
_PRODUCTS = re.compile(r".*MatMul.*|.*Gemm|.*Conv.*|Einsum|.*Attention|LSTM|GRU|RNN")
_TRANSCENDENTAL = re.compile(r"A?(sin|cos|tan)h?", re.IGNORECASE)
_FULL_PRECISION = {"cpu", "xnnpack", "dnnl", "webgpu", "cuda"}


@dataclass(frozen=True)
class Tolerance:
    """`rtol`, a share of the tensor's scale, and `atol` are the user's, and replace all else."""

    rtol: float | None = None
    atol: float | None = None
    provider: str = "cpu"
    tf32: bool = True

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise InspectError(f"{name} is {value}, and must be a finite number from 0 up")

    @property
    def is_custom(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def is_full_precision(self) -> bool:
        """Whether the provider is known to keep float32 tensors in float32."""
        return short_name(self.provider) in _FULL_PRECISION

    @property
    def note(self) -> str | None:
        """What is allowed beyond the rounding of each type."""
        provider = short_name(self.provider)
        if self.is_custom:
            return f"Tolerance: {self.atol or 0:g} plus {self.rtol or 0:g} of each tensor's scale."
        if provider == "cuda" and self.tf32:
            return (
                "CUDA multiplies float32 matrices in TF32, so they may differ as float16 does; "
                "--provider-option use_tf32=0 turns that off."
            )
        if not self.is_full_precision:
            return f"{provider} may compute float32 in float16 or TF32, which is allowed for."
        if provider == "webgpu":
            return "Allowed for on WebGPU: float16 sums, and trigonometry as coarse as float16."
        return None

    def accepts(self, found: Difference, dtype: DType | None, *ops: str, slack: float = 1) -> bool:
        """Whether a result of these operators, computed in `dtype`, differs only by rounding."""
        if self.is_custom:
            return found.absolute <= (self.atol or 0) + (
                0 if found.discrete else (self.rtol or 0) * found.scale
            )
        if dtype is None:
            return found.is_zero
        return found.within(slack * self.relative(dtype, *ops), self._absolute(dtype, ops))

    def relative(self, dtype: DType, *ops: str) -> float:
        if dtype == FLOAT32 and any(map(self._is_coarse, ops)):
            dtype = FLOAT16
        return _BY_TYPE.get(dtype.name, 0.0)

    def _absolute(self, dtype: DType, ops: Sequence[str]) -> float:
        if not any(map(_SATURATING.fullmatch, ops)):
            # A runtime may flush what is smaller than the smallest normal number to zero.
            return float(limits_of(dtype).tiny)
        # The CPU computes narrow types in float32, and a GPU as they are.
        own = epsilon(dtype) * (short_name(self.provider) != "cpu")
        approximated = _SATURATING_ULPS * min(epsilon(dtype), epsilon(FLOAT32))
        return max(own, approximated, float(limits_of(dtype).tiny))

    def _is_coarse(self, op: str) -> bool:
        match short_name(self.provider):
            case "cuda":
                return self.tf32 and bool(_PRODUCTS.fullmatch(op))
            case "webgpu":
                return bool(_TRANSCENDENTAL.fullmatch(op))
            case _:
                return not self.is_full_precision


def epsilon(dtype: DType) -> float:
    return float(limits_of(dtype).eps)


def precision_of(values: Sequence[Value]) -> DType | None:
    """The coarsest type that is computed in among the values; 8-bit floats are only stored."""
    dtypes = {tensor.dtype for value in values for tensor in tensors_in(value)}
    floats = [dtype for dtype in dtypes if is_float(dtype) and dtype.itemsize > 1]
    has_maps = any(isinstance(v, list | dict) and v and not tensors_in(v) for v in values)
    return max(floats, key=epsilon, default=FLOAT32 if has_maps else None)


def accumulated(op: str, inputs: Sequence[Value], result: Tensor, dtype: DType) -> float:
    """The share of the scale that rounding can add up to in long sums and far coordinates."""
    data = next(iter(inputs), None)
    if not isinstance(data, np.ndarray):
        return 0.0
    longest = max((*data.shape, 1))
    if op in ("Resize", "Upsample", "Range"):
        steps = float(max((longest, *result.shape)))
    elif op in ("DFT", "STFT"):  # Its angles grow with the length, and lose their last digits.
        steps = 8.0 * max(result.shape)
    elif op in ("Conv", "ConvTranspose"):
        steps = np.asarray(inputs[1]).size / max(result.shape[1], 1) / 4
    elif _SUMMING.fullmatch(op):
        spatial = math.prod(data.shape[2:]) if op.startswith(("Instance", "Group", "Mean")) else 1
        steps = max(longest, spatial, data.size // max(result.size, 1)) / 4
    else:
        return 0.0
    return min(steps * epsilon(dtype), _MOST_ACCUMULATED)
