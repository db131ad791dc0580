"""The form of a model in which each node has one type, and each weight can change its own."""

from dataclasses import replace

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import in_brief
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.rewrite.engine.applier import apply_all
from onnx_inspect.rewrite.rules.functions import inline_function


def prepared(revision: Revision, called: str) -> Revision:
    """Functions are inlined, since each call has its own ranges."""
    if fault := next((found for found in check_validity(revision) if found.is_fault), None):
        raise InspectError(f"{called} is invalid at {in_brief(fault)}; repair that first")
    if revision.functions:
        revision = apply_all(revision, (inline_function,), None).revision
        revision = replace(revision, functions=revision.called_functions())
    if revision.ir_version < FREE_INITIALIZERS:
        graph = replace(revision.graph, inputs=revision.graph.required_inputs)
        revision = replace(revision, graph=graph, ir_version=FREE_INITIALIZERS)
    return revision
