"""A sound file as an input tensor, whole or a frame at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.conventions import VOICE_RATES, Input, is_voice_detector, voice_frame
from onnx_inspect.inputs.convert import Unfit
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.files import reading
from onnx_inspect.tensors.values import Tensor, Value, is_float
from onnx_inspect.text import counted

SUFFIXES = (".wav", ".flac")


@dataclass(frozen=True, eq=False)
class Frames:
    """A sound that is fed in turn. Each frame begins with the last `context` samples before it."""

    name: str
    path: Path
    whole: Tensor
    axis: int
    size: int
    context: int
    rate: int

    def __len__(self) -> int:
        return len(range(0, self.whole.shape[self.axis], self.size))

    def __iter__(self) -> Iterator[Tensor]:
        """Silence stands before the first, and fills up the last."""
        total = self.whole.shape[self.axis]
        for start in range(0, total, self.size):
            first, end = start - self.context, start + self.size
            pads = [(0, 0)] * self.whole.ndim
            pads[self.axis] = max(-first, 0), max(end - total, 0)
            yield np.pad(self.whole.take(range(max(first, 0), min(end, total)), self.axis), pads)

    def label(self, index: int) -> str:
        return f"frame {index + 1} (at {index * self.size / self.rate:.2f} s)"


@dataclass
class Sound:
    """`values` has the sound or its first frame, and the rate and state that were not given."""

    values: dict[str, Tensor] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    frames: Frames | None = None


def read_sound(
    path: Path, name: str, graph: Graph, request: InputRequest, given: Mapping[str, Value]
) -> Sound:
    declared, sound = graph.declared_type(name), Sound()
    if declared.dtype is None or not is_float(declared.dtype):
        raise Unfit("is sound, as floats from -1 to 1, which the model does not take there")
    samples, rate = _samples(path)
    applied = [f"sound {path.name}, {len(samples) / rate:.3g} s at {rate} Hz"]
    inputs = [Input.of(info) for info in graph.required_inputs]
    rates = [input for input in inputs if input.role == "rate"]
    stated = [int(np.asarray(given[i.name]).flat[0]) for i in rates if i.name in given]
    if stated and stated[0] != rate:
        sound.findings.append(_other_rate(path, rate, stated[0], rates[0].name))
    detects_voice = is_voice_detector(graph.required_inputs, graph.outputs)
    if detects_voice and not stated and rate not in VOICE_RATES:
        samples, rate = _resampled(samples, rate, VOICE_RATES[0]), VOICE_RATES[0]
        applied.append(f"resampled to {rate} Hz")
    whole, axis = _arranged(samples, declared)
    if whole.size < samples.size:
        applied.append(f"{samples.shape[1]} channels averaged")
    whole = whole.astype(declared.dtype)
    fixed = (declared.shape or [None] * whole.ndim)[axis]
    frame = request.frame or ((fixed, 0) if isinstance(fixed, int) else None)
    if detects_voice and not frame:
        frame = voice_frame(inputs, stated[0] if stated else rate)
    if frame and len(samples) not in (frame[0], sum(frame)):
        sound.frames = frames = Frames(name, path, whole, axis, *frame, rate)
        whole = next(iter(frames))
        before = f", each after the {frames.context} before it" if frames.context else ""
        applied.append(f"the first of {counted(len(frames), 'frame')} of {frames.size}{before}")
    sound.values[name], sound.notes[name] = whole, ", ".join(applied)
    for input in inputs:
        shape = [size if isinstance(size, int) else 1 for size in input.type.shape or ()]
        if input.role == "rate" and input.name not in given:
            sound.values[input.name] = np.full(shape, rate, input.type.dtype)
            sound.notes[input.name] = f"{rate}, the rate of the sound"
        elif input.role == "state" and input.name not in given and shape:
            sound.values[input.name] = np.zeros(shape, input.type.dtype)
            sound.notes[input.name] = "zeros, as at the start of a sound"
    return sound


def _samples(path: Path) -> tuple[Tensor, int]:
    """Time by channels, and the rate."""
    import soundfile

    with reading(path), path.open("rb") as file:
        try:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError:
            raise InspectError(f"cannot read {path}: it is damaged, or not sound") from None
    if not len(samples):
        raise InspectError(f"{path} holds no sound")
    return samples, rate


def _resampled(samples: Tensor, rate: int, wanted: int) -> Tensor:
    from scipy.signal import resample_poly

    return np.asarray(resample_poly(samples, wanted, rate))


def _arranged(samples: Tensor, declared: ValueType) -> tuple[Tensor, int]:
    """In the input's layout, and the axis of time. That is the last one unless it is 1 or 2."""
    shape = (None, None) if declared.shape is None else declared.shape
    long = [axis for axis, size in enumerate(shape) if size not in (1, 2)]
    has_features = long[-2:] == [1, 2] and any(isinstance(size, int) for size in shape[1:])
    if not long or len(shape) > 3 or has_features:
        raise Unfit("is sound, but the model takes no waveform there; it may take a spectrogram")
    time = long[-1]
    sizes = [size if isinstance(size, int) else 1 for size in shape]
    sizes[time] = len(samples)
    if 2 in shape and samples.shape[1] == 2:
        return (samples if shape.index(2) > time else samples.T).reshape(sizes), time
    along_time = [-1 if axis == time else 1 for axis in range(len(shape))]
    return np.broadcast_to(samples.mean(axis=1).reshape(along_time), sizes), time


def _other_rate(path: Path, rate: int, stated: int, name: str) -> Finding:
    return Finding(
        "suspicious",
        f"{path} is at {rate} Hz, but the model is given {stated} as '{name}'",
        "warning",
        causes=(name,),
        advice=f"leave out '{name}', which then follows the sound, or resample the file",
    )
