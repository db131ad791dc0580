"""What the tool finds wrong with a model, in the form that every front shows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from onnx_inspect.shell import command

Kind = Literal[
    "invalid",
    "unsupported",
    "error",
    "overflow",
    "non-finite",
    "shape",
    "suspicious",
    "mismatch",
    "optimizer",
    "runtime",
]
Severity = Literal["fault", "warning"]

REPORT_FORMAT = 1


@dataclass(frozen=True)
class Nesting:
    """One level of the way into a subgraph or a function."""

    node: str
    graph: str
    iteration: int | None = None

    def __str__(self) -> str:
        iteration = "" if self.iteration is None else f", iteration {self.iteration}"
        return f"{self.graph} of {self.node}{iteration}"

    def to_json(self) -> dict[str, Any]:
        return {"node": self.node, "graph": self.graph, "iteration": self.iteration}


Code = Literal[
    # What makes a model invalid.
    "undefined name",
    "repeated name",
    "repeated node name",
    "cycle",
    "order",
    "node form",
    "operand types",
    "body types",
    "declared type",
    # What a run meets.
    "operands",
    "declared shape",
    "stale declaration",
    "past float16",
    "masked row",
    "thrown away",
    "frozen size",
    "needed multiple",
    # What two models show.
    "changed answers",
    "lost precision",
    # What onnxruntime does.
    "refuses",
    "fails",
    "dies",
    "hangs",
]


@dataclass(frozen=True)
class Reason:
    """Why a finding was made, for code to read. Its message is for people."""

    code: Code
    sizes: tuple[object, ...] = ()  # The sizes and indices that it is about.
    quote: str = ""  # What onnxruntime said, without the model's names and numbers.


@dataclass(frozen=True)
class Finding:
    """What went wrong, where, why (`causes`, `explanation`) and what to do (`advice`, `fix`)."""

    kind: Kind
    message: str
    severity: Severity = "fault"
    node: str | None = None
    op: str | None = None
    path: tuple[Nesting, ...] = ()
    causes: tuple[str, ...] = ()
    explanation: str | None = None
    advice: str | None = None
    fix: str | None = None
    source: str | None = None
    optimizers: tuple[str, ...] = ()
    # Names repeat in broken graphs, so the screen finds the node by this.
    node_id: int | None = field(default=None, compare=False, repr=False)
    reason: Reason | None = field(default=None, compare=False, repr=False)

    @property
    def code(self) -> Code | None:
        return self.reason.code if self.reason else None

    @property
    def is_fault(self) -> bool:
        return self.severity == "fault"

    @property
    def title(self) -> str:
        """As in "error at Gather lookup, in body of bag, iteration 2"."""
        kind = self.kind if self.is_fault else f"warning: {self.kind}"
        place = f" at {self.op} {self.node}" if self.node else ""
        return kind + place + "".join(f", in {level}" for level in reversed(self.path))

    @property
    def details(self) -> list[str]:
        """What there is to say under the title, a line each."""
        labelled = {
            "Cause": self.explanation or ", ".join(self.causes),
            "Source": self.source,
            "Next": self.advice,
            "Fix": self.fix and f"onnx-inspect rewrite MODEL {_option(self.fix)} -o OUT",
        }
        return [self.message, *(f"{label}: {text}" for label, text in labelled.items() if text)]

    def to_json(self) -> dict[str, Any]:
        optional = {
            "explanation": self.explanation,
            "advice": self.advice,
            "fix": self.fix,
            "source": self.source,
        }
        has_optimizers = self.optimizers or self.kind == "optimizer"
        return {
            "kind": self.kind,
            "severity": self.severity,
            "node": self.node,
            "op": self.op,
            "path": [level.to_json() for level in self.path],
            "message": self.message,
            "causes": list(self.causes),
            **{key: value for key, value in optional.items() if value},
            **({"optimizers": list(self.optimizers)} if has_optimizers else {}),
        }


@dataclass(frozen=True)
class Report:
    """The answer of a command. Each command's report adds its own fields.

    `unchecked` is why a comparison could not do what an OK would claim.
    """

    findings: tuple[Finding, ...]
    unchecked: str | None = field(default=None, kw_only=True)

    @property
    def faults(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.is_fault)

    def to_json(self) -> dict[str, Any]:
        found = {"format": REPORT_FORMAT, "findings": [f.to_json() for f in self.findings]}
        return found | ({"unchecked": self.unchecked} if self.unchecked else {})


def faults_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Without repeats, and otherwise in the given order."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: not finding.is_fault))


def in_brief(finding: Finding) -> str:
    """As in "Gather lookup: index 9 is outside ...", for use inside another message."""
    return f"{finding.op} {finding.node}: {finding.message}" if finding.node else finding.message


def _option(fix: str) -> str:
    """A fix is a pass. A target and a reference have options of their own."""
    name, _, argument = fix.partition("=")
    if name == "restore-precision":
        return command("--passes", name, "--reference", Path(argument or "FLOAT.onnx"))
    return f"--target {argument}" if name == "target" else f"--passes {fix}"
