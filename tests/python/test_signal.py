"""Fourier transforms, windows, filter banks and random numbers."""

import math

import numpy as np
import pytest
from oracles import BACKENDS, check_error, check_node, node_model, parse, run_onnxruntime, run_plait

import plait


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


@pytest.mark.parametrize(
    ("inverse", "onesided", "parts"), [(0, 0, 1), (0, 0, 2), (0, 1, 1), (1, 0, 2), (1, 1, 2)]
)
@pytest.mark.parametrize("length", [None, 1, 5, 16, 26, 45])
def test_dft(inverse, onesided, parts, length):
    x = draw(3, 11, 20, parts)
    length = None if length is None else np.int64(length)
    attributes = {"inverse": inverse, "onesided": onesided}
    for axis in ([], [np.int64(0)], [np.int64(-3)]):
        check_node("DFT", [x, length, *axis], attributes, atol=4e-6)
    check_node("DFT", [x, length], attributes, opset=17, atol=4e-6)
    check_node("DFT", [x, length], {**attributes, "axis": 2}, opset=17, atol=4e-6)


def test_dft_of_other_floats():
    check_node("DFT", [draw(2, 30, 2, dtype=np.float64)], rtol=0, atol=1e-13)
    check_node("DFT", [draw(2, 30, 2, dtype=np.float16)], rtol=1e-3)


@pytest.mark.parametrize("length", [400, 48000, 65536, 100003])
def test_long_dft(length):
    x = draw(1, length, 2)
    (y,) = run_plait(*node_model("DFT", [x]))
    exact = np.fft.fft(x.astype(np.float64) @ [1, 1j])
    assert np.linalg.norm(y @ [1, 1j] - exact) < 5e-7 * np.linalg.norm(exact)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize(
    ("window", "length"), [(draw(20), None), (None, np.int64(13)), (draw(16), np.int64(16))]
)
def test_stft(parts, onesided, window, length):
    check_node("STFT", [draw(2, 100, parts), np.int64(7), window, length], {"onesided": onesided}, atol=4e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("level", [0, -0.07])
def test_the_phase_of_a_constant_frame_is_a_number(backend, level):
    inputs = [np.full((1, 40, 1), level, np.float32), np.int64(5), None, np.int64(20)]
    model, feed = node_model("STFT", inputs)
    model.producer_name = "pytorch"
    (y,) = run_plait(model, feed, backend)
    assert np.isfinite(np.arctan(y[..., 1] / y[..., 0])).all()
    np.testing.assert_allclose(y[:, :, 1:], 0, atol=1e-6)


def test_stft_of_a_signal_without_its_last_axis():
    check_node("STFT", [draw(2, 64), np.int64(8), draw(16)], oracle=run_onnxruntime, atol=4e-6)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DFT", [draw(1, 4, 3)], {}, "size 1 or 2"),
        ("DFT", [draw(1, 4, 2)], {"onesided": 1}, "one-sided"),
        ("DFT", [draw(1, 4, 2), np.int64(0)], {}, "length 0"),
        ("DFT", [draw(1, 4, 2), None, np.int64(-1)], {}, "last axis"),
        ("STFT", [draw(1, 9, 1), np.int64(-1), draw(4)], {}, "is 0"),
        ("STFT", [draw(1, 9, 1), np.int64(1), draw(4), np.int64(5)], {}, "Reshape"),
    ],
)
def test_bad_transforms(op, inputs, attributes, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model(op, inputs, attributes))


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("attributes", [{}, {"periodic": 0, "output_datatype": 11}])
@pytest.mark.parametrize("size", [np.int32(0), np.int32(9), np.int64(400)])
def test_windows(op, attributes, size):
    check_node(op, [size], attributes)


@pytest.mark.parametrize(
    "settings",
    [
        (80, 400, 16000, 0, 8000),
        (128, 2048, 44100, 20, 20000),
        (40, 511, 16000, 125, 7600),
        (64, 64, 8000, 0, 4000),
    ],
)
def test_mel_weight_matrix(settings):
    check_node("MelWeightMatrix", [*map(np.int64, settings[:3]), *map(np.float32, settings[3:])])


def distance(samples, cdf):
    """Kolmogorov's statistic, which a right distribution takes past 2 less than once in a thousand."""
    expected = np.vectorize(cdf)(np.sort(samples, axis=None))
    return np.abs(expected - (np.arange(samples.size) + 0.5) / samples.size).max() * math.sqrt(samples.size)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("op", "attributes", "cdf"),
    [
        ("RandomUniform", {}, lambda x: x),
        ("RandomUniform", {"low": -2.0, "high": 6.0, "dtype": 11}, lambda x: (x + 2) / 8),
        ("RandomNormal", {"seed": 0.0}, lambda x: math.erfc(-x / math.sqrt(2)) / 2),
        ("RandomNormal", {"mean": 3.0, "scale": 2.0}, lambda x: math.erfc((3 - x) / math.sqrt(8)) / 2),
    ],
)
def test_noise_is_white_and_has_its_distribution(backend, op, attributes, cdf):
    shape = (3, 30000)
    for model in (
        node_model(op, [], {**attributes, "shape": shape}),
        node_model(op + "Like", [draw(*shape)], attributes, form="ranks"),
    ):
        (y,) = run_plait(*model, backend)
        assert (y.shape, y.dtype) == (shape, np.float64 if "dtype" in attributes else np.float32)
        assert distance(y, cdf) < 2
        power = np.abs(np.fft.rfft((y - y.mean()).ravel() / y.std())[1:]) ** 2 / y.size
        assert distance(power, lambda x: 1 - math.exp(-x)) < 2


def test_each_node_has_its_own_numbers_and_each_run_repeats_them():
    model = parse("""g (float[n] x) => (a, b, c, d, e) {
        [twin] a = RandomNormalLike(x)
        [twin] b = RandomNormalLike(x)
        c = RandomNormalLike<seed=1.0>(x)
        d = RandomNormalLike<seed=1.5>(x)
        e = RandomNormalLike<seed=1.0>(x)
    }""")
    feed = {"x": draw(20000)}
    outputs = run_plait(model, feed)
    assert np.abs(np.corrcoef(outputs[:4]) - np.eye(4)).max() < 0.03
    np.testing.assert_array_equal(outputs[2], outputs[4])
    np.testing.assert_array_equal(outputs, run_plait(model, feed))
    np.testing.assert_allclose(outputs, run_plait(model, feed, "ref"), atol=2e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_bernoulli(backend):
    chances = np.tile([0, 0.1, 0.7, 1], (20000, 1))
    (y,) = run_plait(*node_model("Bernoulli", [chances], {"dtype": 9}), backend)
    assert y.dtype == bool and not y[:, 0].any() and y[:, 3].all()
    np.testing.assert_allclose(y.mean(0), chances[0], atol=0.01)


@pytest.mark.parametrize("backend", BACKENDS)
def test_multinomial(backend):
    chances = np.float32([[0, 0.25, 0.75, 0], [0.1, 0.2, 0.3, 0.4]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 100
    (y,) = run_plait(*node_model("Multinomial", [logits], {"sample_size": 30000}), backend)
    assert (y.dtype, y.shape) == (np.int32, (2, 30000))
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / 30000
    np.testing.assert_allclose(shares, chances, atol=0.01)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize(("lower", "upper"), [(0, 9000), (-100, 4000)])
def test_mel_edges_must_lie_in_the_spectrum(lower, upper):
    inputs = [*np.int64([4, 16, 8192]), *np.float32([lower, upper])]
    check_error("MelWeightMatrix", inputs, match="out of range")
