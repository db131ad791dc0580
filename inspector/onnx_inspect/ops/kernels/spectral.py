"""Fourier transforms, their windows, and the mel filter bank."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnx_inspect.ops.call import Call, Dim, Element, KernelError, Suspect
from onnx_inspect.ops.checks import (
    axis_of,
    dtype_of,
    name_of,
    need_rank,
    need_shape,
    reserve,
    scalar,
)
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text


@kernel("DFT", since=17)
def dft_by_attribute(
    x: Tensor,
    dft_length: Tensor | None = None,
    *,
    call: Call,
    axis: int,
    inverse: int,
    onesided: int,
) -> Tensor:
    return _dft(call, x, dft_length, axis, inverse, onesided, Dim(0))


@kernel("DFT", since=20)
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    call: Call,
    inverse: int,
    onesided: int,
) -> Tensor:
    if axis is None:
        return _dft(call, x, dft_length, -2, inverse, onesided, Dim(0))
    return _dft(call, x, dft_length, scalar(axis, 2), inverse, onesided, Element(2, 0))


def _dft(
    call: Call,
    x: Tensor,
    dft_length: Tensor | None,
    axis: int,
    inverse: int,
    onesided: int,
    suspect: Suspect,
) -> Tensor:
    signal = _numbers(x)
    axis = axis_of(axis, x.ndim, suspect)
    if axis == x.ndim - 1:
        raise KernelError(
            f"axis {axis} of {{0}} {shape_text(x.shape)} holds the real and imaginary parts, and "
            "cannot be transformed",
            suspect,
        )
    to_real = onesided and inverse
    if to_real:
        need_shape(x, 0, [*signal.shape, 2])
    if dft_length is not None:
        length = _count(dft_length, 1, "the DFT length", 1)
        reserve([*x.shape[:axis], length, *signal.shape[axis + 1 :], 2], x.dtype, Element(1, 0))
    elif (length := 2 * (x.shape[axis] - 1) if to_real else x.shape[axis]) < 1:
        raise KernelError(
            f"axis {axis} of {{0}} {shape_text(x.shape)} is too short to transform", Dim(0, axis)
        )
    if to_real:
        return np.fft.irfft(signal, length, axis)[..., None]
    if inverse:
        return _pairs(np.fft.ifft(signal, length, axis))
    return _spectrum(call, signal, length, axis, onesided)


@kernel("STFT", since=17)
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    call: Call,
    onesided: int,
) -> Tensor:
    if x.ndim == 2:
        call.warn(f"the signal {{0}} {shape_text(x.shape)} must have rank 3; it is taken as real")
        x = x[..., None]
    need_rank(x, 0, 3)
    signal = _numbers(x)
    step, length = _count(frame_step, 1, "the frame step", 1), x.shape[1]
    if window is not None:
        need_rank(window, 2, 1)
        length = len(window)
    if frame_length is not None:
        length = _count(frame_length, 3, "the frame length", 1)
        if window is not None:
            need_shape(window, 2, [length])
    if not 0 < length <= x.shape[1]:
        raise KernelError(
            f"{{0}} {shape_text(x.shape)} has {counted(x.shape[1], 'sample')}, and a frame "
            f"takes {length}",
            Dim(0, 1),
        )
    frames = sliding_window_view(signal, length, axis=1)[:, ::step]
    reserve([*frames.shape, 2], x.dtype, Dim(0, 1), Element(1, 0))
    if window is not None:  # In float64, since the quiet bins are no larger than its rounding.
        frames = frames * window.astype(float)
    return _spectrum(call, frames, length, 2, onesided)


def _spectrum(call: Call, signal: Tensor, length: int, axis: int, onesided: int) -> Tensor:
    if not onesided:
        return _pairs(np.fft.fft(signal, length, axis))
    if signal.dtype.kind == "f":
        return _pairs(np.fft.rfft(signal, length, axis))
    call.warn("onesided needs a real signal, and {0} is complex; half of its spectrum is lost")
    return _pairs(np.fft.fft(signal, length, axis).take(range(length // 2 + 1), axis))


def _numbers(x: Tensor) -> Tensor:
    """The real or complex numbers that the last axis spells."""
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise KernelError(
            f"{{0}} is {shape_text(x.shape)}, and must be a signal with a last axis of size 1 "
            "(real) or 2 (complex)",
            Dim(0, x.ndim - 1 if x.ndim > 1 else None),
        )
    if x.shape[-1] == 1:
        return x[..., 0]
    return np.ascontiguousarray(x).view(np.promote_types(x.dtype, np.complex64))[..., 0]


def _pairs(spectrum: Tensor) -> Tensor:
    return spectrum[..., None].view(spectrum.real.dtype)


def _count(tensor: Tensor, input: int, meaning: str, least: int) -> int:
    if (count := int(scalar(tensor, input))) < least:
        raise KernelError(
            f"{meaning} {name_of(input)} is {count}, and must be at least {least}",
            Element(input, 0),
        )
    return count


@kernel("HannWindow", since=17)
def hann_window(size: Tensor, *, periodic: int, output_datatype: int) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, 0.5, 0.5)


@kernel("HammingWindow", since=17)
def hamming_window(
    size: Tensor,
    *,
    periodic: int,
    output_datatype: int,
    alpha: float = 25 / 46,
    beta: float = 21 / 46,
) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, alpha, beta)


@kernel("BlackmanWindow", since=17)
def blackman_window(size: Tensor, *, periodic: int, output_datatype: int) -> Tensor:
    return _cosine_window(size, periodic, output_datatype, 0.42, 0.5, 0.08)


def _cosine_window(
    size: Tensor, periodic: int, output_datatype: int, a0: float, a1: float, a2: float = 0
) -> Tensor:
    length = _count(size, 0, "the size", 0)
    reserve([length], np.float64, Element(0, 0))
    angles = 2 * np.pi * np.arange(length) / (length if periodic else length - 1)
    window: Tensor = a0 + a2 * np.cos(2 * angles) - a1 * np.cos(angles)
    return window.astype(dtype_of(output_datatype))


@kernel("MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: int,
) -> Tensor:
    bands = _count(num_mel_bins, 0, "the number of bands", 0)
    length = _count(dft_length, 1, "the DFT length", 1)
    rate = _count(sample_rate, 2, "the sample rate", 1)
    bins = length // 2 + 1
    reserve([bins, bands], np.float64, Element(0, 0), Element(1, 0))
    edges = np.array([scalar(lower_edge_hertz, 3), scalar(upper_edge_hertz, 4)])
    if not 0 <= edges[0] <= edges[1] < bins * rate / (length + 1):
        raise KernelError(
            f"the bands run from {edges[0]:g} Hz in {{3}} to {edges[1]:g} Hz in {{4}}, and must "
            f"rise within the spectrum, 0 to {rate / 2:g} Hz",
            Element(3 if edges[0] < 0 else 4, 0),
            Element(2, 0),
        )
    # The spec does not place the corners. These are the places of ONNX's conformance test.
    low, high = np.log1p(edges / 700)
    mels = np.linspace(low, high, bands + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(mels) // rate
    left, peak, right, at = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
    slopes = np.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    return np.where(at == peak, 1, np.maximum(slopes, 0)).astype(dtype_of(output_datatype))
