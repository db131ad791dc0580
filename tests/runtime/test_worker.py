"""The debugger outlives its worker, and no worker outlives the debugger."""

import itertools
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest

import onnx_inspect
from onnx_inspect import InspectError
from onnx_inspect.analysis.compare.comparison import compare_job
from onnx_inspect.api.comparing import compare, providers
from onnx_inspect.cli import main
from onnx_inspect.progress import Cancelled, watching
from onnx_inspect.runtime import worker
from onnx_inspect.runtime.client import Runtime
from oracle import parse

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses shell scripts and signals")

MODEL = "g (float[3] x) => (float[3] y) { a = Neg(x)  [cursed] b = Sin(a)  [last] y = Abs(b) }"
# The real onnxruntime, but for what it does on any model that has a Sin.
SABOTAGE = """
import os, signal, time
import onnxruntime as ort

open({pids!r}, "a").write(f"{{os.getpid()}}\\n")
ort.__version__ = "0.1.2"
real_run = ort.InferenceSession.run

def run(self, *args):
    if b"Sin" in open(self._model_path, "rb").read():
        {action}
    return real_run(self, *args)

ort.InferenceSession.run = run
"""
LOADS = """
real_init = ort.InferenceSession.__init__
def init(*args, **options):
    open({log!r}, "a").write("load ")
    real_init(*args, **options)
ort.InferenceSession.__init__ = init
"""


@pytest.fixture
def python_that(tmp_path):
    """Makes an interpreter for --runtime-python. Checks afterwards that its workers are gone."""
    pids = tmp_path / "pids"

    def make(action="pass", extra=""):
        code = SABOTAGE.format(pids=str(pids), action=action) + extra
        (tmp_path / "sitecustomize.py").write_text(code)
        script = tmp_path / "python"
        folder, python = shlex.quote(str(tmp_path)), shlex.quote(sys.executable)
        script.write_text(f'#!/bin/sh\nPYTHONPATH={folder} exec {python} "$@"\n')
        script.chmod(0o755)
        return script

    yield make
    assert not [pid for pid in map(int, pids.read_text().split()) if is_running(pid)]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def session():
    return onnx_inspect.open(parse(MODEL))


def test_another_interpreter_runs_it_without_telemetry(python_that, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    python = python_that("assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'")
    report = compare(session(), runtime_python=python)
    assert (report.runtime, report.faults) == ("0.1.2", ())


def test_an_interpreter_without_onnxruntime(python_that):
    python = python_that(extra="import sys; sys.modules['onnxruntime'] = None")
    with pytest.raises(InspectError, match="must be a Python that has numpy and onnxruntime"):
        compare(session(), runtime_python=python)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "dies: its process was ended by signal 9"),
        ("os.mkdir(f'{STUCK}/{os.getpid()}'); time.sleep(600)", "hangs: no result after 60 s"),
        ("raise RuntimeError('out of luck')", "fails: out of luck"),
    ],
    ids=["crash", "hang", "failure"],
)
def test_the_node_is_named_and_the_rest_is_compared(
    python_that, tmp_path, monkeypatch, action, words
):
    stuck = tmp_path / "stuck"
    stuck.mkdir()
    # A clock that runs only while a worker is stuck, so that load cannot cause a hang.
    ticks = itertools.accumulate(
        10 * any(is_running(int(mark.name)) for mark in stuck.iterdir()) for _ in itertools.count()
    )
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    python = python_that(action, f"STUCK = {str(stuck)!r}")
    report = compare(session(), runtime_python=python, timeout=60)
    (fault,) = report.faults
    assert (fault.kind, fault.node) == ("runtime", "cursed")
    assert words in fault.message
    assert [row.status for row in report.nodes.values()] == ["equal", "unchecked", "equal"]


def test_work_that_is_done_ahead_is_not_done_again(python_that, tmp_path):
    log = tmp_path / "work"
    python = python_that(f"open({str(log)!r}, 'a').write('run ')", LOADS.format(log=str(log)))
    onnx.save(parse(MODEL), model := tmp_path / "model.onnx")
    assert main(["compare", str(model), "--runtime-python", str(python)]) == 0
    assert log.read_text() == "load run load run "
    assert len((tmp_path / "pids").read_text().split()) == 1


def test_a_crash_ahead_of_time_is_not_blamed_on_the_next_request(python_that):
    """The optimized run starts before the branch's own run is asked for."""
    is_optimized = "self._sess_options.graph_optimization_level.value"
    python = python_that(f"{is_optimized} and os.kill(os.getpid(), signal.SIGKILL)")
    model = parse("""g (float[3] x) => (float[3] y) <bool c = {1}> { y = If(c) <
        then_branch = t () => (float[3] a) { a = Sin(x) },
        else_branch = e () => (float[3] b) { b = Neg(x) }> }""")
    with Runtime(python=python) as runtime:
        report = compare_job(onnx_inspect.open(model).job, runtime, blame=False)
    assert [fault.kind for fault in report.faults] == ["optimizer"]
    assert all(row.status in ("equal", "rounding") for row in report.nodes.values())


