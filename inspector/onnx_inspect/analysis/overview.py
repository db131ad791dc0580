"""What a model is made of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onnx import ValueInfoProto

from onnx_inspect.files import PathLike
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.fitting.fit import find_misfits
from onnx_inspect.rewrite.fitting.target import read_target
from onnx_inspect.tensors.values import DTYPES, dtype_name, stored_bytes
from onnx_inspect.text import as_text


@dataclass(frozen=True)
class Port:
    """An input or an output of the model. An input with a default need not be fed."""

    name: str
    type: ValueType
    has_default: bool = False

    def to_json(self) -> dict[str, Any]:
        dtype, shape = self.type.dtype, self.type.shape
        return {
            "name": self.name,
            "type": str(self.type),
            "dtype": None if dtype is None else dtype_name(dtype),
            "shape": None if shape is None else list(shape),
            "has_default": self.has_default,
        }


@dataclass(frozen=True)
class InfoReport(Report):
    """Counts include subgraphs and functions; `parameters` are the elements of stored tensors."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ir_version: int
    opsets: Mapping[str, int]
    producer: str
    metadata: Mapping[str, str]
    op_counts: Mapping[str, int]
    parameters: int
    weight_bytes: int
    file_bytes: int | None
    target: str | None = None

    @property
    def misfits(self) -> tuple[Finding, ...]:
        """The findings about the target."""
        return tuple(finding for finding in self.findings if finding.kind == "runtime")

    @property
    def nodes(self) -> int:
        return sum(self.op_counts.values())

    def to_json(self) -> dict[str, Any]:
        fits = not any(finding.is_fault for finding in self.misfits)
        about_target = {"target": self.target, "fits": fits} if self.target else {}
        return (
            super().to_json()
            | about_target
            | {
                "valid": all(fault.kind == "runtime" for fault in self.faults),
                "inputs": [port.to_json() for port in self.inputs],
                "outputs": [port.to_json() for port in self.outputs],
                "ir_version": self.ir_version,
                "opsets": dict(self.opsets),
                "producer": self.producer,
                "metadata": dict(self.metadata),
                "nodes": self.nodes,
                "op_counts": dict(self.op_counts),
                "parameters": self.parameters,
                "weight_bytes": self.weight_bytes,
                "file_bytes": self.file_bytes,
            }
        )


def overview(revision: Revision, target: PathLike | None = None) -> InfoReport:
    graph, proto = revision.graph, revision.proto
    ops = Counter(f"{n.domain}.{n.op}" if n.domain else n.op for n in revision.nodes())
    weights = [weight for weight in revision.weights() if weight.type_code in DTYPES]

    misfits = () if target is None else find_misfits(revision, read_target(target))

    def port(info: ValueInfoProto, has_default: bool = False) -> Port:
        return Port(info.name, ValueType.of(info.type), has_default)

    return InfoReport(
        findings=faults_first((*check_validity(revision), *misfits)),
        inputs=tuple(port(info, info.name in graph.weights) for info in graph.inputs),
        outputs=tuple(map(port, graph.outputs)),
        ir_version=revision.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in revision.opsets.items()},
        producer=f"{proto.producer_name} {proto.producer_version}".strip(),
        metadata={entry.key: as_text(entry.value) for entry in proto.metadata_props},
        op_counts=dict(ops.most_common()),
        parameters=sum(weight.size for weight in weights),
        weight_bytes=sum(stored_bytes(weight.dtype, weight.size) for weight in weights),
        file_bytes=revision.file_bytes,
        target=None if target is None else str(target),
    )
