"""A finding with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnx_inspect.analysis.diagnose.causes import with_causes
from onnx_inspect.analysis.diagnose.leads import Lead
from onnx_inspect.analysis.diagnose.trail import Trail, follow
from onnx_inspect.findings import Finding
from onnx_inspect.model.types import DeclaredSize
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Step
from onnx_inspect.text import counted


@dataclass(frozen=True)
class Case:
    """For a `shape` finding, `claim` is an output of the step and the shape that it should have."""

    finding: Finding
    step: Step | None = None
    trails: Sequence[Trail] = ()
    claim: tuple[str, tuple[DeclaredSize, ...]] | None = None

    def traced(self, debugger: Debugger, leads: Sequence[Lead]) -> "Case":
        trails = [follow(debugger, lead) for lead in leads]
        return replace(self, finding=with_causes(debugger, self.finding, trails), trails=trails)

    def and_more(self, count: int) -> "Case":
        """Standing for this many other nodes too."""
        more = f" ({counted(count, 'more node')} like it)" if count else ""
        return replace(self, finding=replace(self.finding, message=self.finding.message + more))

    def follows_from(self, other: "Case") -> bool:
        return any(other.step in trail.steps for trail in self.trails)
