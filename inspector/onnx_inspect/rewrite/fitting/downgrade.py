"""Going down to an older opset: lower what it cannot say, and spell the rest its way."""

from dataclasses import replace

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.applier import apply_all, find_matches
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import Rule
from onnx_inspect.rewrite.fitting.limits import Limits
from onnx_inspect.rewrite.fitting.search import lowered, refusal
from onnx_inspect.rewrite.fitting.spelling import respelled
from onnx_inspect.rewrite.rules.builders import rank_of

_PASS = "convert-opset"


def downgrade(revision: Revision, limits: Limits, goal: str) -> Revision:
    """For a model without functions. Raises InspectError with every node that is in the way."""
    assert limits.opset
    revision, stuck = lowered(revision, limits, _PASS)
    if stuck:
        raise refusal(goal, stuck)
    opset, spellings = limits.opset, {}

    def plan(node: Node, at: Context) -> None:
        if spelling := respelled(node, at, opset):
            spellings[node.id] = spelling

    def respell(node: Node, at: Context) -> Patch | None:
        if node.id not in spellings:
            return None
        inputs, attributes = spellings.pop(node.id)
        return at.replace(node, *at.copy(node, *inputs, **attributes))

    # All is planned first, since nothing can be proved of a graph that mixes two opsets.
    if declined := find_matches(revision, [Rule(_PASS, plan, (), "")]):
        raise refusal(goal, declined)
    done = apply_all(revision, [Rule(_PASS, respell, (), "", "lowers")])
    if done.declined:
        raise refusal(goal, done.declined)
    return replace(done.revision, opsets={**revision.opsets, "": opset})


def with_axes_from_front(revision: Revision, goal: str) -> Revision:
    """Negative axes came in opset 11, which onnx's converter overlooks on its way down."""
    done = apply_all(revision, [Rule(_PASS, _axes_from_front, (), "", "lowers")])
    if done.declined:
        raise refusal(goal, done.declined)
    return done.revision


def _axes_from_front(node: Node, at: Context) -> Patch | None:
    name = "axes" if "axes" in node.attributes else "axis"
    axes = np.array(node.attributes.get(name, 0))
    if node.domain or not (axes < 0).any():
        return None
    # These two count the axes of their result.
    added = axes.size if node.op in ("OneHot", "Unsqueeze") else 0
    axes = np.where(axes < 0, axes + rank_of(at, node.inputs[0]) + added, axes)
    return at.replace(node, *at.copy(node, *node.inputs, **{name: axes.tolist()}))
