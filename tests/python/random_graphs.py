"""Seeded random ONNX graphs. onnx.reference evaluates each node as it is added, so the next can fit it."""

import dataclasses
import math

import numpy as np
from onnx import helper
from oracles import declare, make_model, run_reference

f32 = np.float32
SIZES = (0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 5, 7, 8, 9, 17)
MOST_ELEMENTS = 4000


@dataclasses.dataclass
class Tensor:
    name: str
    value: np.ndarray
    is_exact: bool
    """No arithmetic has rounded it, so a comparison or an index cannot fall the other way."""

    @property
    def shape(self):
        return self.value.shape

    @property
    def rank(self):
        return self.value.ndim


class RandomGraph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.feed, self.constants = [], [], {}, {}
        self.pool = []
        for _ in range(2):
            self.input([self.pick(SIZES) for _ in range(self.pick([0, 1, 2, 2, 3, 3, 4]))])
        while len(self.nodes) < 14:
            x = self.pool[-1] if self.one_in(2) else self.pick(self.pool)
            if x.value.size > MOST_ELEMENTS:
                x = self.pool[0] if self.pool[0].value.size <= MOST_ELEMENTS else self.input([3, 5])
            self.pick(MAKERS)(self, self.op("Tanh", x) if np.abs(x.value).max(initial=0) > 20 else x)
        # Inner values of patterns, inputs and repeats are all among these.
        self.outputs = [self.pool[-1], *(self.pick(self.pool) for _ in range(self.pick([0, 1, 3])))]

    def model(self):
        return make_model(self.nodes, self.inputs, [tensor.name for tensor in self.outputs], self.constants)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def one_in(self, chances):
        return self.random.integers(chances) == 0

    def usually(self, value, *near_misses):
        return self.pick(near_misses) if self.one_in(5) else value

    def axis(self, x):
        return int(self.random.integers(-x.rank, x.rank))

    def noise(self, shape):
        return self.random.uniform(-1, 1, shape).astype(f32)

    def input(self, shape):
        tensor = Tensor(f"x{len(self.feed)}", self.noise(shape), True)
        self.feed[tensor.name] = tensor.value
        self.inputs.append(declare(tensor.name, tensor.value, dynamic=self.one_in(2)))
        self.pool.append(tensor)
        return tensor

    def constant(self, value):
        tensor = Tensor(f"c{len(self.constants)}", np.asarray(value), True)
        self.constants[tensor.name] = tensor.value
        return tensor

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def operand(self, shape):
        """Of this shape: an earlier value, a new input or a constant."""
        earlier = [
            tensor for tensor in self.pool if tensor.shape == tuple(shape) and np.all(abs(tensor.value) <= 20)
        ]
        if earlier and self.one_in(2):
            return self.pick(earlier)
        return self.input(shape) if self.one_in(4) else self.constant(self.noise(shape))

    def broadcasting(self, x):
        """An operand that broadcasts with `x`, and may make the result larger."""
        shape = [1 if self.one_in(3) else self.pick([1, 1, 3]) if size == 1 else size for size in x.shape]
        shape = shape[self.pick([0, 0, *range(x.rank + 1)]) :]
        return self.operand([2, *shape] if len(shape) == x.rank < 5 and self.one_in(8) else shape)

    def op(self, op, *inputs, moves=False, **attributes):
        inputs = [self.constant(f32(item)) if isinstance(item, int | float) else item for item in inputs]
        name = f"t{len(self.nodes)}"
        node = helper.make_node(op, [item.name if item else "" for item in inputs], [name], **attributes)
        feed = {item.name: item.value for item in inputs if item} | captures(self, attributes)
        [value] = run_reference(make_model([node], [declare(*item) for item in feed.items()], [name]), feed)
        self.nodes.append(node)
        result = Tensor(name, np.asarray(value), moves and all(item.is_exact for item in inputs if item))
        if result.value.dtype == f32:
            self.pool.append(result)
        return result


def captures(graph, attributes):
    """What nested graphs read from outside."""
    bodies = [value for value in attributes.values() if hasattr(value, "node")]
    names = {name for body in bodies for node in body.node for name in node.input}
    return {tensor.name: tensor.value for tensor in graph.pool if tensor.name in names}


def unary(g, x):
    g.op(
        g.pick(["Relu", "Tanh", "Neg", "Abs", "Sin", "Erf", "LeakyRelu", "HardSigmoid", "Identity"])
        if x.value.size
        else "Neg",
        x,
    )


def binary(g, x):
    operands = [x, g.broadcasting(x)]
    g.op(g.pick(["Add", "Sub", "Mul", "Min", "Max"]), *operands[:: g.pick([1, -1])])


def activation(g, x):
    if g.one_in(3):
        return g.op("Clip", x, -0.5, 0.75)
    return g.op(g.pick(["Relu", "Tanh", "LeakyRelu", "HardSigmoid"]), x)


def epilogue(g, y, channels_shape):
    """Scales, biases, residuals and activations in any order, some of which fuse."""
    for _ in range(g.pick([1, 2, 3, 4])):
        other = g.usually(g.constant(g.noise(channels_shape)), g.broadcasting(y), g.operand(y.shape), y)
        y = (
            activation(g, y)
            if g.one_in(3)
            else g.op(g.pick(["Add", "Add", "Mul", "Sub"]), *[y, other][:: g.pick([1, -1])])
        )


def product(g, x):
    if x.rank:
        columns = [] if g.one_in(8) else [g.pick(SIZES)]
        batch = list(x.shape[:-2]) if columns and g.one_in(4) else []
        y = g.op("MatMul", x, g.operand([*batch, x.shape[-1], *columns]))
        epilogue(g, y, y.shape[-1:])


