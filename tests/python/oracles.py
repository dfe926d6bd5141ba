"""Building small ONNX models, and comparing plait with onnx.reference and ONNX Runtime on them."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import plait

BACKENDS = ("cpu", "ref")
# How much the importer is told of a node's inputs. It composes differently for each.
FORMS = ("shapes", "ranks", "constants")
OPSET = 24
# Each is a limit, so a machine that lacks one runs the next again.
ISAS = ("avx512vbmi", "avx512vnni", "avx512", "avxvnni", "avx2", "portable")

onnxruntime.set_default_logger_severity(4)


def declare(name, value, dynamic=False):
    """The description of an input that `value` fits."""
    shape = [None] * value.ndim if dynamic else value.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def make_model(nodes, inputs, outputs, constants=None, opset=OPSET, **fields):
    """`inputs` are descriptions, `outputs` are names, and `constants` maps names to arrays."""
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, results, initializers)
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11, **fields)


def node_model(op, inputs, attributes=None, *, outputs=1, opset=OPSET, domain="", form="shapes"):
    """A model of one node, and its feed. None is an input that is left out.

    With the form "ranks" every size is dynamic, and with "constants" every input but the first is a constant.
    """
    arrays = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs) if value is not None}
    feed = {name: value for name, value in arrays.items() if form != "constants" or name == "x0"}
    names = [f"y{index}" for index in range(outputs)]
    operands = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    node = helper.make_node(op, operands, names, domain=domain, **(attributes or {}))
    declared = [declare(name, value, dynamic=form == "ranks") for name, value in feed.items()]
    constants = {name: value for name, value in arrays.items() if name not in feed}
    return make_model([node], declared, names, constants, opset), feed


def poisoned_buffer(size):
    """Working memory in which every float is NaN and every integer -1."""
    buffer = np.full(size + 64, 0xFF, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size]


def run_plait(model, feed, backend="cpu", **options):
    handle = plait.load(model.SerializeToString(), backends=[backend], **options).create_handle()
    outputs = handle.run(feed)
    return [outputs[port.name] for port in model.graph.output]


def run_on_each_isa(model, feed):
    """The outputs of cpu, whose integers must not depend on the instruction set."""
    results = []
    for isa in ISAS:
        outputs = plait.Runtime(isa=isa).load(model.SerializeToString()).create_handle().run(feed)
        results.append([outputs[port.name] for port in model.graph.output])
        assert_same(results[-1], results[0], where=isa)
    return results[0]


def run_reference(model, feed):
    return ReferenceEvaluator(model).run(None, feed)


def run_onnxruntime(model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def is_float(dtype):
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def assert_same(actual, expected, rtol=1e-5, atol=1e-6, where=""):
    """Types, shapes and integers must be equal. Lists are compared item by item."""
    if expected is None:
        assert actual is None, where
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list) and len(actual) == len(expected), where
        for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            assert_same(ours, theirs, rtol, atol, f"{where}[{index}]")
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        if is_float(expected.dtype):
            wide = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, atol, err_msg=where)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=where)


def check_node(
    op, inputs, attributes=None, *, oracle=run_reference, rtol=1e-5, atol=1e-6, forms=FORMS, **node
):
    """Compares one node with the oracle, or with a list of expected outputs, in each form on each backend."""
    expected = oracle(*node_model(op, inputs, attributes, **node)) if callable(oracle) else oracle
    for form in forms:
        model, feed = node_model(op, inputs, attributes, form=form, **node)
        for backend in BACKENDS:
            assert_same(
                run_plait(model, feed, backend), expected, rtol, atol, f"{op}, {form}, {backend}: outputs"
            )


def check_error(op, inputs, attributes=None, *, match, forms=FORMS, **node):
    """One node must fail to load or to run, in each form on each backend."""
    for form in forms:
        model, feed = node_model(op, inputs, attributes, form=form, **node)
        for backend in BACKENDS:
            with pytest.raises(plait.Error, match=match):
                run_plait(model, feed, backend)


def parse(text, opset=OPSET):
    """A model from a graph, and any functions after it, in ONNX's text syntax."""
    imports = f'"": {opset}, "local": 1, "com.microsoft": 1'
    return onnx.parser.parse_model(f"<ir_version: 11, opset_import: [{imports}]> {text}")
