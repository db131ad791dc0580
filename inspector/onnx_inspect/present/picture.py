"""An image with boxes on it, at the size of a terminal."""

import numpy as np

from onnx_inspect.present.blocks import Picture
from onnx_inspect.tensors.values import Tensor

_OUTLINES = np.array([[0, 255, 0], [255, 0, 255], [0, 255, 255], [255, 255, 0], [255, 80, 0]])
_DIMMED = 190  # So that an outline stands out from any picture.


def pixels_of(picture: Picture, rows: int, columns: int) -> Tensor:
    """RGB from 0 to 255, in at most so many rows and columns."""
    height, width = picture.image.shape[:2]
    scale = min(rows / height, columns / width)
    size = max(int(height * scale), 1), max(int(width * scale), 1)
    ys, xs = (
        ((np.arange(n) + 0.5) * full / n).astype(int)
        for n, full in zip(size, (height, width), strict=True)
    )
    levels = np.nan_to_num(picture.image[ys[:, None], xs].astype(np.float64), posinf=0, neginf=0)
    levels = (levels - levels.min()) / (np.ptp(levels) or 1)
    pixels = np.broadcast_to(levels * _DIMMED, (*size, 3)).astype(np.uint8)
    last = [size[1] - 1, size[0] - 1] * 2
    for number, box in reversed(list(enumerate(picture.boxes))):
        left, top, right, bottom = np.clip(np.multiply(box, scale), 0, last).astype(int)
        colour = _OUTLINES[number % len(_OUTLINES)]
        pixels[[top, bottom], left : right + 1] = pixels[top : bottom + 1, [left, right]] = colour
    return pixels
