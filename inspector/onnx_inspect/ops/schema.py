"""What an operator's schema says about a node: its attributes, arity and types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
from onnx import FunctionProto, NodeProto, TypeProto, defs, helper

from onnx_inspect.model.export import write_node
from onnx_inspect.model.graph import Node, attribute_value
from onnx_inspect.ops.call import Element, InvalidNode
from onnx_inspect.ops.checks import name_of
from onnx_inspect.tensors.values import ONNX_NAMES, TYPE_CODES, DType, Value, dtype_name
from onnx_inspect.text import counted, listed

# A tensor's dtype, the schema's text for another type, or None for a value that is not there.
# The text stops early where an empty container does not tell its type, as in "seq(".
TypeKey = DType | str | None
UNKNOWN: TypeKey = "("

TENSOR_TYPES = {f"tensor({name})": dtype for dtype, name in ONNX_NAMES.items()}
_Option = defs.OpSchema.FormalParameterOption


def type_key(value: Value) -> TypeKey:
    if isinstance(value, np.ndarray):
        return value.dtype
    if isinstance(value, list):
        return f"seq({_text(type_key(value[0]))})" if value else "seq("
    if isinstance(value, dict):
        return (
            f"map({'string' if isinstance(next(iter(value)), str) else 'int64'}"
            if value
            else "map("
        )
    return None


def type_proto(value: Value | TypeProto) -> TypeProto:
    if isinstance(value, TypeProto):
        return value
    if isinstance(value, np.ndarray):
        return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], value.shape)
    if isinstance(value, list) and value:
        return helper.make_sequence_type_proto(type_proto(value[0]))
    return TypeProto()


@cache
def find_schema(domain: str, op: str, opset: int) -> "Schema | None":
    try:
        return Schema(defs.get_schema(op, opset, domain))
    except (defs.SchemaError, TypeError):  # TypeError: an opset past the range of a C int.
        return None


def schema_of(node: Node, opsets: Mapping[str, int]) -> "Schema | None":
    return find_schema(node.domain, node.op, opsets.get(node.domain, 1))


def differs_between(node: Node, *opsets: int) -> bool:
    """Whether some opsets have different versions of a node's operator."""
    schemas = (find_schema(node.domain, node.op, opset) for opset in opsets)
    return len({schema and schema.onnx.since_version for schema in schemas}) > 1


@cache
def first_opset(domain: str, op: str) -> int | None:
    """The opset that brought an operator into the standard."""
    schemas = defs.get_all_schemas_with_history()
    return min(
        (s.since_version for s in schemas if (s.domain, s.name) == (domain, op)), default=None
    )


@dataclass(frozen=True, eq=False)
class Schema:
    onnx: defs.OpSchema

    @cached_property
    def attribute_types(self) -> dict[str, int]:
        return {name: int(cast(int, a.type)) for name, a in self.onnx.attributes.items()}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        defaults = {name: a.default_value for name, a in self.onnx.attributes.items()}
        return {name: attribute_value(d) for name, d in defaults.items() if d.type}

    @cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for name, a in self.onnx.attributes.items() if a.required)

    @property
    def has_body(self) -> bool:
        schema: Any = self.onnx  # The stubs lack these members.
        return bool(schema.has_function or schema.has_context_dependent_function)

    def function(
        self, node: Node, opset: int, inputs: Sequence[Value | TypeProto]
    ) -> FunctionProto | None:
        """The standard's definition of the operator in terms of others, where it has one."""
        schema: Any = self.onnx  # The stubs lack these members.
        if versions := [v for v in schema.context_dependent_function_opset_versions if v <= opset]:
            written = schema.get_context_dependent_function_with_opset_version(
                max(versions),
                write_node(node, NodeProto()).SerializeToString(),
                [type_proto(value).SerializeToString() for value in inputs],
            )
        elif versions := [v for v in schema.function_opset_versions if v <= opset]:
            written = schema.get_function_with_opset_version(max(versions))
        else:
            return None
        function = FunctionProto.FromString(written)
        defaults = (a.default_value for a in self.onnx.attributes.values())
        function.attribute_proto.extend(default for default in defaults if default.type)
        return function if function.node else None

    @cache  # noqa: B019  # Schemas live as long as the process.
    def check_arity(self, inputs: int, outputs: int) -> None:
        schema = self.onnx
        for noun, count, least, most in (
            ("input", inputs, schema.min_input, schema.max_input),
            ("output", outputs, schema.min_output, schema.max_output),
        ):
            if not least <= count <= most:
                bound = "" if least == most else "at least " if count < least else "at most "
                wanted = counted(least if count < least else most, noun)
                raise InvalidNode(f"{schema.name} has {bound}{wanted}, and this node has {count}")

    @cache  # noqa: B019
    def result_types(self, inputs: tuple[TypeKey, ...], outputs: int) -> tuple[DType | None, ...]:
        """Check the input types, and give each output's dtype where the schema settles it."""
        bound: dict[str, int] = {}
        for position, key in enumerate(inputs):
            formal = formal_at(self.onnx.inputs, position)
            self._check_allowed(formal, position, key)
            if key is None or not formal.is_homogeneous or str(key).endswith("("):
                continue
            first = bound.setdefault(formal.type_str, position)
            if _text(inputs[first]) != _text(key):
                raise InvalidNode(
                    f"{name_of(first)} is {_said(inputs[first])} and {name_of(position)} is "
                    f"{_said(key)}, but {self.onnx.name} needs one type for both",
                    Element(position),
                    Element(first),
                )
        formals = [formal_at(self.onnx.outputs, position) for position in range(outputs)]
        keys = [inputs[bound[f.type_str]] if f.type_str in bound else _only(f) for f in formals]
        return tuple(key if isinstance(key, np.dtype) else None for key in keys)

    def _check_allowed(
        self, formal: defs.OpSchema.FormalParameter, position: int, key: TypeKey
    ) -> None:
        if key is UNKNOWN:
            return
        allowed = {text.replace(" ", "") for text in formal.types}
        if key is None:
            if formal.option == _Option.Optional or any("optional" in text for text in allowed):
                return
            raise InvalidNode(f"input {position} ({formal.name}) of {self.onnx.name} is required")
        start = _text(key).rstrip(")") if isinstance(key, str) else _text(key)
        if not any(text.removeprefix("optional(").startswith(start) for text in allowed):
            names = sorted(_said(TENSOR_TYPES.get(text, text)) for text in allowed)
            raise InvalidNode(
                f"{name_of(position)} is {_said(key)}, but input {formal.name} of {self.onnx.name} "
                f"takes only {listed(names, 14)}",
                Element(position),
            )


def formal_at(
    formals: Sequence[defs.OpSchema.FormalParameter], position: int
) -> defs.OpSchema.FormalParameter:
    """The last formal parameter stands for all that follow it."""
    return formals[min(position, len(formals) - 1)]


def _only(formal: defs.OpSchema.FormalParameter) -> DType | None:
    return TENSOR_TYPES.get(next(iter(formal.types))) if len(formal.types) == 1 else None


def _text(key: TypeKey) -> str:
    return f"tensor({ONNX_NAMES.get(key, key)})" if isinstance(key, np.dtype) else str(key)


def _said(key: TypeKey) -> str:
    if isinstance(key, np.dtype):
        return dtype_name(key)
    text = str(key)
    return text + ")" * (text.count("(") - text.count(")"))
