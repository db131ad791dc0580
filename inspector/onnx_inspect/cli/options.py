"""The arguments that commands share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from onnx_inspect.gc_pause import resume_collecting
from onnx_inspect.inputs import parsing

if TYPE_CHECKING:
    from onnx_inspect.session import Session

Command = Callable[..., int]
Opener = Callable[[], "Session"]

PATH = click.Path(path_type=Path, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Also replace a file that is not such a result."
)

_SESSION_OPTIONS = [
    click.argument("model", type=PATH),
    click.option(
        "--inputs",
        type=PATH,
        help="An .npz, a test_data_set_N folder, JSON, or Polygraphy's file or folder. "
        "An input that is not given is generated.",
    ),
    click.option(
        "--input",
        "values",
        metavar="NAME=VALUE",
        multiple=True,
        help="One input: an .npy, .pb, image or WAV file, or a literal such as 16000 or [1,2,3].",
    ),
    click.option(
        "--data",
        type=PATH,
        help="Many samples: a folder of images, WAVs or input files, a CSV, or a stacked .npz.",
    ),
    click.option(
        "--frame",
        metavar="SIZE[+CONTEXT]",
        help="Feed a sound so many samples at a time, each after CONTEXT earlier ones.",
    ),
    click.option("--labels", type=PATH, help="Class names: one to a line, JSON, or a config.json."),
    click.option("--text", help="A sentence, for the token inputs. It needs --tokenizer."),
    click.option("--tokenizer", type=PATH, help="The model's tokenizer.json."),
    click.option(
        "--dim", "dims", metavar="NAME=SIZE", multiple=True, help="Bind a symbolic dimension."
    ),
    click.option(
        "--shape",
        "shapes",
        metavar="NAME:SHAPE",
        multiple=True,
        help="The shape of a generated input, such as x:1x3x224x224.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="For generated inputs and random operators. Default: 0.",
    ),
    click.option("--image-size", metavar="HxW", help="Resize images. Default: as declared."),
    click.option("--image-scale", metavar="X", help="Multiplies pixels. Default: 1/255."),
    click.option("--image-mean", metavar="A,B,C", default="0", help="Subtracted after scaling."),
    click.option("--image-std", metavar="A,B,C", default="1", help="Divides after that."),
    click.option(
        "--image-channels",
        type=click.Choice(["rgb", "bgr"], case_sensitive=False),
        default="rgb",
        help="The order of an image's channels. Default: rgb.",
    ),
    click.option(
        "--image-fit",
        type=click.Choice(["stretch", "crop", "letterbox"], case_sensitive=False),
        default="stretch",
        help="How an image gets its size. Default: stretch.",
    ),
    click.option(
        "--image-resize",
        type=click.IntRange(1),
        metavar="N",
        help="The shorter side, before a crop.",
    ),
    click.option(
        "--image-pad", default=114, metavar="GREY", help="Around a letterbox. Default: 114."
    ),
    click.option(
        "--image-filter",
        type=click.Choice(["bilinear", "bicubic", "nearest"], case_sensitive=False),
        default="bilinear",
        help="For resizing. Default: bilinear.",
    ),
    click.option("--memory", metavar="SIZE", help="Budget for recorded tensors, such as 500MB."),
    click.option(
        "--max-iterations",
        type=click.IntRange(1),
        metavar="N",
        help="Where a Loop is stopped. Default: 100,000.",
    ),
    click.option(
        "--kernels", type=PATH, multiple=True, help="A Python file with your own kernels."
    ),
]


@dataclass(frozen=True)
class _Typed:
    """The shared options, as click hands them over."""

    model: Path
    inputs: Path | None
    values: tuple[str, ...]
    data: Path | None
    frame: str | None
    labels: Path | None
    text: str | None
    tokenizer: Path | None
    dims: tuple[str, ...]
    shapes: tuple[str, ...]
    seed: int
    image_size: str | None
    image_scale: str | None
    image_mean: str
    image_std: str
    image_channels: Literal["rgb", "bgr"]
    image_fit: Literal["stretch", "crop", "letterbox"]
    image_resize: int | None
    image_pad: int
    image_filter: Literal["bilinear", "bicubic", "nearest"]
    memory: str | None
    max_iterations: int | None
    kernels: tuple[Path, ...]

    def open(self) -> "Session":
        from onnx_inspect.inputs.request import ImageOptions, InputRequest
        from onnx_inspect.inputs.tokenizer import Tokenizer
        from onnx_inspect.session import open_session

        image = ImageOptions(
            parsing.parse_image_size(self.image_size) if self.image_size else None,
            parsing.parse_number(self.image_scale) if self.image_scale else None,
            parsing.parse_numbers(self.image_mean),
            parsing.parse_numbers(self.image_std),
            self.image_channels,
            self.image_fit,
            self.image_resize,
            self.image_pad,
            self.image_filter,
        )
        request = InputRequest(
            self.inputs,
            parsing.parse_inputs(self.values),
            parsing.parse_dims(self.dims),
            parsing.parse_shapes(self.shapes),
            self.seed,
            image,
            data=self.data,
            frame=parsing.parse_frame(self.frame) if self.frame else None,
            text=self.text,
            tokenizer=Tokenizer(self.tokenizer) if self.tokenizer else None,
        )
        session = open_session(
            self.model, request, self.memory, self.max_iterations, self.kernels, self.labels
        )
        resume_collecting()
        return session


def bundled(
    options: Sequence[Callable[[Command], Command]], bundle: type, name: str
) -> Callable[[Command], Command]:
    """Options that reach a command as one argument: a dataclass with a field for each."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_bundle(*args: Any, **given: Any) -> int:
            own = {field.name: given.pop(field.name) for field in fields(bundle)}
            return command(*args, **given, **{name: bundle(**own)})

        decorated: Command = with_bundle
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def session_options(command: Command) -> Command:
    """Give a command MODEL and the options of a run, as an opener in its first argument."""

    @functools.wraps(command)
    def with_opener(typed: _Typed, **others: Any) -> int:
        return command(typed.open, **others)

    return bundled(_SESSION_OPTIONS, _Typed, "typed")(with_opener)
