"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest

from dice import Dice
from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, assert_same, run_op


@pytest.mark.parametrize("seed", range(30))
def test_dft(seed):
    dice = Dice(seed)
    inverse, onesided, axis = dice.pick(0, 1), dice.pick(0, 1), dice.pick(0, 1, 2, -2, -3)
    x = dice.floats(*dice.ints(2, 5, 3), dice.pick(1 + inverse, 2))
    length = dice.maybe(2 * x.shape[axis] - 1 if inverse and onesided else dice.pick(2, 3, 9))
    options = {"inverse": inverse, "onesided": onesided, "tolerance": 1e-4}
    assert_agrees("DFT", x, length, axis, **options)
    assert_agrees("DFT", x, length, axis=axis, opset=17, **options)


def test_a_real_inverse_cuts_or_pads_the_bins_to_its_length():
    x, options = draw((1, 8, 2)), {"inverse": 1, "onesided": 1}
    assert_same(run_op("DFT", x, 4, **options), run_op("DFT", x[:, :3], **options))
    padded = np.pad(x, [(0, 0), (0, 2), (0, 0)])
    assert_same(run_op("DFT", x, 18, **options), run_op("DFT", padded, **options))


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("shape", [(2, 20), (2, 20, 1), (1, 5, 1), (2, 20, 2)])
def test_stft(shape, onesided):
    for framing in ([None, 4], [draw(5)], [draw(4), 4]):
        assert_agrees("STFT", draw(shape), 3, *framing, onesided=onesided, tolerance=1e-4)


def test_forbidden_signals_with_one_meaning_warn():
    assert "must have rank 3" in remarks("STFT", draw((1, 8)), 2, None, 4)[0].message
    assert "is complex" in remarks("STFT", draw((1, 8, 2)), 2, None, 4)[0].message


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op, periodic):
    for size in (0, 3, 10):
        assert_agrees(op, size, periodic=periodic)


@pytest.mark.parametrize(
    ("bands", "length", "top"), [(8, 16, 4000), (80, 400, 8000), (40, 511, 7600)]
)
def test_mel_weights(bands, length, top):
    assert_agrees("MelWeightMatrix", bands, length, 16000, np.float32(20), np.float32(top))


@pytest.mark.parametrize(
    ("op", "inputs", "message", "suspect"),
    [
        ("DFT", [draw((1, 4, 3))], "size 1 (real) or 2 (complex)", Dim(0, 2)),
        ("DFT", [draw((1, 4, 2)), None, -1], "real and imaginary parts", Element(2, 0)),
        ("DFT", [draw((1, 4, 2)), 0], "length {1} is 0", Element(1, 0)),
        ("STFT", [draw((1, 4, 1)), 1, None, 8], "4 samples, and a frame takes 8", Dim(0, 1)),
        ("STFT", [draw((1, 9, 1)), 1, draw(4), 8], "{2} is [4], and must be [8]", Dim(2, 0)),
        ("HannWindow", [-1], "must be at least 0", Element(0, 0)),
        ("MelWeightMatrix", [4, 16, 8000, *np.float32([0, 8000])], "0 to 4000 Hz", Element(4, 0)),
    ],
)
def test_failures(op, inputs, message, suspect):
    assert_fails(op, inputs, {}, message, suspect)


def test_the_window_adds_no_rounding_to_quiet_bins():
    """Rounded products cancel to 0 + 0i here, which an exported atan2 turns into a NaN."""
    signal = np.full((1, 20, 1), -0.09800776, np.float32)
    window = np.hanning(21)[:20].astype(np.float32)
    [spectrum] = run_op("STFT", signal, 5, window)
    exact = np.fft.rfft(signal.ravel().astype(float) * window)
    np.testing.assert_allclose(spectrum[0, 0, :, 0], exact.real, rtol=1e-5)
