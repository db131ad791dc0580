"""An image file as an input tensor."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.convert import Unfit
from onnx_inspect.inputs.memory import check_room
from onnx_inspect.inputs.request import ImageOptions
from onnx_inspect.tensors.values import DType, Tensor, is_float

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_image(
    path: Path, shape: Sequence[int | None] | None, dtype: DType, options: ImageOptions
) -> tuple[Tensor, str]:
    """The tensor for an input of this shape, where None is free, and what was applied."""
    sizes = dict(zip(order := _order(shape), shape or (), strict=False))
    channels = sizes.get("C") or (3 if "C" in order else 1)
    wanted = options.size or (sizes.get("H"), sizes.get("W"))
    pixels, applied = _pixels(path, channels, wanted, options)
    if options.channels == "bgr" and channels > 1:
        pixels[..., :3] = pixels[..., 2::-1].copy()
    applied.append("grey" if channels == 1 else options.channels.upper() + "A" * (channels - 3))
    scale = (1 / 255 if is_float(dtype) else 1) if options.scale is None else options.scale
    for label, numbers in (("mean", options.mean), ("std", options.std)):
        if len(numbers) not in (1, channels):
            raise Unfit(
                f"has {channels} channels, but the image {label} has {len(numbers)} numbers"
            )
    if not all(options.std):
        raise InspectError("the image std holds 0, and pixels cannot be divided by that")
    pixels = (pixels * scale - np.array(options.mean, "f4")) / np.array(options.std, "f4")
    applied += [
        "scale 1/255" if scale == 1 / 255 else f"scale {scale:g}",
        "mean " + ",".join(f"{n:g}" for n in options.mean),
        "std " + ",".join(f"{n:g}" for n in options.std),
        order,
    ]
    kept = "".join(axis for axis in "NHWC" if axis in order)
    batch = np.repeat(pixels[None], sizes.get("N") or 1, axis=0)
    batch = batch.reshape([n for axis, n in zip("NHWC", batch.shape, strict=True) if axis in kept])
    return batch.transpose([kept.index(axis) for axis in order]), ", ".join(applied)


def _order(shape: Sequence[int | None] | None) -> str:
    match shape:
        case None:
            return "NCHW"
        case [_, _]:
            return "HW"
        case [*batch, first, _, last] if len(batch) < 2:
            if first in _MODES and not (first == 1 and last == 3):
                return "N" * len(batch) + "CHW"
            if last in _MODES:
                return "N" * len(batch) + "HWC"
            if first is None:
                return "NCHW" if batch else "CHW" if last is None else "NHW"
    raise Unfit(
        "is an image, but the model's input has no axis of 1, 3 or 4 channels beside two more"
    )


def _pixels(
    path: Path, channels: int, size: Sequence[int | None], options: ImageOptions
) -> tuple[Tensor, list[str]]:
    """Height by width by channels, from 0 to 255."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as stored:
            image: Any = ImageOps.exif_transpose(stored)
        if image.mode == "F":  # Converting would round the pixels, whose range is unknown.
            raise InspectError(f"cannot read {path}: its pixels are floats; save them as an .npy")
        if image.mode.startswith("I"):  # Converting would clip 16-bit pixels at 255.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        image = image.convert(_MODES[channels])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, too large or not an image"
        raise InspectError(f"cannot read {path}: {reason}") from None
    applied = [f"{image.height}x{image.width}"]
    height, width = size[0] or image.height, size[1] or image.width
    check_room({path.name: ((height, width, channels), 4)})
    if (scaled := _scaled(image.size, (width, height), options)) != image.size:
        check_room({path.name: ((*scaled, channels), 1)})
        image = image.resize(scaled, Image.Resampling[options.filter.upper()])
        applied[0] += f" resized to {image.height}x{image.width} ({options.filter})"
    if scaled != (width, height):
        is_cropped = options.fit == "crop"
        spare = image.width - width, image.height - height
        # An odd pixel goes where torchvision's crop and YOLO's letterbox put it.
        corner = [-round(n / 2) if is_cropped else -n // 2 for n in spare]
        ground = Image.new(image.mode, (width, height), (options.pad,) * channels)
        ground.paste(image, (corner[0], corner[1]))
        image = ground
        applied.append(f"{'cropped' if is_cropped else 'padded'} to {height}x{width}")
    return np.asarray(image, np.float32).reshape(height, width, channels), applied


def _scaled(
    size: tuple[int, int], wanted: tuple[int, int], options: ImageOptions
) -> tuple[int, int]:
    """Width and height, before the crop or the padding."""
    if options.fit == "stretch":
        return wanted
    ratios = [Fraction(new, old) for new, old in zip(wanted, size, strict=True)]
    if options.fit == "letterbox":
        width, height = (max(round(side * min(ratios)), 1) for side in size)
        return width, height
    ratio = max(ratios) if options.resize is None else Fraction(options.resize, min(size))
    if ratio < max(ratios):
        raise Unfit(f"cannot be cropped to {wanted[1]}x{wanted[0]} from a side of {options.resize}")
    return int(size[0] * ratio), int(size[1] * ratio)
