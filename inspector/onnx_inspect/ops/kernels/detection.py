"""Pooling over regions of interest, and the choice among boxes that overlap."""

import math

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import name_of, need_rank, need_shape, one_of, reserve, scalar
from onnx_inspect.ops.kernels.resize import weighted_sum
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, first_index
from onnx_inspect.text import counted, shape_text


@kernel("RoiAlign", since=10)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    transform = coordinate_transformation_mode
    one_of("mode", mode, "avg", "max")
    one_of("coordinate_transformation_mode", transform, "half_pixel", "output_half_pixel")
    if sampling_ratio < 0:
        raise InvalidNode(f"sampling_ratio is {sampling_ratio}, and must not be negative")
    bins = [output_height, output_width]
    y = _blank_regions(x, rois, 4, bins)
    need_shape(batch_indices, 2, rois.shape[:1])
    _need_images(x, batch_indices, 2, 1)
    corners = rois.reshape(-1, 2, 2)[..., ::-1] * spatial_scale - 0.5 * (transform == "half_pixel")
    for result, n, (start, end) in zip(y, batch_indices, corners, strict=True):
        extent = end - start if transform == "half_pixel" else np.maximum(end - start, 1)
        pitch = extent / np.array(bins, rois.dtype)
        samples = [sampling_ratio or math.ceil(length) for length in pitch]
        if min(samples) < 1:
            continue
        reserve([x.shape[1], bins[0] * samples[0], bins[1] * samples[1]], x.dtype, Element(1))
        (rows, row_weights), (columns, column_weights) = map(
            _bilinear_taps, start, pitch, bins, samples, x.shape[2:]
        )
        left = columns.min()
        strip, columns = x[n, :, :, left : columns.max() + 1], columns - left
        by_bin = (len(result), bins[0], samples[0], bins[1], samples[1])
        if mode == "avg":
            values = weighted_sum(
                weighted_sum(strip, rows, row_weights, 1), columns, column_weights, 2
            )
            result[...] = values.reshape(by_bin).mean((2, 4))
        else:
            # ONNX's conformance test takes the largest weighted corner, not the largest sample.
            result[...] = -np.inf
            for i, j in np.ndindex(2, 2):
                values = weighted_sum(strip, rows[i, None], row_weights[i, None], 1)
                values = weighted_sum(values, columns[j, None], column_weights[j, None], 2)
                np.maximum(result, values.reshape(by_bin).max((2, 4)), out=result)
    return y


def _bilinear_taps(
    start: float, pitch: float, bins: int, samples: int, size: int
) -> tuple[Tensor, Tensor]:
    """The two pixels around each sample along an axis, and their weights."""
    at = start + (np.arange(bins * samples) + 0.5) * float(pitch) / samples
    is_near = (at >= -1) & (at <= size)
    at = at.clip(0, size - 1)
    low = at.astype(np.intp)
    pixels = np.stack([low, np.minimum(low + 1, size - 1)])
    return pixels, np.stack([low + 1 - at, at - low]) * is_near


@kernel("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: list[int], spatial_scale: float
) -> Tensor:
    y = _blank_regions(x, rois, 5, pooled_shape)
    _need_images(x, rois[:, 0], 1, 5)
    scaled = rois[:, 1:].reshape(-1, 2, 2)[..., ::-1] * spatial_scale
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).tolist()
    for result, n, (start, end) in zip(y, rois[:, 0], corners, strict=True):
        rows, columns = map(_bin_slices, start, end, pooled_shape)
        for i, j in np.ndindex(*pooled_shape):
            if (cell := x[int(n), :, rows[i], columns[j]]).size:
                result[:, i, j] = cell.max((1, 2))
    return y


def _bin_slices(first: float, last: float, bins: int) -> list[slice]:
    """The pixels from first to last, in bins that are widened to whole pixels."""
    start, length = int(first), max(int(last - first) + 1, 1)
    return [
        slice(max(start + i * length // bins, 0), max(start - (i + 1) * -length // bins, 0))
        for i in range(bins)
    ]


def _blank_regions(x: Tensor, rois: Tensor, fields: int, bins: list[int]) -> Tensor:
    """The result, still zero, once the image and the regions are checked."""
    need_rank(x, 0, 4)
    need_rank(rois, 1, 2)
    need_shape(rois, 1, [len(rois), fields])
    if len(bins) != 2 or min(bins) < 1:
        raise InvalidNode(f"the pooled shape is {shape_text(bins)}, and must be two sizes above 0")
    if len(rois) and 0 in x.shape[2:]:
        raise KernelError(f"{{0}} {shape_text(x.shape)} has no pixel to pool", Dim(0))
    if (broken := ~np.isfinite(rois)).any():
        at = first_index(broken)
        raise KernelError(
            f"region {at[0]} of {{1}} holds {rois[at]}", Element(1, int(np.argmax(broken)))
        )
    shape = (len(rois), x.shape[1], *bins)
    reserve(shape, x.dtype, Dim(1, 0))
    return np.zeros(shape, x.dtype)


def _need_images(x: Tensor, images: Tensor, input: int, fields: int) -> None:
    if (outside := (images < 0) | (images >= len(x))).any():
        at = int(np.argmax(outside))
        raise KernelError(
            f"{name_of(input)} puts region {at} in image {images[at]:g}, and {{0}} holds "
            f"{counted(len(x), 'image')} (valid: 0 to {len(x) - 1})",
            Element(input, at * fields),
            Dim(0, 0),
        )


@kernel("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    one_of("center_point_box", center_point_box, 0, 1)
    need_rank(boxes, 0, 3)
    need_shape(boxes, 0, [*boxes.shape[:2], 4])
    need_rank(scores, 1, 3)
    need_shape(scores, 1, [len(boxes), scores.shape[1], boxes.shape[1]])
    most = 0 if max_output_boxes_per_class is None else scalar(max_output_boxes_per_class, 2)
    overlap = 0 if iou_threshold is None else scalar(iou_threshold, 3)
    if not 0 <= overlap <= 1:
        raise KernelError(f"the IoU threshold {{3}} is {overlap:g} (valid: 0 to 1)", Element(3, 0))
    a, b = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        a, b = a - b / 2, a + b / 2
    lows, highs = np.minimum(a, b), np.maximum(a, b)
    passes = np.full(scores.shape, True)
    if score_threshold is not None:
        # The spec leaves a score at the threshold open. Runtimes remove it.
        passes = scores > scalar(score_threshold, 4)
    selected = []
    for n, label in np.argwhere(passes.any(2)):
        ranked = np.flatnonzero(passes[n, label])
        ranked = ranked[np.argsort(-scores[n, label, ranked], kind="stable")]
        kept = _survivors(lows[n, ranked].T, highs[n, ranked].T, overlap, most)
        selected += [(n, label, box) for box in ranked[kept]]
    return np.array(selected, np.int64).reshape(-1, 3)


def _survivors(low: Tensor, high: Tensor, overlap: float, most: int) -> list[int]:
    """Of boxes [2, count] in order of score, those that no better survivor overlaps too much."""
    areas = (high - low).prod(0)
    kept: list[int] = []
    rest = np.arange(len(areas))
    while rest.size and len(kept) < most:
        best, rest = rest[:1], rest[1:]
        kept.append(int(best[0]))
        sides = np.minimum(high[:, best], high[:, rest]) - np.maximum(low[:, best], low[:, rest])
        shared = np.maximum(sides, 0).prod(0)
        rest = rest[~(shared / (areas[best] + areas[rest] - shared) > overlap)]
    return kept
