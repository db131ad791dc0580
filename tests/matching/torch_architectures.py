"""Run as a script under an interpreter that has torch: exports one small, healthy architecture.

The arguments are the architecture, the exporter and a folder. The hook is on stdin.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.BatchNorm2d(8)
        self.pool, self.depthwise = nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.head = nn.Linear(8, 5)
        self.norm.running_mean.normal_(0, 0.1)
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.pool(self.norm(self.stem(x)).relu())
        x = x + nn.functional.silu(self.depthwise(x))
        return self.head(x.mean((2, 3)))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50, 16), nn.Embedding(64, 16)
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        self.first_norm, self.second_norm = nn.LayerNorm(16), nn.LayerNorm(16)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, ids):
        batch, length = ids.shape
        x = self.tokens(ids) + self.positions(torch.arange(length))
        heads = self.qkv(self.first_norm(x)).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, 16))
        return x + self.mlp(self.second_norm(x))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 8, batch_first=True, bidirectional=True)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


# For each: the module, what makes an input, and the free axes of that input.
ARCHITECTURES = {
    "conv": (ConvNet, lambda: torch.randn(2, 3, 16, 20), {2: "height", 3: "width"}),
    "transformer": (Transformer, lambda: torch.randint(50, (3, 9)), {0: "batch", 1: "length"}),
    # With a free length, dynamo still declares the traced one, which is a real fault.
    "lstm": (Recurrent, lambda: torch.randn(3, 5, 6), {0: "batch"}),
}


def main(architecture, exporter, folder):
    exec(sys.stdin.read(), hook := {})
    torch.manual_seed(0)
    module, make_input, free = ARCHITECTURES[architecture]
    model, x = module().eval(), make_input()
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (free,)}
    else:
        options = {"dynamo": False, "dynamic_axes": {"x": free}}
    torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["x"], **options)

    # The values are saved at other sizes than those that were traced.
    for axis in free:
        x = torch.cat([x, x.flip(axis)], axis)
    np.savez(folder / "inputs.npz", x=x.numpy())
    hook["save_expected"](model, {"x": x}, folder / "expected.npz")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
