"""What to do next about a fault."""

from dataclasses import replace

from onnx_inspect.analysis.diagnose.case import Case
from onnx_inspect.analysis.diagnose.causes import symbol_of
from onnx_inspect.analysis.diagnose.leads import Lead, shape_of
from onnx_inspect.analysis.diagnose.trail import is_constant, is_input
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Step

_BY_KIND = {
    "unsupported": "export the model without this operator, or supply its kernel with --kernels",
    "overflow": "compute it in a wider type, with a Cast before this node",
}


def advised(debugger: Debugger, case: Case, feed: Feed | None) -> Finding:
    finding, step = case.finding, case.step
    if not finding.is_fault or not step:
        return finding
    advice = [finding.advice or _BY_KIND.get(finding.kind) or _about_numbers(finding)]
    if feed and feed.generated and finding.kind not in ("invalid", "unsupported"):
        advice.append(feed.caveat(_inputs_behind(debugger, case, step, feed)))
    fix = finding.fix or _fix(debugger, case, step)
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
    if case.finding.kind not in ("error", "shape"):
        return None
    steps = {step}.union(*(trail.steps for trail in case.trails))
    if any(map(_is_overlong_delay, steps)):
        return "repair-delay"
    origins = [origin for trail in case.trails for origin in trail.origins]
    is_free = any(symbol_of(debugger, origin.lead) for origin in origins)
    first = [origin.lead for origin in origins if origin.name in case.finding.causes[:1]]
    is_shaped = any(other.node.op in ("Reshape", "Expand") for other in steps)
    is_baked = is_free and is_shaped and any(_is_stored_size(debugger, lead) for lead in first)
    return "unbake-dims" if is_baked else None


def _is_overlong_delay(step: Step) -> bool:
    """A Concat of filler and of a Slice that found nothing, the sequence being too short."""
    slices = [cell for cell in step.inputs if cell.step and cell.step.node.op == "Slice"]
    cuts_shape = any(c.step and c.step.node.op == "Shape" for s in slices for c in s.sources[:1])
    is_empty = any(0 in (shape_of(cell) or ()) for cell in slices)
    return step.node.op == "Concat" and is_empty and not cuts_shape


def _is_stored_size(debugger: Debugger, lead: Lead) -> bool:
    cell = lead.cell
    is_stored = is_constant(cell) or not (cell.step or is_input(debugger, cell))
    return lead.aspect == "element" and is_stored and cell.description.startswith("int")