def convolution(g, x):
    if x.rank not in (3, 4) or not x.value.size:
        x = g.input([g.pick([1, 2]), *(g.pick([1, 3, 5, 8]) for _ in range(g.pick([2, 3, 3])))])
    spatial, kernel = x.rank - 2, g.pick([1, 3])
    groups = g.pick([1, 1, x.shape[1]])
    channels = groups * g.pick([1, 2, 5])
    weights = g.constant(g.noise([channels, x.shape[1] // groups, *[kernel] * spatial]))
    window = {"pads": [kernel // 2] * 2 * spatial, "strides": [g.pick([1, 2])] * spatial}
    y = g.op("Conv", x, weights, g.operand([channels]) if g.one_in(2) else None, group=groups, **window)
    if g.one_in(3):
        statistics = [g.constant(g.noise([channels]) + 1.5) for _ in range(4)]
        y = g.op("BatchNormalization", y, *statistics)
    epilogue(g, y, g.usually([channels] + [1] * spatial, [1]))


def layer_norm(g, x):
    if x.rank and x.value.size:
        axes = [g.ints([g.usually(-1, g.axis(x))]) for _ in range(2)]
        centred = g.op("Sub", g.usually(x, g.operand(x.shape)), g.op("ReduceMean", x, axes[0]))
        variance = g.op("ReduceMean", g.op("Pow", centred, g.usually(2, 4)), axes[1])
        y = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, 0.25)))
        epilogue(g, y, y.shape[-1:])


def gelu(g, x):
    if x.value.size:
        erf = g.op("Erf", g.op("Div", x, g.usually(math.sqrt(2), 1.4)))
        gate = g.op("Mul", g.usually(x, g.broadcasting(x)), g.op("Add", erf, g.usually(1, 1.01)))
        g.op("Mul", gate, g.usually(0.5, 0.51, g.constant(np.full([1] * min(x.rank + 1, 5), 0.5, f32))))


def swish(g, x):
    if x.rank and x.value.size:
        gate = g.op("Sigmoid", x) if g.one_in(2) else g.op("HardSigmoid", x, alpha=g.usually(1 / 6, 0.2))
        g.op("Mul", g.usually(x, g.broadcasting(x)), gate)


def transpose(g, x):
    if x.rank:
        g.op("Transpose", x, perm=g.random.permutation(x.rank).tolist(), moves=True)


def slice_(g, x):
    if x.rank:
        axis, step = g.axis(x), g.pick([1, 1, 2, -1, -2])
        size = x.shape[axis]
        bounds = sorted(g.random.integers(0, size + 2, 2).tolist())[:: 1 if step > 0 else -1]
        g.op("Slice", x, *(g.ints([item]) for item in (*bounds, axis, step)), moves=True)


def reshape(g, x):
    """By a target that is computed from the shape, as exporters write it."""
    if x.rank and x.value.size:
        kept = g.op("Shape", x, end=int(g.random.integers(x.rank)))
        g.op(
            "Reshape",
            x,
            g.op("Concat", kept, g.ints(g.pick([[-1], [1, -1]]) if x.rank < 5 else [-1]), axis=0),
        )


def concat(g, x):
    if x.rank:
        axis, shape = g.axis(x), list(x.shape)
        shape[axis] = g.pick([0, 1, 3])
        g.op("Concat", x, g.operand(shape), x, axis=axis, moves=True)


def pad(g, x):
    if x.rank and x.value.size:
        pads = g.ints(g.random.integers(0, 2, 2 * x.rank))
        g.op("Pad", x, pads, mode=g.pick(["constant", "edge"]), moves=True)


def gather(g, x):
    if x.rank and x.value.size:
        axis = g.axis(x)
        if g.one_in(2):
            g.op(
                "Gather",
                x,
                g.ints(g.random.integers(-x.shape[axis], x.shape[axis], g.pick([(), (3,)]))),
                axis=axis,
            )
        elif x.is_exact:
            g.op("GatherElements", x, g.op("ArgMax", x, axis=axis), axis=axis % x.rank)


def reduce(g, x):
    if x.rank:
        op = g.pick(["ReduceSum", "ReduceMean", "ReduceMax"]) if x.value.size else "ReduceSum"
        g.op(op, x, g.ints([g.axis(x)]), keepdims=g.pick([0, 1]))


def along_axis(g, x):
    if x.rank and x.value.size:
        g.op("Softmax", x, axis=g.axis(x)) if g.one_in(2) else g.op("CumSum", x, g.ints(g.axis(x)))


def where(g, x):
    if x.is_exact:
        g.op("Where", g.op("Less", x, 0.25), x, g.broadcasting(x))


def compress(g, x):
    """Its size depends on data."""
    if x.is_exact and x.rank:
        g.op("Compress", x, g.op("Less", g.input(x.shape[:1]), 0.25), axis=0, moves=True)


def branch(g, x):
    def body(op, other):
        name = f"{op}{len(g.nodes)}"
        result = helper.make_empty_tensor_value_info(name)
        return helper.make_graph([helper.make_node(op, [x.name, other.name], [name])], op, [], [result])

    condition = g.op("Less", g.input([]) if g.one_in(2) else g.constant(g.noise([])), 0)
    g.op(
        "If",
        condition,
        then_branch=body("Add", x),
        else_branch=body("Mul", g.input(g.pick([[], [2, *x.shape]]) if x.rank < 5 else [])),
    )


MAKERS = (
    *(unary, binary, binary, product, product, convolution, convolution, layer_norm, gelu, swish),
    *(
        transpose,
        transpose,
        slice_,
        reshape,
        concat,
        pad,
        gather,
        reduce,
        along_axis,
        where,
        compress,
        branch,
    ),
)
