"""What to do next about a fault."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from onnx_inspect.analysis.diagnose.case import Case
from onnx_inspect.analysis.diagnose.causes import symbol_of
from onnx_inspect.analysis.diagnose.trail import is_input
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Step

_BY_KIND = {
    "unsupported": "export the model without this operator, or supply its kernel with --kernels",
    "overflow": "compute it in a wider type, with a Cast before this node",
}
_REPAIRS = ("repair-delay", "unbake-dims")
_REPAIRED: WeakKeyDictionary[Revision, dict[str, set[int]]] = WeakKeyDictionary()


def advised(debugger: Debugger, case: Case, feed: Feed | None) -> Finding:
    finding, step = case.finding, case.step
    if not finding.is_fault or not step:
        return finding
    advice = [finding.advice or _BY_KIND.get(finding.kind) or _about_numbers(finding)]
    if feed and feed.generated and finding.kind not in ("invalid", "unsupported"):
        advice.append(feed.caveat(_inputs_behind(debugger, case, step, feed)))
    fix = _fix(debugger, case, step) if finding.kind in ("error", "shape") else finding.fix
    return replace(finding, advice="; ".join(filter(None, advice)) or None, fix=fix)


def _about_numbers(finding: Finding) -> str | None:
    if finding.kind != "non-finite":
        return None
    if "float16 ends at" in finding.message:
        return "keep this node, and those that bring its result back into range, in float32"
    if "whole row is masked" in finding.message:
        return "leave one position of each row unmasked, or mask with a finite number"
    return None


def _inputs_behind(debugger: Debugger, case: Case, step: Step, feed: Feed) -> list[str]:
    """The generated inputs at which the trails end or, where they end short, that feed the step."""
    ends = [origin.lead.cell for trail in case.trails for origin in trail.origins]
    if named := [c.name for c in ends if is_input(debugger, c) and c.name in feed.generated]:
        return list(dict.fromkeys(named))
    steering = [cell for f in step.frame.stack() if f.caller for cell in f.caller.inputs]
    unvisited: list[Cell] = [*step.inputs, *steering]
    seen = set(unvisited)
    while unvisited:
        fresh = [source for source in unvisited.pop().sources if source not in seen]
        seen.update(fresh)
        unvisited += fresh
    names = {cell.name for cell in seen if is_input(debugger, cell)}
    return [name for name in feed.generated if name in names]


def _fix(debugger: Debugger, case: Case, step: Step) -> str | None:
    """A repair is named only if it would change a node on the way from the cause to the fault."""
    origins = (origin for trail in case.trails for origin in trail.origins)
    if not any(symbol_of(debugger, origin.lead) for origin in origins):
        return None
    steps = {step}.union(*(trail.steps for trail in case.trails))
    ids = {other.node.id for other in steps}
    revision = debugger.job.revision
    return next((name for name in _REPAIRS if not ids.isdisjoint(_repaired(revision, name))), None)


def _repaired(revision: Revision, name: str) -> set[int]:
    """The ids of the nodes at which a repair applies."""
    # A run without such a fault need not wait for the rules to load.
    from onnx_inspect.rewrite.rules import built_in_rules
    from onnx_inspect.rewrite.sweep import find_matches

    known = _REPAIRED.setdefault(revision, {})
    if name not in known:
        matches = find_matches(revision, [rule for rule in built_in_rules() if rule.name == name])
        known[name] = {m.subject.id for m in matches if m.patch and isinstance(m.subject, Node)}
    return known[name]
