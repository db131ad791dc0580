"""The scale of each element of a tensor, so that large elements cannot hide small ones.

An element can be small by chance, as a sum that cancels is, and then it carries the rounding error
of its larger neighbours. Or it can be of a smaller kind, as a score is beside a coordinate. Chance
spreads sizes evenly from zero up, and leaves no wide gaps. That tells the two apart.
"""

import numpy as np

from onnx_inspect.tensors.difference import PIECE
from onnx_inspect.tensors.values import Tensor

# Sizes with this many empty powers of two between them are of different kinds.
_GAP = 5
# The largest of some evenly spread sizes is taken to be up to this many times their spread.
_TAIL = 8


def element_scales(sizes: Tensor, wanted: Tensor) -> Tensor:
    """The scale for each of the `wanted` sizes, which are positive and among the `sizes`."""
    limits = np.finfo(sizes.dtype)
    counts = np.zeros(1 << limits.nexp, int)
    for start in range(0, sizes.size, PIECE):
        piece = sizes[start : start + PIECE]
        counts += np.bincount(_powers(piece), minlength=len(counts))
        counts[0] -= np.count_nonzero(piece == 0)
    counts[-1] = 0  # Infinities and NaNs have no size either.
    tops = np.ldexp(1.0, np.arange(len(counts)) + limits.minexp)
    scales = np.zeros(len(counts))
    used = np.flatnonzero(counts)
    for kind in np.split(used, np.flatnonzero(np.diff(used) > _GAP) + 1):
        # If a tenth of the elements are below s, then an even spread reaches up to 10 s.
        spread = tops[kind] * counts[kind].sum() / counts[kind].cumsum()
        scales[kind] = np.minimum(_TAIL * spread, tops[kind[-1]])
    return np.asarray(scales[_powers(wanted)])


def _powers(sizes: Tensor) -> Tensor:
    """The exponents as floats store them: 0 for the smallest, and the highest for infinity."""
    limits = np.finfo(sizes.dtype)
    return np.asarray(sizes.view(f"i{sizes.itemsize}") >> limits.nmant & (1 << limits.nexp) - 1)
