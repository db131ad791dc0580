"""What `compare` excuses in quantized fused operators, and what it does not."""

import numpy as np
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import fused_model
from onnx_inspect.analysis.compare.comparison import compare_job
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, Runtime

dice = Dice(0)
STEPS = dice.rng.integers(0, 128, (2, 4, 8, 8)).astype(np.uint8)


@pytest.fixture(scope="module")
def compared():
    """The report on one node, and its row. A `wrong` result stands in for our own."""
    with Runtime() as runtime:

        def compare(model, feed, wrong=None):
            op = model.graph.node[0].op_type
            faulty = oi.kernel(op, domain="com.microsoft")(lambda *inputs, **attributes: wrong)
            session = oi.open(model, feed, kernels=[] if wrong is None else [faulty])
            report = compare_job(session.job, runtime, feed=session.feed)
            return report, *report.nodes.values()

        yield compare


def halving(op):
    """Many of its exact results lie half-way between two steps."""
    operand, result = (np.float32(0.1), np.uint8(3)), (np.float32(0.2), np.uint8(7))
    if op == "QLinearAdd":
        return fused_model(op, (STEPS, *operand, STEPS[::-1].copy(), *operand, *result))
    return fused_model(op, (STEPS, *operand, *operand), kernel_shape=[2, 2])


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearAveragePool"])
def test_a_rounding_boundary_is_excused_and_a_wrong_step_is_not(compared, op):
    report, row = compared(*halving(op))
    assert not report.faults
    assert row.remark == "some values lie on a rounding boundary"
    right = oi.open(*halving(op)).value("y0")
    assert compared(*halving(op), wrong=right + 1)[1].status == "mismatch"


def int8_product():
    a = dice.floats(64, 72) * np.exp(dice.floats(64, 1))
    weights = dice.rng.integers(0, 256, (32, 3, 16)).astype(np.uint8), dice.floats(32, 3)
    layout = {"K": 72, "N": 32, "block_size": 32, "accuracy_level": 4}
    return fused_model("MatMulNBits", (a, *weights), stored=(1, 2), **layout)


def test_accuracy_level_4_is_no_fault(compared):
    report, row = compared(*int8_product())
    assert not report.faults
    assert row.status == "rounding"


@pytest.mark.parametrize(
    ("level", "factor", "kinds"),
    [(UNOPTIMIZED, 1.03, ["mismatch"]), (OPTIMIZED, 1.002, []), (OPTIMIZED, 1.1, ["optimizer"])],
)
def test_accuracy_level_4_excuses_only_so_much(compared, monkeypatch, level, factor, kinds):
    run = Runtime.run

    def scaled(runtime, model, feed, at=UNOPTIMIZED, *arguments, **options):
        result = run(runtime, model, feed, at, *arguments, **options)
        if at == level:
            result.values["y0"] = result.values["y0"] * np.float32(factor)
        return result

    monkeypatch.setattr(Runtime, "run", scaled)
    report, _ = compared(*int8_product())
    assert [fault.kind for fault in report.faults][:1] == kinds
