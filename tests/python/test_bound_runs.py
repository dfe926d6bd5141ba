"""Runs on arrays that are bound once."""

import gc

import ml_dtypes
import numpy as np
import pytest
from toy_networks import X, accumulator, arithmetic, f32

import plait


def identity(dtype=f32):
    graph = plait.GraphBuilder()
    graph.output("y", graph.input("x", dtype, None))
    return plait.load(graph.build()).create_handle()


def test_each_call_reads_the_arrays_as_they_are_and_keeps_all_alive():
    a, total, difference = X.copy(), np.empty(4, f32), np.empty(4, f32)
    step = (
        plait.load(arithmetic())
        .create_handle()
        .bind({"b": X.copy(), "a": a}, {"difference": difference, "sum": total})
    )
    gc.collect()
    for factor in (3, 5):
        a[:] = X * factor
        step()
        assert (total == X * (factor + 1)).all() and (difference == X * (factor - 1)).all()


def test_state_moves_on_and_a_later_binding_of_state_is_noticed():
    handle = plait.load(accumulator()).create_handle()
    x, y = np.zeros(1, f32), np.zeros(1, f32)
    stale = handle.bind({"x": x, "total": x.copy()}, {"y": y, "next": y.copy()})
    handle.bind_state({"total": "next"})
    step = handle.bind({"x": x}, {"y": y})
    for x[0] in (1, 2, 3):
        step()
    assert y[0] == 12
    with pytest.raises(plait.Error, match="but its array is"):
        handle.bind({"x": x}, {"y": np.zeros(2, f32)})()
    assert handle.read_state("total") == 123
    with pytest.raises(plait.Error, match="bound to the handle's state"):
        stale()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1.0], np.zeros(1, f32), "must be a NumPy array of float32, not a list"),
        (np.zeros(2), np.zeros(2, f32), "not float64"),
        (np.zeros(2, ">f4"), np.zeros(2, f32), "not >f4"),
        (np.zeros(4, f32)[::2], np.zeros(2, f32), 'input "x" must be dense'),
        (np.zeros(2, f32), np.zeros(4, f32)[::2], 'output "y" must be dense'),
        (np.zeros(2, f32), np.frombuffer(bytes(8), f32), "read-only"),
        (np.zeros((1,) * 9, f32), np.zeros(1, f32), "too many axes"),
    ],
)
def test_an_array_that_cannot_be_used_in_place_is_refused(x, y, message):
    with pytest.raises(plait.Error, match=message):
        identity().bind({"x": x}, {"y": y})


def test_a_type_that_numpy_lacks_is_refused():
    x = np.zeros(2, ml_dtypes.bfloat16)
    with pytest.raises(plait.Error, match="bfloat16, which cannot be bound"):
        identity(x.dtype).bind({"x": x}, {"y": x.copy()})


@pytest.mark.parametrize(
    ("shape", "message"), [((3, 2), r"but its array is \[3,2\]"), ((5,), "buffer has 20")]
)
def test_an_output_of_another_shape_is_an_error_each_time(shape, message):
    step = identity().bind({"x": np.zeros((2, 3), f32)}, {"y": np.zeros(shape, f32)})
    for _ in range(2):
        with pytest.raises(plait.Error, match=message):
            step()
