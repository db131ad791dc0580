"""A convolution's weight as a grid, with a tile for each kernel."""

import numpy as np
from rich.text import Text

from onnx_inspect.tensors.statistics import real
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.style import styled
from onnx_inspect_tui.tensor.heatmap import cells, colours, normalized
from onnx_inspect_tui.tensor.view import View

_LARGEST_KERNEL = 16


def fits_tiles(view: View) -> bool:
    """Kernels of 1x1 are a plain matrix, and a slice or chosen axes ask for one."""
    kernel = view.tensor.shape[2:]
    is_whole = not view.settings.axes and not view.settings.subscripts
    return is_whole and len(kernel) in (1, 2) and 1 < max(kernel) <= _LARGEST_KERNEL


def filters(view: View, width: int, height: int) -> list[Text]:
    """From the cursor on, a row for each filter and a column for each input channel.

    A filter of one channel, or of three as colours, is one tile, and those fill the rows.
    """
    weight = view.tensor if view.tensor.ndim == 4 else view.tensor[:, :, None]
    count, channels, tall, wide = weight.shape
    rows = max((height - 1) // (tall // 2 + 1), 1)
    columns = max((width + 1) // (wide + 1), 1)
    first, channel = view.index[:2]
    is_rgb = channels == 3 and view.tensor.ndim == 4
    if is_rgb or channels == 1:
        part, across = weight[first : first + rows * columns], "as RGB" * is_rgb
    else:
        part = weight[first : first + rows, channel : channel + columns]
        columns = part.shape[1]
        across = f"↓, channels {channel}-{channel + columns - 1} →"
    levels, low, high = normalized(real(part).astype(np.float64))
    pixels = np.moveaxis(levels, 1, -1) * 255 if is_rgb else colours(levels.reshape(-1, tall, wide))
    tiles = [cells(tile) for tile in pixels]
    lines: list[Text] = []
    for start in range(0, len(tiles), columns):
        lines += map(Text(" ").join, zip(*tiles[start : start + columns], strict=True))
        lines += [styled()] * (tall % 2 == 0)  # An odd height leaves half a line free.
    shown = f"filters {first}-{first + len(part) - 1} of {count} {across}".rstrip()
    return [*lines, styled((f"{shown} · {number(low, 3)} to {number(high, 3)}", "muted"))]
