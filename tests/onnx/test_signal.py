"""Fourier transforms against NumPy's, and what goes with them against ONNX Runtime."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check_op, floats, run_op

# Powers of 2, small factors up to the largest radix, and large primes.
LENGTHS = [1, 2, 3, 8, 15, 62, 37, 74, 400, 512, 1001, 1009]


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def numbers(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


@pytest.mark.parametrize("length", LENGTHS)
def test_dft(rng, length):
    x = floats(rng, 3, length, 2)
    real = x[..., :1]
    check_op("DFT", Open(x), expected=[parts(np.fft.fft(numbers(x)))])
    check_op("DFT", x, inverse=1, expected=[parts(np.fft.ifft(numbers(x)))])
    check_op("DFT", real, expected=[parts(np.fft.fft(numbers(real)))])
    (half,) = check_op("DFT", real, onesided=1, expected=[parts(np.fft.rfft(numbers(real)))])
    check_op("DFT", half, np.int64(length), onesided=1, inverse=1, expected=[real])


@pytest.mark.parametrize("length", [4, 7, 12])
@pytest.mark.parametrize("axis", [0, 1, -2, -3])
def test_dft_cuts_or_pads_any_axis(rng, length, axis):
    x = floats(rng, 6, 5, 9, 1)
    expected = [parts(np.fft.rfft(numbers(x), length, axis % 4))]
    check_op("DFT", x, np.int64(length), np.int64(axis), onesided=1, expected=expected)
    stored = Const(np.int64(length))
    check_op("DFT", Open(x), stored, axis=axis, onesided=1, opset=17, expected=expected)


@pytest.mark.parametrize("length, step", [(400, 160), (64, 64), (37, 5)])
def test_stft(rng, length, step):
    x, window = floats(rng, 2, 1000), floats(rng, length)
    frames = np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::step]
    step, length = Const(np.int64(step)), Const(np.int64(length))
    expected = [parts(np.fft.rfft(np.float64(frames * window)))]
    check_op("STFT", Open(x[..., None]), step, Const(window), expected=expected)
    check_op("STFT", Open(x), step, Const(window), length, expected=expected)
    expected = [parts(np.fft.fft(np.float64(frames)))]
    check_op("STFT", x[..., None], step, None, length, onesided=0, expected=expected)


@pytest.mark.parametrize("name", ["Hann", "Hamming", "Blackman"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(name, periodic):
    check_op(f"{name}Window", np.int32(401), periodic=periodic)


def test_the_newer_hamming_window():
    expected = [np.float32(np.hamming(9))]
    check_op("HammingWindow", np.int64(9), periodic=0, opset=29, expected=expected)


@pytest.mark.parametrize("mels, length", [(80, 400), (40, 512), (64, 65)])
def test_mel_weights(mels, length):
    sizes = map(np.int64, [mels, length, 16000])
    check_op("MelWeightMatrix", *sizes, np.float32(20), np.float32(7600))


def test_bad_transforms(rng):
    with pytest.raises(npu.InvalidInputError, match="its length is 0"):
        run_op("DFT", floats(rng, 1, 8, 1), np.int64(0))
    with pytest.raises(npu.InvalidModelError, match="1 for real numbers or 2 for complex"):
        run_op("DFT", floats(rng, 1, 8, 3))
    with pytest.raises(npu.InvalidModelError, match="the last axis holds the parts"):
        run_op("DFT", floats(rng, 1, 8, 2), None, Const(np.int64(-1)))
    with pytest.raises(npu.InvalidInputError):
        run_op("DFT", floats(rng, 1, 8, 2), None, np.int64(-1))
