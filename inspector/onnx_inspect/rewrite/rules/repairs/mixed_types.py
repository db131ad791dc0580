"""Operands of mixed types, stale Casts, and declarations that are not true."""

from dataclasses import replace

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import INITIALIZER, Rule, rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import cast
from onnx_inspect.rewrite.rules.repairs.type_choice import need_convertible
from onnx_inspect.rewrite.rules.repairs.type_plan import Mend, plan_types
from onnx_inspect.tensors.values import DTYPES, TYPE_CODES, DType, is_float


@rule(
    "repair-types",
    summary="Mend mixed float or integer types, stale Casts and wrong declared types.",
    effect="repairs",
)
def repair_types(node: Node, at: Context) -> Patch | None:
    """Add(a: float16, b: float32)  ->  Add(a, Cast<to=float16>(b))"""
    mend = plan_types(at.revision).get(node.id, Mend())
    if mend.refusal:
        raise Declined(mend.refusal)
    if mend == Mend():
        return None
    for name, dtype in mend.declarations.items():
        at.declare(name, replace(at.declared(name), dtype=dtype))
    if node.op == "Cast" and mend.outputs and _is_float_cast(node, mend.outputs[0]):
        return at.replace(node, *at.copy(node, *node.inputs, to=TYPE_CODES[mend.outputs[0]]))
    operands: list[Operand] = list(node.inputs)
    for position, dtype in mend.inputs.items():
        operands[position] = _converted(at, node.inputs[position], dtype)
    results: list[Operand] = list(at.copy(node, *operands) if mend.inputs else node.outputs)
    for position, dtype in mend.outputs.items():
        results[position] = cast(at, results[position], dtype)
    return at.replace(node, *results)


def _convert_stored_output(weight: Weight, at: Context) -> Patch | None:
    declared = at.declared(weight.name).dtype
    if at.readers(weight.name) or declared is None or declared == weight.dtype:
        return None
    if not at.is_output(weight.name):
        return None
    need_convertible(weight.name, weight.dtype, declared)
    return at.replace(weight, weight.array.astype(declared))


convert_stored_output = Rule("repair-types", _convert_stored_output, (INITIALIZER,), "", "repairs")


def _converted(at: Context, name: str, dtype: DType) -> Operand:
    """A value in another type, for one reader. The others keep theirs."""
    if (values := at.constant(name)) is not None:
        return values.astype(dtype)
    if (stale := at.producer(name, "Cast")) and _is_float_cast(stale, dtype):
        return at.copy(stale, *stale.inputs, to=TYPE_CODES[dtype])[0]
    return cast(at, name, dtype)


def _is_float_cast(node: Node, dtype: DType) -> bool:
    """Only then can a Cast go straight to another type: one to an integer truncates or wraps."""
    return is_float(dtype) and is_float(DTYPES[node.attributes["to"]])
