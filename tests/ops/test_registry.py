"""The kernels against the list of the standard's operators."""

import inspect

import pytest
from onnx import defs

from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.run.control import find_control
from samples import ROOT

# Gradient differentiates a graph, and has no node test. FlexAttention runs through its body.
WITHOUT_KERNEL = {"Gradient", "FlexAttention"}


def current_schemas():
    """Each schema that is in force in some opset from 7 on."""
    for schema in defs.get_all_schemas_with_history():
        opset = schema.since_version if schema.domain else max(schema.since_version, 7)
        if defs.get_schema(schema.name, opset, schema.domain).since_version == schema.since_version:
            yield pytest.param(schema, opset, id=f"{schema.name}-{schema.since_version}")


@pytest.mark.parametrize(("schema", "opset"), list(current_schemas()))
def test_every_version_has_a_kernel_that_takes_every_attribute(schema, opset):
    kernel = built_in_kernel(schema.domain, schema.name, opset)
    if kernel is None:
        assert schema.name in WITHOUT_KERNEL or find_control(schema.name, opset)
        return
    call = {"call": None} if "call" in kernel.keywords else {}
    given = [name for name, a in schema.attributes.items() if a.required or a.default_value.type]
    signature = inspect.signature(kernel.function)
    signature.bind(*range(schema.min_input), **dict.fromkeys(given), **call)
    signature.bind(*range(min(schema.max_input, 20)), **dict.fromkeys(schema.attributes), **call)


def test_the_product_never_uses_the_reference_implementation():
    sources = [*(ROOT / "inspector").rglob("*.py"), *(ROOT / "widgets").rglob("*.py")]
    assert sources
    assert not [file for file in sources if "onnx.reference" in file.read_text()]
