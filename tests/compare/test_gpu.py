"""The GPU path, on WebGPU. Mesa's software Vulkan driver is enough: see docs/comparing.md."""

import os

import numpy as np
import onnx
import pytest

from onnx_inspect import InspectError, kernel
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy
from onnx_inspect.cli import main
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import Tolerance
from onnx_inspect.present.compare import describe_comparison
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.runtime.providers import short_name
from onnx_inspect.tensors.values import FLOAT32
from samples import sample

WEBGPU = "WebGpuExecutionProvider"


@pytest.fixture(scope="module")
def webgpu():
    try:
        runtime = Runtime("webgpu")
    except InspectError as error:
        (pytest.fail if os.environ.get("REQUIRE_WEBGPU") == "1" else pytest.skip)(str(error))
    with runtime:
        yield runtime


@pytest.mark.parametrize("name", ["transformer_block", "conv_net"])
def test_a_healthy_sample_is_clean(compared, webgpu, name):
    report = compared(onnx.load(sample(name)), on=webgpu)
    assert report.faults == ()
    # The Transposes that onnxruntime puts around each Conv do not count.
    assert report.placement[WEBGPU] == sum(r.provider == WEBGPU for r in report.nodes.values()) >= 5


def test_a_difference_is_found_and_the_nodes_on_the_cpu_are_named(compared, webgpu):
    text = "g (float[3,3] x) => (float y) { [squash] a = Tanh(x)  [volume] y = Det(a) }"
    report = compared(text, on=webgpu, kernels=[kernel("Tanh")(lambda x: np.sin(x))])
    assert [(fault.kind, fault.node) for fault in report.faults] == [("mismatch", "squash")]
    assert report.placement == {WEBGPU: 1, "CPUExecutionProvider": 1}
    assert any(
        "Left on the CPU: 1 Det (volume)" in str(block) for block in describe_comparison(report)
    )


@pytest.mark.usefixtures("webgpu")
def test_a_plug_in_is_loaded_from_its_library(capsys, tmp_path):
    import onnxruntime_ep_webgpu

    library = tmp_path / "any name"
    library.symlink_to(onnxruntime_ep_webgpu.get_library_path())
    assert main(["compare", str(sample("conv_net")), "--provider-library", str(library)]) == 0
    assert f"nodes on {WEBGPU}" in capsys.readouterr().out


def test_a_long_float16_sum_is_allowed_for(compared, webgpu):
    weights = {"w": np.random.default_rng(0).standard_normal((3072, 16)).astype(np.float16)}
    text = "g (float16[8,3072] x) => (float16[8,16] y) { y = MatMul(x, w) }"
    assert compared(text, on=webgpu, weights=weights).faults == ()
    wrong = kernel("MatMul")(lambda a, b: a[:, 64:] @ b[64:])
    assert compared(text, on=webgpu, weights=weights, kernels=[wrong]).faults


def test_a_provider_that_takes_no_node_is_refused(compared, webgpu):
    with pytest.raises(InspectError, match="took no node"):
        compared("g (float[3,3] x) => (float y) { y = Det(x) }", on=webgpu)


@pytest.mark.parametrize(
    ("provider", "tf32", "op", "is_allowed"),
    [
        ("CUDAExecutionProvider", True, "MatMul", True),
        ("CUDAExecutionProvider", True, "Conv", True),
        ("CUDAExecutionProvider", True, "Exp", False),
        ("CUDAExecutionProvider", False, "MatMul", False),
        ("CPUExecutionProvider", True, "MatMul", False),
    ],
)
def test_tf32_is_allowed_for_in_products_on_cuda(provider, tf32, op, is_allowed):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 64, 64), np.float32)
    # TF32 keeps 10 of float32's 23 bits of fraction.
    cut_a, cut_b = ((x.view(np.int32) >> 13 << 13).view(np.float32) for x in (a, b))
    tolerance = ProviderPolicy(Tolerance(), short_name(provider), tf32)
    assert judge(a @ b, cut_a @ cut_b, tolerance.for_node(op, FLOAT32)).differs != is_allowed
    assert ("TF32" in (tolerance.note or "")) == (tf32 and provider.startswith("CUDA"))
