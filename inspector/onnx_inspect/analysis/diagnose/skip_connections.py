"""Paths that meet only at multiples of a network's strides."""

from collections.abc import Mapping
from dataclasses import replace

from onnx_inspect.analysis.diagnose.causes import symbol_of
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.findings import Finding, Reason
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.requirements import requirements_of
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.traits import BROADCASTING
from onnx_inspect.run.debugger import Debugger


def as_needed_multiple(
    debugger: Debugger, fault: Diagnosis, sizes: Mapping[str, int]
) -> Finding | None:
    """The fault as a warning, if two paths fail to meet since one of these sizes leaves a rest."""
    finding = fault.finding
    is_join = finding.kind == "error" and finding.op in BROADCASTING | {"Concat"}
    if not is_join or len(fault.backtraces) < 2:
        return None
    sides = [
        {symbol_of(debugger, origin.quantity) for origin in backtrace.origins}
        for backtrace in fault.backtraces
    ]
    for symbol, multiple in _multiples(debugger.job.revision).items():
        if sizes.get(symbol, 0) % multiple and all(symbol in side for side in sides):
            return replace(
                finding,
                kind="suspicious",
                severity="warning",
                message=f"{symbol} must be a multiple of {multiple} for these two paths to meet, "
                f"as at any skip connection: {finding.message}",
                advice=f"pad or resize the input to a multiple of {multiple}",
                reason=Reason("needed multiple", (symbol, multiple)),
            )
    return None


def _multiples(revision: Revision) -> Mapping[str, int]:
    dimensions = Dimensions(revision)
    inputs = tuple(
        (name, replace(input.type, shape=dimensions.axes[name]))
        for name, input in dimensions.inputs.items()
    )
    return requirements_of(revision, inputs, revision.node_count).multiple
