"""GraphBuilder from Python, and inlining."""

import ml_dtypes
import numpy as np
import pytest
from oracles import assert_same, parse

import plait

f32 = np.float32
X = f32([[1, -2, 3], [-4, 5, -6]])
MODEL = parse("""g (float[N, 3] x, float[3] bias) => (float[] y, float[] z) <int64 three = {3}> {
    hidden = Relu(x)  y = Add(hidden, bias)
    z = Loop(three, "", y) <body = b (int64 i, bool on, float[] a) => (bool go, float[] next) {
        go = Identity(on)  one = Constant<value_int = 1>()  first = Less(i, one)
        next = If(first) <then_branch = t () => (float[] p) { p = Add(a, x) },
                          else_branch = e () => (float[] q) { q = Add(a, a) }>
    }>
}""").SerializeToString()


def run(builder, **feed):
    return plait.load(builder.build()).create_handle().run(feed)


def test_operators_take_numbers_arrays_and_attributes():
    builder = plait.GraphBuilder()
    x = builder.input("x", np.float64, [None, 3])
    y = np.ones(3) - builder.op("LeakyRelu", x * 0.1, alpha=0.5) / 2
    assert (y.dtype, y.shape) == (np.float64, (None, 3))
    builder.output("y", builder.op("Cast", builder.op("Transpose", y, perm=(1, 0)), to=f32))
    builder.output("last", builder.op("Gather", x > 0, -1, axis=1))
    outputs = run(builder, x=X.astype(np.float64))
    assert_same(list(outputs.values()), [(1 - np.where(X < 0, X / 2, X) / 20).T, X[:, -1] > 0])


def test_control_flow():
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [])
    [doubled] = builder.loop(x < 100, [x], lambda x: [x * 2 < 100, x * 2])
    builder.output("y", builder.if_(doubled > 120, lambda: [-doubled], lambda: [doubled])[0])
    handle = plait.load(builder.build()).create_handle()
    assert [handle.run({"x": x})["y"] for x in (1, 7, 110)] == [-128, 112, 110]


def test_mistakes_are_named_and_add_nothing():
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [2, 3])
    mistakes = {
        "no operator": lambda: builder.op("Foo", x),
        "inner sizes": lambda: x @ x,
        "no attribute": lambda: builder.op("Neg", x, alpha=1),
        "list of integers": lambda: builder.op("Transpose", x, perm=[0.5]),
        "another builder": lambda: plait.GraphBuilder().op("Neg", x),
        "list of values": lambda: builder.if_(True, lambda: x, lambda: x),
        "no elements until": lambda: bool(x > 0),
        "do not fit": lambda: builder.constant([1]) * 0.5,
    }
    for message, mistake in mistakes.items():
        with pytest.raises(plait.Error, match=message):
            mistake()
    with pytest.raises(ZeroDivisionError):
        builder.if_(True, lambda: [x], lambda: [1 / 0])
    builder.output("y", -x)
    assert_same(run(builder, x=X)["y"], -X)


def test_a_model_is_inlined_twice_with_its_control_flow():
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, None)
    first = builder.inline(MODEL, {"x": x, "bias": f32([1, 2, 3])})
    builder.output("z", builder.inline(MODEL, {"x": first["y"], "bias": f32([0, 0, 0])})["z"])
    assert_same(run(builder, x=X)["z"], 8 * (np.maximum(X, 0) + f32([1, 2, 3])))


def test_a_part_is_cut_out_by_the_names_of_tensors():
    assert [port.name for port in plait.Model(MODEL).tensors] == ["hidden", "y", "z"]
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [2, 3])
    builder.output("front", builder.inline(MODEL, {"x": x}, ["hidden"])["hidden"])
    builder.output("back", builder.inline(MODEL, {"hidden": x, "bias": f32([1, 1, 1])}, ["y"])["y"])
    assert_same(list(run(builder, x=X).values()), [np.maximum(X, 0), X + 1])


def test_a_model_inlined_twice_keeps_one_copy_of_its_weights():
    inner = plait.GraphBuilder()
    inner.output("y", inner.input("x", f32, [1, 64]) @ np.eye(64, dtype=f32))
    model = inner.build()
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [1, 64])
    builder.output("y", builder.inline(model, {"x": builder.inline(model, {"x": x})["y"]})["y"])
    assert plait.load(builder.build()).weight_bytes == plait.load(model).weight_bytes


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": X}, None, r'input "bias" \(f32\[3\]\) is missing'),
        ({"x": X.T}, ["hidden"], r'"x" must be f32\[\?,3\], but is f32\[3,2\]'),
        ({"x": X.astype(int)}, ["hidden"], "but is i64"),
        ({"w": X}, None, 'no tensor named "w"; the inputs are "x", "bias"'),
        ({"x": X}, ["logits"], 'no tensor named "logits"'),
    ],
)
def test_inlining_checks_names_and_types(inputs, outputs, message):
    with pytest.raises(plait.Error, match=message):
        plait.GraphBuilder().inline(MODEL, inputs, outputs)


