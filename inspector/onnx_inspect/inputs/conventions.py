"""Every guess that rests on a name: what an input is for, and what an axis counts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from onnx import ValueInfoProto

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.values import is_float, is_integer

InputRole = Literal[
    "mask",
    "positions",
    "segments",
    "lengths",
    "offsets",
    "rate",
    "scale",
    "cache",
    "state",
    "audio",
    "data",
]

# The first that matches the words of a name holds.
_ROLES: dict[InputRole, str] = {
    "mask": r"masks?\b",
    "rate": r"^(sr|fs)$|\bsampl(e|ing) ?rate\b",
    "scale": r"\b(scales?|temperature|speed|penalty)\b",
    "positions": r"\b(positions?|pos ids?)\b",
    "segments": r"\b(token type|segments?|type ids)\b",
    "lengths": r"(\b|seq)(lengths?|lens?)\b",
    "offsets": r"\boffsets\b",
    "cache": r"\b(past|cache|cached|kv)\b",
    "state": r"^(\w+ )?(states?|hidden)( in| \d+)*$|^(init(ial)? )?[hc]s?( in| prev| \d+)*$",
    "audio": r"^(audio|waveforms?|wav|pcm|input values)$",
}
# What else the words of a name may say.
Hint = Literal[
    "encoder",
    "decoder",
    "tokens",
    "text",
    "attention",
    "past",
    "cache",
    "state",
    "padding",
    "training",
]
_HINTS: dict[Hint, str] = {
    "encoder": r"\b(encoder|cross)\b",  # Such a mask or cache does not grow as the decoder goes.
    "decoder": "decoder",
    "tokens": "ids",
    "text": r"\b(input (word )?ids|tokens?|text)\b",
    "attention": r"^(decoder )?((attention|attn|input|(src )?(key )?padding) )?masks?$",
    "past": "past",
    "cache": "cache",
    "state": r"\b(state|cache)\b",
    "padding": "padding",
    "training": "train",
}
# What the name of an output, or of the layer that computes it, may say.
OutputHint = Literal[
    "logits", "scores", "features", "classifier", "boxes", "confidence", "classes", "tensorflow"
]
_OUTPUT_HINTS: dict[OutputHint, str] = {
    "logits": r"\blogits?\b",
    "scores": r"\b(logits?|probs?|probas?|probabilit\w+|softmax|(class|prediction) scores)\b",
    "features": r"\b(embed\w*|emb|hidden|features?|pool\w*|attentions?|attn|present|states?)\b",
    "classifier": r"\b(classifier|classification|lm head)\b",
    "boxes": r"\b(b?box(es)?|dets|detections)\b",
    "confidence": r"\b(scores?|logits?|conf\w*|probs?)\b",
    "classes": r"\b(labels?|class(es)?)\b",
    "tensorflow": r"^detection boxes$",  # These are top, left, bottom and right.
}
# The words by which an output differs from the input that it is carried into.
_CARRY_MARKERS = re.compile(
    r"\b(key values|past|present|prev|new|next|updated|init|initial|final|in|out|input|output|n)\b"
)

# The names of dimensions.
BATCH = re.compile(r"(?i).*batch.*|b|bs|bsz")
LENGTH = re.compile(r"(?i).*(seq|time|len|frame|step).*|t")
# These count features, even where they also sound like a length.
WIDTH = re.compile(r"(?i).*(feat|channel|frame_?size).*")
# Exporters number these one by one, so two of them may well have to be equal.
NUMBERED = re.compile(r"(unk__|(p2o\.)?DynamicDimension\.|.*_dynamic_axes_)\d+|None")
# torch.export numbers its sizes, and gives the batch of each input a number of its own.
EXPORTED = re.compile(r"s\d+")
# These say nothing of their axis, so they do not speak against its being the batch.
NEUTRAL = re.compile(r"(?i)n|unk__\d+|s\d+|.*dynamic.*|.*_dim_?0|None")

VOICE_RATES = 16_000, 8_000  # Those that voice detectors take.


@dataclass(frozen=True)
class Input:
    name: str
    type: ValueType
    words: str
    role: InputRole

    @classmethod
    def of(cls, info: ValueInfoProto) -> "Input":
        declared = ValueType.of(info.type)
        words = words_of(info.name)
        matching = (role for role, pattern in _ROLES.items() if re.search(pattern, words))
        role = next((role for role in matching if _suits(role, declared, words)), None)
        return cls(info.name, declared, words, role or "data")

    @property
    def is_flag(self) -> bool:
        shape = self.type.shape or ()
        return self.type.dtype == bool and not self.type.containers and set(shape) <= {1}

    @property
    def measured(self) -> str:
        """For lengths, the words of the input that they measure: `audio` for `audio_lengths`."""
        return re.sub(r" ?(lengths?|lens?)\b.*", "", self.words)

    def says(self, hint: Hint) -> bool:
        return bool(re.search(_HINTS[hint], self.words))


@cached_while_alive
def inputs_of(graph: Graph) -> Mapping[str, Input]:
    """Those that must be fed."""
    return {info.name: Input.of(info) for info in graph.required_inputs}


def words_of(name: str) -> str:
    """In lower case and with spaces, as in "past 0 key"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name.removesuffix(":0"))
    return " ".join(words).lower()


