"""Ordinary models that other engines got wrong. Each answer is worked out from the specification."""

import numpy as np
import pytest
from oracles import BACKENDS, FORMS, assert_same, node_model, parse, poisoned_buffer

import plait

f32, u8, i64 = np.float32, np.uint8, np.int64
LIMITS = np.iinfo(i64)


def check(model, feed, expected):
    """On each backend, with and without the passes, in memory that is full of NaN."""
    for backend in BACKENDS:
        for disabled in ([], ["all"]):
            handle = plait.load(
                model.SerializeToString(), [backend], disabled_passes=disabled
            ).create_handle()
            handle.use_buffer(poisoned_buffer(1 << 16))
            outputs = handle.run(feed)
            assert_same(
                [outputs[port.name] for port in model.graph.output], expected, where=f"{backend} {disabled}"
            )


def count(*shape):
    return np.arange(np.prod(shape), dtype=f32).reshape(shape)


def softmax_from_axis_one(x):
    return np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)


NODES = {
    "a window that starts in the end padding is dropped": (
        "MaxPool", [count(1, 1, 5, 5)],
        {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1},
        f32([[[[0, 2, 4], [10, 12, 14], [20, 22, 24]]]]), 22,
    ),
    "padding at both ends counts in the divisor": (
        "AveragePool", [np.full((1, 1, 4), 4, f32)],
        {"kernel_shape": [4], "auto_pad": "SAME_LOWER", "count_include_pad": 1},
        f32([[[2, 3, 4, 3]]]), 22,
    ),
    "SAME padding counts the dilation": (
        "Conv", [count(1, 1, 6) + 1, f32([[[100, 10, 1]]])],
        {"auto_pad": "SAME_UPPER", "dilations": [2], "strides": [2]},
        f32([[[24, 246, 460]]]), 22,
    ),
    "exact ties of a nearest Resize go up": (
        "Resize", [count(20), None, None, i64([6])],
        {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
        f32([1, 5, 8, 11, 15, 18]), 19,
    ),
    "any axis can be resized": (
        "Resize", [f32([0, 8]).reshape(2, 1, 1, 1), None, f32([2, 1, 1, 1])], {"mode": "linear"},
        f32([0, 2, 6, 8]).reshape(4, 1, 1, 1), 19,
    ),
    "an old Softmax takes all axes from axis 1": (
        "Softmax", [count(2, 2, 3) / 4], {}, softmax_from_axis_one(count(2, 2, 3) / 4), 11,
    ),
    "a backward Slice to the least integer is the whole axis": (
        "Slice", [count(3), i64([-1]), i64([LIMITS.min]), i64([0]), i64([-1])], {}, f32([2, 1, 0]), 13,
    ),
    "a backward Slice to the greatest integer is empty": (
        "Slice", [count(3), i64([-1]), i64([LIMITS.max]), i64([0]), i64([-1])], {}, f32([]), 13,
    ),
    "a negative index counts from the end": ("Gather", [count(4), i64([-1, -4])], {}, f32([3, 0]), 13),
    "a product of no terms is zero": (
        "MatMul", [count(16, 0), count(0, 16)], {}, np.zeros((16, 16), f32), 13,
    ),
    "a sum over an empty axis is zero": ("ReduceSum", [count(2, 0), i64([1])], {}, np.zeros((2, 1), f32), 13),
    "no axes and noop_with_empty_axes change nothing": (
        "ReduceSum", [count(2, 3)], {"noop_with_empty_axes": 1}, count(2, 3), 13,
    ),
    "quantising rounds to even, then adds, then saturates": (
        "QuantizeLinear", [f32([0.5, 1.5, 2.5, -0.5, -9, 300]), f32(1), u8(1)], {},
        u8([1, 3, 3, 1, 0, 255]), 13,
    ),
    "an integer product does not saturate": (
        "MatMulInteger", [u8([[255, 255]]), np.int8([[127], [127]])], {}, np.int32([[64770]]), 10,
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NODES)
def test_node(name, form):
    op, inputs, attributes, expected, opset = NODES[name]
    check(*node_model(op, inputs, attributes, opset=opset, form=form), [expected])


def test_explicit_zeros_take_part_in_a_maximum_and_a_pools_padding_does_not():
    model = parse("""g (float[1, 1, 2] x) => (float[] y, float[] z) <int64[6] pads = {0, 0, 1, 0, 0, 1}> {
        padded = Pad(x, pads)  y = MaxPool<kernel_shape = [2]>(padded)
        z = MaxPool<kernel_shape = [2], pads = [1, 1]>(x)
    }""")
    check(model, {"x": f32([[[-3, -2]]])}, [f32([[[0, -2, 0]]]), f32([[[-3, -2, -2]]])])


def test_neutral_arithmetic_leaves_every_name_bound():
    model = parse("""g (float[2] x) => (float[] y, float[] same, float[] unit)
      <float one = {1}, float zero = {0}> {
        same = Identity(x)  unit = Div(one, one)  scaled = Mul(same, unit)  y = Add(scaled, zero)
    }""")
    check(model, {"x": f32([2, -3])}, [f32([2, -3]), f32([2, -3]), f32(1)])


def test_an_add_that_widens_a_product_is_no_bias():
    model = parse("""g (float[3, 3] x) => (float[] y)
      <float[3, 1] w = {1, 1, 1}, float[1, 4] b = {1, 2, 3, 4}> {
        product = MatMul(x, w)  y = Add(product, b)
    }""")
    check(model, {"x": count(3, 3)}, [f32([[3], [12], [21]]) + f32([1, 2, 3, 4])])


def test_a_quantised_linear_resize_interpolates_in_reals():
    model = parse("""g (uint8[2] x) => (uint8[] y)
      <float scale = {0.5}, uint8 zero = {10}, float[1] twice = {2}> {
        real = DequantizeLinear(x, scale, zero)  larger = Resize<mode = "linear">(real, , twice)
        y = QuantizeLinear(larger, scale, zero)
    }""")
    check(model, {"x": u8([10, 13])}, [u8([10, 11, 12, 13])])


def test_every_output_is_filled_with_a_copy():
    model = parse("""g (float[1, 2] x) => (float[] x, float[] w, float[] y, float[] y, float[] product)
        <float[2, 2] w = {1, 0, 0, 2}> { product = MatMul(x, w)  y = Relu(product) }""")
    feed = {"x": f32([[1, -2]])}
    expected = [feed["x"], f32([[1, 0], [0, 2]]), f32([[1, 0]]), f32([[1, 0]]), f32([[1, -4]])]
    check(model, feed, expected)
    handle = plait.load(model.SerializeToString()).create_handle()
    for output in handle.run(feed).values():
        output.fill(9)
    assert_same([feed["x"], handle.run(feed)["w"]], [f32([[1, -2]]), expected[1]])


@pytest.mark.parametrize("trips", [3, 0])
def test_a_branch_captures_an_initializer_and_a_loop_emits_its_counter(trips):
    model = parse("""g (bool on, int64 trips) => (float[] y, int64[] counters) <float[2] w = {4, 5}> {
        y = If(on) <then_branch = t () => (float[] a) { a = Identity(w) },
                    else_branch = e () => (float[] b) { b = Neg(w) }>
        counters = Loop(trips, "") <body = b (int64 i, bool go) => (bool more, int64 counter) {
            more = Identity(go)  counter = Identity(i)
        }>
    }""")
    check(model, {"on": np.array(True), "trips": np.array(trips)}, [f32([4, 5]), np.arange(trips)])


def test_denormals_count_as_zero_so_they_cannot_slow_a_run():
    tiny = f32([1e-39])
    check(*node_model("Mul", [tiny, f32([1e38])]), [f32([0])])
    assert (tiny * f32(1e38))[0] > 0.09, "the caller's arithmetic is as it was"
