"""What the policies allow on one provider, for the operators at hand."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from onnx_inspect.numerics.policy import NODE, OPTIMIZERS, Policy, Tolerance, epsilon
from onnx_inspect.ops import traits
from onnx_inspect.runtime.precision import KNOWN, Narrowing
from onnx_inspect.tensors.values import FLOAT16, FLOAT32, DType, Tensor, Value, limits_of

_SATURATING_ULPS = 8
_MOST_ACCUMULATED = 0.03
_MOST_REORDERED = 4  # Times the plain share.


@dataclass(frozen=True)
class ProviderPolicy:
    """`provider` is a short name, such as "cuda"."""

    tolerance: Tolerance
    provider: str = "cpu"
    tf32: bool = True
    narrowing: Narrowing | None = None

    @property
    def note(self) -> str | None:
        """What is allowed beyond the rounding of each type."""
        if self.tolerance.is_given:
            rtol, atol = self.tolerance.rtol or 0, self.tolerance.atol or 0
            return f"Tolerance: {atol:g} plus {rtol:g} of each tensor's scale."
        if narrowing := self.narrowing:
            what = "float32 products" if narrowing.only_products else "float32"
            return (
                f"{self.provider} computes {what} as coarsely as {narrowing.dtype.name}, as "
                f"{narrowing.evidence}, which is allowed for."
            )
        if self.provider == "cuda" and self.tf32:
            return (
                "CUDA multiplies float32 matrices in TF32, so they may differ as float16 does; "
                "--provider-option use_tf32=0 turns that off."
            )
        if self.provider == "tensorrt" and self.tf32:
            return "TensorRT multiplies float32 matrices in TF32, which is allowed for."
        if self.provider == "webgpu":
            return "Allowed for on WebGPU: float16 sums, and trigonometry as coarse as float16."
        return None

    @cache  # noqa: B019  # There are few operators, and fewer providers.
    def for_node(
        self, op: str, dtype: DType | None, only_moves: bool = False, saturates: bool = False
    ) -> Policy:
        policy = self._for_operators(NODE, {op}, dtype or FLOAT32, saturates)
        # Off the CPU a convolution may go through a transform, which mixes far elements.
        is_transformed = op in traits.CONVOLUTIONS and self.provider != "cpu"
        # A compiler may fold a Mul into the Conv before it, even where both results are outputs.
        is_rounded_once = (only_moves or op in traits.ARITHMETIC) and self.provider in KNOWN
        if op in traits.INTERPOLATING or is_transformed:
            policy = replace(policy, scale="tensor")
        elif is_rounded_once and policy.dtype in (FLOAT32, np.float64):
            policy = replace(policy, scale="own size")  # Each element is copied or rounded once.
        return self.tolerance.instead_of(policy)

    def for_optimizers(self, ops: Set[str], dtype: DType | None, summed: float = 0.0) -> Policy:
        """`summed` is for the longest sum, which an optimizer may add up in another order."""
        saturates = bool(ops & traits.SATURATING)
        policy = self._for_operators(OPTIMIZERS, ops, dtype or FLOAT32, saturates)
        policy = policy.plus(min(summed, _MOST_REORDERED * policy.share(policy.dtype or FLOAT32)))
        return self.tolerance.instead_of(policy)

    def _for_operators(
        self, policy: Policy, ops: Set[str], dtype: DType, saturates: bool
    ) -> Policy:
        # A runtime may flush what is smaller than the smallest normal number to zero.
        absolute = float(limits_of(dtype).tiny)
        if saturates:
            # The CPU computes narrow types in float32, and a GPU as they are.
            own = epsilon(dtype) if self.provider != "cpu" else 0.0
            absolute = max(absolute, own, _SATURATING_ULPS * min(epsilon(dtype), epsilon(FLOAT32)))
        computed = self._float32_as(ops) if dtype == FLOAT32 else dtype
        return replace(policy, absolute=absolute, dtype=computed)

    def _float32_as(self, ops: Set[str]) -> DType:
        """The coarsest type in which the provider may compute one of these."""
        has_products = bool(ops & traits.PRODUCTS)
        if self.narrowing and (has_products or not self.narrowing.only_products):
            return self.narrowing.dtype
        if self.provider in ("cuda", "tensorrt") and self.tf32 and has_products:
            return FLOAT16
        return FLOAT16 if self.provider == "webgpu" and ops & traits.TRIGONOMETRIC else FLOAT32


def accumulated(op: str, inputs: Sequence[Value], result: Tensor, dtype: DType) -> float:
    """The share of the scale that rounding can add up to in long sums and far coordinates."""
    data = next(iter(inputs), None)
    if not isinstance(data, np.ndarray):
        return 0.0
    longest = max((*data.shape, 1))
    if op in traits.RESIZING or op == "Range":
        steps = float(max((longest, *result.shape)))
    elif op in traits.FOURIER:  # Its angles grow with the length, and lose their last digits.
        steps = 8.0 * max(result.shape)
    elif op in ("Conv", "ConvTranspose", "FusedConv"):
        steps = np.asarray(inputs[1]).size / max(result.shape[1], 1) / 4
    elif op in traits.SUMMING:
        spatial = math.prod(data.shape[2:]) if op in traits.IMAGE_NORMALIZATIONS else 1
        steps = max(longest, spatial, data.size // max(result.size, 1)) / 4
    else:
        return 0.0
    return min(steps * epsilon(dtype), _MOST_ACCUMULATED)
