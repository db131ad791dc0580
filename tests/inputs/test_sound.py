"""Sound files, whole and in frames."""

import numpy as np
import pytest
from scipy.io import wavfile

import onnx_inspect as oi
from oracle import parse

WHOLE = "g (float[n,t] audio, int64 sr) => (float[n,t] y) { y = Identity(audio) }"
# Its score is the sum of all that it was ever fed.
DETECTOR = """g (float[n,t] input, float[n,1] state, int64 sr) => (float[n,1] y, float[n,1] stateN)
<int64[1] axes = {1}> { s = ReduceSum(input, axes) y = Add(s, state) stateN = Identity(y) }"""


@pytest.fixture
def wav(tmp_path):
    def write(samples, rate=16000, name="clip.wav"):
        wavfile.write(tmp_path / name, rate, samples)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "samples",
    [
        np.array([-32768, 16384], "i2"),
        np.array([0, 192], "u1"),
        np.array([-(2**31), 2**30], "i4"),
        np.array([[-1, -1], [1, 0]], "f4"),
    ],
)
def test_sound_is_floats_at_its_own_rate(wav, samples):
    session = oi.open(parse(WHOLE), wav(samples, 8000))
    assert (session.inputs["audio"].tolist(), session.inputs["sr"]) == ([[-1, 0.5]], 8000)
    assert not oi.diagnose(session).findings


def test_another_rate_is_told(wav):
    session = oi.open(parse(WHOLE), {"audio": wav(np.ones(9, "f4"), 44100), "sr": 16000})
    [warning] = oi.diagnose(session).findings
    assert "is at 44100 Hz, but the model is given 16000" in warning.message


def test_a_voice_detector_gets_frames_with_their_context_and_its_state(wav, tmp_path):
    session = oi.open(parse(DETECTOR), {"input": wav(np.ones(1100, "f4"))})
    oi.set_inputs(session, {"sr": 16000})
    assert oi.save_outputs(session, tmp_path / "out.npz").samples.frames == 3
    assert np.load(tmp_path / "out.npz")["y"].ravel().tolist() == [512, 1088, 1088 + 64 + 76]


def test_a_voice_detector_gets_a_rate_that_it_takes(wav):
    session = oi.open(parse(DETECTOR), wav(np.zeros(4800, "f4"), 48000))
    assert (session.inputs["sr"], oi.diagnose(session).samples.frames) == (16000, 4)


def test_each_sound_of_a_folder_starts_afresh(wav, tmp_path):
    wav(np.ones(6, "f4"), name="a.wav"), wav(np.ones(5, "f4"), name="b.wav")
    oi.save_outputs(oi.open(parse(DETECTOR), data=tmp_path, frame=(4, 0)), tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].reshape(2, 2).tolist() == [[4, 6], [4, 5]]


def test_what_is_no_waveform_is_refused(wav):
    mel = "g (float[n,80,t] x) => (float[n,80,t] y) { y = Identity(x) }"
    with pytest.raises(oi.InspectError, match="spectrogram"):
        oi.open(parse(mel), path := wav(np.ones(9, "f4")))
    path.write_text("not sound")
    with pytest.raises(oi.InspectError, match=r"cannot read .*clip\.wav"):
        oi.open(parse(WHOLE), path)
