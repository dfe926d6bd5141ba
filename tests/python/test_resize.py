"""Resize and Upsample."""

import numpy as np
import pytest
from onnx.reference.ops import op_resize
from oracles import assert_same, check_node, node_model, run_onnxruntime, run_plait, run_reference

import plait

COORDINATES = "coordinate_transformation_mode"
FILTERS = [
    {"mode": "nearest"},
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "cubic", "antialias": 1},
]
IMAGE = np.random.default_rng(0).uniform(-1, 1, (2, 3, 7, 9)).astype(np.float32)


@pytest.fixture(autouse=True)
def exact_reference(monkeypatch):
    """The attribute's type makes onnx.reference work out this filter in f32, where its terms cancel."""
    weights = op_resize._cubic_coeffs_antialias
    monkeypatch.setattr(op_resize, "_cubic_coeffs_antialias", lambda x, scale, A: weights(x, scale, float(A)))


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize("attributes", FILTERS)
def test_filters_and_coordinates(attributes, coordinates):
    attributes = {COORDINATES: coordinates, **attributes}
    check_node("Resize", [IMAGE, None, np.float32([1, 1, 0.61, 1.73])], attributes)
    check_node("Resize", [IMAGE, None, None, np.int64([2, 5, 12, 4])], attributes, forms=["constants"])


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("attributes", FILTERS)
def test_keeping_the_aspect_ratio(attributes, policy):
    attributes = {"keep_aspect_ratio_policy": policy, "axes": [3, 2], **attributes}
    check_node("Resize", [IMAGE, None, None, np.int64([5, 10])], attributes)


@pytest.mark.parametrize("sizes", [[6, 11], [7, 9], [1, 4]])
@pytest.mark.parametrize("attributes", FILTERS)
def test_cropping(attributes, sizes):
    attributes = {COORDINATES: "tf_crop_and_resize", "extrapolation_value": 7.0, "axes": [2, 3], **attributes}
    check_node("Resize", [IMAGE, np.float32([0.91, -0.23, 0.13, 1.17]), None, np.int64(sizes)], attributes)


def test_a_region_that_ends_with_the_image_is_not_outside_it():
    x = np.arange(50, dtype=np.float32)
    attributes = {COORDINATES: "tf_crop_and_resize", "mode": "linear", "extrapolation_value": -1.0}
    expected = np.linspace(4.9, 49, 12, dtype=np.float32)
    check_node("Resize", [x, np.float32([0.1, 1]), None, np.int64([12])], attributes, oracle=[expected])


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_tf_half_pixel_for_nn(rounding):
    inputs = [IMAGE, np.float32([]), np.float32([]), np.int64([2, 3, 3, 20])]
    attributes = {COORDINATES: "tf_half_pixel_for_nn", "nearest_mode": rounding}
    check_node("Resize", inputs, attributes, opset=11, oracle=run_onnxruntime)


def test_exact_ties_follow_the_rounding():
    inputs = [np.arange(20, dtype=np.float32), None, None, np.int64([6])]
    check_node(
        "Resize", inputs, {"nearest_mode": "round_prefer_ceil"}, oracle=[np.float32([1, 5, 8, 11, 15, 18])]
    )


# onnx.reference has -0.5 for the specification's 0.
def test_pytorch_half_pixel_reads_the_first_pixel_for_a_size_of_one():
    attributes = {"mode": "cubic", COORDINATES: "pytorch_half_pixel"}
    check_node(
        "Resize", [np.float32([3, 5, 9]), None, None, np.int64([1])], attributes, oracle=[np.float32([3])]
    )


# The weights are exact, so there are ties, and the cubic overshoots. ONNX Runtime truncates instead.
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_integers_are_rounded_and_saturate(mode, dtype):
    frame = np.random.default_rng(0).integers(0, 256, (1, 6, 5, 3)).astype(dtype)
    scales = np.float32([1, 0.5, 2, 1])
    (real,) = run_reference(*node_model("Resize", [frame.astype(np.float64), None, scales], {"mode": mode}))
    expected = np.clip(np.rint(real), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    check_node("Resize", [frame, None, scales], {"mode": mode}, oracle=[expected])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (np.float64, 1e-12)])
def test_other_floats(dtype, tolerance):
    inputs = [IMAGE.astype(dtype), None, None, np.int64([2, 3, 5, 11])]
    model = node_model("Resize", [IMAGE.astype(dtype).astype(np.float64), *inputs[1:]], {"mode": "linear"})
    expected = [run_reference(*model)[0].astype(dtype)]
    check_node("Resize", inputs, {"mode": "linear"}, oracle=expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op", "opset", "scale"), [("Upsample", 9, 1.5), ("Resize", 10, 0.6)])
def test_older_forms(op, opset, scale, mode):
    check_node(op, [IMAGE, np.float32([1, 1, scale, 2])], {"mode": mode}, opset=opset, oracle=run_onnxruntime)


def test_an_empty_batch():
    inputs = [IMAGE[:0], None, np.float32([1, 1, 2, 2])]
    check_node("Resize", inputs, {"mode": "cubic"}, oracle=[np.zeros((0, 3, 14, 18), np.float32)])


def test_a_region_of_the_wrong_length_is_refused():
    inputs = [IMAGE, np.float32([0, 1]), None, np.int64([2, 3, 4, 4])]
    with pytest.raises(plait.Error, match="region's length"):
        run_plait(*node_model("Resize", inputs, {COORDINATES: "tf_crop_and_resize"}))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_file_from_pytorch_aligns_the_corners_of_the_whole_size(mode):
    x = np.random.default_rng(0).normal(size=(1, 1, 9, 11)).astype(np.float32)
    attributes = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    model, feed = node_model("Resize", [x, None, np.float32([1, 1, 0.7, 1.3])], attributes)
    model.producer_name = "pytorch"
    assert_same(run_plait(model, feed), run_onnxruntime(model, feed), atol=1e-5)
    assert run_plait(model, feed)[0][0, 0, -1, -1] == x[0, 0, -1, -1]
