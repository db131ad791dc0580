"""Noticing the node at which a NaN or an infinity is born, or enters the run."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import CARRY_MASKS, ELEMENTWISE, TAKE_MASKS
from onnx_inspect.run.non_finite import masks
from onnx_inspect.run.non_finite.damage import damaged_weight_readers, is_fed, is_spoiled
from onnx_inspect.run.non_finite.message import NonFinite, describe_non_finite, elementwise_operands
from onnx_inspect.run.placing import finding_of
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import Tensor, Value, is_float, tensors_in

# Models write "never" as -10,000 or less.
_SENTINEL = 1e4


class NonFiniteDetector:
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
            if found := self._judge(step, inputs, name, output, only_moves):
                message, suspects, reason = describe_non_finite(step.node, inputs, found)
                causes = () if suspects else (step.owner.node.label,)
                details = {"severity": found.severity, "causes": causes}
                finding = finding_of(step, "non-finite", message, reason=reason, **details)
                step.findings += (finding,)
                step.suspects = step.suspects or suspects
                if found.severity == "fault" and not self._follows_fault():
                    self._first_fault = step
                return

    def _follows_fault(self) -> bool:
        fault = self._first_fault
        return bool(fault and fault in self._tape[fault.number : fault.number + 1])

    def _judge(
        self, step: Step, inputs: Sequence[Value], name: str, output: Tensor, only_moves: bool
    ) -> NonFinite | None:
        node, frame = step.node, step.scope
        operands = [t for value in inputs for t in tensors_in(value) if not all_finite(t)]
        unsound = ~np.isfinite(output)
        fresh = unsound & ~_reach(node, [~np.isfinite(t) for t in operands])
        made = None
        if not only_moves and fresh.any():
            made = NonFinite(name, output, fresh, "warning")
            is_imputed = np.isnan(output[fresh]).all() and masks.is_imputed(frame, name)
            if not is_imputed and not _is_made_as_mask(step, inputs, made):
                return NonFinite(name, output, fresh)
        if not operands or self._follows_fault():
            return made
        nans = np.isnan(output)
        if (born := nans & ~_reach(node, [np.isnan(t) for t in operands])).any():
            is_masked_row = masks.is_guarded(step) and not is_spoiled(inputs[0])
            return NonFinite(name, output, born, "warning" if is_masked_row else "fault")
        if nans.any():
            is_gap = masks.is_gap(frame, name) and not damaged_weight_readers(step, inputs)
            return None if is_gap else NonFinite(name, output, nans)
        fed = any(map(_is_fed_infinity, [step] * len(inputs), step.inputs, inputs))
        if only_moves and not fed:
            return made
        carries = node.op in CARRY_MASKS
        is_stored_mask = carries and not fed and (output[unsound] < 0).all()
        if is_stored_mask or node.op in TAKE_MASKS or masks.is_discarded(frame, name):
            return made
        is_mask = carries and masks.is_mask_or_bound(frame, name)
        return made if is_mask else NonFinite(name, output, unsound)


def _enters(cell: Cell, value: Value) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype) and cell.is_source


def _is_fed_infinity(step: Step, cell: Cell, value: Value) -> bool:
    """Whether an input of the model holds an infinity that cannot be a mask of "never"."""
    is_suspect = is_fed(step, cell) and not all_finite(value)
    return is_suspect and any((t == np.inf).any() for t in tensors_in(value))


def _reach(node: Node, marks: Sequence[Tensor]) -> Tensor:
    """The elements of the output that marked elements of the operands may have touched."""
    reached = np.array(False)
    for mark in marks:
        reached = reached | (mark if node.op in ELEMENTWISE and not node.domain else mark.any())
    return reached


def _is_made_as_mask(step: Step, inputs: Sequence[Value], found: NonFinite) -> bool:
    """As in log(0) or min + min: one special operand makes -inf, which only serves as a mask."""
    if (found.output[found.where] != -np.inf).any():
        return False
    if step.node.op not in ELEMENTWISE:  # An Attention can give its masked scores.
        return step.node.op == "Attention" and found.name in step.node.outputs[3:]
    for operand in elementwise_operands(step.node, inputs).values():
        sizes = np.abs(np.broadcast_to(operand, found.where.shape)[found.where].astype(float))
        if not sizes.any() or sizes.min() == sizes.max() >= _SENTINEL:
            frame = step.scope
            return masks.is_mask(frame, found.name) or masks.is_discarded(frame, found.name)
    return False