def test_a_size_that_the_model_fixes_is_checked_in_the_run():
    builder = plait.GraphBuilder()
    builder.output(
        "y", builder.inline(MODEL, {"x": builder.input("x", f32, [None, None])}, ["hidden"])["hidden"]
    )
    with pytest.raises(plait.Error, match=r'"x".*f32\[3,2\].*must be \[\?,3\]'):
        run(builder, x=X.T)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_runs_on_the_f32_kernels(dtype):
    random = np.random.default_rng(0)
    x, weights = (random.uniform(-1, 1, shape).astype(dtype) for shape in ((5, 40), (40, 8)))
    builder = plait.GraphBuilder()
    product = builder.input("x", dtype, [None, 40]) @ weights
    builder.output("y", builder.op("Reshape", builder.op("Relu", product + 1), [-1]))
    network = plait.load(builder.build(), allow_fallback=False)
    assert [workload.op for workload in network.workloads if workload.backend] == [
        "Cast",
        "MatMul+Bias+Relu",
        "Cast",
    ]
    exact = np.maximum(x.astype(np.float64) @ weights.astype(np.float64) + 1, 0).ravel()
    assert_same(
        network.create_handle().run({"x": x})["y"],
        exact.astype(dtype),
        rtol=float(ml_dtypes.finfo(dtype).eps),
    )


def test_half_precision_is_rounded_before_a_comparison_or_a_cast():
    builder = plait.GraphBuilder()
    y = builder.input("x", np.float16, [1]) - 2**-13
    builder.output("whole", builder.op("Cast", y, to=np.int32))
    builder.output("is_less", y < 3)
    assert_same(list(run(builder, x=np.float16([3])).values()), [np.int32([3]), np.array([False])])


@pytest.mark.parametrize("op", ["Floor", "Rem", "TopK"])
def test_half_precision_is_rounded_before_a_result_that_jumps(op):
    builder = plait.GraphBuilder()
    ones = builder.input("x", np.float16, [3]) - np.float16([2**-13, 2**-14, 0])
    operands = {"Floor": [], "Rem": [np.float16(1)], "TopK": [[3]]}[op]
    builder.output("y", builder.node(op, ones, *operands)[-1])
    assert (
        run(builder, x=np.float16([1, 1, 1]))["y"].tolist()
        == {"Floor": [1] * 3, "Rem": [0] * 3, "TopK": [0, 1, 2]}[op]
    )


def test_equality_builds_a_node():
    builder = plait.GraphBuilder()
    x = builder.input("x", f32, [3])
    builder.output("y", builder.op("Where", x == 0, 9.0, builder.op("Where", x != 2, x, -x)))
    assert_same(run(builder, x=f32([0, 1, 2]))["y"], f32([9, 1, -2]))


@pytest.mark.parametrize(
    ("name", "message"), [("b", 'same tensor as "a"'), ("sizes", "built on its elements")]
)
def test_a_tensor_that_cannot_be_replaced_alone_is_refused(name, message):
    model = parse(
        "g (float[2] x) => (y, sizes) { a = Neg(x)  b = Identity(a)  y = Sub(a, b)  sizes = Shape(x) }"
    )
    with pytest.raises(plait.Error, match=message):
        plait.GraphBuilder().inline(model.SerializeToString(), {"x": X[0, :2], name: X[0, :2]})


def test_a_name_does_not_pass_to_what_its_node_is_fused_with():
    builder = plait.GraphBuilder()
    product = builder.op("MatMul", builder.input("x", f32, [2, 3]), X.T, name="product")
    builder.output("y", builder.op("Relu", product))
    model = builder.build()
    assert [port.name for port in model.tensors] == ["product"]
    assert [port.name for port in model.optimize().tensors] == ["0 MatMul product"]


def test_a_transpose_stays_before_an_operand_of_unknown_rank():
    builder = plait.GraphBuilder()
    pooled = builder.op("MaxPool", builder.input("x", f32, [1, 1, 2, 3]), kernel=[1, 1])
    scale = builder.input("scale", f32, None)
    builder.output(
        "y", builder.op("Quantize", builder.op("Transpose", pooled, perm=[0, 3, 1, 2]), scale, np.int8(0))
    )
    assert_same(run(builder, x=X[None, None], scale=1)["y"], X.T.astype(np.int8).reshape(1, 3, 1, 2))


