"""Holding a fused operator's definition to onnxruntime, in all the ways that it is used."""

import numpy as np
import onnx
from onnx import helper

import onnx_inspect as oi
from onnx_inspect.model.load import load
from onnx_inspect.shapes.likely import likely_types
from oracle import assert_same, run_onnxruntime, single_node
from rewriting import rewritten


def fused_model(
    op, inputs, *, stored=(), outputs=1, domain="com.microsoft", opset=17, attributes=None, **more
):
    """One node. Inputs in the slots `stored` are weights, and the sizes of the others are free.

    `outputs` is a count, or says of each whether it is wanted. `attributes` is for those that are
    called like one of these parameters.
    """
    wanted = [True] * outputs if isinstance(outputs, int) else outputs
    model, feed = single_node(op, inputs, opset=1, outputs=len(wanted), domain=domain, **more)
    graph = model.graph
    graph.node[0].attribute.extend(helper.make_attribute(*a) for a in (attributes or {}).items())
    model.opset_import[0].version = opset
    graph.node[0].output[:] = [f"y{i}" if want else "" for i, want in enumerate(wanted)]
    del graph.input[:], graph.output[:]
    graph.output.extend(helper.make_empty_tensor_value_info(n) for n in graph.node[0].output if n)
    for name, value in list(feed.items()):
        if int(name[1:]) in stored:
            graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))
        else:
            code = helper.np_dtype_to_tensor_dtype(value.dtype)
            sizes = [f"{name}_{axis}" for axis in range(value.ndim)]
            graph.input.append(helper.make_tensor_value_info(name, code, sizes))
    return model, feed


def assert_defined(op, *inputs, tolerance=1e-5, opsets=(11, 16, 21), **options):
    """It runs on our kernels, has the right shapes, and lowers at each opset, as in onnxruntime."""
    model, feed = fused_model(op, inputs, **{"opset": opsets[-1], **options})
    theirs = run_onnxruntime(model, feed)
    session = oi.open(model, feed)
    assert_same(list(session.outputs().values()), theirs, tolerance)
    found = oi.diagnose(session).findings
    assert not [f for f in found if f.is_fault or "in onnxruntime" in f.message], found
    _assert_shapes(model, feed, theirs)
    for opset in opsets:
        model.opset_import[0].version = opset
        for info, value in zip(model.graph.output, theirs, strict=True):
            code = helper.np_dtype_to_tensor_dtype(value.dtype)
            info.type.CopyFrom(helper.make_tensor_type_proto(code, [None] * value.ndim))
        lowered = rewritten("lower-fused", model)
        left = [(node.domain, node.op_type) for node in lowered.graph.node]
        assert (model.graph.node[0].domain, op) not in left
        assert [entry.domain for entry in lowered.opset_import] == [""]
        assert_same(run_onnxruntime(lowered, feed), theirs, tolerance)


def _assert_shapes(model, feed, results):
    fixed = onnx.ModelProto.FromString(model.SerializeToString())
    for info in fixed.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, feed[info.name].shape, strict=True):
            dim.dim_value = size
    revision = load(fixed)
    types = likely_types(revision)[revision.graph]
    for info, value in zip(fixed.graph.output, results, strict=True):
        kind = types[info.name]
        assert (kind.dtype, len(kind.shape)) == (value.dtype, value.ndim)
        assert all(s in (None, t) for s, t in zip(kind.shape, np.shape(value), strict=True))
