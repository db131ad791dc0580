"""Refusing inputs that would not fit in memory, before any is made."""

import math
from collections.abc import Mapping

from onnx_inspect.errors import InspectError
from onnx_inspect.memory import free_memory
from onnx_inspect.text import bytes_text, shape_text

_MOST_AXES = 64  # NumPy's limit.


def check_room(tensors: Mapping[str, tuple[tuple[int, ...], int]]) -> None:
    """Takes each tensor's shape and bytes per element. Half of memory is left for the run."""
    # NumPy refuses an absurd size beside a zero too.
    needs = {
        name: min(math.prod(size or 1 for size in shape) * width, 1 << 100)
        for name, (shape, width) in tensors.items()
    }
    room = free_memory() // 2
    if sum(needs.values()) > room:
        name = max(needs, key=needs.__getitem__)
        raise InspectError(
            f"the inputs would take {bytes_text(sum(needs.values()))}, and there is room for "
            f"{bytes_text(room)}; the largest is '{name}', of shape {shape_text(tensors[name][0])}"
        )
    for name, (shape, _) in tensors.items():
        if len(shape) > _MOST_AXES:
            raise InspectError(f"'{name}' has {len(shape)} axes, and NumPy allows {_MOST_AXES}")