def test_a_string_is_a_size_that_is_not_fixed():
    assert plait.GraphBuilder().input("x", f32, ["batch", np.int64(3)]).shape == (None, 3)


def test_constants_keep_their_numbers():
    builder = plait.GraphBuilder()
    defaults = [builder.constant(value).dtype for value in (1, [], [1, 0.5], 0.1, [True], np.float64(1))]
    assert defaults == [np.int64, np.int64, f32, f32, np.bool_, np.float64]
    builder.output("large", builder.constant([2**63 + 1, 1], np.uint64))
    builder.output("rounded", builder.constant(np.array([0.1, np.nan]), np.float16))
    outputs = run(builder)
    assert outputs["large"].tolist() == [2**63 + 1, 1]
    assert_same(outputs["rounded"], np.float16([0.1, np.nan]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.constant([300, -1], np.uint8), "300 would become 44"),
        (lambda g, x: g.constant(np.array([-1]), np.uint8), "-1 would become 255"),
        (lambda g, x: g.constant(1.7, np.int64), "do not fit"),
        (lambda g, x: g.constant([2**63 + 1, 1]), "do not fit the type int64"),
        (lambda g, x: x + (2**24 + 1), "do not fit the type float32"),
        (lambda g, x: g.input("z", None, [1]), "must be a dtype"),
        (lambda g, x: g.input("z", f32, 3), "tuple of sizes"),
        (lambda g, x: g.op("Cast", x, to=1), "must be a dtype"),
        (lambda g, x: g.op("Cast", x, to=np.int64(1)), "must be a dtype"),
        (lambda g, x: g.op("Softmax", x, axis=np.int32), '"axis" must be'),
        (lambda g, x: g.op("Softmax", x, axis=2**70), '"axis" must be'),
        (lambda g, x: g.op("Concat", [x, x]), "argument of its own"),
        (lambda g, x: g.op("Reshape", x, [g.constant(6), 1]), "with Concat"),
        (lambda g, x: np.dot(x, x), "NumPy's dot needs elements"),
        (lambda g, x: np.flip(x), "NumPy's flip needs elements"),
        (lambda g, x: g.op(x, "Neg"), "must be a string"),
        (lambda g, x: g.output(x, "y"), "must be a string"),
        (lambda g, x: g.output("y", g.inline(MODEL, {"x": x}, ["hidden"])), r"one of \['hidden'\]"),
        (lambda g, x: g.inline(MODEL, [x]), "must be a dict"),
        (lambda g, x: g.if_(True, [x], [x]), "must be a function"),
        (lambda g, x: g.loop(True, [x], [x]), "must be a function"),
        (lambda g, x: g.set_metadata("version", 1), "must be a string"),
    ],
)
def test_a_bad_argument_says_what_was_expected(mistake, message):
    builder = plait.GraphBuilder()
    with pytest.raises(plait.Error, match=message):
        mistake(builder, builder.input("x", f32, [2, 3]))


PACKED = parse("""g (float[2, 3] x, seq(float[]) items, optional(float[2, 3]) maybe)
    => (float[] y, seq(float[]) pair, optional(float[2, 3]) some) {
    pair = SequenceConstruct(x, x)  some = Optional(x)  inner = SequenceInsert(pair, x)
    y = ConcatFromSequence<axis = 0>(inner)
}""").SerializeToString()


@pytest.mark.parametrize(
    ("inputs", "outputs", "name"),
    [
        ({}, None, "pair"),
        ({}, ["some"], "some"),
        ({}, ["pair.shapes"], "pair.shapes"),
        ({"items": X[0]}, ["y"], "items"),
        ({"maybe": X}, ["y"], "maybe"),
    ],
)
def test_inlining_refuses_sequences_and_optionals(inputs, outputs, name):
    with pytest.raises(plait.Error, match=f'"{name}" is a sequence or an optional'):
        plait.GraphBuilder().inline(PACKED, {"x": X, **inputs}, outputs)


def test_a_part_between_tensors_may_use_sequences():
    builder = plait.GraphBuilder()
    with pytest.raises(plait.Error, match='no tensor named "inner"'):
        builder.inline(PACKED, {"x": X}, ["inner"])
    builder.output("y", builder.inline(PACKED, {"x": X}, ["y"])["y"])
    assert_same(run(builder)["y"], np.tile(X, (3, 1)))
