"""Stored tensors so regular that they can be built again at another size."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnx_inspect.tensors.values import Tensor


@dataclass(frozen=True)
class Pattern:
    """A tensor repeats itself along the `repeated` axes.

    Along the `varied` ones it is a "count" in steps of 1, or a "triangle" with one value below its
    diagonal, one on it and one above. A "repeat" may hold anything there.
    """

    kind: Literal["repeat", "count", "triangle"]
    repeated: tuple[int, ...]
    varied: tuple[int, ...]

    def core(self, values: Tensor) -> Tensor:
        """Without the repeated axes."""
        index = tuple(0 if axis in self.repeated else slice(None) for axis in range(values.ndim))
        return np.asarray(values[index])


def pattern_of(values: Tensor) -> Pattern:
    axes = range(values.ndim) if values.size else ()
    repeated = tuple(axis for axis in axes if (values == values.take([0], axis)).all())
    varied = tuple(axis for axis in axes if axis not in repeated)
    pattern = Pattern("repeat", repeated, varied)
    if _is_count(core := pattern.core(values)):
        return replace(pattern, kind="count")
    return replace(pattern, kind="triangle") if _is_triangle(core) else pattern


def _is_count(core: Tensor) -> bool:
    """Two numbers in a row are too likely to be chance, unless they are 0 and 1."""
    if core.ndim != 1 or not core.size or core.dtype.kind not in "if" or core[0] % 1:
        return False
    return bool((len(core) > 2 or core[0] == 0) and (np.diff(core) == 1).all())


def _is_triangle(core: Tensor) -> bool:
    if core.ndim != 2 or not 2 < len(core) == len(core.T):
        return False
    below = np.tri(len(core), k=-1, dtype=bool)
    parts = core[below], core.diagonal(), core[below.T]
    return all((part == part[0]).all() for part in parts)
