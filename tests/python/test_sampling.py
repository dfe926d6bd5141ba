"""GridSample, AffineGrid, RoiAlign and MaxRoiPool."""

from itertools import product

import numpy as np
import pytest
from oracles import check_node, node_model, run_onnxruntime, run_plait

import plait

BOXES = np.float32(
    [[1, 2, 9, 7], [-4.3, -3.1, 5.2, 30], [3.3, 3.3, 3.4, 3.6], [0, 0, 23, 15], [40, 40, 50, 50]]
)
PADDINGS = ["zeros", "border", "reflection"]
IMAGES = np.int64([1, 0, 0, 1, 1])


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize(
    ("mode", "padding"),
    [*product(["linear", "nearest"], PADDINGS), ("cubic", "zeros"), ("cubic", "reflection")],
)
@pytest.mark.parametrize(("x", "grid"), [((2, 2, 4, 5), (2, 3, 6, 2)), ((1, 1, 3, 4, 2), (1, 2, 2, 3, 3))])
def test_grid_sample(x, grid, mode, padding, align_corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    check_node("GridSample", [uniform(*x), 2.5 * uniform(*grid) ** 3], attributes, atol=1e-5)


# A cubic with border padding reads the padded image, as in PyTorch, to which the specification refers.
# onnx.reference first moves an outside point to the border, so its result jumps there.
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_of_opset_16(mode, padding):
    inputs = [uniform(2, 21, 4, 5), 1.3 * uniform(2, 3, 6, 2)]
    check_node(
        "GridSample",
        inputs,
        {"mode": mode, "padding_mode": padding},
        opset=16,
        oracle=run_onnxruntime,
        atol=1e-5,
    )


@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0, np.nan]), ("border", [1, 4, np.nan])])
def test_grid_sample_far_outside(padding, expected):
    grid = np.float32([[[-1e30], [np.inf], [np.nan]]])
    inputs = [np.float32([[[1, 2, 4]]]), grid]
    check_node("GridSample", inputs, {"padding_mode": padding}, oracle=[np.float32([[expected]])])


def test_grid_sample_of_integers():
    inputs = [np.uint8([[[0, 255]]]), np.float32([[[-0.5], [0.2]]])]
    check_node("GridSample", inputs, {"align_corners": 1}, oracle=[np.uint8([[[64, 153]]])])


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [[2, 3, 4, 5], [3, 1, 2, 4, 3]])
def test_affine_grid(size, align_corners):
    theta = uniform(size[0], len(size) - 2, len(size) - 1)
    inputs, attributes = [theta, np.int64(size)], {"align_corners": align_corners}
    check_node("AffineGrid", inputs, attributes, oracle=run_onnxruntime, forms=["shapes", "constants"])


@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("samples", [0, 1, 5])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, samples, coordinates):
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": samples}
    attributes |= {"mode": mode, "coordinate_transformation_mode": coordinates}
    inputs = [uniform(2, 21, 8, 12), BOXES, IMAGES]
    check_node("RoiAlign", inputs, attributes, opset=16, oracle=run_onnxruntime, atol=1e-5)


def test_roi_align_of_opset_10_does_not_shift():
    check_node("RoiAlign", [uniform(2, 3, 8, 12), BOXES, IMAGES], opset=10, oracle=run_onnxruntime)


def test_roi_align_with_no_boxes():
    inputs = [uniform(2, 3, 8, 12), BOXES[:0], IMAGES[:0]]
    check_node("RoiAlign", inputs, oracle=[np.zeros((0, 3, 1, 1), np.float32)])


def test_a_huge_box_averages_over_all_its_samples():
    # Of 2**30 samples each way, at 0.5, 1.5 and so on, two lie in the image.
    inputs = [np.ones((1, 1, 2, 2), np.float32), np.float32([[0.5, 0.5, 2**30, 2**30]]), np.int64([0])]
    check_node("RoiAlign", inputs, oracle=[np.full((1, 1, 1, 1), 4 * 2.0**-60, np.float32)], atol=0)


@pytest.mark.parametrize(
    ("box", "image", "message"),
    [([0, 0, 1, 1], 2, "is in image 2"), ([0, 0, np.nan, 1], 0, "coordinate nan")],
)
def test_a_bad_box_is_refused(box, image, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model("RoiAlign", [uniform(2, 1, 3, 3), np.float32([box]), np.int64([image])]))


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(scale):
    inputs = [uniform(2, 3, 8, 12), np.column_stack([IMAGES, BOXES]).astype(np.float32)]
    attributes = {"pooled_shape": [3, 2], "spatial_scale": scale}
    check_node("MaxRoiPool", inputs, attributes, opset=21, oracle=run_onnxruntime)
