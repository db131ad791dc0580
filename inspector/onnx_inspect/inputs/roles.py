"""What an input is for, going by its name and type."""

import re
from dataclasses import dataclass
from typing import Literal

from onnx import ValueInfoProto

from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.values import is_float, is_integer

Role = Literal[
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
_PATTERNS: dict[Role, str] = {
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


@dataclass(frozen=True)
class Input:
    name: str
    type: ValueType
    words: str
    role: Role

    @classmethod
    def of(cls, info: ValueInfoProto) -> "Input":
        declared = ValueType.of(info.type)
        words = words_of(info.name)
        matching = (role for role, pattern in _PATTERNS.items() if re.search(pattern, words))
        role = next((role for role in matching if _suits(role, declared, words)), None)
        return cls(info.name, declared, words, role or "data")

    @property
    def is_flag(self) -> bool:
        shape = self.type.shape or ()
        return self.type.dtype == bool and not self.type.containers and set(shape) <= {1}

    @property
    def is_encoder_side(self) -> bool:
        """Such a mask or cache does not grow as the decoder goes."""
        return bool(re.search(r"\b(encoder|cross)\b", self.words))


def words_of(name: str) -> str:
    """In lower case and with spaces, as in "past 0 key"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name.removesuffix(":0"))
    return " ".join(words).lower()


def _suits(role: Role, declared: ValueType, words: str) -> bool:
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
