"""The names of a model's classes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.tensors.files import reading


@dataclass(frozen=True, eq=False)
class Labels:
    """`names` is by index, and may have gaps. `count` includes those."""

    path: Path
    names: Mapping[int, str]
    count: int
    is_listed: bool = False  # Whether a gap is an empty line, which may or may not be a class.

    def of(self, classes: int) -> Mapping[int, str] | None:
        """The names for so many classes, if they fit."""
        if self.is_listed and len(self.names) == classes:
            return dict(enumerate(self.names.values()))
        return self.names if self.count == classes else None


def read_labels(file: PathLike) -> Labels:
    """One name to a line, a JSON list or map, or a Hugging Face config.json."""
    import chardet

    path = Path(file)
    with reading(path):
        data = path.read_bytes()
    if not (encoding := chardet.detect(data)["encoding"]):
        raise InspectError(f"{path} is not text; labels are one to a line, or JSON")
    text = data.decode(encoding, errors="replace").removeprefix("\ufeff")
    parsed = _parsed(path, text)
    if parsed is None:
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        names = {index: line.strip() for index, line in enumerate(lines) if line.strip()}
    else:
        names = _from_json(path, parsed)
    if not names:
        raise InspectError(f"{path} holds no labels")
    return Labels(path, names, max(names) + 1, is_listed=parsed is None)


def _parsed(path: Path, text: str) -> list[Any] | dict[str, Any] | None:
    """None for plain lines, of which the first may well be `[PAD]`."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() == ".json" or (text.lstrip()[:1], text.rstrip()[-1:]) == ("{", "}"):
            raise InspectError(f"{path} is not valid JSON: {error}") from None
        return None
    return parsed if isinstance(parsed, list | dict) else None


def _from_json(path: Path, parsed: list[Any] | dict[str, Any]) -> dict[int, str]:
    if isinstance(parsed, dict):
        parsed = parsed.get("id2label") or parsed.get("label2id") or parsed
    if not isinstance(parsed, dict):
        pairs = list(enumerate(parsed)) if isinstance(parsed, list) else [(0, None)]
    elif all(key.strip().isdecimal() for key in parsed):
        pairs = [(int(key), name) for key, name in parsed.items()]
    else:
        pairs = [(index, name) for name, index in parsed.items()]
    # Keras lists ImageNet's classes as ["n01440764", "tench"].
    pairs = [(i, name[-1] if isinstance(name, list) and name else name) for i, name in pairs]
    if not all(type(i) is int and i >= 0 and isinstance(name, str | int) for i, name in pairs):
        raise InspectError(
            f"{path} is not a list of names, a map between indices and names, "
            "or a config.json with id2label"
        )
    names = {index: str(name) for index, name in pairs}
    if len(names) < len(pairs):
        raise InspectError(f"{path} gives one index to two labels")
    return names
