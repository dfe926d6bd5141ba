"""Gathers, scatters, selection by rank or mask, running totals and reductions."""

import ml_dtypes
import numpy as np
import pytest
from oracles import (
    BACKENDS,
    assert_same,
    check_error,
    check_node,
    node_model,
    parse,
    run_onnxruntime,
    run_plait,
    run_reference,
)

import plait

REDUCTIONS = ["none", "add", "mul", "min", "max"]


def draw(*shape, low=-4, high=5, dtype=np.float32):
    """Few distinct values, so that there are ties."""
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def indices(size, *shape, dtype=np.int64):
    return draw(*shape, low=-size, high=size, dtype=dtype)


def ints(*values):
    return np.array(values, np.int64)


def check_with_onnxruntime(*arguments, **options):
    check_node(*arguments, oracle=run_onnxruntime, **options)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_gather_elements(axis, dtype):
    picks = indices(4, 4, 3, 5, dtype=np.int32)
    check_with_onnxruntime("GatherElements", [draw(4, 5, 6, dtype=dtype), picks], {"axis": axis})


@pytest.mark.parametrize(
    ("shape", "batch_dims"),
    [((3,), 0), ((7, 1), 0), ((2, 5, 2), 0), ((4, 9, 1), 1), ((4, 5, 1), 2), ((0, 2), 0)],
)
def test_gather_nd(shape, batch_dims):
    check_with_onnxruntime("GatherND", [draw(4, 5, 6), indices(4, *shape)], {"batch_dims": batch_dims})


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float64])
def test_scatters_with_repeated_indices(reduction, dtype):
    x = draw(4, 5, 6, dtype=dtype)
    for axis in (0, -2, 2):
        inputs = [x, indices(4, 3, 5, 5), draw(3, 5, 5, dtype=dtype)]
        check_with_onnxruntime("ScatterElements", inputs, {"axis": axis, "reduction": reduction})
    for depth in (1, 2, 3):
        inputs = [x, indices(4, 9, depth), draw(9, *x.shape[depth:], dtype=dtype)]
        # The min and max of onnx.reference fail on more than one coordinate.
        check_with_onnxruntime("ScatterND", inputs, {"reduction": reduction})


def test_scatter_of_opset_9():
    check_with_onnxruntime("Scatter", [draw(3, 4), ints([1], [3]), draw(2, 1)], {"axis": 1}, opset=9)


@pytest.mark.parametrize(
    ("starts", "attributes"),
    [(None, {}), (ints(1, 3), {}), (ints(4, 13), {"mode": "circular"}), (ints(0, 3), {"axis": 2})],
)
def test_tensor_scatter(starts, attributes):
    check_node("TensorScatter", [draw(2, 3, 5, 40), draw(2, 3, 2, 40), starts], attributes)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_one_hot(axis, dtype):
    # onnx.reference wraps an index that is out of range, where the specification leaves all off.
    inputs = [indices(7, 3, 9, dtype=dtype), np.array(5, dtype), np.array([-1, 7], dtype)]
    check_with_onnxruntime("OneHot", inputs, {"axis": axis})


def test_one_hot_of_opset_9_has_no_negative_indices():
    check_node("OneHot", [ints(-1, 1), ints(2), ints(0, 1)], opset=9, oracle=[ints([0, 0], [0, 1])])


@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("condition", [[1, 0, 1], [0, 1], [0, 0], []])
def test_compress(attributes, condition):
    check_node("Compress", [draw(3, 4), np.array(condition, bool)], attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("axis", "k"), [(0, 1), (0, 3), (1, 1), (1, 7), (1, 200), (-1, 2), (-1, 0)])
def test_top_k(dtype, largest, axis, k):
    inputs = [draw(3, 200, 4, dtype=dtype), ints(k)]
    check_with_onnxruntime("TopK", inputs, {"axis": axis, "largest": largest}, outputs=2)


def test_top_k_of_opset_7():
    check_with_onnxruntime("TopK", [draw(3, 9)], {"k": 4}, outputs=2, opset=7)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("last", [0, 1])
def test_arg_extremes(op, axis, last):
    x = draw(3, 20, 70)
    holed = np.where(draw(3, 20, 70, high=40) == 0, np.float32(np.nan), x)
    for value in (x, holed, x.astype(np.uint8), x.astype(np.int64), x.astype(np.float16)):
        check_node(op, [value], {"axis": axis, "select_last_index": last, "keepdims": last})


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -2}])
def test_hardmax(opset, attributes):
    # Before opset 13 it covers all axes from `axis` on, which onnx.reference overlooks.
    check_with_onnxruntime("Hardmax", [draw(3, 4, 5)], attributes, opset=opset)


@pytest.mark.parametrize("op", ["CumSum", "CumProd"])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_totals(op, exclusive, reverse):
    for x, axis in [(draw(3, 7, 70), np.int32(1)), (draw(20, 5, dtype=np.int64), np.int64(-1))]:
        check_node(op, [x, axis], {"exclusive": exclusive, "reverse": reverse}, opset=26)


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_unique(axis, is_sorted, dtype):
    x = draw(3, 2, 3, dtype=dtype)[[2, 0, 2, 1, 0]][:, [1, 0, 1]][..., [0, 2, 1, 2]]
    # onnx.reference picks unsorted results from the wrong axis.
    check_with_onnxruntime("Unique", [x], {**axis, "sorted": is_sorted}, outputs=4)