def test_a_runtime_that_optimizes_no_model_at_all(python_that):
    refusal = """
real_init = ort.InferenceSession.__init__
def init(self, path, options, *args, **others):
    assert not options.graph_optimization_level.value, "out of luck"
    real_init(self, path, options, *args, **others)
ort.InferenceSession.__init__ = init
"""
    (fault,) = compare(session(), runtime_python=python_that(extra=refusal)).faults
    assert (fault.kind, fault.optimizers) == ("optimizer", ())
    assert fault.message.endswith("out of luck")


def test_a_worker_that_is_orphaned_as_it_starts_removes_its_folder(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for number in range(500):  # So that removing them outlasts a quick exit.
        (tmp_path / str(number)).touch()
    command = [sys.executable, Path(worker.__file__).with_name("serve.py"), tmp_path]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=writer, check=False)
    os.close(writer)
    assert not tmp_path.exists()


def test_a_provider_that_falls_back_to_the_cpu_is_refused(python_that):
    """As onnxruntime-gpu does where CUDA's libraries are missing."""
    listing = "ort.get_available_providers = lambda: ['CUDAExecutionProvider']"
    python = python_that(extra=listing)
    assert "cuda" in providers(python)
    with pytest.raises(InspectError, match=r"cuda cannot start.*onnxruntime-gpu"):
        compare(session(), provider="cuda", runtime_python=python)


def test_two_builds_in_one_environment_are_named_as_the_cause(python_that, tmp_path):
    python = python_that()
    (record := tmp_path / "onnxruntime_gpu-1.2.3.dist-info").mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.2.3\n")
    repair = r"uninstall -y onnxruntime onnxruntime-gpu`.* install onnxruntime-gpu==1\.2\.3`"
    with pytest.raises(InspectError, match=f"overwrite each other.*{repair}"):
        compare(session(), provider="cuda", runtime_python=python)
    assert not compare(session(), runtime_python=python).faults


def test_lack_of_memory_in_onnxruntime_is_no_fault(python_that):
    python = python_that("raise RuntimeError('Status Message: std::bad_alloc')")
    with pytest.raises(MemoryError):
        compare(session(), runtime_python=python)


def test_cancelling_ends_a_busy_worker(python_that, tmp_path):
    busy = tmp_path / "busy"

    def cancel(*progress):
        if busy.exists():
            raise Cancelled

    python = python_that(f"open({str(busy)!r}, 'w'); time.sleep(600)")
    with watching(cancel), pytest.raises(Cancelled):
        compare(session(), runtime_python=python)


@pytest.mark.parametrize("end", ["SIGINT", "SIGKILL"])
def test_ending_the_command_leaves_no_worker_and_no_files(python_that, tmp_path, end):
    model, scratch = tmp_path / "model.onnx", tmp_path / "scratch"
    model.write_bytes(parse(MODEL).SerializeToString())
    scratch.mkdir()
    python = python_that(f"os.kill(os.getppid(), signal.{end}); time.sleep(600)")
    # A shell's background job starts with Ctrl-C ignored.
    script = (
        "import signal, sys; from onnx_inspect.cli import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main(sys.argv[1:]))"
    )
    # The worker inherits no pipe of the test's, so it is waited for by its id.
    done = subprocess.run(
        [sys.executable, "-c", script, "compare", model, "--runtime-python", python],
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == {"SIGINT": 130, "SIGKILL": -signal.SIGKILL}[end]
    assert "Traceback" not in done.stderr
    pid = int((tmp_path / "pids").read_text())
    for _ in range(600):
        if is_running(pid):
            time.sleep(0.1)
    assert not list(scratch.glob("onnx-inspect-*"))


def test_strings_and_sequences_cross_unchanged():
    text = """g (string[2] s, seq(float[2]) q) => (string[2] t, seq(float[2]) r) {
        t = Identity(s)  r = Identity(q) }"""
    x = np.array([2, -3], np.float32)
    inputs = {"s": np.array(["\n", "é"], object), "q": [x, -x]}
    report = compare(onnx_inspect.open(parse(text), inputs))
    assert report.runtime_value("t").tolist() == ["\n", "é"]
    np.testing.assert_array_equal(report.runtime_value("r"), [x, -x])


def test_types_that_numpy_lacks_cross_unchanged():
    text = """g (bfloat16[3] x) => (float8e4m3fn[3] small, int4[3] packed) {
        small = Cast<to = 17>(x)  packed = Cast<to = 22>(x) }"""
    inputs = {"x": np.array([2, -3, 7], ml_dtypes.bfloat16)}
    report = compare(onnx_inspect.open(parse(text, 21), inputs))
    for name in ("small", "packed"):
        assert report.runtime_value(name).astype(int).tolist() == [2, -3, 7]
