"""Applying a pass to a model given as text, and judging the graph that comes out."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.rewrite.engine.applier import apply_all, find_matches
from onnx_inspect.rewrite.rules import built_in_rules
from oracle import assert_same, parse, run_onnxruntime


def as_model(model, opset=18):
    return parse(model, opset) if isinstance(model, str) else model


def rules_of(name):
    rules = [r for r in built_in_rules() if r.name == name or (name == "simplify" and r.simplify)]
    assert rules, f"there is no pass {name}"
    return sorted(rules, key=lambda rule: -rule.priority)


def rewritten(passes, model, opset=18):
    """The ModelProto after some passes, as "a,b", once onnx's full check has accepted it."""
    revision = load(as_model(model, opset))
    for name in passes.split(","):
        revision = apply_all(revision, rules_of(name)).revision
    proto = to_proto(revision)
    onnx.checker.check_model(proto, full_check=True)
    return proto


def assert_rewrites(passes, before, after, *, opset=18, feed=None, same_results=True):
    """The passes turn one graph into the other, and onnxruntime gives the same for both.

    Inner names, the order of independent nodes and the way that constants are stored are free.
    """
    before = as_model(before, opset)
    result = rewritten(passes, before)
    assert outline(result.graph) == outline(as_model(after, opset).graph)
    if same_results:
        assert_same_results(before, result, feed)
    return result


def assert_declines(name, model, reason, *, opset=18):
    """The pass matches nowhere, and a near miss has these words in its reason."""
    matches = find_matches(load(as_model(model, opset)), rules_of(name))
    assert [match.label for match in matches if match.patch] == []
    reasons = [match.reason for match in matches]
    assert any(reason in given for given in reasons), reasons


def assert_untouched(name, model, *, opset=18):
    revision = load(as_model(model, opset))
    assert apply_all(revision, rules_of(name)).revision is revision


def assert_same_results(before, after, feed=None, tolerance=1e-5):
    feed = random_feed(before) | (feed or {})
    assert_same(run_onnxruntime(after, feed), run_onnxruntime(before, feed), tolerance)


def random_feed(model, seed=0, **dims):
    """Normal floats, and zeros and ones of other types. A symbolic size is 3 unless it is given."""
    rng, feed = np.random.default_rng(seed), {}
    stored = {tensor.name for tensor in model.graph.initializer}
    for info in model.graph.input:
        if info.name not in stored:
            tensor = info.type.tensor_type
            sizes = tensor.shape.dim
            shape = [
                d.dim_value if d.HasField("dim_value") else dims.get(d.dim_param, 3) for d in sizes
            ]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
            feed[info.name] = np.asarray(values).astype(dtype)
    return feed


def outline(graph, outer=None, depth=0):
    """A graph as lines of text, from its outputs backwards, with inner values numbered."""
    lines, producers = [], {name: node for node in graph.node for name in node.output}
    inputs = [info.name for info in graph.input]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    known = {"": "_"} | {n: f"in{depth}.{i}" if depth else n for i, n in enumerate(inputs)}

    def show(name):
        if name in known:
            return known[name]
        if name in stored:
            return _tensor_text(numpy_helper.to_array(stored[name]))
        if name not in producers:
            return outer(name) if outer else f"undefined {name}"
        node = producers[name]
        if node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            if isinstance(value, onnx.TensorProto):
                return _tensor_text(numpy_helper.to_array(value))
            is_float = "float" in node.attribute[0].name
            return _tensor_text(np.array(value, np.float32 if is_float else None))
        operands = ", ".join(map(show, node.input))
        ordered = sorted(node.attribute, key=lambda attribute: attribute.name)
        attributes = ", ".join(f"{a.name}={attribute_text(a)}" for a in ordered)
        known.update({n: f"%{depth}.{len(lines)}.{i}" for i, n in enumerate(node.output) if n})
        lines.append(f"%{depth}.{len(lines)} = {node.op_type}<{attributes}>({operands})")
        return known[name]

    def attribute_text(attribute):
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return outline(value, show, depth + 1)
        is_tensor = isinstance(value, onnx.TensorProto)
        return _tensor_text(numpy_helper.to_array(value)) if is_tensor else value

    results = [f"{'out' if depth else info.name} is {show(info.name)}" for info in graph.output]
    unused = [
        f"unused {node.op_type}"
        for node in graph.node
        if node.op_type != "Constant" and not any(n in known for n in node.output if n)
    ]
    return [*lines, *results, *sorted(unused)]


def _tensor_text(array):
    values = [f"{v:.5g}" if isinstance(v, float) else str(v) for v in array.ravel().tolist()]
    return f"{array.dtype}{list(array.shape)}{{{' '.join(values)}}}"
