"""The Python interface: arrays in and out, handles, errors and threads."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from oracles import assert_same, parse, run_onnxruntime

import plait
from plait._arrays import DTYPES, as_array, to_raw

f32 = np.float32
DIGITS = Path(__file__).parents[2] / "samples/digits/digits.onnx"
IMAGES = np.load(DIGITS.with_name("held_out.npy"))[:8]


def one_op(op, dtype=f32, shape=None, **attributes):
    builder = plait.GraphBuilder()
    builder.output("y", builder.op(op, builder.input("x", dtype, shape), **attributes))
    return plait.load(builder.build()).create_handle()


class Foreign:
    """Another library's tensor."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_a_model_loads_from_a_path_bytes_or_a_converted_file(tmp_path):
    plait.convert(DIGITS.read_bytes(), tmp_path / "digits.plait")
    expected = run_onnxruntime(onnx.load(DIGITS), {"image": IMAGES})[0].argmax(1).tolist()
    sources = (
        DIGITS,
        str(DIGITS),
        DIGITS.read_bytes(),
        bytearray(DIGITS.read_bytes()),
        plait.Model(DIGITS),
        tmp_path / "digits.plait",
    )
    for source in sources:
        network = plait.load(source)
        assert network.inputs == (plait.Port("image", np.dtype(f32), (None, 1, 8, 8)),)
        assert network.create_handle().run({"image": IMAGES})["probabilities"].argmax(1).tolist() == expected


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_every_type_goes_in_and_out(dtype, shape):
    x = (
        (np.arange(np.prod(shape, dtype=int)) % 8 - (0 if "u" in dtype.name else 4))
        .reshape(shape)
        .astype(dtype)
    )
    assert_same(one_op("Transpose", dtype).run({"x": x})["y"], x.T)
    assert_same(one_op("Cast", dtype, to=np.float64).run({"x": x})["y"], x.astype(np.float64))


X = np.arange(24, dtype=f32).reshape(4, 6)
LAYOUTS = {
    "transposed": X.T,
    "reversed": X[::-1, ::-2],
    "broadcast": np.broadcast_to(X[0], (3, 6)),
    "big-endian": X.astype(">f4"),
    "unaligned": np.frombuffer(b"." + X.tobytes(), f32, offset=1),
    "read-only": np.frombuffer(X.tobytes(), f32),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_accepted(layout):
    assert_same(one_op("Neg").run({"x": LAYOUTS[layout]})["y"], -LAYOUTS[layout].astype(f32))


@pytest.mark.parametrize("array", [X, X.T, X[::-1, ::-2], X[0, 0, ...], X[:0]])
def test_dlpack_tensors_are_accepted(array):
    assert_same(one_op("Neg").run({"x": Foreign(array)})["y"], -array)


@pytest.mark.parametrize("value", [X, X[1:], Foreign(X), LAYOUTS["read-only"], X.astype(ml_dtypes.bfloat16)])
def test_a_dense_array_is_not_copied(value):
    assert np.shares_memory(to_raw(as_array(value))[2], X if isinstance(value, Foreign) else value)


def test_python_numbers_take_the_inputs_type_if_they_fit():
    assert_same(one_op("Neg").run({"x": [1, 0.1]})["y"], f32([-1, -0.1]))
    assert_same(one_op("Neg", np.int32).run({"x": 7})["y"], np.int32(-7))
    for value in ([0.5], [2**31], float("nan"), [2**70], ["1"], [[1], [1, 2]]):
        with pytest.raises(plait.Error, match='input "x"'):
            one_op("Neg", np.int32).run({"x": value})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"image": IMAGES.astype(np.float64)},
            r'input "image" must be f32\[\?,1,8,8\], but is f64\[8,1,8,8\]',
        ),
        ({"image": IMAGES[0]}, r"but is f32\[1,8,8\]"),
        ({"image": IMAGES.astype(np.complex64)}, "complex64"),
        ({"image": np.ma.masked_array(IMAGES)}, "masked"),
        ({"image": None}, "not an optional"),
        ({"picture": IMAGES}, 'no input named "picture"; the inputs are "image"'),
        ({}, '"image" is missing'),
        ([IMAGES], "must be a dict"),
    ],
)
def test_bad_inputs_are_named_and_leave_the_handle_usable(inputs, message):
    handle = plait.load(DIGITS).create_handle()
    with pytest.raises(plait.Error, match=message) as raised:
        handle.run(inputs)
    assert raised.value.code == plait.ErrorCode.INVALID_ARGUMENT
    assert handle.run({"image": IMAGES})["probabilities"].shape == (8, 10)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({"source": "missing.onnx"}, "FILE_ACCESS", "missing.onnx"),
        ({"source": b"<html>"}, "MALFORMED_MODEL", "model in memory"),
        ({"source": b""}, "MALFORMED_MODEL", "empty"),
        ({"source": parse("g (string[1] x) => (x) {}").SerializeToString()}, "UNSUPPORTED", "string"),
        ({"source": parse("g (float[1] x) => (x) {}")}, "INVALID_ARGUMENT", "SerializeToString"),
        ({"source": DIGITS, "backends": ["tpu"]}, "INVALID_ARGUMENT", "tpu"),
        ({"source": DIGITS, "threads": 2}, "UNSUPPORTED", "threads=2"),
    ],
)
def test_errors_have_codes_and_can_be_pickled(arguments, code, message):
    with pytest.raises(plait.Error, match=message) as raised:
        plait.load(**arguments)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.code.name, str(copy)) == (code, str(raised.value))


