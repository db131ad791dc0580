"""What a comparison with onnxruntime finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_inspect.analysis.changed_answers import Changes
from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.analysis.worst_samples import ComparedSamples
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Nesting, Report
from onnx_inspect.runtime.providers import CPU
from onnx_inspect.tensors.difference import Difference
from onnx_inspect.tensors.values import Value

# From the best to the worst. "unchecked": one of the two sides gave no result of its own.
NodeStatus = Literal["equal", "rounding", "random", "unchecked", "mismatch"]
Executor = Literal["numpy", "onnxruntime"]


@dataclass(frozen=True)
class NodeComparison:
    """One node, at the output and, in a body, the execution where the sides differ most.

    `introduced` sets our kernel against onnxruntime's, both on onnxruntime's inputs. `inherited`
    sets our kernel on our inputs against our kernel on onnxruntime's. Our side comes first.
    """

    node_id: int
    node: str
    op: str
    status: NodeStatus
    path: tuple[Nesting, ...] = ()
    value: str | None = None
    introduced: Difference | None = None
    inherited: Difference | None = None
    closer: Executor | None = None  # To the result in float64, where they differ noticeably.
    remark: str | None = None  # Why a large difference is no fault, or what is known of a fault.
    provider: str | None = None  # None for what onnxruntime does not run, such as a Constant.
    seconds: float | None = None  # In onnxruntime, over all executions.
    runtime_values: Mapping[str, Value] = field(default_factory=dict, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "node": self.node,
            "op": self.op,
            "path": [level.to_json() for level in self.path],
            "status": self.status,
            "value": self.value,
            "introduced": self.introduced and self.introduced.to_json(),
            "inherited": self.inherited and self.inherited.to_json(),
            "closer": self.closer,
            "remark": self.remark,
            "provider": self.provider,
            "seconds": self.seconds,
        }


@dataclass(frozen=True)
class OutputComparison:
    """One output of the model, end to end."""

    name: str
    unoptimized: Difference | None = None  # NumPy against onnxruntime without optimizations.
    optimized: Difference | None = None  # onnxruntime with optimizations against without.
    noise: Difference | None = None  # Measured only where a difference needs explaining.

    def to_json(self) -> dict[str, Any]:
        measures = {k: v and v.to_json() for k, v in vars(self).items() if k != "name"}
        return {"name": self.name, **measures}


@dataclass(frozen=True)
class CompareReport(Report):
    """`nodes` is keyed by node id, in running order, and has the nodes of bodies too."""

    runtime: str = ""  # onnxruntime's version.
    provider: str = CPU
    placement: Mapping[str, int] = field(default_factory=dict)
    nodes: Mapping[int, NodeComparison] = field(default_factory=dict)
    outputs: tuple[OutputComparison, ...] = ()
    notes: tuple[str, ...] = ()  # What was allowed for, and what was not checked.
    expected: ExpectedReport | None = None
    answers: Changes = field(default_factory=dict)
    samples: ComparedSamples | None = None

    @property
    def ranked(self) -> list[NodeComparison]:
        """The nodes that introduce any error: the mismatches first, then by relative error."""
        rows = [
            (row.status == "mismatch", row.introduced.relative, row)
            for row in self.nodes.values()
            if row.introduced and not row.introduced.is_zero
        ]
        return [row for *_, row in sorted(rows, key=lambda entry: entry[:2], reverse=True)]

    @property
    def left_on_cpu(self) -> list[NodeComparison]:
        """The nodes that the chosen provider did not take."""
        rows = self.nodes.values()
        return [row for row in rows if row.provider == CPU and self.provider != CPU]

    def runtime_value(self, name: str, node_id: int | None = None) -> Any:
        """onnxruntime's value of a node's output. `node_id` picks among subgraphs that reuse names.

        In a body, it is that of the execution in the node's `path`.
        """
        rows = [row for row in self.nodes.values() if name in row.runtime_values]
        if not rows:
            raise InspectError(f"onnxruntime computed no value called '{name}'")
        nearest = min(rows, key=lambda row: (row.node_id != node_id, len(row.path)))
        return nearest.runtime_values[name]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "runtime": self.runtime,
            "provider": self.provider,
            "placement": dict(self.placement),
            "outputs": [output.to_json() for output in self.outputs],
            "expected": self.expected and self.expected.to_json()["expected"],
            "notes": list(self.notes),
            "answers": {name: change.to_json() for name, change in self.answers.items()},
            "samples": self.samples and self.samples.to_json(),
            "nodes": [row.to_json() for row in self.nodes.values()],
        }
