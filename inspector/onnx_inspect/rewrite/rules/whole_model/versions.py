"""Passes that change a model's opset and its IR version."""

from dataclasses import replace

import onnx
from onnx import helper

from onnx_inspect.errors import InspectError
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.ops.fused.body import OLDEST_OPSET
from onnx_inspect.ops.schema import differs_between
from onnx_inspect.rewrite.engine.applier import apply_all
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.rewrite.fitting.converter import converted
from onnx_inspect.rewrite.fitting.downgrade import downgrade, with_axes_from_front
from onnx_inspect.rewrite.fitting.limits import Limits
from onnx_inspect.rewrite.fitting.search import refusal
from onnx_inspect.rewrite.fitting.upgrade import upgrade
from onnx_inspect.rewrite.rules.functions import inline_function
from onnx_inspect.rewrite.rules.whole_model.structure import sort_nodes

_OLDEST_IR = 3
_FUNCTIONS_IR = 8


def set_ir_version(revision: Revision, version: int | None = None) -> Rewritten:
    """Without a version, the lowest that the model's opsets allow."""
    lowest = _FUNCTIONS_IR if revision.functions else _OLDEST_IR
    if version is None:
        version = max(lowest, FREE_INITIALIZERS, _ir_version_of_opsets(revision))
    if not lowest <= version <= onnx.IR_VERSION:
        raise InspectError(
            f"this model's IR version can be {lowest} to {onnx.IR_VERSION}, and not {version}"
        )
    if version == revision.ir_version:
        return Rewritten(revision)
    graph = revision.graph
    if revision.ir_version < FREE_INITIALIZERS <= version:  # Or they would become overridable.
        graph = replace(graph, inputs=graph.required_inputs)
    elif version < FREE_INITIALIZERS <= revision.ir_version:
        if defaults := revision.overridable:
            raise InspectError(
                f"at IR version {version} the input '{min(defaults)}' could no longer be fed; "
                "if that is meant, apply freeze-defaults first"
            )
        listed = (declaration(weight.name, weight.type) for weight in graph.initializers)
        graph = replace(graph, inputs=(*graph.inputs, *listed))
    change = Applied("set-ir-version", f"IR version {revision.ir_version} to {version}")
    return Rewritten(replace(revision, graph=graph, ir_version=version), (change,))


def convert_opset(revision: Revision, version: int | None = None) -> Rewritten:
    newest, current = onnx.defs.onnx_opset_version(), revision.opsets.get("")
    if version is None or not 1 <= version <= newest:
        raise InspectError(
            f"convert-opset needs an opset from 1 to {newest}, as in convert-opset=17"
        )
    if current is None or current == version:
        return Rewritten(revision)
    result = in_opset(revision, version, f"convert opset {current} to {version}")
    return as_step("convert-opset", f"opset {current} to {version}", revision, result)


def in_opset(
    revision: Revision, version: int, goal: str, operators: frozenset[str] | None = None
) -> Revision:
    """With the IR version that goes with it. On the way down, only `operators` are left."""
    current = revision.opsets[""]
    revision = sort_nodes(without_functions(revision, goal)).revision
    if version > current:
        revision = upgrade(revision, version, goal)
    else:
        if current > OLDEST_OPSET:
            revision = downgrade(revision, Limits(max(version, OLDEST_OPSET), operators), goal)
        if version < OLDEST_OPSET <= current:
            revision = with_axes_from_front(revision, goal)
        revision = converted(revision, version, goal)
    needed = max(_ir_version_of_opsets(revision), min(revision.ir_version, FREE_INITIALIZERS))
    if needed > revision.ir_version or version < current:
        return set_ir_version(revision, needed).revision
    return revision


def without_functions(revision: Revision, goal: str) -> Revision:
    """What a body needs depends on the types, constants and attributes of each call."""
    if not revision.functions:
        return revision
    while revision.called_functions():
        done = apply_all(revision, [inline_function])
        if done.declined:
            raise refusal(goal, done.declined)
        revision = done.revision
    return replace(revision, functions={})


def as_step(name: str, summary: str, before: Revision, after: Revision) -> Rewritten:
    """Each node that changed, or whose operator did, is a match, which a check must run."""
    left = {node.id: node for node in after.graph.walk()}

    def is_changed(node: Node) -> bool:
        if not (now := left.get(node.id)) or now.made_by != node.made_by:
            return True
        opsets = (model.opsets.get("", 1) for model in (before, after))
        return not node.domain and differs_between(node, *opsets)

    changed = (
        Applied(name, node.label, node.op, node.id)
        for node in before.graph.walk()
        if node.op != "Constant" and is_changed(node)
    )
    return Rewritten(after, (Applied(name, summary), *changed))


def _ir_version_of_opsets(revision: Revision) -> int:
    imports = [helper.make_opsetid(domain, opset) for domain, opset in revision.opsets.items()]
    return helper.find_min_ir_version_for(imports, ignore_unknown=True)
