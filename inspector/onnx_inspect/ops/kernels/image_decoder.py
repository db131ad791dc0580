"""ImageDecoder."""

import io

import numpy as np

from onnx_inspect.ops.call import Call, Element, KernelError
from onnx_inspect.ops.checks import need_rank, one_of, reserve
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor

# The spec's list. Pillow knows more, and hands some of those to other programs.
_FORMATS = ["BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM"]


@kernel("ImageDecoder", since=20)
def image_decoder(stream: Tensor, *, call: Call, pixel_format: str) -> Tensor:
    from PIL import Image

    one_of("pixel_format", pixel_format, "RGB", "BGR", "Grayscale")
    need_rank(stream, 0, 1)
    channels = 1 if pixel_format == "Grayscale" else 3
    try:
        with Image.open(io.BytesIO(stream.tobytes()), formats=_FORMATS) as image:
            shape = (image.height, image.width, channels)
            reserve(shape, np.uint8, Element(0))
            # Pillow would clip 16-bit gray to 8 bits, where it should be scaled.
            is_deep = image.mode.startswith("I")
            flat = Image.fromarray((np.asarray(image) >> 8).astype("u1")) if is_deep else image
            pixels = np.asarray(flat.convert("L" if channels == 1 else "RGB")).reshape(shape)
    except Image.DecompressionBombError as error:
        raise KernelError(f"{{0}} is too large to decode: {error}", Element(0)) from error
    except (OSError, SyntaxError, ValueError):
        call.warn("{0} is not an image that can be decoded, so the result is empty")
        return np.empty((0, 0, channels), np.uint8)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels
