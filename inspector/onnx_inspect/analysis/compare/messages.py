"""The findings of a comparison, in words."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.analysis.compare.report import NodeComparison
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import INTEGER_PRODUCTS
from onnx_inspect.rewrite.fitting.target import FIT_RUNTIME
from onnx_inspect.runtime.worker import RuntimeFailure
from onnx_inspect.tensors.values import describe
from onnx_inspect.text import counted, listed

_REDUCE = "`onnx-inspect reduce` cuts out a small model for a bug report"
_NO_KERNEL = "Could not find an implementation|Failed to find kernel|Provider type for"
_TOO_NEW = r"IR version|[Oo]pset \d+ is"
_UNSIGNED_WEIGHTS = (
    "this onnxruntime has ConvInteger only for uint8 weights; quantize again with "
    "quantize_dynamic(..., weight_type=QuantType.QUInt8)"
)
_ADVICE = {
    "IR version": "save the model with a lower ir_version, or use a newer onnxruntime",
    r"[Oo]pset \d+ is": "export the model with a lower opset, or use a newer onnxruntime",
    _NO_KERNEL: "onnxruntime has no kernel for this operator with these types in this opset; "
    "cast its inputs to another type, such as float32, or export with another opset",
    "not a registered function": "the operator needs its own library of custom operators",
    "no result after": "if it is only slow, allow more time with --timeout",
    "re-use buffer": "the shapes that the model declares are probably wrong",
}
_SIDES = {"numpy": "NumPy", "onnxruntime": "onnxruntime"}


def runtime_finding(
    failure: RuntimeFailure, node: Node | None, run: NodeRun | None = None
) -> Finding:
    advice = next((a for sign, a in _ADVICE.items() if re.search(sign, failure.detail)), _REDUCE)
    finding = Finding("runtime", str(failure), advice=advice, reason=failure.reason)
    if re.search(_TOO_NEW, failure.detail):
        finding = replace(finding, fix=FIT_RUNTIME)
    if node and re.search(_NO_KERNEL, failure.detail):
        finding = _with_remedy(finding, node, run)
    if node:
        finding = replace(finding, node=node.label, op=node.op, node_id=node.id)
    if not node or not run:
        return finding
    inputs = tuple(describe(value) for value in run.inputs if value is not None)
    message = f"{failure}" + (f" (its inputs: {listed(inputs)})" if inputs else "")
    reason = replace(failure.reason, sizes=inputs)
    return replace(finding, message=message, path=run.frame.path, reason=reason)


def _with_remedy(finding: Finding, node: Node, run: NodeRun | None) -> Finding:
    """For a missing kernel. Where the types are known, a fix is offered only if it has a way."""
    from onnx_inspect.rewrite.fitting.fit import can_avoid_kernel  # It is slow to load.

    dtypes = [getattr(value, "dtype", None) for value in run.inputs] if run else []
    if node.op == "ConvInteger" and (not run or dtypes[1] == np.int8):
        return replace(finding, advice=_UNSIGNED_WEIGHTS)
    if run and not can_avoid_kernel(node, run.frame.opsets, dtypes):
        return finding
    advice = "onnxruntime has no kernel for this operator with these types in this opset"
    return replace(finding, advice=advice, fix=FIT_RUNTIME)


def as_chance(finding: Finding) -> Finding:
    message = f"{finding.message}. It hangs on the last digits: onnxruntime stays finite here"
    return replace(finding, severity="warning", message=message)


def mismatch_finding(rows: Sequence[NodeComparison]) -> Finding:
    """One finding for all the mismatches of an operator, at the first of them."""
    row, *others = rows
    message = f"on the same inputs, NumPy and onnxruntime differ in '{row.value}': {row.introduced}"
    if row.closer:
        message += f"; recomputed in float64 by our kernel, {_SIDES[row.closer]} is closer"
    elif row.remark:
        message += f"; {row.remark}"
    if others:
        message += f". The same goes for {counted(len(others), f'more {row.op} node')}"
    advice = _REDUCE
    if row.op in INTEGER_PRODUCTS:
        advice = (
            "on x86 without VNNI, onnxruntime's products of uint8 and int8 saturate; "
            "quantize with reduce_range, or to uint8 weights"
        )
    return Finding(
        "mismatch",
        message,
        node=row.node,
        op=row.op,
        path=row.path,
        advice=advice,
        node_id=row.node_id,
    )
