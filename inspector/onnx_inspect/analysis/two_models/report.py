"""What a comparison of two models finds. In every pair, the first model comes first."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_inspect.analysis.changed_answers import Changes
from onnx_inspect.analysis.worst_samples import ComparedSamples
from onnx_inspect.findings import Report
from onnx_inspect.numerics.channels import LostChannel
from onnx_inspect.numerics.policy import Precision
from onnx_inspect.tensors.difference import Difference, json_element
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True)
class NodeChange:
    """`node` is its name in the first model and `other` in the second, where it has one."""

    change: Literal["added", "removed", "changed"]
    op: str
    node: str | None = None
    other: str | None = None
    details: tuple[str, ...] = ()
    node_id: int | None = field(default=None, compare=False, repr=False)
    other_id: int | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        plain = {key: value for key, value in vars(self).items() if not key.endswith("_id")}
        return plain | {"details": list(self.details)}


@dataclass(frozen=True)
class WeightChange:
    name: str
    other: str
    message: str  # As in "is transposed".
    retyped: bool = False  # Whether it is only rounded or quantized.


@dataclass(frozen=True)
class OutputPair:
    name: str
    other: str
    status: Literal["equal", "rounding", "tolerated", "random", "differs"]
    difference: Difference
    noise: Difference | None = None  # Measured only where a difference needs explaining.
    lost: LostChannel | None = None
    small: Difference | None = None  # Of elements that are wrong beside far larger ones.

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "difference": self.difference.to_json(),
            "noise": self.noise and self.noise.to_json(),
            "small": self.small and self.small.to_json(),
            "lost": self.lost and vars(self.lost) | {"channels": list(self.lost.channels)},
        }


@dataclass(frozen=True)
class LayerLoss:
    """What a node of the precise model loses in the other one, when its inputs are exact."""

    node: str
    op: str
    error: float  # The root mean square of the error, as a share of that of the value.
    # How far that error alone moves the answers, as a mean over so many samples.
    effect: float | None = None
    samples: int = 0

    @property
    def decibels(self) -> float:
        """The ratio of signal to noise."""
        return -20 * math.log10(self.error)

    def to_json(self) -> dict[str, Any]:
        measures = {"error": self.error, "decibels": self.decibels}
        return vars(self) | {key: json_element(number) for key, number in measures.items()}


@dataclass(frozen=True)
class ModelsReport(Report):
    """`layers`, the worst first, and `keep_float32` are filled where `precision` is set."""

    same_nodes: int = 0
    nodes: tuple[NodeChange, ...] = ()
    weights: tuple[WeightChange, ...] = ()
    outputs: tuple[OutputPair, ...] = ()
    precision: Precision | None = None  # What only one of the two models computes in.
    layers: tuple[LayerLoss, ...] = ()
    keep_float32: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    answers: Changes = field(default_factory=dict)
    samples: ComparedSamples | None = None
    # Both models' values, by a name in the first's main graph, on the inputs that the report is of.
    values: Callable[[str], tuple[Value, Value]] | None = field(
        default=None, compare=False, repr=False
    )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "same_nodes": self.same_nodes,
            "nodes": [change.to_json() for change in self.nodes],
            "weights": [dict(vars(change)) for change in self.weights],
            "outputs": [output.to_json() for output in self.outputs],
            "precision": self.precision,
            "layers": [layer.to_json() for layer in self.layers],
            "keep_float32": list(self.keep_float32),
            "notes": list(self.notes),
            "answers": {name: change.to_json() for name, change in self.answers.items()},
            "samples": self.samples and self.samples.to_json(),
        }
