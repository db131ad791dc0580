"""Lack of memory is never the model's fault, and the budget keeps within what there is."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_inspect
from oracle import parse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's limits")

LIMITED = """
import resource, sys, psutil
import onnx_inspect.public
from onnx_inspect.cli import main

limit = psutil.Process().memory_info().vms + int(sys.argv[1]) * 10**6
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
sys.exit(main(sys.argv[2:]))
"""


def chain(steps, elements):
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(steps))
    return parse(
        f"""g (float[1] x) => (float[N] v{steps}) <int64[1] size = {{{elements}}}> {{
        v0 = Expand(x, size)  {nodes} }}"""
    )


def limited(megabytes, model, folder, *args, program=LIMITED):
    onnx.save(model, folder / "m.onnx")
    command = [sys.executable, "-c", program, str(megabytes), *args, "m.onnx"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_budget_keeps_within_ulimit(tmp_path):
    done = limited(500, chain(40, 5_000_000), tmp_path, "run")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("model", "args"),
    [
        (chain(1, 500_000_000), ["run"]),
        (chain(40, 5_000_000), ["run", "--memory", "10GB"]),
        (chain(1, 500_000_000), ["compare"]),
        (chain(1, 500_000_000), ["reduce", "-o", "repro"]),
    ],
)
def test_lack_of_memory_is_one_message(tmp_path, model, args):
    done = limited(500, model, tmp_path, *args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "not enough memory" in done.stderr
    assert "--memory" in done.stderr


def test_too_little_memory_to_import_onnx(tmp_path):
    program = LIMITED.replace("onnx_inspect.public", "numpy")
    done = limited(10, chain(1, 1), tmp_path, "run", program=program)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "not enough memory" in done.stderr


@pytest.mark.parametrize("megabytes", [100, 160, 280, 600])
def test_protobuf_running_out_is_not_damage(tmp_path, megabytes):
    model = parse("g () => (float[N] y) { y = Constant<value = float[1] {0}>() }")
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(np.zeros(15_000_000, "f")))
    done = limited(megabytes, model, tmp_path, "rewrite", "-o", "out.onnx")
    assert (done.returncode, "not enough memory" in done.stderr) in [(0, False), (2, True)]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/own",
            {
                "pod/own/memory.max": "max",
                "pod/memory.max": "9000000",
                "pod/memory.current": "5000000",
                "pod/memory.stat": "anon 3000000\nactive_file 500000\ninactive_file 1500000",
            },
        ),
        (
            "5:cpu:/\n4:memory:/docker/out-of-sight",
            {
                "memory/memory.limit_in_bytes": "9000000",
                "memory/memory.usage_in_bytes": "5000000",
                "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 2000000",
            },
        ),
    ],
)
def test_the_budget_keeps_within_a_container(tmp_path, monkeypatch, membership, files):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr("onnx_inspect.memory._OWN_GROUPS", tmp_path / "membership")
    monkeypatch.setattr("onnx_inspect.memory._GROUPS", tmp_path)
    session = onnx_inspect.open(chain(10, 250_000))
    assert session.resume().reason == "finished"
    kept = [step for step in session.debugger.tape[1:] if not step.outputs[0].evicted]
    assert len(kept) == 3  # Of 1 MB each, in half of the 6 MB that are left.
