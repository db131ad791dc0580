"""What a model is to fit: the onnxruntime in use, or the opset and the operators of a file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.json_file import read_json

TARGET, CPU = "target", "cpu"
FIT_RUNTIME = f"{TARGET}={CPU}"
_EXAMPLE = '{"opset": 13, "operators": ["Conv", "Relu"]}'


@dataclass(frozen=True)
class Target:
    """With neither an `opset` nor `operators`, it is onnxruntime on the CPU."""

    opset: int | None = None
    operators: frozenset[str] | None = None

    @property
    def is_runtime(self) -> bool:
        return self.opset is None and self.operators is None

    def to_json(self) -> dict[str, Any]:
        operators = None if self.operators is None else sorted(self.operators)
        both = {"opset": self.opset, "operators": operators}
        return {key: value for key, value in both.items() if value is not None}

    @classmethod
    def from_json(cls, content: Any) -> "Target":
        if not isinstance(content, dict) or not content:
            raise InspectError(f"it needs an opset, operators or both, as in {_EXAMPLE}")
        for key in content.keys() - {"opset", "operators"}:
            raise InspectError(f'it cannot have "{key}", only "opset" and "operators"')
        opset, newest = content.get("opset"), onnx.defs.onnx_opset_version()
        if "opset" in content and not (type(opset) is int and 1 <= opset <= newest):
            shown = json.dumps(opset)[:40]
            raise InspectError(f'"opset" must be a whole number from 1 to {newest}, not {shown}')
        return cls(opset, _operators(content["operators"]) if "operators" in content else None)


def read_target(name: PathLike) -> Target:
    """From "cpu", or from the path of a file."""
    if isinstance(name, str) and name.lower() == CPU:
        return Target()
    path = Path(name).expanduser()
    if not path.suffix and not path.is_file() and not path.is_fifo():
        raise InspectError(f"a target is cpu or a JSON file, and '{name}' is neither")
    content = read_json(path, "a target")
    try:
        return Target.from_json(content)
    except InspectError as error:
        raise InspectError(f"{path} is not a target: {error}") from None


def _operators(names: Any) -> frozenset[str]:
    if not names or not isinstance(names, list) or not all(isinstance(n, str) for n in names):
        raise InspectError('"operators" must be a list of names, such as ["Conv", "Relu"]')
    standard = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
    operators = frozenset(name.strip() for name in names)
    # Any other name may be that of a runtime's own operator.
    for name in sorted(operators):
        if standard.get(name.lower(), name) != name and standard[name.lower()] not in operators:
            raise InspectError(f'there is no operator "{name}"; write "{standard[name.lower()]}"')
    return operators
