"""Seeded choices for property tests."""

import numpy as np


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def ints(self, low, high, count):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def maybe(self, value):
        return self.pick(value, value, None)

    def window(self, rank, dilated=True):
        """The attributes of a sliding window, and an image that it fits in."""
        kernel, strides = self.ints(1, 4, rank), self.ints(1, self.pick(1, 3), rank)
        window = {"kernel_shape": kernel, "strides": strides}
        if auto_pad := self.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"):
            # With automatic padding, onnxruntime mishandles dilations and strides past the kernel.
            window |= {"auto_pad": auto_pad, "strides": np.minimum(strides, kernel).tolist()}
        else:
            window["pads"] = self.ints(0, np.tile(kernel, 2) - 1, 2 * rank)
            if dilated:
                window["dilations"] = self.ints(1, 3, rank)
        spans = (np.array(kernel) - 1) * window.get("dilations", 1) + 1
        return window, (spans + self.ints(0, self.pick(0, 9, 9), rank)).tolist()
