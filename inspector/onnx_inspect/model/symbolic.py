"""onnx-shape-inference, with two of its rules amended. Slow to import."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import onnx_ir
from onnx import ModelProto
from onnx_shape_inference import infer_symbolic_shapes, registry

Inference = Callable[[Any, Any], None]
# A vector that is longer than this holds data, not a shape.
_LONGEST_SHAPE = 256

for _library in ("onnx_ir", "onnx_shape_inference"):  # Their warnings would land on the screen.
    logging.getLogger(_library).addHandler(logging.NullHandler())
registry.collect()


def with_symbolic_shapes(model: ModelProto) -> Any:
    """The model's graph in onnx-ir, with all the shapes that could be worked out."""
    converted = onnx_ir.from_proto(model)
    with suppress(Exception):  # It works in place, so the nodes before a broken one keep theirs.
        infer_symbolic_shapes(converted, warn_on_missing=False)
    return converted.graph


def _amends(op: str, since: int) -> Callable[[Callable[[Inference, Any, Any], None]], None]:
    def register(amended: Callable[[Inference, Any, Any], None]) -> None:
        theirs = registry.get("", op, since)
        registry.register("", op, since)(lambda context, node: amended(theirs, context, node))

    return register


@_amends("Slice", 10)
def _slice(theirs: Inference, context: Any, node: Any) -> None:
    """Theirs takes the bounds to be in range, so that x[:512] would always have 512 elements."""
    source, output = node.inputs[0].shape, node.outputs[0]
    declared, output.shape = output.shape, None
    theirs(context, node)
    sizes, output.shape = output.shape, declared
    if source is not None and sizes is not None:
        sure = (
            context.new_symbolic_dim()
            if isinstance(after, int) and after > 1 and not isinstance(before, int)
            else after
            for before, after in zip(source, sizes, strict=True)
        )
        context.set_shape(output, onnx_ir.Shape(sure))


@_amends("Concat", 4)
def _concat(theirs: Inference, context: Any, node: Any) -> None:
    """Theirs makes a symbol for each element of a vector, however long."""
    lengths = [part.shape[0] for part in node.inputs if part.shape and len(part.shape) == 1]
    if not any(isinstance(length, int) and length > _LONGEST_SHAPE for length in lengths):
        return theirs(context, node)
    total = sum(lengths) if len(lengths) == len(node.inputs) else context.new_symbolic_dim()
    context.set_shape_and_dtype(node.outputs[0], onnx_ir.Shape([total]), node.inputs[0].dtype)
    return None
