"""Noticing the node at which a NaN or an infinity is born, or enters the run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_inspect.findings import Severity
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.ops.call import Dim, Element, Suspect
from onnx_inspect.ops.kernels.cast import limits_of
from onnx_inspect.run.tape import Cell, Frame, Step
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import Tensor, Value, first_index, is_float, tensors_in
from onnx_inspect.text import listed, shape_text


def ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


ELEMENTWISE = ops(
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Cos Cosh Div Elu "
    "Equal Erf Exp Expm1 Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish LeakyRelu Less "
    "LessOrEqual Log Log1p Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round "
    "Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh "
    "ThresholdedRelu Where Xor"
)
STORES = ops("Constant ConstantOfShape")
# A mask stays a mask through these.
_CARRIERS = ops(
    "Add Cast CastLike Concat CumSum Div Expand Flatten Gather GatherElements GatherND Identity "
    "LogSoftmax Max MaxPool Min Mul Neg Pad ReduceLogSumExp ReduceMax ReduceMin Reshape Slice "
    "ScatterElements ScatterND Split Squeeze Sub Sum Tile TopK Transpose Trilu Unsqueeze Where"
)
_BLIND = ops("Shape Size")
# These give an infinity the meaning "never", so that a mask has done its work.
_TAKE_MASKS = _BLIND | ops(
    "ArgMax ArgMin Attention Equal Exp Greater GreaterOrEqual Hardmax IsInf Less LessOrEqual "
    "LogSoftmax MultiHeadAttention ReduceLogSumExp ReduceMax ReduceMin Sigmoid Softmax TopK"
)
# These take a NaN for a missing value.
_TAKE_GAPS = _BLIND | ops(
    "Imputer IsNaN LabelEncoder TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor"
)
_GAP_CARRIERS = _CARRIERS | ops("ArrayFeatureExtractor Scaler")
# These reach an infinity at an ordinary operand, and not by overflow.
_POLES = ops("Atanh Log1p")
_VARIANCE = 4  # Among the inputs of a BatchNormalization.
# Models write "never" as -10,000 or less.
_SENTINEL = 1e4


@dataclass(frozen=True)
class _Birth:
    """`where` marks the elements of the node's output `name` that are news."""

    name: str
    output: Tensor
    where: Tensor
    severity: Severity = "fault"


class Births:
    """Once a fault is on the tape, only what is born of finite operands is news.

    An infinity that is made as a mask, or a NaN that the model guards against, is a warning.
    """

    def __init__(self, tape: Sequence[Step]) -> None:
        self._tape = tape
        self._first_fault: Step | None = None

    def notice(
        self, step: Step, inputs: Sequence[Value], outputs: Sequence[Value], only_moves: bool
    ) -> None:
        """Give a step its finding and its suspects, if it has earned one."""
        if only_moves and not any(map(_enters, step.inputs, inputs)):
            return
        for name, value in zip(step.node.outputs, outputs, strict=True):
            if not name or all_finite(value):
                continue
            output = next(tensor for tensor in tensors_in(value) if not all_finite(tensor))
            if birth := self._judge(step, inputs, name, output, only_moves):
                message, suspects = _account(step.node, inputs, birth)
                causes = () if suspects else (step.node.label,)
                details = {"severity": birth.severity, "path": step.scope.path, "causes": causes}
                step.findings += (finding_at(step.node, "non-finite", message, **details),)
                step.suspects = step.suspects or suspects
                if birth.severity == "fault" and not self._follows_fault():
                    self._first_fault = step
                return

    def _follows_fault(self) -> bool:
        fault = self._first_fault
        return bool(fault and fault in self._tape[fault.number : fault.number + 1])

    def _judge(
        self, step: Step, inputs: Sequence[Value], name: str, output: Tensor, only_moves: bool
    ) -> _Birth | None:
        node, frame = step.node, step.scope
        operands = [t for value in inputs for t in tensors_in(value) if not all_finite(t)]
        unsound = ~np.isfinite(output)
        fresh = unsound & ~_reach(node, [~np.isfinite(t) for t in operands])
        made = None
        if not only_moves and fresh.any():
            made = _Birth(name, output, fresh, "warning")
            if not _is_made_as_mask(step, inputs, made):
                return _Birth(name, output, fresh)
        if not operands or self._follows_fault():
            return made
        nans = np.isnan(output)
        if (born := nans & ~_reach(node, [np.isnan(t) for t in operands])).any():
            return _Birth(name, output, born, "warning" if _is_guarded(step) else "fault")
        if nans.any():
            is_gap = _ends_in(frame, name, _TAKE_GAPS, _GAP_CARRIERS)
            return None if is_gap else _Birth(name, output, nans)
        is_fed = any(map(_is_fed, [step] * len(inputs), step.inputs, inputs))
        if only_moves and not is_fed:
            return made
        is_stored_mask = node.op in _CARRIERS and not is_fed and (output[unsound] < 0).all()
        if is_stored_mask or node.op in _TAKE_MASKS or is_discarded(frame, name):
            return made
        is_mask = node.op in _CARRIERS and _ends_in(frame, name, _TAKE_MASKS | {"Min", "Clip"})
        return made if is_mask else _Birth(name, output, unsound)


