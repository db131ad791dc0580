"""Run as a script under an interpreter that has torch: exports a model. The hook is on stdin."""

import copy
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.relu, self.mix = nn.ReLU(inplace=True), nn.Conv2d(4, 4, 1)
        self.norm.running_mean.normal_(0, 0.1)
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        return self.relu(x + self.mix(self.relu(self.norm(self.conv(x)))))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.ModuleList([nn.Linear(4, 4), nn.GELU(), nn.Dropout()])
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        x = self.blocks(x).flatten(2).transpose(1, 2)
        for layer in self.head:
            x = layer(x)
        return self.linear(x)


def main(folder):
    exec(sys.stdin.read(), hook := {})
    torch.manual_seed(0)
    model, inputs = Net().eval(), {"pixels": torch.randn(2, 4, 6, 5)}
    np.savez(folder / "inputs.npz", pixels=inputs["pixels"].numpy())
    hook["save_expected"](model, inputs, folder / "healthy.npz")
    planted = copy.deepcopy(model)
    planted.blocks[1].mix.weight.data *= 1.01
    hook["save_expected"](planted, inputs, folder / "planted.npz")
    for exporter in ("torchscript", "dynamo"):
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            folder / f"{exporter}.onnx",
            input_names=list(inputs),
            dynamo=exporter == "dynamo",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
