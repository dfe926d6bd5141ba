"""Normalisation by stored and by measured statistics."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from oracles import assert_same, check_error, check_node, declare, make_model, run_onnxruntime, run_plait

import plait


def uniform(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 2, shape).astype(dtype)


def statistics(*shape):
    return [uniform(*shape, seed=seed) for seed in range(4)]


def standardize(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 2, 3, 2)])
def test_batch_normalization(shape):
    inputs = [uniform(*shape), *statistics(3)]
    check_node("BatchNormalization", inputs)
    check_node("BatchNormalization", inputs, {"training_mode": 1, "momentum": 0.7}, outputs=3, atol=1e-5)


def test_batch_normalization_of_one_axis():
    x, (scale, bias, mean, variance) = uniform(5), statistics(1)
    expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check_node("BatchNormalization", [x, scale, bias, mean, variance], oracle=[expected])


def test_batch_normalization_of_each_activation():
    inputs = [uniform(2, 3, 4), *statistics(3, 4)]
    check_node("BatchNormalization", inputs, {"spatial": 0}, opset=7, oracle=run_onnxruntime)


@pytest.mark.parametrize(("spatial", "axes", "shape"), [(1, (0, 2), (3,)), (0, (0,), (3, 4))])
def test_five_outputs_once_asked_for_training(spatial, axes, shape):
    x, (scale, bias, mean, variance) = uniform(5, 3, 4), statistics(*shape)
    y = standardize(x, axes) * scale.reshape(3, -1) + bias.reshape(3, -1)
    expected = [
        y,
        0.9 * mean + 0.1 * x.mean(axes),
        0.9 * variance + 0.1 * x.var(axes),
        x.mean(axes),
        x.var(axes),
    ]
    inputs = [x, scale, bias, mean, variance]
    check_node(
        "BatchNormalization", inputs, {"spatial": spatial}, opset=7, outputs=5, oracle=expected, atol=1e-5
    )


@pytest.mark.parametrize("shape", [(2, 4, 5), (1, 4, 3, 2, 3), (0, 4, 3, 3)])
def test_instance_and_group_normalization(shape):
    x, scale, bias = uniform(*shape), uniform(4, seed=1), uniform(4, seed=2)
    pixels = int(np.prod(shape[2:]))

    def expected(groups, factors):
        normal = standardize(x.reshape(shape[0], groups, 4 // groups * pixels), 2)
        rows = normal.reshape(shape[0], factors, 4 // factors * pixels)
        return [(rows * scale[:factors, None] + bias[:factors, None]).reshape(shape)]

    check_node("InstanceNormalization", [x, scale, bias], oracle=expected(4, 4), atol=1e-5)
    groups = {"num_groups": 2}
    check_node("GroupNormalization", [x, scale, bias], groups, opset=21, oracle=expected(2, 4), atol=1e-5)
    check_node(
        "GroupNormalization", [x, scale[:2], bias[:2]], groups, opset=18, oracle=expected(2, 2), atol=1e-5
    )


@pytest.mark.parametrize(("stash_type", "dtype"), [(1, np.float32), (11, np.float64)])
@pytest.mark.parametrize("axis", [-1, 1])
def test_layer_normalization_gives_its_statistics_in_the_stash_type(axis, stash_type, dtype):
    x = uniform(2, 3, 5)
    axes = tuple(range(axis % 3, 3))
    scale, wide = uniform(*x.shape[axis:], seed=1), x.astype(dtype)
    y = (standardize(wide, axes) * scale).astype(np.float32)
    expected = [y, wide.mean(axes, keepdims=True), 1 / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)]
    attributes = {"axis": axis, "stash_type": stash_type}
    check_node("LayerNormalization", [x, scale], attributes, outputs=3, oracle=expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "size", "stash_type"), [(np.float16, 1e3, 1), (np.float32, 1e30, 11)])
def test_rms_normalization_squares_in_the_stash_type(dtype, size, stash_type):
    x, scale = np.array([[size, -size]], dtype), np.array([2, 3], dtype)
    check_node(
        "RMSNormalization", [x, scale], {"stash_type": stash_type}, oracle=[np.array([[2, -3]], dtype)]
    )


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization(p):
    x = uniform(3, 4) - 1
    x[:, 1] = 0
    check_node("LpNormalization", [x], {"p": p, "axis": 0}, opset=21, oracle=run_onnxruntime)


@pytest.mark.parametrize(
    ("dtype", "mean", "variance", "x"),
    [
        (np.float16, 1000, 1e-4, [1000.5, 1001]),
        (np.float16, 50, 0.01, [50, 50.125]),
        (ml_dtypes.bfloat16, 50, 0.01, [50, 50.25]),
    ],
)
def test_batch_normalization_in_half_precision_does_not_cancel(dtype, mean, variance, x):
    inputs = [np.array(values, dtype) for values in (np.c_[x], [1], [0], [mean], [variance])]
    expected = ((np.c_[x] - mean) / np.sqrt(float(inputs[4][0]) + 1e-5)).astype(dtype)
    check_node("BatchNormalization", inputs, oracle=[expected], rtol=1e-3, atol=1e-4)


def test_batch_normalization_in_half_precision_joins_a_convolution():
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("BatchNormalization", ["c", "s", "s", "s", "s"], ["n"]),
        helper.make_node("Relu", ["n"], ["y"]),
    ]
    x = uniform(1, 2, 4, 4, dtype=np.float16)
    constants = {"w": uniform(3, 2, 3, 3, dtype=np.float16), "s": uniform(3, dtype=np.float16)}
    model = make_model(nodes, [declare("x", x)], ["y"], constants)
    assert "Conv+Bias+Relu" in [workload.op for workload in plait.load(model.SerializeToString()).workloads]
    assert_same(run_plait(model, {"x": x}), run_plait(model, {"x": x}, "ref"), rtol=2e-3)


def test_instance_normalization_in_half_precision_does_not_overflow():
    x, scale = np.float16([[[0, 0, 0, 0, 5]]]), np.float16([40000])
    expected = (standardize(x.astype(np.float64), 2) * 40000 - 30000).astype(np.float16)
    check_node("InstanceNormalization", [x, scale, np.float16([-30000])], oracle=[expected], rtol=1e-3)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax", "LayerNormalization", "RMSNormalization"])
def test_the_rank_is_no_axis(op):
    has_scale = op.endswith("Normalization")
    inputs = [uniform(3), uniform(1)] if has_scale else [uniform(3)]
    check_error(op, inputs, {"axis": 1}, opset=23 if has_scale else 11, match="no axis 1")