def is_source(cell: Cell) -> bool:
    """Whether the value was fed or stored, and not computed."""
    return cell.step is None or cell.step.node.op in STORES


def _enters(cell: Cell, value: Value) -> bool:
    return is_source(cell) and isinstance(value, np.ndarray) and is_float(value.dtype)


def _is_fed(step: Step, cell: Cell, value: Value) -> bool:
    """Whether an input of the model holds an infinity that cannot be a mask of "never"."""
    fed = cell.step is None and step.frame.stack()[0].bindings.get(cell.name) is cell
    return fed and not all_finite(value) and any((t == np.inf).any() for t in tensors_in(value))


def _reach(node: Node, marks: Sequence[Tensor]) -> Tensor:
    """The elements of the output that marked elements of the operands may have touched."""
    reached = np.array(False)
    for mark in marks:
        reached = reached | (mark if node.op in ELEMENTWISE and not node.domain else mark.any())
    return reached


def _is_made_as_mask(step: Step, inputs: Sequence[Value], birth: _Birth) -> bool:
    """As in log(0) or min + min: one special operand makes -inf, which only serves as a mask."""
    if (birth.output[birth.where] != -np.inf).any():
        return False
    if step.node.op not in ELEMENTWISE:  # An Attention can give its masked scores.
        return step.node.op == "Attention" and birth.name in step.node.outputs[3:]
    for operand in _elementwise_operands(step.node, inputs).values():
        sizes = np.abs(np.broadcast_to(operand, birth.where.shape)[birth.where].astype(float))
        if not sizes.any() or sizes.min() == sizes.max() >= _SENTINEL:
            frame = step.scope
            return _ends_in(frame, birth.name, _TAKE_MASKS) or is_discarded(frame, birth.name)
    return False


def is_discarded(frame: Frame, name: str) -> bool:
    """As in T5's position buckets: the log of a distance is cast to an index, and then unchosen."""
    readers = frame.graph.consumers.get(name, [])
    while len(readers) == 1 and readers[0].op in ("Add", "Div", "Mul"):
        readers = frame.graph.consumers.get(readers[0].outputs[0], [])
    if len(readers) != 1 or readers[0].op != "Cast":
        return False
    is_index = readers[0].attributes.get("to") in (6, 7)
    return is_index and _ends_in(frame, readers[0].outputs[0], _BLIND | {"Where"})


def _is_guarded(step: Step) -> bool:
    """PyTorch exports its attention with a Softmax whose fully masked rows are set to zero."""
    readers = step.scope.graph.consumers.get(step.node.outputs[0], [])
    return step.node.op == "Softmax" and sorted(node.op for node in readers) == ["IsNaN", "Where"]


def _ends_in(
    frame: Frame, name: str, takers: Collection[str], carriers: Collection[str] = _CARRIERS
) -> bool:
    """Whether every use of a value leads, through carriers alone, to one of `takers`."""
    callers = {f.graph: (f.caller.frame.graph, f.caller.node) for f in frame.stack() if f.caller}
    unvisited, is_taken = [(frame.graph, name)], False
    seen = set(unvisited)
    while unvisited:
        graph, name = unvisited.pop()
        onward: list[tuple[Graph, str]] = []
        if name in graph.output_names:
            if graph not in callers:
                return False
            home, caller = callers[graph]
            position = graph.output_names.index(name) - (caller.op == "Loop")
            onward += [(home, output) for output in caller.outputs[position : position + 1]]
        readers = graph.consumers.get(name, [])
        is_tested = "IsNaN" in takers and any(node.op == "IsNaN" for node in readers)
        for node in readers:
            if node.op in takers or (node.op == "Where" and is_tested):
                is_taken = True
            elif node.op == "CastLike" and node.inputs[0] != name:
                continue
            elif node.op in carriers:
                onward += [(graph, output) for output in node.outputs]
            elif node.subgraphs and name not in node.inputs:
                callers |= dict.fromkeys(node.subgraphs.values(), (graph, node))
                onward += [(body, name) for body in node.subgraphs.values()]
            else:
                return False
        unvisited += [use for use in onward if use not in seen]
        seen.update(onward)
    return is_taken


def _elementwise_operands(node: Node, inputs: Sequence[Value]) -> dict[int, Tensor]:
    used = inputs[:1] if node.op == "CastLike" else inputs
    return {slot: value for slot, value in enumerate(used) if isinstance(value, np.ndarray)}