@pytest.mark.parametrize("values", [[], [5], [np.nan, 1, np.nan, -np.inf, 0.0, -0.0]])
def test_unique_edges(values):
    check_node("Unique", [np.array(values, np.float32)], outputs=4)


@pytest.mark.parametrize("center", [0, 1])
@pytest.mark.parametrize(
    "limits", [(), (3,), (2**63 - 1, 0.3), (20, 0.5, 0.5), (20, 0.1, 9), (0, 0.5), (-1, 0.5), (5, None, 0.2)]
)
def test_non_max_suppression(center, limits):
    generator = np.random.default_rng(0)
    types = (np.int64, np.float32, np.float32)
    inputs = [generator.random((2, 90, 4), np.float32), generator.random((2, 3, 90), np.float32)]
    inputs += [
        None if limit is None else np.array([limit], dtype)
        for limit, dtype in zip(limits, types, strict=False)
    ]
    check_with_onnxruntime("NonMaxSuppression", inputs, {"center_point_box": center})


@pytest.mark.parametrize("time_axis", [0, 1])
@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 2, 9)])
def test_reverse_sequence(time_axis, shape):
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    # onnx.reference fails on a length of 0.
    check_with_onnxruntime("ReverseSequence", [draw(*shape), ints(4, 0, 1, 3)], axes)


@pytest.mark.parametrize("attributes", [{}, {"k": 2, "dtype": 7}, {"k": -1, "dtype": 9}, {"k": 9}])
def test_eye_like(attributes):
    check_node("EyeLike", [draw(3, 4)], attributes)


@pytest.mark.parametrize(("sizes", "attributes"), [((2, 8, 3), {}), ((3, 7), {"axes": [-1, 0]})])
def test_center_crop_pad(sizes, attributes):
    check_node("CenterCropPad", [draw(5, 5, 6), np.array(sizes, np.int32)], attributes)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"])
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_integer_reductions(op, dtype):
    for axes in (None, ints(0), ints(-1, 0)):
        check_node(op, [draw(3, 2, 2, dtype=dtype), axes])


def test_reductions_of_nothing():
    x = draw(3, 0)
    check_node("ReduceSum", [x, ints(1)], oracle=[np.zeros((3, 1), np.float32)])
    check_node("ReduceMin", [x.astype(bool), ints(1)], oracle=[np.ones((3, 1), bool)])
    check_node("ReduceMax", [x.astype(bool), ints(1)], oracle=[np.zeros((3, 1), bool)])
    check_node("ReduceSum", [draw(2, 3), ints()], {"noop_with_empty_axes": 1}, oracle=[draw(2, 3)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "shape"),
    [
        ("GatherElements", [draw(0, 3), indices(3, 0, 2)], {"axis": 1}, (0, 2)),
        ("ScatterND", [draw(0, 3), indices(1, 0, 1), draw(0, 3)], {}, (0, 3)),
        ("CumSum", [draw(2, 0), np.int64(1)], {}, (2, 0)),
        ("Hardmax", [draw(2, 0)], {}, (2, 0)),
        ("OneHot", [ints(), np.int64(3), draw(2)], {}, (0, 3)),
        ("EyeLike", [draw(0, 3)], {}, (0, 3)),
        ("ReverseSequence", [draw(3, 0), ints()], {}, (3, 0)),
        ("Unique", [draw(0, 3)], {"axis": 0}, (0, 3)),
    ],
)
def test_empty_tensors(op, inputs, attributes, shape):
    check_node(op, inputs, attributes, oracle=[np.zeros(shape, np.float32)])


