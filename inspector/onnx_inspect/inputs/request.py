"""What the user asked to feed a model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.tokenizer import Tokenizer
from onnx_inspect.text import listed


@dataclass(frozen=True)
class ImageOptions:
    """How an image file becomes a tensor: `(pixel * scale - mean) / std`.

    `size` is (height, width). `scale` is 1/255 for a float input and 1 for an integer one unless
    given. `mean` and `std` hold one number, or one for each channel in the order of `channels`.

    `fit` brings it to the size. "crop" resizes the shorter side to `resize`, or just to cover the
    size, and takes the middle. "letterbox" centres all of it on a ground of the grey `pad`.
    """

    size: tuple[int, int] | None = None
    scale: float | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channels: Literal["rgb", "bgr"] = "rgb"
    fit: Literal["stretch", "crop", "letterbox"] = "stretch"
    resize: int | None = None
    pad: int = 114
    filter: Literal["bilinear", "bicubic", "nearest"] = "bilinear"

    def __post_init__(self) -> None:
        for name in ("channels", "fit", "filter"):
            choices = get_args(ImageOptions.__annotations__[name])
            if (chosen := getattr(self, name)) not in choices:
                raise InspectError(
                    f"for the image's {name}, '{chosen}' is none of {listed(choices)}"
                )
        if self.resize is not None and self.fit != "crop":
            raise InspectError("a size for the shorter side goes with the fit 'crop'")
        if not 0 <= self.pad <= 255:
            raise InspectError(f"the image's pad is a grey from 0 to 255, and not {self.pad}")


@dataclass(frozen=True)
class InputRequest:
    """`values` win over those of `file`, and the rest are generated to fit `dims` and `shapes`.

    A value is an array, nested lists, a path, or text as it is typed after `--input NAME=`.
    `carried` names the values that an earlier run made of generated ones.
    """

    file: Path | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    seed: int = 0
    image: ImageOptions = ImageOptions()
    carried: frozenset[str] = frozenset()
    data: Path | None = None  # Many samples. The first of them is fed.
    text: str | None = None
    tokenizer: Tokenizer | None = None
    tokens: tuple[int, ...] = ()  # Fed in place of the text's own, as generation goes on.
    frame: tuple[int, int] | None = None  # Of a sound: samples in a run, and those before them.

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", {k: snapshot(v) for k, v in self.values.items()})


def snapshot(value: Any) -> Any:
    """A copy that the caller's later changes do not reach."""
    if hasattr(value, "__array__"):
        return np.asarray(value).copy(order="K")
    return copy.deepcopy(value)
