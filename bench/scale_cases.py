"""Forms of graph, each of about `n` nodes. Each meets other code that could take quadratic time."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto
from scale_graph import SCALE, Array, Graph, Value

Case = Callable[[Graph, Value, int], list[Value]]
CASES: dict[str, Case] = {}
# TFLite's nodes are always in order, and Conv and Split are not translated.
ONNX_ONLY = {"backwards", "convolutions", "split"}
X = np.array([[0.5, -0.25], [0.75, 1]], np.float32)


def case(build: Case) -> Case:
    CASES[build.__name__] = build
    return build


def build(name: str, nodes: int) -> Graph:
    graph = Graph()
    graph.outputs = CASES[name](graph, graph.input(X), nodes)
    return graph


def distinct(number: int) -> Array:
    """Small, and exact in sums that cancel."""
    return np.array([[number % 64, number // 64 % 64], [number // 4096, 1]], np.float32) / np.float32(256)


@case
def unary(g: Graph, x: Value, n: int) -> list[Value]:
    for index in range(n):
        x = g.op(("Neg", "Tanh", "Abs")[index % 3], x)
    return [x]


@case
def backwards(g: Graph, x: Value, n: int) -> list[Value]:
    outputs = unary(g, x, n)
    g.nodes.reverse()
    return outputs


@case
def views(g: Graph, x: Value, n: int) -> list[Value]:
    shapes = [g.constant(shape) for shape in ([4], [1, 4], [2, 2], [4, 1])]
    for index in range(n):
        x = g.op("Reshape", x, shapes[index % 4])
    return [x]


@case
def transposes(g: Graph, x: Value, n: int) -> list[Value]:
    for index in range(n):
        x = g.op("Neg" if index % 4 == 3 else "Transpose", x)
    return [x]


def _layers(g: Graph, x: Value, n: int, weights: Callable[[int], Value]) -> list[Value]:
    for index in range(n // 3):
        x = g.op("Relu", g.op("Add", g.op("MatMul", x, weights(index)), g.constant(distinct(index)[0] + 1)))
    return [x]


@case
def layers(g: Graph, x: Value, n: int) -> list[Value]:
    return _layers(g, x, n, lambda index: g.constant(distinct(index)))


@case
def tied_layers(g: Graph, x: Value, n: int) -> list[Value]:
    weights = g.constant(distinct(1000))
    return _layers(g, x, n, lambda _: weights)


@case
def sibling_layers(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Concat", *(g.op("MatMul", x, g.constant(distinct(i))) for i in range(n)), axis=0)]


@case
def convolutions(g: Graph, x: Value, n: int) -> list[Value]:
    x = g.op("Reshape", x, g.constant([1, 2, 2, 1]))
    swap = g.constant(np.array([0, 1, 1, 0], np.float32).reshape(2, 2, 1, 1))
    for _ in range(n // 4):
        x = g.op("Relu", g.op("Conv", x, swap))
    return [x]


@case
def ladder(g: Graph, x: Value, n: int) -> list[Value]:
    for _ in range(n // 3):
        x = g.op("Add", x, g.op("Tanh", g.op("Abs", x)))
    return [x]


@case
def users(g: Graph, x: Value, n: int) -> list[Value]:
    total = g.op("Abs", x)
    shared = g.op("Neg", x)
    for _ in range(n):
        total = g.op("Add", total, shared)
    return [total]


def _many(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Add", x, g.constant(distinct(index))) for index in range(n)]


@case
def concat(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Concat", *_many(g, x, n), axis=0)]


@case
def summed(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Sum", *_many(g, x, n))]


@case
def hourglass(g: Graph, x: Value, n: int) -> list[Value]:
    """Each value of the way down lives until its step of the way up."""
    down = [x]
    for _ in range(n // 2):
        down.append(g.op("Neg", down[-1]))
    x = down.pop()
    while down:
        x = g.op("Add", x, down.pop())
    return [x]


@case
def split(g: Graph, x: Value, n: int) -> list[Value]:
    parts = g.node("Split", g.op("Concat", *[x] * (n // 2), axis=0), num_outputs=n // 2)
    return [g.op("Concat", *(g.op("Neg", part) for part in reversed(parts)), axis=0)]


@case
def outputs(g: Graph, x: Value, n: int) -> list[Value]:
    return _many(g, x, n)


@case
def inputs(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Add", x, g.input(distinct(index))) for index in range(n)]


@case
def folded(g: Graph, x: Value, n: int) -> list[Value]:
    total = g.constant(X)
    for index in range(n):
        total = g.op("Add", total, g.constant(distinct(index)))
    return [g.op("Mul", x, total)]


@case
def equal_constants(g: Graph, x: Value, n: int) -> list[Value]:
    for index in range(n):
        x = g.op("Mul" if index % 2 else "Add", x, g.constant(distinct(9 + index % 2)))
    return [x]


@case
def quantized(g: Graph, x: Value, n: int) -> list[Value]:
    parameters = g.constant(SCALE), g.constant(np.int8(0))
    offset = g.op("DequantizeLinear", g.constant(np.array([[3, -1], [2, 0]], np.int8)), *parameters)
    for index in range(n // 3):
        x = g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters)
        x = g.op("Add", x, offset) if index % 2 else g.op("Neg", x)
    return [x]


@case
def quantized_outputs(g: Graph, x: Value, n: int) -> list[Value]:
    parameters = g.constant(SCALE), g.constant(np.int8(0))
    return [g.op("QuantizeLinear", each, *parameters) for each in _many(g, x, n // 2)]


@case
def shape_arithmetic(g: Graph, x: Value, n: int) -> list[Value]:
    g.is_dynamic = True
    first, one, rest = g.constant([0]), g.constant([1]), g.constant([-1])
    for _ in range(n // 6):
        rows = g.op("Mul", g.op("Gather", g.op("Shape", x), first), one)
        x = g.op("Neg", g.op("Reshape", x, g.op("Concat", rows, rest, axis=0)))
    return [x]


def _apply(op: str) -> Callable[[Graph, list[Value]], list[Value]]:
    return lambda g, values: [g.op(op, each) for each in values]


@case
def ifs(g: Graph, x: Value, n: int) -> list[Value]:
    zero, flat = g.constant(0), g.constant([4])
    threshold = g.constant(np.float32(0))
    for _ in range(n // 6):
        is_negative = g.op("Less", g.op("Gather", g.op("Reshape", x, flat), zero), threshold)
        x = g.choose(is_negative, [x], _apply("Abs"), _apply("Neg"))[0]
    return [x]


@case
def if_values(g: Graph, x: Value, n: int) -> list[Value]:
    """Half of the results are dead."""
    first = g.op("Gather", g.op("Reshape", x, g.constant([4])), g.constant(0))
    is_negative = g.op("Less", first, g.constant(np.float32(0)))
    results = g.choose(is_negative, _many(g, x, n // 3), _apply("Abs"), _apply("Neg"))
    return [g.op("Concat", *results[::2], axis=0)]


@case
def loops(g: Graph, x: Value, n: int) -> list[Value]:
    for _ in range(n // 8):
        x = g.op("Neg", g.twice([x], _apply("Tanh"))[0])
    return [x]


@case
def loop_body(g: Graph, x: Value, n: int) -> list[Value]:
    return g.twice([x], lambda body, carried: unary(body, carried[0], n))


@case
def loop_values(g: Graph, x: Value, n: int) -> list[Value]:
    return [g.op("Concat", *g.twice(_many(g, x, n // 2), _apply("Tanh")), axis=0)]


@case
def segments(g: Graph, x: Value, n: int) -> list[Value]:
    """Each Reshape takes its sizes from data."""
    sizes = g.input(np.array([1, 4], np.float32))
    for _ in range(n // 4):
        sizes = g.op("Abs", sizes)
        x = g.op("Neg", g.op("Reshape", x, g.op("Cast", sizes, to=TensorProto.INT64)))
    return [x]
