"""What to do next about a fault."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from onnx_inspect.analysis.diagnose.backtrace.follow import is_input
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity
from onnx_inspect.analysis.diagnose.causes import ends_of, symbol_of
from onnx_inspect.analysis.diagnose.declared_shapes import Declared
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.cache import cached_while_alive
from onnx_inspect.findings import Code, Finding
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Step, upstream
from onnx_inspect.shell import command
from onnx_inspect.text import shape_text

_BY_KIND = {
    "unsupported": "export the model without this operator, or supply its kernel with --kernels",
    "overflow": "compute it in a wider type, with a Cast before this node",
}
_BY_CODE: dict[Code | None, str] = {
    "past float16": "keep this node, and those that bring its result back into range, in float32; "
    "given the original, rewrite --passes restore-precision --reference FLOAT.onnx does so",
    "masked row": "leave one position of each row unmasked, or mask with a finite number",
    "stale declaration": "if this shape is as meant, the declaration is stale: correct it or "
    "remove it",
}
_REPAIRS = ("repair-delay", "unbake-dims")


def advised(debugger: Debugger, diagnosis: Diagnosis, feed: Feed | None) -> Finding:
    finding, step = diagnosis.finding, diagnosis.step
    if not (finding.is_fault or diagnosis.backtraces) or not step:
        return finding
    advice = [finding.advice or _BY_KIND.get(finding.kind) or _BY_CODE.get(finding.code)]
    if finding.code == "frozen size":  # No other input would help.
        return replace(finding, fix=frozen_size_fix(debugger.job.revision, [step.node]))
    if feed and feed.generated and finding.kind not in ("invalid", "unsupported"):
        advice.append(_about_guesses(debugger, diagnosis, step, feed))
    fix = _fix(debugger, diagnosis, step) if finding.kind in ("error", "shape") else finding.fix
    if (
        feed
        and _states_a_traced_size(finding)
        and _about_size(debugger, _guesses(debugger, diagnosis, feed))
    ):
        finding = replace(finding, severity="warning")
    return replace(finding, advice="; ".join(filter(None, advice)) or None, fix=fix)


def _states_a_traced_size(finding: Finding) -> bool:
    """The value follows its input, and only its declaration has a number. dynamo's LSTM does."""
    if not finding.reason or finding.code != "stale declaration":
        return False
    shape, declared = cast(tuple[Declared, Declared], finding.reason.sizes)
    wrong = [(a, b) for a, b in zip(shape, declared, strict=False) if isinstance(b, int) and a != b]
    # A declared size that is on another axis tells of a missing Transpose.
    return len(shape) == len(declared) and bool(wrong) and all(b not in shape for _, b in wrong)


def _guesses(debugger: Debugger, diagnosis: Diagnosis, feed: Feed) -> list[Quantity]:
    ends = (origin.quantity for origin in ends_of(diagnosis.backtraces))
    return [e for e in ends if is_input(debugger, e.cell) and e.cell.name in feed.generated]


def _about_guesses(debugger: Debugger, diagnosis: Diagnosis, step: Step, feed: Feed) -> str | None:
    """Of the generated inputs at which the backtraces end, or else of those that feed the node."""
    guesses = _guesses(debugger, diagnosis, feed)
    names = [guess.cell.name for guess in guesses]
    if any(e.aspect != "size" or diagnosis.finding.kind not in ("error", "shape") for e in guesses):
        return feed.caveat(names)
    others = (name for name in _inputs_behind(debugger, step, feed) if name not in names)
    return _about_size(debugger, guesses) or feed.caveat(others)


def _about_size(debugger: Debugger, guesses: list[Quantity]) -> str | None:
    """No other values would help, and a size that the model fixes was no guess."""
    dimensions = Dimensions(debugger.job.revision)
    for quantity in guesses:
        name, shape = quantity.cell.name, quantity.cell.shape or ()
        declared = debugger.job.revision.graph.declared_type(name).shape
        size = declared[quantity.at] if declared else None
        symbols = dimensions.axes.get(name, ())[quantity.at : quantity.at + 1]
        is_required = any(dimensions.is_required(str(s), shape[quantity.at]) for s in symbols)
        if not isinstance(size, int) and not is_required:
            choice = f"{size} = {shape[quantity.at]}" if size else f"the shape {shape_text(shape)}"
            option = command("--dim", f"{size}=N") if size else command("--shape", f"{name}:SHAPE")
            return (
                f"'{name}' was generated with {choice}; if the model is not meant to take that, "
                f"use {option} or --inputs FILE.npz"
            )
    return None


def _inputs_behind(debugger: Debugger, step: Step, feed: Feed) -> list[str]:
    steering = [cell for f in step.frame.stack() if f.caller for cell in f.caller.inputs]
    behind = upstream([*step.inputs, *steering])
    names = {cell.name for cell in behind if is_input(debugger, cell)}
    return [name for name in feed.generated if name in names]


def _fix(debugger: Debugger, diagnosis: Diagnosis, step: Step) -> str | None:
    """A repair is named only if it would change a node on the way from the cause to the fault."""
    origins = (origin for backtrace in diagnosis.backtraces for origin in backtrace.origins)
    if not any(symbol_of(debugger, origin.quantity) for origin in origins):
        return None
    steps = {step}.union(*(backtrace.steps for backtrace in diagnosis.backtraces))
    ids = {other.node.id for other in steps}
    revision = debugger.job.revision
    return next((name for name in _REPAIRS if not ids.isdisjoint(_repaired(revision, name))), None)


def frozen_size_fix(revision: Revision, nodes: Sequence[Node]) -> str | None:
    """The repair, if it would change each of the nodes that read the frozen number."""
    is_repaired = {node.id for node in nodes} <= _repaired(revision, "unbake-dims")
    return "unbake-dims" if is_repaired else None


@cached_while_alive
def _repaired(revision: Revision, name: str) -> set[int]:
    """The ids of the nodes at which a repair applies."""
    # A run without such a fault need not wait for the rules to load.
    from onnx_inspect.rewrite.engine.applier import find_matches_soon
    from onnx_inspect.rewrite.rules import built_in_rules

    rules = [rule for rule in built_in_rules() if rule.name == name]
    matches = find_matches_soon(revision, rules) or []
    return {m.subject.id for m in matches if m.patch and isinstance(m.subject, Node)}