def _account(node: Node, inputs: Sequence[Value], birth: _Birth) -> tuple[str, tuple[Suspect, ...]]:
    """The first element in words, with the operands that made it, the likeliest culprit first.

    With no suspects, the node itself is the cause.
    """
    output, index = birth.output, first_index(birth.where)
    count = int(np.count_nonzero(birth.where))
    message = f"'{birth.name}' is {_number(output[index])}{_at(index)}"
    if output.size > 1:
        message += f" ({count:,} of {output.size:,} values)"
    if inputs and isinstance(data := inputs[0], np.ndarray) and not data.size:
        message += f", from {node.op} of the empty '{node.inputs[0]}' {shape_text(data.shape)}"
        return message, (Dim(0, data.shape.index(0)),)
    places = _operand_places(node, inputs, output.shape, index)
    values = {slot: float(tensor[at]) for slot, (tensor, at) in places.items()}
    slots, reason = _culprits(node, values, birth, output[index])
    is_exact = node.op in ELEMENTWISE
    shown = listed(
        f"'{node.inputs[slot]}' {'=' if is_exact else 'holding'} {_number(values[slot])}"
        + ("" if is_exact else _at(places[slot][1]))
        for slot in (values if is_exact else sorted(slots))
    )
    message += (shown and f", from {node.op} of {shown}") + (reason and f": {reason}")
    return message, tuple(
        Element(slot, int(np.ravel_multi_index(places[slot][1], places[slot][0].shape)))
        for slot in slots
    )


def _culprits(
    node: Node, values: Mapping[int, float], birth: _Birth, result: float
) -> tuple[list[int], str]:
    """The slots of the operands to blame, the likeliest first, and why if that is not plain."""
    if node.op in ("Softmax", "LogSoftmax") and values[0] == -np.inf:
        guard = ", and the model then replaces the NaN" * (birth.severity == "warning")
        return [0], f"the whole row is masked{guard}"
    if node.op in ("Div", "Mod") and not values[1]:
        return [1], ""
    if unsound := [slot for slot in values if not np.isfinite(values[slot])]:
        return unsound, ""
    if node.op == "BatchNormalization" and values[_VARIANCE] < 0:
        return [_VARIANCE], "a variance cannot be negative"
    if isinstance(epsilon := node.attributes.get("epsilon"), float) and epsilon <= 0:
        return [], f"its epsilon is {_number(epsilon)}"
    slots = [0] if node.op == "Pow" else sorted(values, key=lambda slot: -abs(values[slot]))
    if np.isinf(result) and values and all(values.values()) and node.op not in _POLES:
        return slots, f"{birth.output.dtype} ends at {_number(limits_of(birth.output.dtype).max)}"
    return slots, ""


def _operand_places(
    node: Node, inputs: Sequence[Value], shape: tuple[int, ...], index: tuple[int, ...]
) -> dict[int, tuple[Tensor, tuple[int, ...]]]:
    """Of each operand, the element that made the output's or else the worst that went into it."""
    places = {}
    for slot, tensor in _elementwise_operands(node, inputs).items():
        is_number = is_float(tensor.dtype) or (node.op in ELEMENTWISE and tensor.dtype != object)
        if not tensor.size or not is_number:
            continue
        window = _window(node, slot, tensor.shape, shape, index)
        part = np.abs(np.asarray(tensor[tuple(window)], float))
        worst = np.unravel_index(part.argmax(), part.shape)  # A NaN comes first.
        at = tuple(int(i + (span.start or 0)) for i, span in zip(worst, window, strict=True))
        places[slot] = tensor, at
    return places


def _window(
    node: Node, slot: int, sizes: tuple[int, ...], shape: tuple[int, ...], index: tuple[int, ...]
) -> list[slice]:
    """The part of an operand that went into one element of the output, or all where unknown."""
    window = [slice(None)] * len(sizes)
    if node.op == "BatchNormalization" and len(sizes) == 1 < len(index):
        return [slice(index[1], index[1] + 1)]
    if node.op in ELEMENTWISE:
        mixed = None
    elif node.op == "MatMul" and len(sizes) > 1 and len(shape) >= len(sizes):
        mixed = len(sizes) - 1 - slot
    elif node.op in ("Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"):
        mixed = node.attributes.get("axis", -1) % max(len(sizes), 1)
    elif node.op.startswith("Reduce") and len(shape) == len(sizes):
        mixed = None
    else:
        return window
    for axis in range(-min(len(sizes), len(shape)), 0):
        if sizes[axis] == shape[axis] and axis + len(sizes) != mixed:
            window[axis] = slice(index[axis], index[axis] + 1)
    return window


def _number(value: float) -> str:
    return "NaN" if np.isnan(value) else f"{float(value):.6g}"


def _at(index: tuple[int, ...]) -> str:
    return f" at {shape_text(index)}" if index else ""
