"""The elements of a result that its operator leaves open, such as those of padding."""

import numpy as np

from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.tensors.values import Tensor, Values


def undefined_elements(run: NodeRun, results: Values) -> dict[str, Tensor]:
    """A mask for each result that has any."""
    node = run.node
    definition = definition_of(node, run.frame.opsets.get(node.domain, 1))
    if not definition or not definition.undefined:
        return {}
    inputs = {slot: np.asarray(run.values[name]) for slot, name in enumerate(node.inputs) if name}
    outputs = {slot: np.asarray(results[name]) for slot, name in enumerate(node.outputs) if name}
    masks = definition.undefined(inputs, outputs)
    return {node.outputs[slot]: mask for slot, mask in masks.items() if mask.any()}


def filled_in(values: Values, masks: dict[str, Tensor], source: Values) -> Values:
    """The values that have a mask, with the source's elements under it."""
    pairs = {n: (values.get(n), source.get(n)) for n in masks}
    return {
        name: np.where(masks[name], other, own)
        for name, (own, other) in pairs.items()
        if isinstance(own, np.ndarray) and isinstance(other, np.ndarray)
        if (own.shape, own.dtype) == (other.shape, other.dtype)
    }
