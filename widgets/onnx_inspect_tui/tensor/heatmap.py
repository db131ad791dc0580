"""A matrix as coloured half blocks, or an image as a picture."""

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from onnx_inspect.tensors.statistics import real, shrink
from onnx_inspect.tensors.values import Tensor
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.style import styled
from onnx_inspect_tui.tensor.view import View

# Points along viridis, whose brightness rises evenly and so reads without colour too.
_STOPS = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]])
_SMALLEST_IMAGE = 16
_LARGEST_CELL = 6


def heatmap(view: View, width: int, height: int) -> list[Text]:
    rows = 2 * max(height - 1, 1)
    if (image := _image(view)) is not None:
        return _picture(image, rows, width)
    blocks = shrink(view.plane, rows, width)
    levels, low, high = normalized(blocks)
    legend = styled(
        (f"{number(low, 3)} ", "muted"),
        *cells(colours(np.tile(np.linspace(0, 1, 8), (2, 1)))),
        (f" {number(high, 3)}", "muted"),
        ("  ! not finite", "fault") if np.isnan(levels).any() else "",
        ("  extremes", "muted") if blocks.shape != view.plane.shape else "",
    )
    across = min(width // blocks.shape[1], _LARGEST_CELL)
    down = max(min(rows // len(blocks), across), 2 if len(blocks) == 1 else 1)
    return [*cells(colours(levels.repeat(down, 0).repeat(across, 1))), legend]


def _image(view: View) -> Tensor | None:
    """Height, width and three channels, if the tensor looks like that and no axes were chosen."""
    shape, rank = view.tensor.shape, view.tensor.ndim
    if rank not in (3, 4) or view.settings.axes:
        return None
    for axes in ((rank - 2, rank - 1, rank - 3), (rank - 3, rank - 2, rank - 1)):
        if shape[axes[2]] == 3 and min(shape[axes[0]], shape[axes[1]]) >= _SMALLEST_IMAGE:
            return view.along(axes)
    return None


def _picture(image: Tensor, rows: int, width: int) -> list[Text]:
    scale = min(rows / image.shape[0], width / image.shape[1])
    ys, xs = (np.linspace(0, n - 1, max(int(n * scale), 1)).astype(int) for n in image.shape[:2])
    levels, low, high = normalized(real(image[ys[:, None], xs]).astype(np.float64))
    legend = f"RGB, sampled: {number(low, 3)} to {number(high, 3)} · A for a heatmap"
    return [*cells(levels * 255), styled((legend, "muted"))]


@np.errstate(all="ignore")
def normalized(values: Tensor) -> tuple[Tensor, float, float]:
    """From 0 to 1, with NaN for what is not finite; and the range."""
    finite = np.isfinite(values)
    low, high = (values[finite].min(), values[finite].max()) if finite.any() else (np.nan, np.nan)
    return np.where(finite, (values / 2 - low / 2) / (high / 2 - low / 2 or 1), np.nan), low, high


def colours(levels: Tensor) -> Tensor:
    places = np.linspace(0, 1, len(_STOPS))
    return np.stack([np.interp(levels, places, channel) for channel in _STOPS.T], axis=-1)


def cells(pixels: Tensor) -> list[Text]:
    lines = []
    for top in range(0, len(pixels), 2):
        line = styled()
        for pair in pixels[top : top + 2].swapaxes(0, 1):
            if np.isnan(pair).any():
                line.append("!", "fault")
            else:
                upper, *lower = (Color.from_rgb(*pixel) for pixel in pair.tolist())
                line.append("▀", Style.from_color(upper, *lower))
        lines.append(line)
    return lines
