"""The ONNX standard's node tests, which the onnx package holds. Each passes, or refused.txt lists it."""

import fnmatch
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from oracles import BACKENDS, assert_same, is_float, run_plait

import plait


def read_refusals():
    lines = Path(__file__).with_name("refused.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


REFUSALS = read_refusals()
# Their expected outputs are one draw of NumPy's generator.
RANDOM = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")
CASES = [case for case in load_model_tests(kind="node") if not RANDOM.fullmatch(case.name)]
# The expected values of these types were rounded at every step, and plait's are not.
HALF_ROUNDING = {"float16": 2**-8, "bfloat16": 2**-5}


def read_value(path, declared):
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def read_values(case, kind, declared):
    folder = Path(case.model_dir) / "test_data_set_0"
    return [read_value(folder / f"{kind}_{index}.pb", port) for index, port in enumerate(declared)]


def tolerances(case, expected):
    if not isinstance(expected, np.ndarray) or not is_float(expected.dtype):
        return case.rtol, case.atol
    # A sum that cancels to zero keeps the rounding of its terms.
    largest = np.abs(expected[np.isfinite(expected)].astype(np.float64)).max(initial=0)
    return max(case.rtol, HALF_ROUNDING.get(expected.dtype.name, 0)), max(
        case.atol, min(1e-6 * largest, 1e-3)
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    model = onnx.load(Path(case.model_dir) / "model.onnx")
    reasons = [reason for pattern, reason in REFUSALS.items() if fnmatch.fnmatch(case.name, pattern)]
    inputs = read_values(case, "input", model.graph.input)
    feed = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
    if reasons:
        with pytest.raises(plait.Error, match=reasons[0]):
            run_plait(model, feed)
        return
    outputs = read_values(case, "output", model.graph.output)
    for backend in BACKENDS:
        for actual, expected in zip(run_plait(model, feed, backend), outputs, strict=True):
            assert_same(actual, expected, *tolerances(case, expected), backend)


@pytest.mark.parametrize("pattern", REFUSALS)
def test_each_refusal_names_a_case(pattern):
    assert fnmatch.filter([case.name for case in CASES], pattern)
