"""The command on quantised inputs and outputs, and `plait convert --weights`."""

import csv
import os
import pathlib
import re

import numpy as np
import pytest
from commands import command, report
from PIL import Image

import plait

MODELS = os.environ.get("PLAIT_MODELS")
DIGITS = pathlib.Path(__file__).parents[2] / "samples/digits"
f32 = np.float32


@pytest.fixture
def echo(tmp_path):
    """Runs a model whose quantised output is its quantised input. Returns the integers and the report."""

    def run(dtype, shape, quantization, *arguments):
        graph = plait.GraphBuilder()
        graph.output("y", graph.input("x", dtype, shape))
        graph.set_quantization("x", *quantization)
        graph.set_quantization("y", *quantization)
        graph.build().write(tmp_path / "echo.plait")
        said = report("run", tmp_path / "echo.plait", "-o", tmp_path, *arguments)
        return (None if "error" in said else np.load(tmp_path / "y.npy").ravel().tolist()), said

    return run


@pytest.mark.parametrize(
    ("dtype", "quantization", "flags", "expected"),
    [
        (np.uint8, (1 / 128, 128), [], [0, 100, 200, 255]),
        (np.int8, (1 / 255, -128), [], [-128, -28, 72, 127]),
        (np.int8, (0.018, -14), [], [-128, -28, 72, 127]),
        (np.int8, (1 / 255, -128), ["--raw-pixels"], [0, 100, -56, -1]),
        (np.int8, (1 / 64, 3), ["--mean", "100", "--scale", "1/100"], [-61, 3, 67, 102]),
        (np.uint8, (2 / 255, 10), ["--mean", "0"], [10, 60, 110, 137]),
        (np.int16, (1 / 25500, 0), [], [0, 10000, 20000, 25500]),
    ],
)
def test_a_picture_is_quantized(echo, tmp_path, dtype, quantization, flags, expected):
    Image.fromarray(np.uint8([[0, 100], [200, 255]])).save(tmp_path / "grey.png")
    integers, said = echo(dtype, [1, 2, 2, 1], quantization, "-i", tmp_path / "grey.png", *flags)
    assert integers == expected and "clipped" not in str(said["notes"])


def test_raw_pixels_need_bytes(echo, tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "grey.png")
    _, said = echo(np.int16, [1, 2, 2, 1], (1,), "-i", tmp_path / "grey.png", "--raw-pixels")
    assert said["exit_code"] == 6 and "i8 or u8" in said["error"]


def test_a_text_holds_integers_or_reals_as_it_is_written(echo, tmp_path):
    for text, expected, note in [("2 -4", [2, -4], "quantised already"), ("2.0 -4", [5, -7], "scale 0.5")]:
        (tmp_path / "x.txt").write_text(text)
        integers, said = echo(np.int8, [1, 2], (0.5, 1), "-i", tmp_path / "x.txt")
        assert integers == expected and note in said["notes"][0]


def test_floats_are_quantized_and_results_dequantized(echo, tmp_path):
    quantization = ([0.5, 4, 1], [1, -2, 0], 1)
    np.save(tmp_path / "x.npy", [[1.25, 8, -500]])
    integers, said = echo(np.int8, [1, 3], quantization, "-i", tmp_path / "x.npy")
    assert integers == [3, 0, -128] and "1 of 3 values lie outside" in str(said["notes"])
    [output] = said["outputs"]
    assert (output["type"], output["first"], output["max"]) == ("i8", [1, 8, -128], 8)
    assert output["top"][0][0] == {"index": 1, "score": 8}
    assert output["quantization"] == {"scales": [0.5, 4, 1], "zero_points": [1, -2, 0], "axis": 1}
    assert "3 scales along axis 1" in command("inspect", tmp_path / "echo.plait").stdout

    np.save(tmp_path / "x.npy", np.int8([[1, 2, 3]]))
    assert echo(np.int8, [1, 3], quantization, "-i", tmp_path / "x.npy")[0] == [1, 2, 3]
    np.save(tmp_path / "x.npy", [[1, np.nan, 3]])
    assert "position 1 is NaN" in echo(np.int8, [1, 3], quantization, "-i", tmp_path / "x.npy")[1]["error"]


def test_numbers_and_random_data_suit_a_quantized_input(echo):
    assert echo(np.uint8, [1], (0.5, 10), "-i", "x=2")[0] == [2]
    assert echo(np.uint8, [1], (0.5, 10), "-i", "x=2.0")[0] == [14]
    assert set(echo(np.int8, [9999], (0.5, 10))[0]) == set(range(-128, 128))


def test_convert_reports_what_compression_costs(tmp_path):
    model, small = DIGITS / "digits.onnx", tmp_path / "small.plait"
    images = f32(np.random.default_rng(0).uniform(0, 1, (5, 1, 8, 8)))
    np.save(tmp_path / "x.npy", images)
    arguments = ["convert", model, "-o", small, "--weights", "int8", "-i", tmp_path / "x.npy"]
    said = report(*arguments)
    assert (said["bytes_before"], said["bytes"]) == (model.stat().st_size, small.stat().st_size)
    errors = [error.relative for error in plait.Model(model).compress_weights("int8")[1]]
    assert errors and [tensor["error"] for tensor in said["weights"]] == sorted(errors, reverse=True)
    before, after = (plait.load(file).run({"image": images})["probabilities"] for file in (model, small))
    [output] = said["outputs"]
    assert output["error"] == pytest.approx(np.linalg.norm(after - before) / np.linalg.norm(before), 1e-3)
    assert (
        output["largest_change"] == pytest.approx(np.abs(after - before).max(), 1e-3) and output["error"] > 0
    )
    assert f"{output['error']:.1e}" in command(*arguments).stdout


def test_convert_needs_no_inputs_but_refuses_bad_ones(tmp_path):
    graph = plait.GraphBuilder()
    graph.output("y", graph.op("Neg", graph.input("x", f32, None)))
    graph.build().write(tmp_path / "model.plait")
    arguments = ["convert", tmp_path / "model.plait", "-o", tmp_path / "small.plait", "--weights", "fp16"]
    assert report(*arguments, "-i", tmp_path / "model.plait")["exit_code"] == 6
    assert not (tmp_path / "small.plait").exists()
    said = report(*arguments)
    assert said["outputs"] == [] and "not compared" in str(said["notes"])


# What the files cannot say for themselves. The people's pictures hold the model's int8 input as their bytes.
FLAGS = {
    "person_detect_int8.tflite": ["--raw-pixels"],
    "shufflenet_v2_int8.onnx": ["--mean", "123.675,116.28,103.53", "--scale", "1/58.395,1/57.12,1/57.375"],
}


@pytest.mark.skipif(not MODELS, reason="PLAIT_MODELS is not set")
def test_each_listed_picture_gets_its_class():
    folder, expected, actual = pathlib.Path(MODELS), {}, {}
    with (folder / "inputs/inputs.tsv").open() as listing:
        for row in csv.DictReader(listing, delimiter="\t"):
            # One class for all the row's models, or one for each, as in "index 286 of 1001, 285 of 1000".
            classes = re.findall(r"(?<!of )\b\d+", row["expected label"])
            for position, model in enumerate(row["model"].split(",") if classes else []):
                picture = folder / "inputs" / row["file"]
                said = report("run", folder / model, "-i", picture, *FLAGS.get(model, []))
                expected[row["file"], model] = int(classes[position % len(classes)])
                actual[row["file"], model] = said.get("error") or said["outputs"][0]["top"][0][0]["index"]
    assert actual == expected and len(expected) >= 10
