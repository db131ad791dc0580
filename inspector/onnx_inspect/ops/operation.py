"""A node bound to its kernel: attributes parsed once, types checked on every call."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np
from onnx import AttributeProto

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.registry import Kernel
from onnx_inspect.ops.schema import Schema, TypeKey, type_key
from onnx_inspect.tensors.values import DType, Tensor, Value, describe, is_float
from onnx_inspect.text import listed


def check_form(node: Node, schema: Schema) -> None:
    """Check the node's arity and attributes against its schema."""
    schema.check_arity(len(node.inputs), len(node.outputs))
    given = {attribute.name: attribute.type for attribute in node.proto.attribute}
    for name, kind in given.items():
        wanted = schema.attribute_types.get(name)
        # Names that start with two underscores are notes of other tools, as onnx's checker has it.
        if wanted is None and not name.startswith("__"):
            raise InvalidNode(f"{node.op} has no attribute '{name}' in this opset")
        if wanted not in (None, kind):
            kinds = [AttributeProto.AttributeType.Name(k).lower() for k in (kind, wanted)]
            raise InvalidNode(f"the attribute '{name}' is of type {kinds[0]}, not {kinds[1]}")
    if missing := schema.required.difference(given):
        raise InvalidNode(f"{node.op} needs the attribute {listed(sorted(missing))}")


class Operation:
    """Raises KernelError, when bound and when called. NumPy's warnings are the caller's to mute."""

    __slots__ = ("_function", "_takes_call", "_types", "kernel", "schema")

    def __init__(self, node: Node, kernel: Kernel, schema: Schema | None) -> None:
        self.kernel, self.schema = kernel, schema
        attributes = {}
        if schema:
            check_form(node, schema)
            attributes.update(schema.defaults)
        for name, value in node.attributes.items():
            if not name.startswith("__"):
                attributes[name] = value.array if isinstance(value, Weight) else value
        if not kernel.takes_any_keyword and not kernel.keywords.issuperset(attributes):
            if unknown := attributes.keys() & node.attributes.keys() - kernel.keywords:
                raise Unsupported(f"the kernel does not take the attribute {listed(unknown)}")
            attributes = {k: v for k, v in attributes.items() if k in kernel.keywords}
        self._function = partial(kernel.function, **attributes)
        self._takes_call = "call" in kernel.keywords
        self._types: dict[tuple[TypeKey, ...], tuple[tuple[DType | None, ...], bool]] = {}

    def __call__(self, inputs: Sequence[Value], call: Call) -> list[Value]:
        """The node's outputs, one for each that it lists."""
        if not self.schema:
            return self.unchecked(inputs, call)
        keys = tuple([v.dtype if type(v) is np.ndarray else type_key(v) for v in inputs])
        if not (known := self._types.get(keys)):
            dtypes = self.schema.result_types(keys, len(call.outputs))
            known = self._types[keys] = dtypes, any(map(_is_narrow, inputs))
        dtypes, has_narrow = known
        outputs = self.unchecked(inputs, call, has_narrow)
        for position, dtype in enumerate(dtypes):
            output = outputs[position]
            if dtype is not None and isinstance(output, np.ndarray) and output.dtype != dtype:
                outputs[position] = output.astype(dtype)
        return outputs

    def unchecked(
        self, inputs: Sequence[Value], call: Call, has_narrow: bool = True
    ) -> list[Value]:
        """Without the schema's types, so that float64 can stand in for any float."""
        arguments = map(_widened, inputs) if has_narrow and not self.kernel.narrow else inputs
        try:
            if self._takes_call:
                result = self._function(*arguments, call=call)
            else:
                result = self._function(*arguments)
        except (KernelError, InspectError, MemoryError):
            raise
        except Exception as error:
            raise _unforeseen(error, inputs) from error
        count = len(call.outputs)
        if count == 1 and not isinstance(result, tuple):
            return [_as_value(result)]
        results = result if isinstance(result, tuple) else (result,)
        if len(results) < count:
            if any(call.outputs[len(results) :]):
                raise KernelError(f"the node lists {count} outputs, and gives {len(results)}")
            results += (None,) * (count - len(results))
        return [_as_value(result) for result in results[:count]]


def _is_narrow(value: Value) -> TypeGuard[Tensor]:
    return isinstance(value, np.ndarray) and value.itemsize < 4 and is_float(value.dtype)


def _widened(value: Value) -> Value:
    return value.astype(np.float32) if _is_narrow(value) else value


def _as_value(result: Any) -> Value:
    if result is None or isinstance(result, (list, dict)):
        return result
    tensor = np.asarray(result)
    return tensor.astype(object) if tensor.dtype.kind == "U" else tensor


def _unforeseen(error: Exception, inputs: Sequence[Value]) -> KernelError:
    """Put a failure that no check of the kernel caught in the model's terms."""
    given = [position for position, value in enumerate(inputs) if value is not None]
    operands = listed(f"{{{position}}} {describe(inputs[position])}" for position in given)
    return KernelError(
        f"cannot execute on {operands or 'its attributes'}: {type(error).__name__}: {error}",
        *map(Dim, given),
    )
