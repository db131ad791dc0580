"""Small PyTorch modules, each with another everyday way to freeze a size when it is traced."""

import math

import torch
from torch import nn
from torch.nn import functional as F

# The free axes of each kind of input, its traced shape, the shape at which the framework's results
# are saved, and those at which a repair is checked.
SEQUENCE = ({0: "batch", 1: "seq"}, (2, 12, 8), (3, 17, 8), [(1, 5, 8), (4, 23, 8), (2, 9, 8)])
IMAGE = (
    {0: "batch", 2: "h", 3: "w"},
    (1, 4, 10, 6),
    (2, 4, 14, 12),
    [(3, 4, 8, 16), (1, 4, 20, 10), (1, 4, 6, 4)],
)
FROZEN = {}


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.linear, self.table = nn.Linear(8, 8), nn.Embedding(64, 8)
        self.conv, self.lstm = nn.Conv2d(4, 4, 3, padding=1), nn.LSTM(8, 8, batch_first=True)

    def forward(self, x):
        return self.function(self, x)


def frozen(kind):
    return lambda function: FROZEN.setdefault(function.__name__, (function, *kind))


def sizes(x):
    return [int(size) for size in x.shape]


def heads(net, x):
    b, t, _ = sizes(x)
    return net.linear(x).view(b, t, 2, 4).softmax(-1).view(b, t, 8)


@frozen(SEQUENCE)
def view_with_int(net, x):
    return heads(net, x)


@frozen(SEQUENCE)
def view_with_len(net, x):
    return net.linear(x).view(len(x), -1).softmax(-1)


@frozen(SEQUENCE)
def rows_by_a_product(net, x):
    b, t, _ = sizes(x)
    return net.linear(x.reshape(b * t, 8)).reshape(b, t, 8)


@frozen(SEQUENCE)
def mean_by_division(net, x):
    return net.linear(x).sum(1) / sizes(x)[1]


@frozen(SEQUENCE)
def mean_by_a_factor(net, x):
    return (heads(net, x) * (1 / sizes(x)[1])).sum(1)


@frozen(SEQUENCE)
def root_of_the_length(net, x):
    return heads(net, x) / math.sqrt(sizes(x)[1])


@frozen(SEQUENCE)
def count_by_item(net, x):
    return net.linear(x).sum((0, 1)) / torch.ones_like(x[..., 0]).sum().item()


@frozen(SEQUENCE)
def last_step(net, x):
    return net.lstm(x)[0][:, sizes(x)[1] - 1]


@frozen(SEQUENCE)
def last_three_steps(net, x):
    return heads(net, x)[:, sizes(x)[1] - 3 :]


@frozen(SEQUENCE)
def slice_to_the_length(net, x):
    return net.linear(x)[:, : sizes(x)[1]].amax(1)


@frozen(SEQUENCE)
def first_half(net, x):
    return heads(net, x)[:, : sizes(x)[1] // 2].amax(1)


@frozen(SEQUENCE)
def positions_by_arange(net, x):
    return x + net.table(torch.arange(sizes(x)[1]))


@frozen(SEQUENCE)
def positions_by_a_list(net, x):
    return x + net.table(torch.tensor([list(range(sizes(x)[1]))]))


@frozen(SEQUENCE)
def causal_mask(net, x):
    t = sizes(x)[1]
    scores = net.linear(x) @ x.transpose(1, 2) / math.sqrt(8)
    return (scores + torch.full((t, t), -1e9).triu(1)).softmax(-1) @ x


@frozen(SEQUENCE)
def mask_with_a_prefix(net, x):
    t = sizes(x)[1]
    keys = torch.cat([net.table.weight[:3].expand(x.shape[0], 3, 8), x], 1)
    mask = torch.tensor([[0.0 if j <= i + 3 else -1e9 for j in range(t + 3)] for i in range(t)])
    return (x @ keys.transpose(1, 2) + mask).softmax(-1) @ keys


@frozen(SEQUENCE)
def initial_state(net, x):
    state = torch.zeros(1, len(x), 8)
    return net.lstm(x, (state, state))[0]


@frozen(SEQUENCE)
def class_token(net, x):
    return torch.cat([net.linear(x[:1, :1] * 0).repeat(len(x), 1, 1), x], 1)


@frozen(SEQUENCE)
def loop_over_the_batch(net, x):
    return torch.stack([net.linear(x[i]) for i in range(len(x))])


@frozen(SEQUENCE)
def loop_over_steps(net, x):
    state = x[:, 0]
    for t in range(1, sizes(x)[1]):
        state = torch.tanh(net.linear(state) + x[:, t])
    return state


@frozen(SEQUENCE)
def ramp_of_weights(net, x):
    return x * torch.linspace(0, 1, sizes(x)[1])[:, None]


@frozen(SEQUENCE)
def pad_to_a_multiple(net, x):
    return F.pad(net.linear(x), (0, 0, 0, -sizes(x)[1] % 8))


@frozen(SEQUENCE)
def pad_to_a_length(net, x):
    return F.pad(heads(net, x), (0, 0, 0, 32 - sizes(x)[1]))


@frozen(SEQUENCE)
def log_of_the_length(net, x):
    return heads(net, x) * math.log(sizes(x)[1])


@frozen(SEQUENCE)
def mean_over_pairs(net, x):
    return (heads(net, x) @ x.transpose(1, 2)).sum((1, 2)) / sizes(x)[1] ** 2


@frozen(SEQUENCE)
def first_quarter(net, x):
    return heads(net, x)[:, : sizes(x)[1] // 4].sum(1)


@frozen(SEQUENCE)
def largest_half(net, x):
    return heads(net, x).topk(sizes(x)[1] // 2, dim=1)[0].sum(1)


@frozen(IMAGE)
def pixel_shuffle(net, x):
    _, _, h, w = sizes(x)
    blocks = net.conv(x).view(-1, 1, 2, 2, h, w)
    return blocks.permute(0, 1, 4, 2, 5, 3).reshape(-1, 1, 2 * h, 2 * w)


@frozen(IMAGE)
def channel_shuffle(net, x):
    b, c, h, w = sizes(x)
    return net.conv(x).view(b, 2, 2, h, w).transpose(1, 2).reshape(b, c, h, w)


@frozen(IMAGE)
def pool_over_the_image(net, x):
    return F.avg_pool2d(net.conv(x), sizes(x)[2:])


@frozen(IMAGE)
def adaptive_pool(net, x):
    return F.adaptive_avg_pool2d(net.conv(x).view(sizes(x)), 2)


@frozen(IMAGE)
def interpolate_to_double(net, x):
    return F.interpolate(net.conv(x), [2 * size for size in sizes(x)[2:]])


@frozen(IMAGE)
def interpolate_to_a_skip(net, x):
    return x + F.interpolate(F.max_pool2d(net.conv(x), 2), sizes(x)[2:], mode="bilinear")


@frozen(IMAGE)
def mean_over_the_area(net, x):
    b, c, h, w = sizes(x)
    return net.conv(x).view(b, c, h, w).sum((2, 3)) / (h * w)