def test_non_max_suppression_of_no_boxes():
    check_node(
        "NonMaxSuppression", [draw(1, 0, 4), draw(1, 2, 0), ints(5)], oracle=[np.zeros((0, 3), np.int64)]
    )


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("GatherElements", [draw(3), ints(3)], "index 3 is out of range"),
        ("GatherElements", [draw(3, 2), indices(3, 1, 3)], "data only 2"),
        ("GatherND", [draw(3), ints(0, 0)], "2 coordinates"),
        ("ScatterND", [draw(3, 2), ints([0]), draw(1, 3)], "updates"),
        ("ScatterElements", [draw(3), ints(-4), draw(1)], "index -4 is out of range"),
        ("TensorScatter", [draw(1, 4, 2), draw(1, 2, 2), ints(3)], "index 4 is out of range"),
        ("TensorScatter", [draw(2, 4, 2), draw(1, 2, 2)], "differ: 2 and 1"),
        ("TopK", [draw(3), ints(4)], "no top 4"),
        ("TopK", [draw(3), ints(-1)], "cannot be -1"),
        ("ArgMax", [draw(0, 3)], "size 0"),
        ("CumSum", [draw(3), np.int64(1)], "axis 1 is out of range"),
        ("Compress", [draw(2), np.array([0, 0, 1], bool)], "index 2 is out of range"),
        ("ReverseSequence", [draw(3, 2), ints(4, 1)], "out of range"),
        ("ReverseSequence", [draw(3, 2), ints(-1, 1)], "out of range"),
        ("NonMaxSuppression", [draw(1, 3, 4), draw(1, 1, 2), ints(1)], "boxes and of scores"),
    ],
)
@pytest.mark.parametrize("form", ["shapes", "ranks"])
def test_bad_operands_are_errors(op, inputs, message, form):
    for backend in BACKENDS:
        with pytest.raises(plait.Error, match=message):
            run_plait(*node_model(op, inputs, form=form), backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_indexing_follows_the_axes_of_a_convolution(backend):
    model = parse("""g (float[1, 3, 6, 7] x, float[5, 3, 1, 1] w) => (labels, totals, values, places) {
        y = Conv(x, w)
        labels = ArgMax<axis=1>(y)
        two = Constant<value_int=2>()
        totals = CumSum<reverse=1>(y, two)
        k = Constant<value_ints=[3]>()
        values, places = TopK<axis=1>(y, k)
    }""")
    feed = {"x": draw(1, 3, 6, 7), "w": draw(5, 3, 1, 1)}
    assert_same(run_plait(model, feed, backend), run_reference(model, feed))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_split_that_does_not_fit_fails_only_if_its_branch_runs(backend):
    model = parse("""g (float[5] x, bool c) => (y) {
        y = If<
            then_branch = t () => (a) {
                sizes = Constant<value_ints=[3, 3]>()
                a, b = Split(x, sizes)
            },
            else_branch = e () => (d) { d = Neg(x) }
        >(c)
    }""")
    assert_same(run_plait(model, {"x": draw(5), "c": np.array(False)}, backend), [-draw(5)])
    with pytest.raises(plait.Error, match="add up to 6"):
        run_plait(model, {"x": draw(5), "c": np.array(True)}, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_repeated_scatter_indices_keep_their_order_under_a_transpose(backend):
    model = parse("""g (float[5, 2] x, int64[3, 2, 1] i, float[2, 2, 3] u) => (y) {
        t = Transpose(u)  y = ScatterND(x, i, t)
    }""")
    indices = np.int64([[1, 0], [0, 2], [3, 4]])[..., None]
    feed = {"x": draw(5, 2), "i": indices, "u": np.arange(12, dtype=np.float32).reshape(2, 2, 3)}
    assert_same(run_plait(model, feed, backend)[0][0], feed["u"].T[1, 0])


def test_a_scatter_into_nothing_is_out_of_range():
    with pytest.raises(plait.Error, match="out of range"):
        run_plait(*node_model("ScatterElements", [draw(0), np.int64([5]), draw(1)], form="ranks"))


def test_tensor_scatter_counts_from_the_end_only_in_a_circle():
    inputs = [draw(1, 4, 1), draw(1, 2, 1), np.int64([-1])]
    check_error("TensorScatter", inputs, match="out of range")
    check_node("TensorScatter", inputs, {"mode": "circular"})


def test_tensor_scatter_of_four_bits():
    cache, update, expected = (
        np.array(values, ml_dtypes.int4).reshape(1, -1, 1) for values in ([1, 2, 3], [-8], [1, -8, 3])
    )
    check_node("TensorScatter", [cache, update, np.int64([1])], oracle=[expected])


@pytest.mark.parametrize("shape", [(2, 0), (0, 2), (0, 3, 0)])
def test_the_mean_of_nothing_is_zero(shape):
    axes = [axis for axis, size in enumerate(shape) if size == 0]
    expected = np.zeros([max(size, 1) for size in shape], np.float32)
    check_node("ReduceMean", [draw(*shape), np.int64(axes)], oracle=[expected])


def test_small_squares_add_up_in_half_precision():
    check_node("ReduceSumSquare", [np.full(4096, 2**-13, np.float16)], oracle=[np.float16([2**-14])], atol=0)


def test_a_reduction_takes_a_scalar_axis():
    x = draw(2, 3)
    check_node("ReduceSum", [x, np.int64(1)], {"keepdims": 0}, oracle=[x.sum(1)])


def test_squeeze_takes_empty_axes_for_none():
    inputs = [draw(1, 3, 1), np.int64([])]
    check_node("Squeeze", inputs, oracle=run_onnxruntime, forms=["shapes", "constants"])
    check_error("Squeeze", inputs, match="empty only at run time", forms=["ranks"])


@pytest.mark.parametrize("shape", [(0,), (1, 0, 1)])
def test_concat_leaves_out_a_dummy(shape):
    x = draw(2, 3, 4)
    check_node("Concat", [x, draw(*shape)], {"axis": 1}, oracle=[x], forms=["shapes", "constants"])


def test_concat_counts_an_operand_that_is_empty_along_another_axis():
    check_node("Concat", [draw(0, 3), draw(0, 4)], {"axis": 1}, oracle=[draw(0, 7)])