def is_by_position(name: str) -> bool:
    """Whether a stored tensor's name says that it has an entry for each position."""
    return bool(re.search(r"masks?\b|\b(pos|pe|position\w*)\b", words_of(name)))


def is_by_feature(name: str) -> bool:
    """Whether it says that it has one for each feature."""
    return bool(re.search(r"\b(mean|std|scale|gamma|beta|weight|bias)\b", words_of(name)))


def output_says(name: str, hint: OutputHint) -> bool:
    return bool(re.search(_OUTPUT_HINTS[hint], words_of(name)))


def is_length(dimension: str) -> bool:
    return bool(LENGTH.fullmatch(dimension)) and not WIDTH.fullmatch(dimension)


def carry_stem(name: str) -> str:
    """The same for `present.0.key` and `past_key_values.0.key`, and for `hn` and `h0`."""
    words = re.sub(r"^([hc])(n| 0)$", r"\1", words_of(name))
    return " ".join(_CARRY_MARKERS.sub("", words).split())


def is_voice_detector(inputs: Iterable[ValueInfoProto], outputs: Iterable[ValueInfoProto]) -> bool:
    """It takes a rate and a state, and gives one score for each frame of sound."""
    roles = {input.role for input in map(Input.of, inputs)}
    scores = (ValueType.of(info.type).shape or () for info in outputs)
    return {"rate", "state"} <= roles and any(shape[1:] == (1,) for shape in scores)


def voice_frame(inputs: Iterable[Input], rate: int) -> tuple[int, int]:
    """Samples in a frame, and before it. Since its states became one, Silero looks 4 ms back."""
    size = 256 if rate == VOICE_RATES[1] else 512
    states = sum(input.role == "state" for input in inputs)
    return size, size // 8 if states == 1 else 0


def _suits(role: InputRole, declared: ValueType, words: str) -> bool:
    dtype, shape = declared.dtype, declared.shape
    if dtype is None:
        return False
    match role:
        case "positions" | "segments" | "lengths":
            return is_integer(dtype)
        case "offsets":
            return is_integer(dtype) and len(shape or ()) == 1
        case "state":  # Not a transformer's `hidden_states`, which are a sequence.
            return is_float(dtype) and words != "hidden states"
        case "cache":
            return is_float(dtype)
        case "audio":
            return is_float(dtype) and len(shape or ()) <= 2
        case "scale" | "rate":
            return len(shape or ()) <= 1 and dtype.kind not in "bO"
    return dtype.kind != "O"
