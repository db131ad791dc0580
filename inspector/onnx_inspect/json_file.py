"""Reading a file of JSON that a person wrote."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError


def read_json(path: Path, kind: str) -> Any:
    """`kind` is what it should be, such as "a recipe"."""
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InspectError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InspectError(f"{path} is not {kind} in JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'the key "{key}" is given twice')
    return dict(pairs)
