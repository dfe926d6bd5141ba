"""Pools, MaxUnpool and LRN."""

import numpy as np
import pytest
from oracles import assert_same, check_error, check_node, node_model, run_onnxruntime, run_plait

import plait

WINDOWS = [
    ((2, 3, 9), {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}),
    ((2, 3, 5, 6), {"kernel_shape": [2, 3], "dilations": [2, 1]}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 5, 5), {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((1, 2, 5, 6), {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_LOWER"}),
    ((2, 2, 3, 4, 5), {"kernel_shape": [2, 2, 3], "strides": [1, 2, 2]}),
]


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


# There are many ties, of which the first counts.
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_max_pool_with_indices(shape, window, storage_order, dtype):
    x = np.round(3 * uniform(*shape)).astype(dtype)
    check_node("MaxPool", [x], {"storage_order": storage_order, **window}, outputs=2, oracle=run_onnxruntime)


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_average_pool(shape, window):
    check_node("AveragePool", [uniform(*shape)], window, oracle=run_onnxruntime)


def test_same_padding_counts_at_both_ends():
    attributes = {"kernel_shape": [4], "auto_pad": "SAME_LOWER", "count_include_pad": 1}
    check_node("AveragePool", [np.float32([[[4, 8, 12]]])], attributes, oracle=[np.float32([[[3, 6, 6]]])])


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_lp_pool(shape, window, p):
    check_node("LpPool", [uniform(*shape)], {"p": p, **window}, oracle=run_onnxruntime)


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 2, 3, 4, 2), (0, 2, 3, 3)])
def test_global_lp_pool(shape, p):
    x = uniform(*shape)
    expected = (np.abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** np.float32(1 / p)
    check_node("GlobalLpPool", [x], {"p": p}, oracle=[expected])


@pytest.mark.parametrize("shape", [(2, 3, 8), (2, 3, 4, 6), (1, 2, 4, 2, 6)])
def test_max_unpool_puts_the_maxima_back(shape):
    x = uniform(*shape)
    window = {"kernel_shape": [2] * (x.ndim - 2), "strides": [2] * (x.ndim - 2)}
    pooled = run_onnxruntime(*node_model("MaxPool", [x], window, outputs=2))
    check_node("MaxUnpool", pooled, window, oracle=[np.where(np.isin(x, pooled[0]), x, np.float32(0))])
    # ONNX Runtime counts the indices in the larger shape, and fails the standard's test.
    check_node("MaxUnpool", [*pooled, np.int64([*shape[:-1], shape[-1] + 1])], window)


def test_max_unpool_refuses_an_index_out_of_range():
    with pytest.raises(plait.Error, match="index 9 is out of range"):
        run_plait(*node_model("MaxUnpool", [uniform(1, 1, 2), np.int64([[[0, 9]]])], {"kernel_shape": [2]}))


# onnx.reference sums over only as many channels as the batch has images.
@pytest.mark.parametrize("shape", [(2, 7, 3, 2), (1, 3, 5), (0, 4, 2, 2)])
@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (4, 0.4), (1, 1.0)])
def test_lrn(shape, size, beta):
    x = 3 * uniform(*shape)
    sums = [(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(1) for c in range(shape[1])]
    expected = x / (2 + 0.5 / size * np.stack(sums, 1)) ** beta
    check_node("LRN", [x], {"size": size, "alpha": 0.5, "beta": beta, "bias": 2.0}, oracle=[expected])


def test_a_file_from_pytorch_unpools_by_the_indices_of_an_odd_size():
    inputs = [np.float32([[[[1, 2], [3, 4]]]]), np.int64([[[[6, 8], [16, 18]]]]), np.int64([1, 1, 5, 5])]
    model, feed = node_model("MaxUnpool", inputs, {"kernel_shape": [2, 2], "strides": [2, 2]})
    model.producer_name = "pytorch"
    expected = np.zeros((1, 1, 5, 5), np.float32)
    expected.flat[inputs[1]] = inputs[0]
    assert_same(run_plait(model, feed), [expected])


def test_max_unpool_does_not_count_from_the_end():
    inputs = [uniform(1, 1, 2), np.int64([[[-1, 0]]])]
    check_error("MaxUnpool", inputs, {"kernel_shape": [2], "strides": [2]}, match="out of range")


@pytest.mark.parametrize(("op", "flag"), [("MaxPool", "storage_order"), ("AveragePool", "count_include_pad")])
def test_a_flag_is_zero_or_one(op, flag):
    check_error(op, [uniform(1, 1, 2)], {"kernel_shape": [2], flag: 77}, match=f"{flag} 77 is not supported")
