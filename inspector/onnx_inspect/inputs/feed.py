"""A value for each input of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from onnx_inspect.findings import Finding
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True, eq=False)
class Feed:
    """`notes` says, by input, how its value was generated or converted."""

    values: Mapping[str, Value]
    generated: tuple[str, ...] = ()
    dims: Mapping[str, int] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


def make_feed(revision: Revision, request: InputRequest) -> Feed:
    values = dict(np.load(request.file)) if request.file else {}
    values |= {name: np.array(value) for name, value in request.values.items()}
    missing = [info for info in revision.graph.required_inputs if info.name not in values]
    for info in missing:
        declared = ValueType.of(info.type)
        sizes = declared.shape or ()
        shape = [s if isinstance(s, int) else request.dims.get(s or "", 2) for s in sizes]
        values[info.name] = np.ones(shape, declared.dtype)
    return Feed(values, tuple(info.name for info in missing))
