"""How much of a difference is rounding, for each kind of comparison. See docs/agreement.md."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from onnx_inspect.errors import InspectError
from onnx_inspect.tensors.values import (
    FLOAT16,
    FLOAT32,
    DType,
    Value,
    is_float,
    limits_of,
    tensors_in,
)

Precision = Literal["integers", "float16", "bfloat16"]
TYPES = ("float64", "float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Policy:
    """A difference of up to `absolute` plus a share of the scale is rounding."""

    shares: tuple[float, ...]  # One for each of TYPES.
    absolute: float = 0.0
    # The type that was computed in. By default, the coarsest among the values.
    dtype: DType | None = None
    # The scale of an element: that of the elements like it, its own size, or the whole tensor's.
    scale: Literal["like elements", "own size", "tensor"] = "like elements"
    # Whether a noise floor may excuse more, and whether elements that are sensitive may.
    allows_floor: bool = True
    allows_sensitive: bool = False
    # The noise floor excuses no value whose cosine to the reference is below this.
    least_cosine: float = -1.0
    # Whether the value is an output of a model, whose channels must each survive.
    by_channel: bool = True

    def share(self, dtype: DType) -> float:
        return self.shares[TYPES.index(dtype.name)]

    def plus(self, share: float) -> "Policy":
        return replace(self, shares=tuple(own + share for own in self.shares))


def _for_all_types(share: float) -> tuple[float, ...]:
    return (share,) * len(TYPES)


# Right float32 kernels stay under 5e-6 on real models.
NODE = Policy((1e-9, 2e-5, 4e-3, 3e-2), by_channel=False)
# Both sides run in our executor, so that they differ by a few units in the last place.
REWRITE = Policy((2.0**-47, 2.0**-18, 2.0**-9, 2.0**-6))
# Sums over other lengths round in another way, even where every weight is a round number.
CHUNKS = Policy((1e-9, 1e-5, 2.0**-9, 2.0**-6))
MODEL = Policy(NODE.shares, least_cosine=0.9)
OPTIMIZERS = Policy(NODE.shares, allows_sensitive=True)
BATCH_ROWS = Policy((1e-6, 1e-3, 3e-2, 3e-2), allows_floor=False)
# Eight steps of the coarse type. The noise floor of a quantized model would excuse a wrong weight.
LOWER_PRECISION: Mapping[Precision, Policy] = {
    "integers": Policy(_for_all_types(8 / 256), allows_floor=False),
    "float16": Policy(_for_all_types(8 / 1024), dtype=FLOAT16, allows_floor=False),
    "bfloat16": Policy(_for_all_types(8 / 128), allows_floor=False),
}

# A top answer is confident if its probability leads that of its replacement by this much.
CONFIDENT_LEAD = 0.2
# A box counts from the first score, as detectors show them, and is confident from the second.
FAINTEST_BOX, CONFIDENT_BOX = 0.25, 0.5
SAME_BOX_OVERLAP = 0.5  # Intersection over union.
BOX_DRIFT = 0.1  # How far the boxes of a list may move on average, in overlap and in score.


@dataclass(frozen=True)
class Tolerance:
    """The user's `--rtol` and `--atol`. Given either, nothing else is allowed for."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise InspectError(f"{name} is {value}, and must be a finite number from 0 up")

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def instead_of(self, default: Policy) -> Policy:
        if not self.is_given:
            return default
        return Policy(
            _for_all_types(self.rtol or 0.0),
            self.atol or 0.0,
            scale="tensor",
            allows_floor=False,
            by_channel=default.by_channel,
        )


def epsilon(dtype: DType) -> float:
    return float(limits_of(dtype).eps)


def precision_of(values: Iterable[Value]) -> DType | None:
    """The coarsest type that is computed in among the values; 8-bit floats are only stored."""
    values = list(values)
    dtypes = {tensor.dtype for value in values for tensor in tensors_in(value)}
    floats = [dtype for dtype in dtypes if is_float(dtype) and dtype.itemsize > 1]
    has_maps = any(isinstance(v, list | dict) and v and not tensors_in(v) for v in values)
    return max(floats, key=epsilon, default=FLOAT32 if has_maps else None)


def rounding_of(*values: Value) -> float:
    """The share of the scale by which two right computations in these types may differ."""
    return MODEL.share(precision_of(values) or FLOAT32)
