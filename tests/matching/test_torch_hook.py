"""The hook that docs/comparing.md gives, taken from that page."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import onnx_inspect
from dice import Dice
from onnx_inspect.api.matching import check_expected
from oracle import parse


class Tensor(np.ndarray):
    """As much of torch.Tensor as the hook uses."""

    def cpu(self):
        return self

    def numpy(self):
        return self.view(np.ndarray)


class Module:
    def __init__(self, forward, **children):
        self.forward, self.children, self.hooks = forward, children, []

    def __call__(self, *args):
        result = self.forward(*args)
        for hook in self.hooks:
            hook(self, args, result)
        return result

    def named_modules(self):
        return [("", self), *self.children.items()]

    def register_forward_hook(self, hook):
        self.hooks.append(hook)
        return SimpleNamespace(remove=self.hooks.clear)


@pytest.mark.parametrize(("factor", "faults"), [(1, []), (1.01, ["/pair/Cos"])])
def test_what_the_hook_saves_finds_its_values(hook, tmp_path, monkeypatch, factor, faults):
    torch = SimpleNamespace(Tensor=Tensor, bfloat16=object, no_grad=contextlib.nullcontext)
    monkeypatch.setitem(sys.modules, "torch", torch)
    exec(hook, page := {})
    act = Module(lambda x: np.tanh(x, out=x))
    pair = Module(lambda x: (np.sin(x), {"even": np.cos(x) * factor, "unused": None}))

    def forward(x):
        odd, rest = pair(act(-x))
        return act(odd) + rest["even"]

    x = Dice(0).floats(3, 4)
    model = Module(forward, act=act, pair=pair)
    page["save_expected"](model, {"x": x.view(Tensor)}, tmp_path / "expected.npz")
    exported = parse("""g (float[3,4] x) => (float[3,4] y) {
        n = Neg(x)  ["/act/Tanh"] a = Tanh(n)  ["/pair/Sin"] s = Sin(a)  ["/pair/Cos"] c = Cos(a)
        ["/act_1/Tanh"] t = Tanh(s)  y = Add(t, c) }""")
    report = check_expected(onnx_inspect.open(exported, {"x": x}), tmp_path / "expected.npz")
    values = {"act": "a", "pair[0]": "s", "pair[1][even]": "c", "act#2": "t", "(model)": "y"}
    assert {array.name: array.value for array in report.arrays} == values
    assert [finding.node for finding in report.findings] == faults
    assert not model.hooks


@pytest.fixture(scope="module")
def exports(tmp_path_factory, with_torch):
    folder = tmp_path_factory.mktemp("torch")
    with_torch("torch_export.py", folder)
    return folder


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_real_exports(exports, exporter):
    session = onnx_inspect.open(exports / f"{exporter}.onnx", exports / "inputs.npz")
    healthy = check_expected(session, exports / "healthy.npz")
    assert healthy.faults == ()
    folded = ["blocks.0.conv", "blocks.1.conv"]
    assert [array.name for array in healthy.arrays if array.status != "agrees"] == folded
    planted = check_expected(session, exports / "planted.npz")
    first = planted.having("differs")[0]
    assert (first.name, first.matched_by) == ("blocks.1.mix", "module")
    assert [(fault.op, fault.node) for fault in planted.faults] == [("Conv", first.node)]
