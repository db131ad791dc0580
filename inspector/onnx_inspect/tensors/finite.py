"""A quick test for NaN and infinity."""

import math

import numpy as np

from onnx_inspect.tensors.values import Value, is_float


def all_finite(value: Value) -> bool:
    """True too for what cannot hold a NaN."""
    if not isinstance(value, np.ndarray):
        return not isinstance(value, list) or all(map(all_finite, value))
    if value.dtype.char in "fd":
        # One pass in BLAS, with no temporary. Only a sum that is not finite needs a closer look.
        flat = value.ravel("K")
        if math.isfinite(np.vdot(flat, flat)):
            return True
    return not is_float(value.dtype) or bool(np.isfinite(value).all())
