"""Conv with groups, ConvTranspose, DeformConv and Col2Im."""

import numpy as np
import pytest
from onnx import numpy_helper
from oracles import (
    BACKENDS,
    assert_same,
    check_error,
    check_node,
    node_model,
    parse,
    run_onnxruntime,
    run_plait,
)

import plait


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


# onnx.reference gets groups of several channels wrong, and does not work out pads from output_shape.
@pytest.mark.parametrize(
    ("x", "weights", "attributes"),
    [
        ((1, 8, 9), (8, 4, 16), {"strides": [8], "pads": [4, 4]}),
        ((2, 10, 7), (10, 1, 20), {"strides": [5]}),
        ((1, 3, 5), (3, 2, 2), {"strides": [4], "output_padding": [3]}),
        ((1, 3, 6), (3, 2, 3), {"strides": [4], "dilations": [6], "pads": [5, 2]}),
        ((2, 3, 4, 5), (3, 5, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((1, 6, 4, 5), (6, 2, 1, 5), {"strides": [1, 2], "pads": [0, 2, 0, 2], "group": 2}),
        ((1, 5, 4, 5), (5, 1, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1], "group": 5}),
        ((1, 5, 4, 5), (5, 1, 3, 3), {"dilations": [2, 1], "pads": [4, 1, 0, 1], "group": 5}),
        ((1, 2, 3, 2, 4), (2, 3, 2, 3, 2), {"strides": [2, 1, 3], "dilations": [1, 2, 1]}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [2, 2], "auto_pad": "VALID"}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [2, 2], "output_shape": [8, 9]}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [3, 2], "output_shape": [13, 13]}),
        ((1, 2, 4, 5), (2, 3, 3, 4), {"strides": [2, 2], "output_shape": [8, 9], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_conv_transpose(x, weights, attributes):
    bias = uniform(weights[1] * attributes.get("group", 1))
    inputs = [uniform(*x), uniform(*weights, seed=1), bias]
    check_node("ConvTranspose", inputs, attributes, oracle=run_onnxruntime, atol=1e-5)


def test_conv_transpose_with_same_padding_has_the_input_times_the_stride():
    inputs = [np.float32([[[1, 2]]]), np.float32([[[10]]])]
    expected = [np.float32([[[10, 0, 0, 20, 0, 0]]])]
    check_node("ConvTranspose", inputs, {"strides": [3], "auto_pad": "SAME_UPPER"}, oracle=expected)


def test_conv_transpose_spreads_an_infinity_only_as_far_as_its_kernel():
    inputs = [np.float32([[[np.inf, 1]]]), np.float32([[[1, 2, 3]]])]
    expected = [np.float32([[[np.inf, np.inf, np.inf, 2, 3]]])]
    check_node("ConvTranspose", inputs, {"strides": [2]}, oracle=expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_conv_transpose_takes_a_normalization_a_residual_and_an_activation(backend):
    model = parse("""g (float[1,4,3,5] x, float[1,6,6,10] skip) => (y) {
        up = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], group = 2> (x, w)
        normal = BatchNormalization (up, scale, bias, mean, variance)
        sum = Add (normal, skip)
        y = Relu (sum)
    }""")
    names = ["scale", "bias", "mean", "variance"]
    constants = {"w": uniform(4, 3, 4, 4)} | {name: uniform(6, seed=i) ** 2 for i, name in enumerate(names)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    feed = {"x": uniform(1, 4, 3, 5), "skip": uniform(1, 6, 6, 10)}
    assert_same(run_plait(model, feed, backend), run_onnxruntime(model, feed), atol=1e-5)


def test_conv_transpose_of_an_empty_batch():
    expected = [np.zeros((0, 3, 8), np.float32)]
    check_node("ConvTranspose", [uniform(0, 2, 4), uniform(2, 3, 2)], {"strides": [2]}, oracle=expected)


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((3, 1, 2), {}, "channels"),
        ((2, 1, 2), {"pads": [3, 3]}, "padding is longer"),
        ((2, 1, 2), {"pads": [-1, 0]}, "pads has -1"),
        ((2, 1, 2), {"output_shape": [4, 4]}, "output_shape"),
        ((2, 1, 2), {"group": 0}, "group"),
    ],
)
def test_a_bad_conv_transpose_is_refused(weights, attributes, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model("ConvTranspose", [uniform(1, 2, 4), uniform(*weights)], attributes))


@pytest.mark.parametrize("weights", [(12, 1, 3, 3), (6, 1, 3, 3), (96, 1, 1, 2), (4, 3, 3, 3)])
def test_grouped_conv(weights):
    inputs = [uniform(2, 6, 5, 7), uniform(*weights), uniform(weights[0])]
    attributes = {"group": 6 // weights[1], "pads": [1, 0, 1, 2]}
    check_node("Conv", inputs, attributes, oracle=run_onnxruntime, atol=1e-5)


@pytest.mark.parametrize(
    ("output", "attributes", "masked"),
    [
        ((3, 5), {}, False),
        ((5, 6), {"pads": [1, 0, 1, 1], "offset_group": 2}, True),
        ((2, 4), {"strides": [2, 1], "dilations": [1, 2], "group": 2}, True),
        ((3, 5), {"group": 2, "offset_group": 4}, False),
    ],
)
def test_deform_conv(output, attributes, masked):
    taps = 6 * attributes.get("offset_group", 1)
    weights = uniform(6, 4 // attributes.get("group", 1), 3, 2)
    inputs = [uniform(2, 4, 5, 6), weights, 3 * uniform(2, 2 * taps, *output), uniform(6)]
    check_node("DeformConv", inputs + [uniform(2, taps, *output)] * masked, attributes, atol=1e-5)


@pytest.mark.parametrize("spatial", [(7,), (4, 3, 5)])
def test_deform_conv_with_whole_offsets_is_a_shifted_conv(spatial):
    axes = len(spatial)
    x, weights = uniform(1, 2, *spatial), uniform(3, 2, *[2] * axes)
    shifted = np.zeros_like(x)
    shifted[:, :, :-1] = x[:, :, 1:]
    expected = run_onnxruntime(*node_model("Conv", [shifted, weights]))
    offsets = np.zeros((1, axes * 2**axes, *expected[0].shape[2:]), np.float32)
    offsets[:, ::axes] = 1
    check_node("DeformConv", [x, weights, offsets], oracle=expected, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "block", "blocks", "attributes"),
    [
        ([7], [3], 3, {"strides": [2]}),
        ([4, 5], [2, 3], 9, {}),
        ([4, 5], [2, 2], 12, {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}),
        ([3, 4, 3], [2, 1, 2], 16, {}),
    ],
)
def test_col2im(image, block, blocks, attributes):
    inputs = [uniform(2, 3 * int(np.prod(block)), blocks), np.int64(image), np.int64(block)]
    check_node("Col2Im", inputs, attributes, oracle=run_onnxruntime, forms=["shapes", "constants"])


def test_col2im_refuses_the_wrong_number_of_blocks():
    with pytest.raises(plait.Error, match="element counts"):
        run_plait(*node_model("Col2Im", [uniform(1, 4, 5), np.int64([3, 3]), np.int64([2, 2])]))


@pytest.mark.parametrize(
    ("op", "dtype"), [("Conv", np.float32), ("ConvTranspose", np.float32), ("ConvInteger", np.uint8)]
)
def test_kernel_shape_must_match_the_weights(op, dtype):
    inputs = [np.ones((1, 1, 5), dtype), np.ones((1, 1, 1), dtype)]
    check_error(op, inputs, {"kernel_shape": [3]}, match="kernel_shape does not match")


def test_an_empty_auto_pad_is_not_set():
    inputs = [uniform(1, 2, 5), uniform(3, 2, 3)]
    check_node("Conv", inputs, {"auto_pad": "", "pads": [1, 0]}, oracle=run_onnxruntime)


def test_col2im_sums_half_precision_in_f32():
    columns = np.zeros((1, 3, 3), np.float16)
    columns[0, [0, 1, 2], [2, 1, 0]] = 40000, 40000, -40000
    expected = np.float16([[[0, 0, 40000, 0, 0]]])
    check_node("Col2Im", [columns, np.int64([5]), np.int64([3])], oracle=[expected], forms=["constants"])


def test_winograds_method_can_be_turned_off():
    graph, weights = (
        plait.GraphBuilder(),
        np.random.default_rng(0).standard_normal((32, 3, 3, 32), np.float32),
    )
    graph.output("y", graph.op("Conv", graph.input("x", np.float32, [1, 32, 32, 32]), weights))
    model, x = graph.build(), np.zeros((1, 32, 32, 32), np.float32)
    x[0, 13, 13] = 1
    reached = {}
    for value in ("on", "off"):
        y = plait.Runtime(plugin_options={"cpu.winograd": value}).load(model).run({"x": x})["y"]
        reached[value] = np.count_nonzero(y.any(axis=-1))
    assert reached["on"] > reached["off"] == 9
    for options in ({"cpu.winograd": "no"}, {"cpu.strassen": "on"}):
        with pytest.raises(plait.Error, match=r'cpu has only "cpu\.winograd"'):
            plait.Runtime(plugin_options=options)
