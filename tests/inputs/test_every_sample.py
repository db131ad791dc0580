"""No job that is given many samples, or a long sound, stops at the first."""

import numpy as np
import pytest
from scipy.io import wavfile

import onnx_inspect as oi
from oracle import parse

SUMS = """g (float[1,4] x, float[1,1] state) => (float[1,1] y, float[1,1] stateN)
<int64[1] axes = {{1}}, float top = {{5}}> {{
    s = ReduceSum(x, axes)  stateN = Add(s, state)  y = {} }}"""


@pytest.fixture
def data(tmp_path):
    rows = np.ones((5, 4), np.float32)
    rows[3] = 1000
    np.savez(tmp_path / "data.npz", x=rows)
    return tmp_path / "data.npz"


@pytest.fixture
def clip(tmp_path):
    """A frame of silence, and three that each add 2 to the state."""
    wavfile.write(tmp_path / "clip.wav", 8000, np.float32([0] * 4 + [0.5] * 12))
    return tmp_path / "clip.wav"


def test_float16_risks_are_those_of_any_sample(data):
    model = parse("g (float[n,4] x) => (float[n,4] y) { y = Mul(x, x) }")
    [risk] = oi.float16_risks(oi.open(model, data=data)).risks
    assert (risk.name, risk.magnitude, risk.sample) == ("y", 1e6, f"{data}[3]")


def test_two_models_are_compared_in_every_frame_with_its_state(clip):
    exact, capped = parse(SUMS.format("Identity(stateN)")), parse(SUMS.format("Min(stateN, top)"))
    report = oi.compare_models(oi.open(exact, {"x": clip}), capped)
    assert (report.samples.count, len(report.faults)) == (4, 1)
    assert report.samples.worst.label.startswith("frame 4")
    assert report.samples.worst.request.values["state"] == 4


def test_onnxruntime_is_compared_in_every_frame(clip):
    report = oi.compare(oi.open(parse(SUMS.format("Identity(stateN)")), {"x": clip}))
    assert (report.samples.count, report.findings) == (4, ())


def test_a_rewrite_is_checked_on_every_sample(data):
    model = parse("""g (float[n,4] x) => (float[n,4] y) <float top = {500}> {
        m = Min(x, top)  y = Neg(m) }""")
    session = oi.open(model, data=data)
    check = oi.bypass_node(session, next(iter(session.revision.nodes()))).check
    assert (check.verdict, check.trials[-1].inputs) == ("different", f"{data}[3]")


def test_a_check_counts_the_samples_and_keeps_few(tmp_path):
    model = parse("g (float[1,4] x) => (float[1,4] y) { i = Identity(x)  y = Neg(i) }")
    np.savez(tmp_path / "many.npz", x=np.ones((50, 4), np.float32))
    session = oi.open(model, data=tmp_path / "many.npz")
    check = oi.bypass_node(session, next(iter(session.revision.nodes()))).check
    assert (check.summary, len(check.trials)) == ("on 50 sets of inputs", 2)
    oi.rename_value(session, "x", "input")  # The samples no longer feed it, which stops no edit.
    assert oi.rename_value(session, "y", "output").check.verdict == "equal"


def test_a_rewrite_is_not_blamed_for_results_of_another_sample(data):
    model = parse("g (float[n,4] x) => (float[n,4] y) { i = Identity(x)  y = Neg(i) }")
    with pytest.raises(oi.InspectError, match="saved values are those of one run"):
        oi.apply_passes(oi.open(model, data=data), "simplify", expected={"y": np.ones((5, 4))})


def test_reduce_finds_the_sample_in_which_onnxruntime_differs(data, tmp_path):
    @oi.kernel("Relu")
    def capped(x):
        return x.clip(0, 6)

    model = parse("g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }")
    report = oi.reduce(oi.open(model, data=data, kernels=[capped]), tmp_path / "small")
    assert report.shown_by == "compare"
    assert np.load(tmp_path / "small/inputs.npz")["x"].max() > 6
