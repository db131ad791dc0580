"""Plant faults deep in real models, and count those whose node and cause `run` names first.

Each fault is tried with the model's own inputs and with generated ones. Where a baked size makes a
node fail, onnxruntime says which. A planted NaN is also reduced.
"""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
from harness import header, model_folders, row
from onnx import helper, numpy_helper

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose
from onnx_inspect.api.reducing import reduce

PER_KIND = 3
CAUSE = "planted"


@dataclass
class Plant:
    """Input `slot` of `reader` becomes `value` or, with `adds`, its sum with the value."""

    kind: str
    reader: str
    slot: int
    value: np.ndarray
    node: str | None = None
    adds: bool = False

    def into(self, original):
        """Branches of a merged decoder repeat their names, so each gets the fault."""
        model = onnx.ModelProto()
        model.CopyFrom(original)
        for graph in list(graphs(model.graph)):
            for position, node in enumerate(graph.node):
                if node.name == self.reader:
                    self._before(graph.node, position)
                    break
        return model

    def _before(self, nodes, position):
        old, nodes[position].input[self.slot] = nodes[position].input[self.slot], "planted_value"
        tensor = numpy_helper.from_array(self.value)
        made = "offset" if self.adds else "planted_value"
        if self.adds:
            nodes.insert(position, helper.make_node("Add", [old, made], ["planted_value"], "shift"))
        nodes.insert(position, helper.make_node("Constant", [], [made], CAUSE, value=tensor))


def graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def finished(model, **options):
    session = onnx_inspect.open(model, **options)
    session.resume()
    return session


def running_nodes(model):
    """Those in the branches that generated inputs take."""
    ran = {(step.node.name, step.node.inputs) for step in finished(model).debugger.tape}
    nodes = (node for graph in graphs(model.graph) for node in graph.node)
    return list({n.name: n for n in nodes if (n.name, tuple(n.input)) in ran}.values())


def stored_values(model):
    stored = {}
    for graph in graphs(model.graph):
        stored |= {tensor.name: tensor for tensor in graph.initializer}
        constants = (node for node in graph.node if node.op_type == "Constant")
        stored |= {n.output[0]: a.t for n in constants for a in n.attribute if a.name == "value"}
    return stored


def baked_sizes(model):
    """A computed size of a Reshape becomes the constant that it is at other sizes of the inputs."""
    here, nodes = finished(model), running_nodes(model)
    free = {name: size for name, size in here.feed.dims.items() if "+" not in name}
    there = finished(
        model, dims={name: size + 1 if size < 32 else 2 * size for name, size in free.items()}
    )
    targets = {node.input[1] for node in nodes if node.op_type == "Reshape"}
    for node in nodes:
        if node.op_type == "Concat" and node.output[0] in targets:
            for slot, name in enumerate(node.input):
                if not np.array_equal(here.value(name), baked := there.value(name)):
                    yield Plant("error", node.name, slot, baked)


def negative_epsilons(model):
    stored, nodes = stored_values(model), running_nodes(model)
    roots = {node.input[0]: node.name for node in nodes if node.op_type == "Sqrt"}
    for node in nodes:
        if node.op_type == "Add" and node.output[0] in roots and node.input[1] in stored:
            yield Plant("non-finite", node.name, 1, np.float32(-1e4), roots[node.output[0]])


def indices_past_tables(model):
    stored = stored_values(model)
    for node in running_nodes(model):
        table = stored.get(node.input[0]) if node.op_type == "Gather" else None
        if table and len(table.dims) == 2:
            yield Plant("error", node.name, 1, np.int64(table.dims[0]), node.name, adds=True)


def nan_weights(model):
    stored = stored_values(model)
    for node in running_nodes(model):
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in stored:
            weight = numpy_helper.to_array(stored[node.input[1]]).copy()
            weight.flat[weight.size // 2] = np.nan
            yield Plant("non-finite", node.name, 1, weight, node.name)


def spread(plants):
    """A few, from the middle of the model to its end."""
    plants = list(plants)
    places = np.linspace(len(plants) // 3, len(plants) - 1, PER_KIND).astype(int)
    return [plants[place] for place in sorted(set(places))] if plants else []


def failing_node(model, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED  # The file's order.
    options.log_severity_level = 4
    try:
        ort.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    except Exception as error:
        return next(reversed(re.findall(r"Name:'([^']*)'", str(error))), None)  # The innermost.
    return None


def outcome(plant, model, inputs):
    """Whether the fault was found, or None if the plant does not make the model fail."""
    session = onnx_inspect.open(model, inputs)
    if not (node := plant.node or failing_node(model, session.inputs)):
        return None
    faults = diagnose(session).faults
    # Where the model declares every shape, the wrong one shows before the node that fails on it.
    named = [fault for fault in faults if fault.kind != "shape"][:1]
    is_right = [(f.kind, f.node) for f in named] == [(plant.kind, node)]
    if not (is_found := is_right and {faults[0].causes[:1], named[0].causes[:1]} == {(CAUSE,)}):
        print(f"missed at {plant.reader}, wanted {node}:", *faults[:2], sep="\n  ")
    return is_found


def reduced_nodes(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        return reduce(onnx_inspect.open(model, inputs), Path(folder)).nodes


def main():
    folders = model_folders(__doc__)
    header("model", "fault", "own inputs", "generated inputs", "most nodes after reduce")
    for folder in folders:
        original, own = onnx.load(folder / "model.onnx"), folder / "inputs.npz"
        for kind in baked_sizes, negative_epsilons, indices_past_tables, nan_weights:
            results, nodes = ([], []), []
            for plant in spread(kind(original)):
                model = plant.into(original)
                for found, inputs in zip(results, (own, None), strict=True):
                    found += [r for r in [outcome(plant, model, inputs)] if r is not None]
                if plant.kind == "non-finite":
                    nodes.append(reduced_nodes(model, own))
            if any(results):
                counts = (f"{sum(found)} of {len(found)}" for found in results)
                row(folder.name, kind.__name__.replace("_", " "), *counts, max(nodes, default=""))


if __name__ == "__main__":
    main()
