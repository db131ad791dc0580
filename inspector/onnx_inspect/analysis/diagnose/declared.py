"""Values that contradict the shapes that the model declares for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from onnx_inspect.analysis.diagnose.case import Case
from onnx_inspect.analysis.diagnose.leads import Lead
from onnx_inspect.analysis.diagnose.trail import copies, is_input
from onnx_inspect.findings import Reason, Severity
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.types import DeclaredSize, ValueType
from onnx_inspect.remembering import remembered
from onnx_inspect.run.births import is_source
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.shapes.parse import parse_size
from onnx_inspect.shapes.size import evaluate
from onnx_inspect.text import shape_text

Declared = tuple[DeclaredSize, ...]
# One stale label repeats through a whole model, so only the first few are traced.
_MOST_TRACED = 24


@dataclass(frozen=True)
class _Contradiction:
    """`lead` is the wrong size or rank, and `witness` the size that gave the symbol its value."""

    step: Step
    name: str
    declared: Declared
    lead: Lead
    remark: str = ""
    severity: Severity = "fault"
    witness: Lead | None = None


def shape_cases(debugger: Debugger) -> list[Case]:
    """Each is blamed on the node that made the wrong size, and not on those that pass it on."""
    cases: list[Case] = []
    roots: set[object] = set()
    counts = Counter[Severity]()
    for found in _contradictions(debugger):
        counts[found.severity] += 1
        if counts[found.severity] > _MOST_TRACED:
            continue
        chain = copies(found.lead, debugger.read)
        step = chain[-1].cell.step
        root = (step.node.id if step else chain[-1]) if found.severity == "fault" else found.remark
        if root in roots:
            continue
        roots.add(root)
        case = _case(debugger, found, chain)
        if not any(case.follows_from(other) for other in cases if other.finding.is_fault):
            cases.append(case)
    return cases


@remembered
def _declared_shapes(graph: Graph) -> Mapping[str, Declared]:
    types = {name: ValueType.of(info.type) for name, info in graph.declared.items()}
    return {name: t.shape for name, t in types.items() if t.shape is not None and not t.containers}


def _contradictions(debugger: Debugger) -> Iterator[_Contradiction]:
    root = debugger.machine.root
    # Inputs may disagree on a symbol, as a mask does that covers the past too. Any will do.
    symbols: defaultdict[str, dict[int, Lead]] = defaultdict(dict)
    for name in root.graph.input_names:
        if cell := root.bindings.get(name):
            _bind(symbols, cell, _declared_shapes(root.graph).get(name, ()))
    reported: set[int] = set()
    for step in debugger.tape[: debugger.cursor]:
        if not (shapes := _declared_shapes(step.scope.graph)) or step.node.id in reported:
            continue
        for name, cell in zip(step.node.outputs, step.outputs, strict=False):
            if (declared := shapes.get(name)) is None or cell.shape is None:
                continue
            if found := _check(step, name, cell, declared, symbols):
                reported.add(step.node.id)
                yield found
            elif step.scope is root:  # In a body, a symbol may change with each iteration.
                _bind(symbols, cell, declared, only_new=True)


def _bind(
    symbols: defaultdict[str, dict[int, Lead]],
    cell: Cell,
    declared: Declared,
    only_new: bool = False,
) -> None:
    for axis, (symbol, size) in enumerate(zip(declared, cell.shape or (), strict=False)):
        # Some converters write "None" for every size that they do not know.
        if isinstance(symbol, str) and symbol != "None" and not (only_new and symbol in symbols):
            symbols[symbol].setdefault(size, Lead(cell, "size", axis))


def _check(
    step: Step, name: str, cell: Cell, declared: Declared, symbols: Mapping[str, Mapping[int, Lead]]
) -> _Contradiction | None:
    shape = cell.shape or ()
    found = []
    if len(shape) != len(declared):
        found.append(_Contradiction(step, name, declared, Lead(cell, "rank")))
    for axis, (stated, size) in enumerate(() if found else zip(declared, shape, strict=True)):
        if stated is None or stated == size or size in symbols.get(str(stated), ()):
            continue
        wrong = _Contradiction(step, name, declared, Lead(cell, "size", axis))
        if isinstance(stated, int):
            found.append(wrong)
            continue
        wanted, witness = next(iter(symbols.get(stated, {None: None}).items()))
        if (formula := parse_size(stated, symbols)) is not None:
            sizes = {symbol: next(iter(values)) for symbol, values in symbols.items()}
            wanted = evaluate(formula, sizes) if wanted is None else wanted
            wrong = replace(wrong, severity="warning")
        if wanted not in (None, size):
            found.append(replace(wrong, remark=f", where {stated} = {wanted}", witness=witness))
    if found and 0 in shape and is_source(cell):
        return replace(found[0], remark=", being an empty placeholder", severity="warning")
    return min(found, key=lambda wrong: wrong.severity, default=None)


def _case(debugger: Debugger, found: _Contradiction, chain: list[Lead]) -> Case:
    lead = _went_wrong(debugger, chain)
    is_made = lead.cell.step is not None and not lead.cell.is_constant
    if not is_made:
        lead = found.lead
    step = lead.cell.step if is_made and lead.cell.step else found.step
    shape = found.lead.cell.shape or ()
    message = (
        f"'{found.name}' is {shape_text(shape)}, but is declared {shape_text(found.declared)}"
        f"{found.remark}"
    )
    name = lead.cell.name if lead.cell.name in step.node.outputs else found.name
    if lead is not found.lead:
        message += f"; it goes wrong here, in '{name}' {shape_text(lead.cell.shape or ())}"
    reason = Reason("declared shape", (shape, found.declared))
    finding = finding_at(
        step.node, "shape", message, severity=found.severity, path=step.scope.path, reason=reason
    )
    claim: Declared = found.declared
    if lead.aspect == "size" and lead is not found.lead:
        axes = range(len(lead.cell.shape or ()))
        claim = tuple(claim[found.lead.at] if axis == lead.at else None for axis in axes)
    if found.severity == "warning":
        return Case(finding, step)
    leads = [found.lead, *filter(None, [found.witness])]
    case = Case(finding, step, claim=(name, claim)).traced(debugger, leads)
    if is_input(debugger, source := chain[-1].cell) and case.finding.causes[0] == source.name:
        stale = replace(reason, code="stale declaration")
        return replace(case, finding=replace(case.finding, reason=stale))
    return case


def _went_wrong(debugger: Debugger, chain: list[Lead]) -> Lead:
    """The tensor that first had the size or, if an input had it, the last to move it."""
    made = [lead for lead in chain if lead.aspect == chain[0].aspect and lead.cell.step]
    made = [lead for lead in made if not is_source(lead.cell)] or made[:1] or chain[:1]
    if not is_input(debugger, chain[-1].cell):
        return made[-1]
    sizes = [lead for lead in chain if lead.aspect == "size"]
    moved = (after for after, before in pairwise(sizes) if after.at != before.at)
    return next(moved, chain[0])
