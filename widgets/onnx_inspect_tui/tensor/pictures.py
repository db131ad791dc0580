"""The views of a tensor that read all of it, and so are drawn off the screen's thread."""

from collections.abc import Callable

import numpy as np
from rich.text import Text

from onnx_inspect.progress import tick
from onnx_inspect.tensors.statistics import Statistics, histogram, statistics
from onnx_inspect.tensors.values import is_float
from onnx_inspect.text import counted
from onnx_inspect_tui import plots
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.style import styled
from onnx_inspect_tui.tensor.filters import filters
from onnx_inspect_tui.tensor.heatmap import heatmap
from onnx_inspect_tui.tensor.view import View

Picture = Callable[[View, Statistics, int, int], list[Text]]


def _heatmap(view: View, summary: Statistics, width: int, height: int) -> list[Text]:
    return (filters if view.is_filters else heatmap)(view, width, height)


def _histogram(view: View, summary: Statistics, width: int, height: int) -> list[Text]:
    low, high = summary.minimum, summary.maximum
    if low is None or high is None:
        return [styled(("No element is finite.", "muted"))]
    bins = plots.canvas_width(width)
    if low == high or not (is_float(view.tensor.dtype) or view.tensor.dtype.kind == "c"):
        # Bins that hold unequal numbers of integers would show spikes that the data lacks.
        per_bin = int(high - low) // bins + 1
        bins = int(high - low) // per_bin + 1
        high = low + bins * per_bin - 1
        counts = histogram(view.tensor, low - 0.5, high + 0.5, bins)
    else:
        counts = histogram(view.tensor, low, high, bins)
    return plots.bars(counts, (number(low), number(high)), width, height)


def _line(view: View, summary: Statistics, width: int, height: int) -> list[Text]:
    series = view.along(view.axes[-1:]).reshape(-1)
    return plots.line(series, ("0", f"{series.size - 1:,}"), width, height)


def channel_axis(view: View) -> int:
    """The first axis that was chosen; else axis 1 of images, and the last of other tensors."""
    rank = view.tensor.ndim
    if view.settings.axes and view.axes:
        return view.axes[0]
    return 1 if rank >= 4 else rank - 1


def _channels(view: View, summary: Statistics, width: int, height: int) -> list[Text]:
    axis = channel_axis(view)
    count, current, rows = view.tensor.shape[axis], view.index[axis], max(height - 1, 1)
    heads = ["min", "max", "mean", "std"][: max((width - 14) // 10, 2)]
    head = f"axis {axis}" + "".join(f"{head:>10}" for head in heads)
    lines = [styled((f"{head}  {counted(count, 'channel')}", "muted"))]
    first = current - current % rows
    for channel in range(first, min(first + rows, count)):
        tick("Measuring")
        own = statistics(np.moveaxis(view.tensor, axis, 0)[channel, ...])
        figures = [own.minimum, own.maximum, own.mean, own.deviation][: len(heads)]
        lines.append(
            styled(
                (f"{channel:>6}", "reverse" if channel == current else "muted"),
                "".join(f" {'-' if f is None else number(f, 3):>9}" for f in figures),
                (f"  NaN {own.nans:,}" * bool(own.nans), "fault"),
                (f"  inf {own.infinities:,}" * bool(own.infinities), "fault"),
                ("  all zero" * (own.zeros == own.count), "warning"),
            )
        )
    return lines


PICTURES: dict[str, Picture] = {
    "Heatmap": _heatmap,
    "Histogram": _histogram,
    "Line": _line,
    "Channels": _channels,
}