def test_a_handle_takes_what_it_said_and_gives_it_back():
    with plait.load(DIGITS).create_handle() as handle:
        required = handle.required_bytes({"image": IMAGES.shape})
        assert required > 0 and not handle.is_allocated
        with pytest.raises(plait.Error, match="dimension 0"):
            handle.allocate()
        handle.run({"image": IMAGES})
        assert handle.is_allocated and handle.working_bytes == required
    assert not handle.is_allocated and handle.working_bytes == 0


def test_bounds_reserve_and_refuse():
    network = plait.load(DIGITS, max_shapes={"image": (4, None, None, None)})
    handle = network.create_handle()
    handle.allocate()
    assert handle.working_bytes == handle.required_bytes({"image": (4, 1, 8, 8)})
    assert network.output_shapes() == {"probabilities": (4, 10)}
    with pytest.raises(plait.Error, match="larger than its bound"):
        handle.run({"image": IMAGES})


def test_outputs_outlive_the_handle_and_the_handle_its_network():
    handle = plait.Runtime().load(DIGITS).create_handle()
    gc.collect()
    first = handle.run({"image": IMAGES})["probabilities"]
    kept = first.copy()
    handle.run({"image": IMAGES[::-1]})
    del handle
    gc.collect()
    assert first.flags.writeable and np.array_equal(first, kept)


def test_threads_give_the_same_bits():
    network = plait.load(DIGITS)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(
            lambda _: network.create_handle().run({"image": IMAGES})["probabilities"].tobytes(), range(64)
        )
    assert len(set(results)) == 1


def test_a_run_releases_the_gil_and_keeps_its_handle_until_its_timeout():
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [4])
    builder.output("y", builder.loop(True, [x], lambda x: [True, -x])[0])
    handle = plait.load(builder.build()).create_handle()
    codes = []

    def attempt(timeout):
        try:
            handle.run({"x": X[0, :4]}, timeout=timeout)
        except plait.Error as error:
            codes.append(error.code)

    # Only a thread that runs Python during another's run can find the handle in use.
    thread = threading.Thread(target=attempt, args=[0.5])
    thread.start()
    while thread.is_alive():
        thread.join(0.05)
        attempt(0)
    assert set(codes) == {plait.ErrorCode.HANDLE_IN_USE, plait.ErrorCode.DEADLINE}


def test_diagnostics_tell_of_backends_and_passes():
    notes = []
    plait.Runtime(diagnostics=notes.append).load(DIGITS, ["tpu", "cpu"], print_after=["epilogues"])
    assert "tpu" in notes[0] and notes[1].startswith("after epilogues:")
