"""Small faults to plant in an export.

A kind is a generator of edits that suit a node. An edit takes a copy of the model, its node and an
amount, and gives the names to blame: the node that is now wrong, and the weight if there is one.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

from zoo import oracle

LEAST_EFFECT = 1e-3
SITES, RAISES = 4, 6  # How many edits of a kind are tried, and how many amounts of each.
ADDED = "planted"
ACTIVATIONS = {"Relu": "Elu", "LeakyRelu": "Relu", "Sigmoid": "HardSigmoid", "Erf": "Tanh"}
ACTIVATIONS |= {"Tanh": "Softsign", "Gelu": "HardSwish", "Softmax": "Sigmoid", "Sin": "Tanh"}
# Where scikit-learn's models keep their weights.
TABLES = {"scale", "offset", "coefficients", "intercepts", "target_weights", "class_weights"}
TABLES |= {"nodes_values", "imputed_value_floats"}


@dataclass
class Fault:
    model: onnx.ModelProto
    blamed: list[str]
    effect: float


class Site:
    """A node, with what the healthy model says about it."""

    def __init__(self, node, model, values):
        self.node, self.op = node, node.op_type
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        self.result = values.get(node.output[0])
        self.is_float = self.result is not None and self.result.dtype == np.float32
        self.is_output = any(output.name == node.output[0] for output in model.graph.output)
        self._graph = model.graph

    def weights(self):
        """The float initializers that this node alone reads."""
        read = [name for node in self._graph.node for name in node.input]
        for tensor in self._graph.initializer:
            is_own = tensor.name in self.node.input and read.count(tensor.name) == 1
            if is_own and tensor.data_type == onnx.TensorProto.FLOAT:
                yield tensor


def scaled_weight(site):
    for weight in site.weights():
        if len(weight.dims) > 1:
            yield partial(change_weight, weight.name, scaled)
    for name in sorted(TABLES & site.attributes.keys()):
        yield partial(change_attribute, name, scaled)


def wrong_channel(site):
    for weight in site.weights():
        if len(weight.dims) > 1:
            yield partial(change_weight, weight.name, one_row_scaled)


def wrong_bias(site):
    for weight in site.weights():
        if len(weight.dims) == 1:
            yield partial(change_weight, weight.name, one_element_shifted)
    for name in sorted({"offset", "intercepts", "rho", "base_values"} & site.attributes.keys()):
        yield partial(change_attribute, name, one_element_shifted)


def wrong_epsilon(site):
    if "epsilon" in site.attributes:
        yield partial(change_attribute, "epsilon", np.add)


def wrong_axis(site):
    if site.op in ("Softmax", "LogSoftmax", "CumSum") and "axis" in site.attributes:
        yield partial(change_attribute, "axis", lambda axis, _: axis - 1)


def wrong_pads(site):
    if any(pads := site.attributes.get("pads", ())):
        half = len(pads) // 2
        at_the_end = [0] * half + [pads[i] + pads[half + i] for i in range(half)]
        yield partial(change_attribute, "pads", lambda *_: np.array(at_the_end))


def swapped_activation(site):
    if site.op in ACTIVATIONS:
        yield swap_activation


def swapped_operands(site):
    if site.is_float and site.op in ("Sub", "Div", "Concat", "Where") and len(site.node.input) > 1:
        yield swap_operands


def extra_operator(site):
    if site.is_float and not site.is_output and site.op != "Constant":
        yield add_product


def extra_last_operator(site):
    if site.is_float and site.is_output:
        yield add_product
        yield partial(add_operator, "Tanh")


KINDS = [
    scaled_weight,
    extra_operator,
    wrong_bias,
    swapped_activation,
    wrong_epsilon,
    extra_last_operator,
    wrong_channel,
    swapped_operands,
    wrong_axis,
    wrong_pads,
]


def scaled(array, amount):
    return array * (1 + amount)


def one_row_scaled(array, amount):
    array[len(array) // 2] *= 1 + amount
    return array


def one_element_shifted(array, amount):
    array[len(array) // 2] += amount
    return array


def change_weight(name, change, model, node, amount):
    [tensor] = [tensor for tensor in model.graph.initializer if tensor.name == name]
    array = change(numpy_helper.to_array(tensor).copy(), amount)
    tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float32), name))
    return [node.name, name]


def change_attribute(name, change, model, node, amount):
    [attribute] = [attribute for attribute in node.attribute if attribute.name == name]
    value = change(np.array(helper.get_attribute_value(attribute)), amount)
    attribute.CopyFrom(helper.make_attribute(name, value.tolist()))
    return [node.name]


def swap_activation(model, node, amount):
    node.op_type = ACTIVATIONS[node.op_type]
    del node.attribute[:]
    return [node.name]


def swap_operands(model, node, amount):
    node.input[-2], node.input[-1] = node.input[-1], node.input[-2]
    return [node.name]


def add_product(model, node, amount):
    factor = numpy_helper.from_array(np.array(1 + amount, np.float32), "planted_factor")
    model.graph.initializer.append(factor)
    return [*add_operator("Mul", model, node, amount, factor.name), factor.name]


def add_operator(op, model, node, amount, *operands):
    """An output keeps its name. Elsewhere the right value does, as in a real export."""
    before, after = node.output[0], "planted_value"
    is_output = any(output.name == before for output in model.graph.output)
    if is_output:
        before, after = after, before
        node.output[0] = before
    else:
        for reader in model.graph.node:
            reader.input[:] = [after if name == before else name for name in reader.input]
    place = [other.name for other in model.graph.node].index(node.name) + 1
    model.graph.node.insert(place, helper.make_node(op, [before, *operands], [after], ADDED))
    return [ADDED]


def weakest(edit, place, healthy, inputs, answers):
    """Raise the amount until an output moves enough. None if it never does, or the model breaks."""
    amount, last_effect = LEAST_EFFECT, None
    for _ in range(RAISES):
        model = onnx.ModelProto()
        model.CopyFrom(healthy)
        blamed = edit(model, model.graph.node[place], amount)
        try:
            effect = oracle.worst_error(oracle.outputs(model, inputs), answers)
        except Exception:
            return None
        # An edit that takes no amount has the same effect every time.
        if effect in (np.inf, last_effect):
            return None
        if effect >= LEAST_EFFECT:
            return Fault(model, blamed, effect)
        amount *= min(30, 1.3 * LEAST_EFFECT / max(effect, 1e-9))
        last_effect = effect
    return None


def plant(kind, sites, healthy, inputs, random):
    """The subtlest fault of a few that are drawn, or None if the kind does not suit the model."""
    edits = [(edit, place) for place, site in enumerate(sites) for edit in kind(site)]
    answers = edits and oracle.outputs(healthy, inputs)
    planted = []
    for edit, place in random.sample(edits, min(SITES, len(edits))):
        if fault := weakest(edit, place, healthy, inputs, answers):
            planted.append(fault)
            if fault.effect < 3 * LEAST_EFFECT:
                break
    return min(planted, key=lambda fault: fault.effect, default=None)
