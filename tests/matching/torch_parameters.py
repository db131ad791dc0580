"""Export a network with tensors that are no parameters, and write PyTorch's count beside it."""

import sys
from pathlib import Path

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, is_dynamo):
        super().__init__()
        self.words, self.head = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.groups, self.statistics = nn.GroupNorm(2, 6), nn.BatchNorm1d(6)
        self.score = nn.Linear(60, 1)
        self.table = torch.randn(6, 4)
        for tensor in (*self.parameters(), *self.statistics.buffers()):
            tensor.data = (torch.rand(tensor.shape) + 1).to(tensor.dtype)  # Or equal ones merge.
        if is_dynamo:  # TorchScript's file does not tell these from other weights.
            self.head.weight = self.words.weight
            self.register_buffer("table", self.__dict__.pop("table"))

    def forward(self, ids):
        x = self.statistics(self.groups(self.words(ids) + self.table))
        return self.score(self.head(x).flatten(1))


is_dynamo, folder = sys.argv[1] == "dynamo", Path(sys.argv[2])
net = Net(is_dynamo).eval()
ids = torch.zeros(2, 6, dtype=torch.int64)
torch.onnx.export(net, (ids,), folder / "model.onnx", dynamo=is_dynamo, verbose=False)
(folder / "count").write_text(str(sum(tensor.numel() for tensor in net.parameters())))
