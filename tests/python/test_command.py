"""`plait check`, and .pb tensors."""

import numpy as np
import onnx
import pytest
from commands import command, report
from onnx import helper, numpy_helper
from oracles import assert_same, parse

f32 = np.float32


@pytest.fixture
def plait(tmp_path):
    def call(name, graph, *arguments):
        onnx.save(parse(graph), tmp_path / "model.onnx")
        line = [name, tmp_path / "model.onnx", *arguments]
        text = command(*line)
        return text.returncode, text.stdout + text.stderr, report(*line)

    return call


# The kernel for Exp differs from ref's in the last bit, and Neg does not.
CHAIN = "g (float[999] x) => (y) { a = Neg(x)  b = Exp(a)  c = Sqrt(b)  y = %s }"


def test_check_passes_a_model_that_agrees(plait):
    code, text, report = plait("check", CHAIN % "Neg(c)")
    assert code == 0 and "All 4 tensors agree" in text and 0 < report["largest_error"] < 1e-6


@pytest.mark.parametrize(("last", "outputs_agree"), [("Neg(c)", False), ("Sub(c, c)", True)])
def test_check_names_the_first_tensor_that_parts(plait, last, outputs_agree):
    code, text, report = plait("check", CHAIN % last, "--tolerance", "0")
    assert code == 9 and 'is "b" (f32[999])' in text
    assert (report["outputs_agree"], report["needs_fusion"]) == (outputs_agree, False)


def test_check_finds_what_parts_only_when_it_is_fused(plait):
    graph = """g (float[999, 1] x) => (y) <float[1, 1] w = {3}, float[1] scale = {0.1}> {
        a = Neg(x)  b = MatMul(a, w)  c = Mul(b, scale)  y = Neg(c)
    }"""
    code, text, report = plait("check", graph, "--tolerance", "0")
    assert (code, report["first"]["name"]) == (9, "c") and "only where nodes are fused" in text
    assert plait("check", graph, "--tolerance", "0", "--disable-pass", "epilogues")[0] == 0


NEGATE = "g (float[] x) => (y) { y = Neg(x) }"


@pytest.mark.parametrize(
    "tensor",
    [
        numpy_helper.from_array(f32([[1, 2, 3], [4, 5, 6]]), "another name"),
        numpy_helper.from_array(np.float64(2)),
        numpy_helper.from_array(np.zeros((0, 2), f32)),
        helper.make_tensor("x", onnx.TensorProto.FLOAT16, [2], [1.5, -2]),
    ],
)
def test_run_reads_onnx_tensors(plait, tmp_path, tensor):
    onnx.save_tensor(tensor, tmp_path / "x.pb")
    assert plait("run", NEGATE, "-i", tmp_path / "x.pb", "-o", tmp_path)[0] == 0
    assert_same(np.load(tmp_path / "y.npy"), -numpy_helper.to_array(tensor).astype(f32))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (numpy_helper.from_array(f32([1, 2])).SerializeToString()[:-1], "cut short"),
        (onnx.TensorProto(dims=[3], data_type=1, float_data=[1]).SerializeToString(), "needs 12 bytes"),
        (numpy_helper.from_array(np.array(["a"], object)).SerializeToString(), "string is not supported"),
        (numpy_helper.from_list([f32([1])], "x").SerializeToString(), "x.pb"),
    ],
)
def test_a_bad_onnx_tensor_is_named(plait, tmp_path, content, message):
    (tmp_path / "x.pb").write_bytes(content)
    code, text, _ = plait("run", NEGATE, "-i", tmp_path / "x.pb")
    assert code == 6 and message in text and "x.pb" in text
