"""Small models whose answers are known, and runs that last for as long as a test needs."""

import contextlib
import time

import numpy as np
import pytest

import plait

f32 = np.float32
X = f32([1, 2, 3, 4])
# With these, `counter` runs until it is stopped.
ENDLESS = {"rounds": 2**62}


def arithmetic():
    graph = plait.GraphBuilder()
    a, b = (graph.input(name, f32, [None]) for name in "ab")
    graph.output("sum", a + b)
    graph.output("difference", a - b)
    return graph.build()


def negation():
    graph = plait.GraphBuilder()
    graph.output("y", -graph.input("x", f32, [None]))
    return graph.build()


def counter():
    graph = plait.GraphBuilder()
    rounds = graph.input("rounds", np.int64, [])
    graph.output("count", graph.loop(rounds > 0, [0], lambda count: [count + 1 < rounds, count + 1])[0])
    return graph.build()


def accumulator():
    """`y` is the state before the run, and the state's digits tell the order of the inputs."""
    graph = plait.GraphBuilder()
    total, x = graph.input("total", f32, [1]), graph.input("x", f32, [1])
    graph.output("next", total * 10 + x)
    graph.output("y", total * 1)
    return graph.build()


def outer_sum():
    """For `n` elements it needs 4 n^2 bytes of working memory."""
    graph = plait.GraphBuilder()
    x = graph.input("x", f32, [None])
    square = graph.op("Unsqueeze", x, [1]) @ graph.op("Unsqueeze", x, [0])
    graph.output("y", graph.op("ReduceSum", square, [1]))
    return graph.build()


def wait_until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.001)


@contextlib.contextmanager
def fails(code, match=None):
    with pytest.raises(plait.Error, match=match) as raised:
        yield
    assert raised.value.code.name == code
