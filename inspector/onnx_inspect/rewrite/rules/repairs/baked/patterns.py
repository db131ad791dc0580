"""Stored tensors so regular that they can be built again at another size."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnx_inspect.tensors.values import Tensor


@dataclass(frozen=True)
class Pattern:
    """A tensor repeats itself along the `repeated` axes.

    Along the `varied` ones it is a "count" in steps of 1, or a "triangle" with one value below its
    diagonal, one on it and one above. A "repeat" may hold anything there. The diagonal of a
    triangle that is not square starts in the first corner, or `ends_in_corner`, as with a cache.
    """

    kind: Literal["repeat", "count", "triangle"]
    repeated: tuple[int, ...]
    varied: tuple[int, ...]
    ends_in_corner: bool = False

    def core(self, values: Tensor) -> Tensor:
        """Without the repeated axes."""
        index = tuple(0 if axis in self.repeated else slice(None) for axis in range(values.ndim))
        return np.asarray(values[index])

    def sides(self, core: Tensor) -> list[Tensor]:
        """The elements of a triangle below, on and above its diagonal."""
        rows, columns = np.arange(core.shape[0])[:, None], np.arange(core.shape[1])
        offset = core.shape[1] - core.shape[0] if self.ends_in_corner else 0
        side = np.sign(columns - rows - offset)
        return [core[side == sign] for sign in (-1, 0, 1)]


def pattern_of(values: Tensor) -> Pattern:
    axes = range(values.ndim) if values.size else ()
    repeated = tuple(axis for axis in axes if (values == values.take([0], axis)).all())
    varied = tuple(axis for axis in axes if axis not in repeated)
    pattern = Pattern("repeat", repeated, varied)
    if _is_count(core := pattern.core(values)):
        return replace(pattern, kind="count")
    triangles = [Pattern("triangle", repeated, varied, ends) for ends in (False, True)]
    fitting = [triangle for triangle in triangles if _is_triangle(triangle, core)]
    return max(fitting, key=lambda triangle: _sees_itself(triangle, core), default=pattern)


def _is_count(core: Tensor) -> bool:
    """Two numbers in a row are too likely to be chance, unless they are 0 and 1."""
    if core.ndim != 1 or not core.size or core.dtype.kind not in "if" or core[0] % 1:
        return False
    return bool((len(core) > 2 or core[0] == 0) and (np.diff(core) == 1).all())


def _is_triangle(triangle: Pattern, core: Tensor) -> bool:
    if core.ndim != 2 or max(core.shape) < 3:
        return False
    return all((side == side[0]).all() for side in triangle.sides(core))


def _sees_itself(triangle: Pattern, core: Tensor) -> bool:
    """With one column more than rows both diagonals fit, and a causal mask includes its own."""
    below, on, _ = triangle.sides(core)
    return bool(below[0] == on[0])
