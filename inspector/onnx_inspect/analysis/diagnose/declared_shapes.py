"""Values that contradict the shapes that the model declares for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from onnx_inspect.analysis.diagnose.backtrace.follow import copies, is_input
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.cache import cached_while_alive
from onnx_inspect.findings import Reason, Severity
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.types import DeclaredSize, ValueType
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
    """`quantity` is the wrong size or rank. `witness` is the size that bound the symbol."""

    step: Step
    name: str
    declared: Declared
    quantity: Quantity
    remark: str = ""
    severity: Severity = "fault"
    witness: Quantity | None = None


def diagnose_shapes(debugger: Debugger) -> list[Diagnosis]:
    """Each is blamed on the node that made the wrong size, and not on those that pass it on."""
    diagnoses: list[Diagnosis] = []
    roots: set[object] = set()
    counts = Counter[Severity]()
    for found in _contradictions(debugger):
        counts[found.severity] += 1
        if counts[found.severity] > _MOST_TRACED:
            continue
        chain = copies(found.quantity, debugger.read)
        step = chain[-1].cell.step
        root = (step.node.id if step else chain[-1]) if found.severity == "fault" else found.remark
        if root in roots:
            continue
        roots.add(root)
        diagnosis = _diagnosis(debugger, found, chain)
        if not any(diagnosis.follows_from(other) for other in diagnoses if other.finding.is_fault):
            diagnoses.append(diagnosis)
    return diagnoses


@cached_while_alive
def _declared_shapes(graph: Graph) -> Mapping[str, Declared]:
    types = {name: ValueType.of(info.type) for name, info in graph.declared.items()}
    return {name: t.shape for name, t in types.items() if t.shape is not None and not t.containers}


def _contradictions(debugger: Debugger) -> Iterator[_Contradiction]:
    root = debugger.machine.root
    # Inputs may disagree on a symbol, as a mask does that covers the past too. Any will do.
    symbols: defaultdict[str, dict[int, Quantity]] = defaultdict(dict)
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
    symbols: defaultdict[str, dict[int, Quantity]],
    cell: Cell,
    declared: Declared,
    only_new: bool = False,
) -> None:
    for axis, (symbol, size) in enumerate(zip(declared, cell.shape or (), strict=False)):
        # Some converters write "None" for every size that they do not know.
        if isinstance(symbol, str) and symbol != "None" and not (only_new and symbol in symbols):
            symbols[symbol].setdefault(size, Quantity(cell, "size", axis))


def _check(
    step: Step,
    name: str,
    cell: Cell,
    declared: Declared,
    symbols: Mapping[str, Mapping[int, Quantity]],
) -> _Contradiction | None:
    shape = cell.shape or ()
    found = []
    if {shape, declared} == {(), (1,)}:  # Exporters mix these up, and runtimes take either.
        remark = ", which is one element too"
        return _Contradiction(step, name, declared, Quantity(cell, "rank"), remark, "warning")
    if len(shape) != len(declared):
        found.append(_Contradiction(step, name, declared, Quantity(cell, "rank")))
    for axis, (stated, size) in enumerate(() if found else zip(declared, shape, strict=True)):
        if stated is None or stated == size or size in symbols.get(str(stated), ()):
            continue
        wrong = _Contradiction(step, name, declared, Quantity(cell, "size", axis))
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
    if found and 0 in shape and cell.is_source:
        return replace(found[0], remark=", being an empty placeholder", severity="warning")
    return min(found, key=lambda wrong: wrong.severity, default=None)


def _diagnosis(debugger: Debugger, found: _Contradiction, chain: list[Quantity]) -> Diagnosis:
    quantity = _went_wrong(debugger, chain)
    is_made = quantity.cell.step is not None and not quantity.cell.is_constant
    if not is_made:
        quantity = found.quantity
    step = quantity.cell.step if is_made and quantity.cell.step else found.step
    shape = found.quantity.cell.shape or ()
    message = (
        f"'{found.name}' is {shape_text(shape)}, but is declared {shape_text(found.declared)}"
        f"{found.remark}"
    )
    name = quantity.cell.name if quantity.cell.name in step.node.outputs else found.name
    if quantity is not found.quantity:
        message += f"; it goes wrong here, in '{name}' {shape_text(quantity.cell.shape or ())}"
    reason = Reason("declared shape", (shape, found.declared))
    finding = finding_at(
        step.node, "shape", message, severity=found.severity, path=step.scope.path, reason=reason
    )
    claim: Declared = found.declared
    if quantity.aspect == "size" and quantity is not found.quantity:
        axes = range(len(quantity.cell.shape or ()))
        claim = tuple(claim[found.quantity.at] if axis == quantity.at else None for axis in axes)
    if found.severity == "warning":
        return Diagnosis(finding, step)
    quantities = [found.quantity, *filter(None, [found.witness])]
    diagnosis = Diagnosis(finding, step, claim=(name, claim)).traced(debugger, quantities)
    if is_input(debugger, source := chain[-1].cell) and diagnosis.finding.causes[0] == source.name:
        stale = replace(reason, code="stale declaration")
        return replace(diagnosis, finding=replace(diagnosis.finding, reason=stale))
    return diagnosis


def _went_wrong(debugger: Debugger, chain: list[Quantity]) -> Quantity:
    """The tensor that first had the size or, if an input had it, the last to move it."""
    made = [
        quantity for quantity in chain if quantity.aspect == chain[0].aspect and quantity.cell.step
    ]
    made = [quantity for quantity in made if not quantity.cell.is_source] or made[:1] or chain[:1]
    if not is_input(debugger, chain[-1].cell):
        return made[-1]
    sizes = [quantity for quantity in chain if quantity.aspect == "size"]
    moved = (after for after, before in pairwise(sizes) if after.at != before.at)
    return next(moved, chain[0])
