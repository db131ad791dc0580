"""Resize and Upsample. Every mode is separable, so one axis is resampled at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Final

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import axes_of, need_shape, one_of, reserve
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, dtype_name
from onnx_inspect.text import shape_text

# The indices are always in range, and NumPy gathers twice as fast in this mode.
_FASTEST_TAKE: Final = "wrap"
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


@dataclass(frozen=True)
class Stretch:
    """How one axis goes from `size` to `length`, by a given scale or by the ratio of the two."""

    axis: int
    size: int
    length: int
    scale: np.float32 | Fraction
    crop: tuple[float, float] = (0.0, 1.0)

    def origins(self, transform: str, mode: str) -> Tensor:
        """The input coordinate of each output pixel."""
        # Ties decide which pixel is nearest. A ratio keeps them exact, and a scale such as 0.6
        # is only 3/5 in its own precision.
        is_single = mode == "nearest" and isinstance(self.scale, np.float32)
        x = np.arange(self.length, dtype="f4" if is_single else "f8")
        last = self.size - 1
        up, down = (float(part) for part in self.scale.as_integer_ratio())
        start, end = self.crop
        match transform:
            case "asymmetric":
                return x * down / up
            case "tf_half_pixel_for_nn":
                return (x + 0.5) * down / up
            case "half_pixel_symmetric":
                return (x + 0.5 - self.length / 2) * down / up + last / 2
            case "pytorch_half_pixel" | "align_corners" if self.length == 1:
                return x
            case "align_corners":
                return np.asarray(x * last / (self.length - 1))
            case "tf_crop_and_resize" if self.length == 1:
                return x + (start + end) * last / 2
            case "tf_crop_and_resize":
                return np.asarray(start * last + x * (end - start) * last / (self.length - 1))
        return (x + 0.5) * down / up - 0.5


@dataclass(frozen=True)
class Filter:
    """How the pixels around a coordinate are weighed."""

    mode: str
    nearest_mode: str | None = None
    cubic_coeff_a: float = -0.75
    antialias: int = 0
    exclude_outside: int = 0

    def resample(self, x: Tensor, stretch: Stretch, origins: Tensor) -> Tensor:
        if self.mode == "nearest":
            # Before opset 11 there is no choice: shrinking rounds up, and growing rounds down.
            rounding = self.nearest_mode or ("ceil" if stretch.scale < 1 else "floor")
            nearest = _ROUNDINGS[rounding](origins).clip(0, stretch.size - 1)
            return x.take(nearest.astype(np.intp), stretch.axis, mode=_FASTEST_TAKE)
        squeeze = min(float(stretch.scale), 1) if self.antialias else 1
        radius = math.ceil((1 if self.mode == "linear" else 2) / squeeze)
        pixels = np.floor(origins) + np.arange(1 - radius, radius + 1)[:, None]
        distances = np.abs(pixels - origins) * squeeze
        if self.mode == "linear":
            weights = np.maximum(1 - distances, 0)
        else:
            weights = cubic_weights(distances, self.cubic_coeff_a)
        inside = pixels.clip(0, stretch.size - 1)
        if self.exclude_outside:
            weights[inside != pixels] = 0
        weights /= weights.sum(0)
        return weighted_sum(x, inside.astype(np.intp), weights, stretch.axis)


def cubic_weights(distance: Tensor, a: float) -> Tensor:
    """Keys's cubic convolution kernel, factored so that it is exactly 0 at distances 1 and 2."""
    near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance >= 2, 0, far))


def weighted_sum(x: Tensor, pixels: Tensor, weights: Tensor, axis: int) -> Tensor:
    """The sum over t of weights[t] * x[pixels[t]], along an axis."""
    y = np.zeros((*x.shape[:axis], pixels.shape[1], *x.shape[axis + 1 :]), x.dtype)
    for index, weight in zip(pixels, weights.astype(x.real.dtype), strict=True):
        term = x.take(index, axis, mode=_FASTEST_TAKE)
        term *= weight.reshape(-1, *(1,) * (x.ndim - 1 - axis))
        # A pixel without weight takes no part, even if it is NaN or infinite.
        term.swapaxes(0, axis)[weight == 0] = 0
        y += term
    return y


