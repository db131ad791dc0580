"""Small networks in plain torch.nn."""

import torch
from torch import nn
from torch.nn import functional


class Recurrent(nn.Module):
    def __init__(self, cell, **options):
        super().__init__()
        self.cell = cell(6, 12, **options)
        self.head = nn.Linear(24 if options.get("bidirectional") else 12, 5)

    def forward(self, x):
        return self.head(self.cell(x)[0])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.merge = block(3, 4), block(4, 8), block(8, 4)
        self.pool, self.up = nn.MaxPool2d(2), nn.ConvTranspose2d(8, 4, 2, stride=2)
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        skip = self.down(x)
        deep = self.up(self.middle(self.pool(skip)))
        return self.head(self.merge(torch.cat([skip, deep], 1)))


class Detector(nn.Module):
    """One output holds boxes in pixels beside scores under 1."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.SiLU(), block(8, 8))
        self.boxes, self.scores = nn.Conv2d(8, 4, 1), nn.Conv2d(8, 3, 1)

    def forward(self, x):
        features = self.stem(x)
        boxes, scores = self.boxes(features).sigmoid() * 640, self.scores(features).sigmoid()
        return torch.cat([boxes, scores], 1).flatten(2)


class Recogniser(nn.Module):
    """A line of text, whose height the LSTM's weights fix at 48."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(block(1, 4), nn.MaxPool2d((8, 2)))
        self.reader = nn.LSTM(24, 12, batch_first=True)
        self.head = nn.Linear(12, 10)

    def forward(self, x):
        columns = self.stem(x).flatten(1, 2).transpose(1, 2)
        return self.head(self.reader(columns)[0]).log_softmax(-1)


class Polar(nn.Module):
    """Computes NaNs and throws them away."""

    def __init__(self):
        super().__init__()
        self.real, self.imaginary, self.head = nn.Linear(6, 8), nn.Linear(6, 8), nn.Linear(16, 4)

    def forward(self, x):
        real, imaginary = self.real(x), self.imaginary(x)
        level = torch.where(real > 0, real.log(), 0.0)
        return self.head(torch.cat([level, torch.atan2(imaginary, real)], -1))


class MaskedPolicy(nn.Module):
    """Logits beside a mask of -1e6."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 8))
        self.value = nn.Linear(8, 1)
        self.register_buffer("forbidden", torch.arange(8) % 3 == 0)

    def forward(self, x):
        logits = self.body(x)
        return logits.masked_fill(self.forbidden, -1e6), self.value(logits)


class Upscaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(8, affine=True),
            nn.LeakyReLU(0.2),
            nn.Conv2d(8, 12, 3, padding=1),
            nn.GroupNorm(2, 12),
            nn.PixelShuffle(2),
        )

    def forward(self, x):
        return self.body(x) + functional.interpolate(x, scale_factor=2.0, mode="bilinear")


def block(before, after):
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU())
