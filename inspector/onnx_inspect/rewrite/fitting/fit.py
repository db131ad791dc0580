"""Listing what does not fit a target, and lowering it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.fused.body import OLDEST_OPSET
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.rewrite.engine.result import Match, Rewritten
from onnx_inspect.rewrite.fitting.equivalents import EQUIVALENTS
from onnx_inspect.rewrite.fitting.kernels import Probe
from onnx_inspect.rewrite.fitting.limits import Limits
from onnx_inspect.rewrite.fitting.search import lowered, misfits, refusal
from onnx_inspect.rewrite.fitting.target import TARGET, Target
from onnx_inspect.rewrite.fitting.widening import data_slot, exact_types
from onnx_inspect.rewrite.rules.whole_model.versions import (
    as_step,
    in_opset,
    set_ir_version,
    without_functions,
)
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.tensors.values import DType

# onnxruntime has no kernels for most operators of earlier opsets.
_OLDEST_RUN = 7
_GOAL = "fit the target"


def fit(revision: Revision, target: Target) -> Rewritten:
    """Raises InspectError with every node that is in the way."""
    if target.is_runtime:
        with Runtime() as runtime:
            result = _fit_runtime(revision, Probe(runtime))
    else:
        result = _fit_list(revision, target)
    if result is revision:
        return Rewritten(revision)
    return as_step(TARGET, "the whole model", revision, result)


def find_misfits(revision: Revision, target: Target) -> list[Finding]:
    if target.is_runtime:
        with Runtime() as runtime:
            return _runtime_misfits(revision, Probe(runtime))
    opset = revision.opsets.get("")
    found, limits = [], Limits(None, target.operators)
    if opset and target.opset and opset != target.opset:
        message = f"the model has opset {opset}, and the target has opset {target.opset}"
        found.append(Finding("runtime", message, "fault" if opset > target.opset else "warning"))
        limits = Limits(target.opset if target.opset < opset else None, target.operators)
    if not limits.opset and not misfits(revision, limits):
        return found
    calls = [miss for miss in misfits(revision, limits) if _is_call(miss, revision)]
    return found + _findings([*calls, *misfits(without_functions(revision, _GOAL), limits)])


def can_avoid_kernel(node: Node, opsets: Mapping[str, int], dtypes: Sequence[DType | None]) -> bool:
    """Whether `fit` has a way to try for a node that has no kernel for these input types."""
    if opsets.get("", _OLDEST_RUN) < _OLDEST_RUN or definition_of(node, opsets.get(node.domain, 1)):
        return True
    dtype = next(iter(dtypes[data_slot(node) :]), None)
    if dtype is not None and exact_types(node, dtype):
        return True
    schema = schema_of(node, opsets)
    return bool(schema and (schema.has_body or node.op in EQUIVALENTS))


def _fit_list(revision: Revision, target: Target) -> Revision:
    limits, opset = Limits(None, target.operators), revision.opsets.get("")
    if opset and target.opset and opset != target.opset:
        revision = in_opset(_without_idle_imports(revision), target.opset, _GOAL, target.operators)
        revision = _without_idle_imports(revision)
    if not misfits(revision, limits):
        return revision
    if opset and not target.opset and opset < OLDEST_OPSET:  # The lowerings need it.
        revision = in_opset(revision, OLDEST_OPSET, _GOAL)
    return _lowered(revision, limits)


def _fit_runtime(revision: Revision, probe: Probe) -> Revision:
    if not probe.refusal(revision):
        return revision
    if opset := revision.opsets.get(""):
        wanted = OLDEST_OPSET if opset < _OLDEST_RUN else probe.newest_opset(opset)
        revision = revision if wanted == opset else in_opset(revision, wanted, _GOAL)
    revision = set_ir_version(revision, probe.newest_ir_version(revision.ir_version)).revision
    if probe.refusal(revision):
        revision = _lowered(revision, Limits(kernels=probe.missing_kernel))
        if failure := probe.refusal(revision):
            raise InspectError(f"cannot {_GOAL}: {failure}")
    return revision


def _runtime_misfits(revision: Revision, probe: Probe) -> list[Finding]:
    if not (failure := probe.refusal(revision)):
        return []
    opset = revision.opsets.get("", 1)
    versions = (
        ("opset", opset, probe.newest_opset(opset)),
        ("IR version", revision.ir_version, probe.newest_ir_version(revision.ir_version)),
    )
    found = [
        Finding("runtime", f"the model has {name} {own}, and onnxruntime reads up to {newest}")
        for name, own, newest in versions
        if own > newest
    ]
    newest = versions[0][2]
    limits = Limits(newest if newest < opset else None, kernels=probe.missing_kernel)
    found += _findings(misfits(without_functions(revision, _GOAL), limits))
    if not found and failure.node:
        return [finding_at(failure.node, "runtime", str(failure))]
    return found or [Finding("runtime", str(failure))]


def _lowered(revision: Revision, limits: Limits) -> Revision:
    result, stuck = lowered(without_functions(revision, _GOAL), limits, TARGET)
    if stuck:
        raise refusal(_GOAL, stuck)
    return _without_idle_imports(result)


def _without_idle_imports(revision: Revision) -> Revision:
    """A runtime may refuse a domain or a version that it does not know, though no node has it."""
    if revision.proto.training_info:
        return revision
    used = {"", *(node.domain for node in revision.nodes())}
    return replace(revision, opsets={d: v for d, v in revision.opsets.items() if d in used})


def _is_call(miss: Match, revision: Revision) -> bool:
    return isinstance(miss.subject, Node) and bool(revision.function_of(miss.subject))


def _findings(misses: Iterable[Match]) -> list[Finding]:
    """One for each node."""
    return [
        finding_at(miss.subject, "runtime", miss.reason or "")
        for miss in misses
        if isinstance(miss.subject, Node)
    ]