@kernel("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    nearest_mode: str,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    transform = coordinate_transformation_mode
    one_of("mode", mode, "nearest", "linear", "cubic")
    one_of("coordinate_transformation_mode", transform, *_TRANSFORMS)
    one_of("nearest_mode", nearest_mode, *_ROUNDINGS)
    axes = axes_of(axes, x.ndim) if axes else range(x.ndim)
    crops = [(0.0, 1.0)] * len(axes)
    if transform == "tf_crop_and_resize":
        crops = _crops(roi, len(axes))
    # Up to opset 12, an empty tensor is the only way to leave out the scales.
    match [given if given is not None and given.size else None for given in (scales, sizes)]:
        case [np.ndarray() as scales, None]:
            source, stretches = 2, _by_scales(x, scales, 2, axes, crops)
        case [None, np.ndarray() as sizes]:
            source, stretches = 3, _by_sizes(x, sizes, axes, crops, keep_aspect_ratio_policy)
        case [None, None]:
            raise KernelError("one of scales and sizes must be given, and neither holds a value")
        case _:
            raise KernelError("only one of the scales {2} and the sizes {3} may hold values")
    weigh = Filter(mode, nearest_mode, cubic_coeff_a, antialias, exclude_outside)
    return _resized(x, stretches, source, transform, weigh, extrapolation_value)


@kernel("Upsample", since=7)
def upsample_by_attribute(x: Tensor, *, mode: str, scales: Sequence[float]) -> Tensor:
    try:
        return upsample(x, np.array(scales, np.float32), mode=mode)
    except KernelError as error:
        error.suspects = tuple(suspect for suspect in error.suspects if suspect.input == 0)
        raise


@kernel("Upsample", since=9)
def upsample(x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    if (scales < 1).any():
        raise KernelError(f"the scales are {_listed(scales)}, and must be at least 1", Element(1))
    return resize_by_scales(x, scales, mode=mode)


@kernel("Resize", since=10)
def resize_by_scales(x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    one_of("mode", mode, "nearest", "linear")
    stretches = _by_scales(x, scales, 1, range(x.ndim), [(0.0, 1.0)] * x.ndim)
    return _resized(x, stretches, 1, "asymmetric", Filter(mode))


def _crops(roi: Tensor | None, count: int) -> list[tuple[float, float]]:
    if roi is None:
        raise InvalidNode("tf_crop_and_resize needs the input roi")
    need_shape(roi, 1, [2 * count])
    if not np.isfinite(roi).all():
        raise KernelError(f"{{1}} is {_listed(roi)}, and must be finite", Element(1))
    return list(zip(roi[:count].tolist(), roi[count:].tolist(), strict=True))


def _by_scales(
    x: Tensor, scales: Tensor, input: int, axes: Sequence[int], crops: list[tuple[float, float]]
) -> list[Stretch]:
    _need_one_per_axis(x, scales, "scales", input, axes)
    stretches = []
    for i, (axis, scale, crop) in enumerate(zip(axes, scales.astype("f4"), crops, strict=True)):
        if not 0 < scale < np.inf:
            raise KernelError(
                f"the scale of axis {axis} is {scale:g}, and must be finite and above 0",
                Element(input, i),
            )
        # In float32, the type of the scales, 10 * 0.7 is 7. In float64 it falls short.
        length = np.float32(x.shape[axis] * abs(crop[1] - crop[0])) * scale
        length = int(min(length, np.finfo("f4").max))
        stretches.append(Stretch(axis, x.shape[axis], length, scale, crop))
    return stretches


def _by_sizes(
    x: Tensor, sizes: Tensor, axes: Sequence[int], crops: list[tuple[float, float]], policy: str
) -> list[Stretch]:
    one_of("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    _need_one_per_axis(x, sizes, "sizes", 3, axes)
    stretches = []
    for i, (axis, length, crop) in enumerate(zip(axes, sizes.tolist(), crops, strict=True)):
        size = x.shape[axis]
        if length < 0 or (length and not size):
            raise KernelError(
                f"axis {axis} of {{0}} {shape_text(x.shape)} cannot be resized to {length}",
                Element(3, i) if length < 0 else Dim(0, axis),
            )
        stretches.append(Stretch(axis, size, length, Fraction(length, size or 1), crop))
    if policy == "stretch":
        return stretches
    choose = min if policy == "not_larger" else max
    scale = choose((Fraction(s.length, s.size) for s in stretches if s.size), default=Fraction(1))
    return [replace(s, scale=scale, length=int(s.size * scale + Fraction(1, 2))) for s in stretches]


def _need_one_per_axis(
    x: Tensor, values: Tensor, name: str, input: int, axes: Sequence[int]
) -> None:
    if values.shape != (len(axes),):
        raise KernelError(
            f"the {name} have shape {shape_text(values.shape)}, and must list one value for each "
            f"of the axes {shape_text(axes)} of {{0}} {shape_text(x.shape)}",
            Dim(input),
            Dim(0),
        )


def _resized(
    x: Tensor,
    stretches: list[Stretch],
    source: int,
    transform: str,
    weigh: Filter,
    extrapolation_value: float = 0.0,
) -> Tensor:
    lengths = {stretch.axis: stretch.length for stretch in stretches}
    shape = [lengths.get(axis, size) for axis, size in enumerate(x.shape)]
    reserve(shape, x.dtype, Element(source), Dim(0))
    if 0 in shape:
        return np.empty(shape, x.dtype)
    if tuple(shape) == x.shape and transform != "tf_crop_and_resize":
        return x
    y = x if weigh.mode == "nearest" else interpolable(x, weigh.mode)
    beyond = []
    # Shrinking first keeps every step small. Inner axes are the slowest to gather, so go early.
    for stretch in sorted(stretches, key=lambda s: (s.length > s.size, -s.axis)):
        if stretch.scale == 1 and stretch.crop == (0, 1):
            continue
        origins = stretch.origins(transform, weigh.mode)
        y = weigh.resample(y, stretch, origins)
        if transform == "tf_crop_and_resize":
            beyond.append((stretch.axis, (origins < 0) | (origins > stretch.size - 1)))
    for axis, outside in beyond:
        y.swapaxes(0, axis)[outside] = "" if y.dtype == object else np.array(extrapolation_value)
    if x.dtype.kind in "iu" and y.dtype != x.dtype:
        return saturated(np.rint(y), x)
    return y


def interpolable(x: Tensor, mode: str) -> Tensor:
    """The first input, in a type that can hold values between its own."""
    if x.dtype.kind in "Ob":
        raise InvalidNode(f"mode {mode} cannot interpolate {{0}}, which is {dtype_name(x.dtype)}")
    return x.astype(np.float64) if x.dtype.kind in "iu" else x


def saturated(y: Tensor, like: Tensor) -> Tensor:
    """Floats as integers of another tensor's type, where a cubic's overshoot must not wrap."""
    limits = np.iinfo(like.dtype)
    return np.where(y >= limits.max, limits.max, y.clip(limits.min, None).astype(like.dtype))


def _listed(values: Tensor) -> str:
    return shape_text(f"{value:g}" for value in values.flat)
