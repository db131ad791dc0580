"""Random graphs that compute their sizes as exporters do."""

import random

import numpy as np
from onnx import helper, numpy_helper

from oracle import run_op

END = 2**63 - 1


def feed_of(n, m, k):
    """Both inputs call their first size n, as a careless exporter would."""
    rng = np.random.default_rng([n, m, k])
    shapes = {"x": (n, m, 4), "z": (k, 1, 4)}
    return {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


class RandomGraph:
    """Grows by steps that work at one set of sizes. Most go on from the newest tensor."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opset = self.random.choice([13, 15, 18, 21])
        self.values, self.nodes, self.weights = feed_of(2, 3, 2), [], []
        self.tensors = ["z", "x"]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        favourites = self.random.sample(steps, 3)
        while len(self.tensors) < 12:
            step = self.random.choice(self.pick(steps, favourites))
            x = self.pick(self.tensors[-1], self.tensors[-1], self.pick(*self.tensors))
            try:
                y = step(x, self.values[x].shape)
            except Exception:  # The step does not fit this tensor.
                continue
            if 0 < self.values[y].size < 500 and self.values[y].ndim < 6:
                self.tensors.append(y)

    def model(self):
        inputs = [
            helper.make_tensor_value_info("x", 1, ["n", "m", 4]),
            helper.make_tensor_value_info("z", 1, ["n", 1, 4]),
        ]
        names = dict.fromkeys([*self.tensors[-2:], self.pick(*self.tensors[2:])])
        outputs = [helper.make_tensor_value_info(name, 1, None) for name in names]
        needed, nodes = set(names), []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.insert(0, node)
        graph = helper.make_graph(nodes, "g", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def pick(self, *options):
        return self.random.choice(options)

    def axis(self, rank):
        return self.random.randrange(-rank, rank)

    def op(self, op, *operands, **attributes):
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                array, operand = np.asarray(operand), f"c{len(self.values)}"
                self.values[operand] = array
                self.weights.append(numpy_helper.from_array(array, operand))
            inputs.append(operand)
        name = f"v{len(self.values)}"
        arrays = (self.values[given] for given in inputs)
        (self.values[name],) = run_op(op, *arrays, opset=self.opset, **attributes)
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def size(self, number):
        """A vector of one size: the number itself, or computed from an axis that has it now."""
        shapes = ((name, self.values[name].shape) for name in self.tensors)
        axes = [(name, i) for name, shape in shapes for i, n in enumerate(shape) if n == number]
        if not axes or number in (1, 4) or self.random.random() < 0.1:
            return self.op("Identity", [number])
        name, axis = self.pick(*axes)
        size = self.op("Gather", self.op("Shape", name), axis)
        if self.random.random() < 0.2:
            size = self.op("Div", self.op("Sub", self.op("Mul", size, 3), size), 2)
        return self.op("Unsqueeze", size, [0])

    def target(self, shape):
        return self.op("Concat", *map(self.size, shape), axis=0)

    def step_reshape(self, x, shape):
        alike = [t for t in self.tensors if self.values[t].size == self.values[x].size]
        new = list(self.values[self.pick(*alike)].shape)
        if self.pick(0, 1):
            self.random.shuffle(new)
        new[self.axis(len(new)) :] = self.pick(new[-1:], [-1], [-1, 2], new[-2:])
        new = [0 if (n,) == shape[i : i + 1] and self.pick(0, 1) else n for i, n in enumerate(new)]
        options = self.pick({}, {"allowzero": 1}) if self.opset > 13 else {}
        return self.op("Reshape", x, self.target(new), **options)

    def step_flatten(self, x, shape):
        return self.op("Flatten", x, axis=self.axis(len(shape)))

    def step_unsqueeze(self, x, shape):
        return self.op("Unsqueeze", x, [self.axis(len(shape) + 1)])

    def step_squeeze(self, x, shape):
        axis = self.pick(*(i for i, n in enumerate(shape) if n == 1))
        return self.op("Squeeze", x, [axis - self.pick(0, len(shape))])

    def step_transpose(self, x, shape):
        return self.op("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape)))

    def step_slice(self, x, shape):
        axis = self.axis(len(shape))
        start, step = self.pick(0, 0, 1, -1, -9), self.pick(1, 1, 1, 2, -1)
        end = self.pick([-END], [0]) if step < 0 else self.pick([END], [2], [-1], self.size(3))
        return self.op("Slice", x, [start], end, [axis], [step])

    def step_expand(self, x, shape):
        target = self.target([self.pick(1, 2, 3) if n == 1 else self.pick(n, -1) for n in shape])
        ones = np.ones(len(shape), np.int64)
        return self.op("Expand", x, self.op("Where", self.op("Equal", target, -1), ones, target))

    def step_pad(self, x, shape):
        return self.op("Pad", x, [self.pick(0, 0, 0, 0, 1) for _ in 2 * shape])

    def step_concat(self, x, shape):
        return self.op("Concat", x, self.pick(x, *self.tensors), axis=self.axis(len(shape)))

    def step_reduce(self, x, shape):
        return self.op("ReduceSum", x, [self.axis(len(shape))], keepdims=self.pick(0, 0, 1))

    def step_binary(self, x, shape):
        return self.op(self.pick("Add", "Mul", "Sub"), x, self.pick(*self.tensors))

    def step_constant_operand(self, x, shape):
        constant = np.full(self.pick((), (), (1,), (3, 1), (1, 1, 1)), self.pick(0, 1, 2), "f")
        return self.op(self.pick("Add", "Mul", "Sub"), *self.pick((x, constant), (constant, x)))

    def step_unary(self, x, shape):
        return self.op(self.pick("Relu", "Neg", "Abs", "Identity"), x)

    def step_cast(self, x, shape):
        return self.op("Cast", self.op("Cast", x, to=self.pick(1, 7, 11)), to=1)

    def step_measure(self, x, shape):
        sizes = self.op("Cast", self.op("Shape", x), to=self.pick(6, 7))
        return self.op("Cast", self.op("Gather", sizes, [self.axis(len(shape))]), to=1)

    def step_count(self, x, shape):
        limit = self.op("Gather", self.op("Shape", x), self.axis(len(shape)))
        return self.op("Cast", self.op("Range", self.pick(0, 1), limit, 1), to=1)
