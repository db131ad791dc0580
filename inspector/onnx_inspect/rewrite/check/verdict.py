"""What the check of one rewrite found."""

from dataclasses import dataclass
from typing import Any, Literal

from onnx_inspect.findings import Finding
from onnx_inspect.rewrite.engine.result import Applied
from onnx_inspect.rewrite.precision.tradeoff import Tradeoff

Verdict = Literal["equal", "within rounding", "different", "unchecked"]


@dataclass(frozen=True)
class SampleVerdict:
    """The comparison on one set of inputs, such as "current inputs" or "batch=3"."""

    inputs: str
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.inputs}: {self.verdict}" + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class Check:
    """`failure` is set when the rewrite did harm, and `guilty` is then the match that did it.

    An edit by hand is meant to change results, so it can be "different" without a failure.
    `unchecked` holds the matches that no trial exercised, and `remaining` what is wrong with the
    new model through no fault of this rewrite. `doubts` tells what a repair had to guess.
    """

    verdict: Verdict
    summary: str
    trials: tuple[SampleVerdict, ...] = ()
    unchecked: tuple[Applied, ...] = ()
    failure: Finding | None = None
    guilty: Applied | None = None
    remaining: tuple[Finding, ...] = ()
    doubts: tuple[str, ...] = ()
    tradeoff: Tradeoff | None = None  # Of a repair of precision.

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "trials": [
                {"inputs": trial.inputs, "verdict": trial.verdict, "detail": trial.detail}
                for trial in self.trials
            ],
            "unchecked": [{"pass": match.rule, "node": match.label} for match in self.unchecked],
            "doubts": list(self.doubts),
        } | ({"precision": self.tradeoff.to_json()} if self.tradeoff else {})
