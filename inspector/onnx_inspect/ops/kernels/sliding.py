"""The geometry of a window that slides over spatial axes, shared by convolutions and pools."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import EllipsisType
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import one_of, reserve
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text

Shape = tuple[int, ...]
Slices = tuple[slice, ...]


def trailing(*places: int | slice) -> tuple[EllipsisType | int | slice, ...]:
    """An index into the last axes of a tensor."""
    return (..., *places)


class Sliding(TypedDict, total=False):
    """The attributes that place a window."""

    auto_pad: str
    dilations: Sequence[int]
    kernel_shape: Sequence[int]
    pads: Sequence[int]
    strides: Sequence[int]


class Axis(NamedTuple):
    """A window's course along one axis of an image, where it stops at `stops` places."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    stops: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """The length from the start of the first window to the end of the last."""
        return (self.stops - 1) * self.stride + self.span

    def taps(self) -> Iterator[tuple[int, slice, slice]]:
        """Each kernel position, the stops at which it is on the image, and its pixels there."""
        for tap in range(self.kernel):
            shift = tap * self.dilation - self.before
            first = max(0, -(shift // self.stride))
            last = min(self.stops - 1, (self.size - 1 - shift) // self.stride)
            if first <= last:
                start, end = first * self.stride + shift, last * self.stride + shift
                yield tap, slice(first, last + 1), slice(start, end + 1, self.stride)


@dataclass(frozen=True)
class Window:
    """A window's course over the trailing axes of a tensor."""

    axes: tuple[Axis, ...]

    @cached_property
    def kernel(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @cached_property
    def stops(self) -> Shape:
        return tuple(axis.stops for axis in self.axes)

    @cached_property
    def image(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @cached_property
    def is_padded(self) -> bool:
        return any(axis.before or axis.after for axis in self.axes)

    @cached_property
    def is_pointwise(self) -> bool:
        return not self.is_padded and all(axis.kernel == axis.stride == 1 for axis in self.axes)

    def taps(self) -> Iterator[tuple[Shape, Slices, Slices]]:
        """`Axis.taps` over all the axes at once."""
        for along in itertools.product(*(axis.taps() for axis in self.axes)):
            tap, stops, pixels = zip(*along, strict=True)
            yield tap, stops, pixels

    def padded(self, x: Tensor) -> Tensor:
        """A contiguous [N, C, *image] with its border of zeros."""
        if not self.is_padded:
            return np.ascontiguousarray(x)
        shape = (*x.shape[:2], *(axis.before + axis.size + axis.after for axis in self.axes))
        reserve(shape, x.dtype, Dim(0))
        padded = np.zeros(shape, x.dtype)
        padded[trailing(*(slice(axis.before, axis.before + axis.size) for axis in self.axes))] = x
        return padded

    def patches(self, x: Tensor) -> Tensor:
        """What each kernel position reads at each stop, as a view [N, C, *kernel, *stops]."""
        x = self.padded(x)
        steps = list(zip(self.axes, x.strides[2:], strict=True))
        strides = (
            *x.strides[:2],
            *(axis.dilation * step for axis, step in steps),
            *(axis.stride * step for axis, step in steps),
        )
        return np.ndarray((*x.shape[:2], *self.kernel, *self.stops), x.dtype, x, 0, strides)

    def fold(self, patches: Tensor, image: Tensor) -> None:
        """Add [..., *kernel, *stops] to the pixels of `image` that they lie on."""
        for tap, stops, pixels in self.taps():
            image[trailing(*pixels)] += patches[trailing(*tap, *stops)]


def need_image(x: Tensor) -> None:
    if x.ndim < 3:
        raise KernelError(
            f"{{0}} {shape_text(x.shape)} has rank {x.ndim}, and must have a batch axis, a channel "
            "axis and at least one spatial axis",
            Dim(0),
        )


def per_axis(name: str, values: Sequence[int], count: int, least: int) -> Shape:
    """An attribute with `count` values of `least` or more, which is also their default."""
    if values and len(values) != count:
        raise KernelError(
            f"{name} is {shape_text(values)}, and the spatial axes of {{0}} call for "
            f"a list of {count}",
            Dim(0),
        )
    if min(values, default=least) < least:
        raise InvalidNode(f"{name} is {shape_text(values)}, and each must be at least {least}")
    return tuple(values) or (least,) * count


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """The padding before and after. SAME_UPPER puts the odd pixel after, all others before."""
    half = int(total / 2)
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def declared_axes(image: Shape, kernel: Sequence[int], given: Sliding) -> list[Axis]:
    """The axes as the attributes spell them, before automatic padding, and without stops."""
    rank, auto_pad = len(image), given.get("auto_pad", "NOTSET")
    one_of("auto_pad", auto_pad, "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
    pads = per_axis("pads", given.get("pads", ()) if auto_pad == "NOTSET" else (), 2 * rank, 0)
    columns = (
        per_axis("kernel_shape", kernel, rank, 1),
        per_axis("strides", given.get("strides", ()), rank, 1),
        per_axis("dilations", given.get("dilations", ()), rank, 1),
    )
    return [Axis(*row) for row in zip(image, *columns, pads[:rank], pads[rank:], strict=True)]


def warn_of_unused_pads(call: Call, given: Sliding) -> None:
    if given.get("auto_pad", "NOTSET") != "NOTSET" and any(given.get("pads", ())):
        call.warn(
            f"pads {shape_text(given['pads'])} must not be given with auto_pad "
            f"{given['auto_pad']}; auto_pad decides"
        )


def slide(
    image: Shape, kernel: Sequence[int], given: Sliding, *, ceil_mode: int = 0, least: int = 1
) -> Window:
    """The course of a window that must stop at `least` places along each axis of the image."""
    frozen = {k: v if isinstance(v, str) else tuple(v) for k, v in given.items()}  # type: ignore[arg-type]
    return _slide(image, tuple(kernel), ceil_mode, least, **frozen)


@lru_cache(maxsize=1024)
def _slide(
    image: Shape, kernel: Shape, ceil_mode: int, least: int, **given: Unpack[Sliding]
) -> Window:
    auto_pad = given.get("auto_pad", "NOTSET")
    axes = []
    for position, axis in enumerate(declared_axes(image, kernel, given), 2):
        room = axis.before + axis.size + axis.after - axis.span
        stops = room // axis.stride + 1
        if auto_pad.startswith("SAME"):
            stops = -(-axis.size // axis.stride)
            missing = axis._replace(stops=stops).reach - axis.size
            before, after = split_padding(max(missing, 0), auto_pad)
            axis = axis._replace(before=before, after=after)
        elif ceil_mode and auto_pad == "NOTSET":
            stops = -(-room // axis.stride) + 1
            # A last window that would start in the padding is left out.
            stops -= (stops - 1) * axis.stride >= axis.before + axis.size
        if stops < least:
            raise KernelError(
                f"the window spans {axis.span} along axis {position}, where {{0}} has size "
                f"{axis.size} ({axis.before + axis.size + axis.after} with its padding)",
                Dim(0, position),
            )
        axes.append(axis._replace(stops=stops))
    return Window(tuple(axes))


def spread(
    stops: Shape,
    kernel: Sequence[int],
    given: Sliding,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
) -> Window:
    """The course of a window with these stops, over the image that a transposed operator makes."""
    auto_pad = given.get("auto_pad", "NOTSET")
    extras = per_axis("output_padding", output_padding, len(stops), 0)
    sizes = per_axis("output_shape", output_shape, len(stops), 0)
    axes = []
    for i, axis in enumerate(declared_axes(stops, kernel, given)):
        axis = axis._replace(stops=stops[i])
        if extras[i] >= (limit := max(axis.stride, axis.dilation)):
            raise InvalidNode(
                f"output_padding is {extras[i]} along axis {i + 2}, and must be less than the "
                f"stride or the dilation there ({limit})"
            )
        full = axis.reach + extras[i]
        size = full - axis.before - axis.after
        if output_shape or auto_pad.startswith("SAME"):
            size = sizes[i] if output_shape else axis.stops * axis.stride
            before, after = split_padding(max(full - size, 0), auto_pad)
            axis = axis._replace(before=before, after=after)
        if size < 1:
            raise KernelError(
                f"axis {i + 2} of the result would have size {size}: {{0}} has size {axis.stops} "
                f"there, which spreads to {full}, and the padding takes off {full - size}",
                Dim(0, i + 2),
            )
        axes.append(axis._replace(size=size))
    return Window(tuple(axes))
