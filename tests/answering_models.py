"""Small classifiers and detectors whose answers are known."""

import numpy as np
from onnx import numpy_helper

from oracle import parse

NAMES = ["cat", "dog", "crème, brûlée"]
LOGITS = np.float32([[1, -2, 3]])
PICTURE = np.linspace(0, 1, 3 * 32 * 32, dtype=np.float32).reshape(1, 3, 32, 32)
# Centre, size, and the scores of two classes.
BOXES = [[10, 10, 12, 12, 0, 0.9], [11, 10, 12, 12, 0, 0.8], [25, 25, 8, 8, 0.6, 0]]
HALVED = "h = Cast<to = 10>({0})  {1} = Cast<to = 1>(h)"


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()
    )
    return model


def passing(name, op="Identity"):
    return parse(f"g (float[n,3] x) => (float[n,3] {name}) {{ {name} = {op}(x) }}")


def halved(name="logits"):
    return parse(f"g (float[n,3] x) => (float[n,3] {name}) {{ {HALVED.format('x', name)} }}")


def yolo(boxes=BOXES, is_half=False):
    body = HALVED.format("table", "y") if is_half else "y = Identity(table)"
    text = f"g (float[1,3,32,32] image) => (float[1,6,3] y) {{ {body} }}"
    return with_weights(text, table=np.transpose(boxes)[None])
