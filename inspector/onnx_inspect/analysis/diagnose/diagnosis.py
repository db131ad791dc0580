"""A finding with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx_inspect.analysis.diagnose.backtrace.follow import Backtrace, follow
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity
from onnx_inspect.analysis.diagnose.causes import with_causes
from onnx_inspect.findings import Finding
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Step
from onnx_inspect.text import counted


@dataclass(frozen=True)
class Diagnosis:
    """For a `shape` finding, `claim` is an output of the step and the shape that it should have."""

    finding: Finding
    step: Step | None = None
    backtraces: Sequence[Backtrace] = ()
    claim: tuple[str, tuple[DeclaredSize, ...]] | None = None

    def traced(self, debugger: Debugger, quantities: Sequence[Quantity]) -> "Diagnosis":
        backtraces = [follow(debugger, quantity) for quantity in quantities]
        return replace(
            self, finding=with_causes(debugger, self.finding, backtraces), backtraces=backtraces
        )

    def and_more(self, count: int) -> "Diagnosis":
        """Standing for this many other nodes too."""
        more = f" ({counted(count, 'more node')} like it)" if count else ""
        return replace(self, finding=replace(self.finding, message=self.finding.message + more))

    def follows_from(self, other: "Diagnosis") -> bool:
        return any(other.step in backtrace.steps for backtrace in self.backtraces)
