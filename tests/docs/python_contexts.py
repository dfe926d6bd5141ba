"""What the Python in the docs leaves to its reader, and what it should compute.

A context runs in an empty folder. It makes the files of its section's blocks, and yields their free names. It
is sent the names as a block left them.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import scipy.sparse
from blocks import ROOT
from numpy.testing import assert_array_equal

import plait

sys.path.append(str(ROOT / "tests/python/tflite"))
import tflite_models

f32 = np.float32
X = f32([[1, -2, 3, -4]])

CONTEXTS = {}


def context(*sections):
    def register(function):
        CONTEXTS.update(dict.fromkeys(sections, function))
        return function

    return register


def write_onnx(input_name, output_name, like):
    """model.onnx negates."""
    element = onnx.helper.np_dtype_to_tensor_dtype(like.dtype)
    x, y = (onnx.helper.make_tensor_value_info(n, element, [None, None]) for n in (input_name, output_name))
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", [input_name], [output_name])], "", [x], [y])
    onnx.save(onnx.helper.make_model(graph), "model.onnx")


def write_tflite():
    """Each signature of model.tflite negates `tokens` into `logits`."""
    model = tflite_models.Model()
    for number, key in enumerate(("encode", "decode")):
        graph = tflite_models.Subgraph(model) if number else model.main
        x = graph.input(X, f"{key}_tokens:0")
        graph.output(graph.op("NEG", [x], [graph.tensor("f", X.shape, f"{key}_call:0")]))
        model.signature(key, graph, {"tokens": x}, {"logits": graph.table.outputs[0]})
    Path("model.tflite").write_bytes(model.build())


def negation(input_name, output_name):
    graph = plait.GraphBuilder()
    graph.output(output_name, -graph.input(input_name, f32, [1, 4]))
    return plait.load(graph.build())


@context("README.md: plait")
def readme():
    write_onnx("image", "scores", X)
    names = yield {"pixels": X}
    assert_array_equal(names["outputs"]["scores"], -X)


@context("docs/migrating.md: From ONNX Runtime")
def from_onnx_runtime():
    ids = np.int64([[1, 2, 3]])
    write_onnx("input_ids", "logits", ids)
    names = yield {"ids": ids}
    assert_array_equal(names["logits"], -ids)


@context("docs/migrating.md: From LiteRT")
def from_litert():
    write_tflite()
    names = yield {"tokens": X}
    assert_array_equal(names["logits"], -X)


@context("docs/python.md: Python")
def digits():
    Path("samples").symlink_to(ROOT / "samples")
    names = yield {}
    assert names["outputs"]["probabilities"].shape == (1, 10)


@context("docs/python.md: Inputs and outputs")
def quantised_ports():
    graph = plait.GraphBuilder()
    graph.output("y", -graph.input("x", np.int8, [1, 4]))
    graph.set_quantization("x", 0.5, 0)
    graph.set_quantization("y", 0.5, 0)
    network = plait.load(graph.build())
    names = yield {"network": network, "handle": network.create_handle(), "features": X}
    assert_array_equal(names["scores"], -X)


@context("docs/python.md: Allocations and chains")
def chain():
    graph = plait.GraphBuilder()
    hidden, ids = graph.input("hidden", f32, [1, 4]), graph.input("ids", np.int64, [1, 2])
    graph.output("logits", hidden * graph.op("Cast", graph.op("ReduceSum", ids, [1]), to=f32))
    networks = {"encoder": negation("features", "hidden"), "decoder": plait.load(graph.build())}
    names = yield {"runtime": plait.default_runtime(), "features": X, **networks}
    assert_array_equal(names["results"]["scores"].read(), -3 * X)


@context("docs/python.md: State")
def state():
    graph = plait.GraphBuilder()
    ids, past = graph.input("input_ids", f32, [1, 12, 1, 64]), graph.input("past", f32, [1, 12, None, 64])
    graph.output("present", graph.op("Concat", past, ids, axis=2))
    graph.output("logits", -ids)
    handle = plait.load(graph.build()).create_handle()
    yield {"handle": handle, "ids": np.ones((1, 12, 1, 64), f32)}
    assert handle.read_state("past").shape == (1, 12, 1, 64)


@context("docs/python.md: Asynchronous runs")
def asynchronous_runs():
    names = yield {"runtime": plait.default_runtime(), "network": negation("x", "y"), "inputs": {"x": X}}
    assert_array_equal(names["outputs"]["y"], -X)
    assert_array_equal(names["second"].result()["y"].read(), -X)


@context("docs/python.md: Building graphs")
def building_graphs():
    Path("samples").symlink_to(ROOT / "samples")
    names = yield {}
    assert names["network"].run({"pixels": np.zeros((3, 1, 8, 8), np.uint8)})["digit"].shape == (3, 1)


@context("docs/sparse.md: Sparse matrices")
def sparse():
    names = yield {"scipy": scipy}
    assert_array_equal(names["outputs"]["y"], [1, 2, 3])
    assert_array_equal(names["outputs"]["square"].toarray(), np.eye(3))


@context("docs/tflite.md: TFLite import")
def signatures():
    write_tflite()
    names = yield {"tokens": X}
    assert_array_equal(names["outputs"]["decode_call:0"], -X)
