"""Line plots and bar charts, drawn by plotext and styled by the theme."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
from rich.text import Text

from onnx_inspect.tensors.statistics import extremes, shrink
from onnx_inspect.tensors.values import Tensor
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.style import styled

_LABEL_WIDTH = 9
_figure_lock = threading.Lock()  # plotext has one figure for all threads.

Labels = tuple[str, str]


def canvas_width(width: int) -> int:
    return max(width - _LABEL_WIDTH - 1, 4)


def bars(counts: Tensor, ends: Labels, width: int, height: int) -> list[Text]:
    """One column of the canvas for each count. Only an empty bin stays blank."""
    columns = canvas_width(width)
    spread = counts[np.arange(columns) * len(counts) // columns]
    places = np.flatnonzero(spread)
    heights = spread[places] / counts.max()
    canvas = _canvas(places / (columns - 1), heights, columns, height - 1, is_bars=True)
    return _framed(canvas, ("0", f"{counts.max():,}"), ends, {})


def line(
    values: Tensor, ends: Labels, width: int, height: int, *, logarithmic: bool = False
) -> list[Text]:
    """Values at even distances. A NaN or an infinity is marked with ! on the axis."""
    columns = canvas_width(width)
    values = _thinned(values, 2 * columns, peaks_only=logarithmic)
    places = np.arange(len(values)) / max(len(values) - 1, 1)
    finite = np.isfinite(values)
    marks = dict.fromkeys((places[~finite] * (columns - 1)).round().astype(int).tolist(), "!")
    drawn = finite & (values > 0) if logarithmic else finite
    if not drawn.any():
        return [styled(("Nothing to plot: no value is finite and above zero.", "muted"))]
    low, high = values[drawn].min(), values[drawn].max()
    scaled = np.log10(values[drawn]) if logarithmic else values[drawn] / (max(-low, high) or 1)
    heights = (scaled - scaled.min()) / (np.ptp(scaled) or 1)
    canvas = _canvas(places[drawn], heights, columns, height - 1, is_bars=False)
    return _framed(canvas, (number(low, 3), number(high, 3)), ends, marks)


def _thinned(values: Tensor, dots: int, *, peaks_only: bool) -> Tensor:
    """The least and the greatest value for each dot across, so the axis has their whole range."""
    if peaks_only or len(values) <= 2 * dots:
        return shrink(values[None], 1, dots if peaks_only else len(values)).ravel()
    return np.stack(extremes(values[None], 1, dots), axis=-1).ravel()


def _canvas(xs: Tensor, ys: Tensor, width: int, height: int, *, is_bars: bool) -> list[str]:
    """Points in the unit square."""
    import plotext  # It takes a third of a second, which the first frame need not wait for.

    with _figure_lock:
        figure = plotext.figure
        figure.clear()
        plotext.terminal.limit(False, False)
        figure.plot_size(width, max(height, 2))
        figure.axes(False)
        for axis in "xy":
            figure.ruler(axis).lim(0, 1).frequency(0)
        signal = figure.signal(xs.tolist(), ys.tolist(), marker="full" if is_bars else "braille")
        figure.draw(signal.fillx() if is_bars else signal.lines())
        return str(figure.build().string(colorless=True)).splitlines()


def _framed(
    canvas: Sequence[str], levels: Labels, ends: Labels, marks: Mapping[int, str]
) -> list[Text]:
    labels = {len(canvas) - 1: levels[0], 0: levels[1]}
    lines = [
        styled(
            (labels.get(y, "").rjust(_LABEL_WIDTH), "muted"),
            ("┤" if y in labels else "│", "rule"),
            (row, "op"),
        )
        for y, row in enumerate(canvas)
    ]
    width = len(canvas[0])
    axis = ends[0] + ends[1].rjust(width - len(ends[0]))
    cells = ((marks[x], "fault") if x in marks else (c, "muted") for x, c in enumerate(axis))
    return [*lines, styled(" " * (_LABEL_WIDTH + 1), *cells)]
