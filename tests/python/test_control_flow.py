"""If, Loop, Scan, sequences, optionals, functions and sparse initializers, beyond the node tests."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from oracles import BACKENDS, assert_same, declare, make_model, parse, run_onnxruntime, run_plait

import plait

f32 = np.float32
X = np.arange(24, dtype=f32).reshape(2, 4, 3)
ITEMS = [f32([1, 2]), f32([[3], [4], [5]]), f32([]), f32(6).reshape(())]


def check(model, feed, expected=None):
    expected = run_onnxruntime(model, feed) if expected is None else expected
    for backend in BACKENDS:
        assert_same(run_plait(model, feed, backend), expected)
    assert_same(run_plait(model, feed, disabled_passes="all"), expected)


def i64(value):
    return np.array(value, np.int64)


EDIT = """g (seq(float[]) s, float[] t, int64 p)
  => (float[] at, seq(float[]) more, seq(float[]) fewer, int64 n) {
    at = SequenceAt(s, p)  more = SequenceInsert(s, t, p)
    fewer = SequenceErase(s, p)  n = SequenceLength(more)
}"""


@pytest.mark.parametrize("position", range(-4, 4))
def test_a_sequence_holds_items_of_any_shape(position):
    more, fewer = list(ITEMS), list(ITEMS)
    more.insert(position, X)
    del fewer[position]
    check(parse(EDIT), {"s": ITEMS, "t": X, "p": i64(position)}, [ITEMS[position], more, fewer, i64(5)])


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("op", "position"),
    [
        ("SequenceAt(s, p)", 2),
        ("SequenceAt(s, p)", -3),
        ("SequenceErase(s, p)", 2),
        ("SequenceInsert(s, t, p)", 3),
        ("SequenceInsert(s, t, p)", -3),
    ],
)
def test_a_position_outside_the_sequence_is_an_error(op, position, is_constant):
    constant = f"<int64 p = {{{position}}}>" if is_constant else ""
    model = parse(f"g (float[2] t, int64 p) => (y) {constant} {{ s = SequenceConstruct(t, t)  y = {op} }}")
    with pytest.raises(plait.Error, match="out of range"):
        run_plait(model, {"t": ITEMS[0]} | ({} if is_constant else {"p": i64(position)}))


def test_a_sequence_that_is_known_at_load_costs_nothing():
    model = parse("""g (float[N, 4, 3] x) => (float[] y) <int64 two = {2}, int64 last = {-1}> {
        s = SplitToSequence<axis = 1>(x, two)  b = SequenceAt(s, last)  r = SequenceErase(s)
        t = SequenceInsert(r, b, last)  y = ConcatFromSequence<axis = 2>(t)
    }""")
    check(model, {"x": X}, [np.concatenate([X[:, 2:], X[:, :2]], 2)])
    network = plait.load(model.SerializeToString())
    assert [workload.op for workload in network.workloads if workload.backend] == ["Concat"]
    assert network.output_shapes({"x": (5, 4, 3)}) == {"y": (5, 2, 6)}


@pytest.mark.parametrize("shape", ["2, 4, 3", "A, B, C"])
@pytest.mark.parametrize(
    ("call", "declared", "split"),
    [
        ("<axis = 1>(x)", "int64", 0),
        ("<axis = -1, keepdims = 0>(x)", "int64", 0),
        ("<axis = 1>(x, split)", "int64", 3),
        ("<axis = 1>(x, split)", "int64[3]", [1, 0, 3]),
        ("<axis = 1>(x, split)", "int64[K]", [1, 0, 3]),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_split_to_sequence(shape, call, declared, split, is_constant):
    model = parse(
        f"g (float[{shape}] x, {declared} split) => (seq(float[]) y) {{ y = SplitToSequence{call} }}"
    )
    if is_constant:
        model.graph.initializer.append(numpy_helper.from_array(i64(split), "split"))
    check(model, {"x": X} | ({} if is_constant else {"split": i64(split)}))


@pytest.mark.parametrize(
    ("declared", "split"),
    [
        ("int64[2]", [1, 2]),
        ("int64[K]", [3, 3]),
        ("int64[K]", [5, -1]),
        ("int64[2]", [5, -1]),
        ("int64", 0),
        ("int64", -2),
    ],
)
def test_parts_that_do_not_make_up_the_axis_are_an_error(declared, split):
    model = parse(
        f"g (float[A, B, C] x, {declared} k) => (seq(float[]) y) {{ y = SplitToSequence<axis = 1>(x, k) }}"
    )
    with pytest.raises(plait.Error, match=r"add up|positive|negative"):
        run_plait(model, {"x": X, "k": i64(split)})


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (0, 1), (-1, 1), (1, 1)])
def test_a_loop_collects_a_sequence(axis, new_axis):
    model = parse(f"""g (float[2, N, 3] x, int64 n) => (float[] y) {{
        empty = SequenceEmpty()
        all = Loop(n, , empty) <body = b (int64 i, bool on, seq(float[]) s) => (bool go, seq(float[]) more) {{
            go = Identity(on)  row = Gather<axis = 1>(x, i)  more = SequenceInsert(s, row)
        }}>
        y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(all)
    }}""")
    join = np.stack if new_axis else np.concatenate
    check(model, {"x": X, "n": i64(3)}, [join([X[:, row] for row in range(3)], axis)])
    with pytest.raises(plait.Error, match="out of range"):
        run_plait(model, {"x": X, "n": i64(0)})


def test_sequence_map_gives_items_of_another_type():
    model = parse("""g (seq(float[]) s, seq(float[]) t) => (seq(bool[]) y) {
        y = SequenceMap(s, t) <body = b (float[] a, float[] b) => (bool[] c) { c = Less(a, b) }>
    }""")
    check(model, {"s": ITEMS, "t": [f32([2])] * 4}, [[item < f32([2]) for item in ITEMS]])
    check(model, {"s": [], "t": []}, [[]])
    for lengths in ((2, 1), (1, 2)):
        with pytest.raises(plait.Error, match="out of range"):
            run_plait(model, {name: [X] * length for name, length in zip("st", lengths, strict=True)})


def test_an_item_must_have_the_shape_that_the_model_declares():
    model = parse("g (seq(float[2]) s) => (float[] y) <int64 p = {1}> { y = SequenceAt(s, p) }")
    with pytest.raises(plait.Error, match="rank"):
        run_plait(model, {"s": [ITEMS[0], f32([[1], [2]])]})


def test_optionals():
    model = parse("""g (optional(float[N]) x) => (float[] y, optional(float[N]) same) {
        has = OptionalHasElement(x)  same = Identity(x)
        y = If(has) <then_branch = t () => (float[] a) { a = OptionalGetElement(x) },
                     else_branch = e () => (float[] b) { b = Constant<value_floats = [7.0]>() }>
    }""")
    check(model, {"x": ITEMS[0]}, [ITEMS[0], ITEMS[0]])
    check(model, {"x": None}, [f32([7]), None])
    check(model, {}, [f32([7]), None])


@pytest.mark.parametrize("declared", ["float[2]", "seq(float[2])"])
def test_an_absent_optional_has_no_element_to_get(declared):
    with pytest.raises(plait.Error, match="optional is absent"):
        run_plait(parse(f"g (optional({declared}) x) => (y) {{ y = OptionalGetElement(x) }}"), {"x": None})


def test_an_operator_on_tensors_refuses_a_sequence():
    with pytest.raises(plait.Error, match=r"Relu.*input 0 must be a tensor, and is a sequence of f32\[2\]"):
        run_plait(parse("g (seq(float[2]) x) => (y) { y = Relu(x) }"), {})


def test_sequences_and_optionals_survive_conversion(tmp_path):
    model = parse("g (optional(seq(float[])) x) => (optional(seq(float[])) y) { y = Identity(x) }")
    plait.convert(model.SerializeToString(), tmp_path / "model.plait")
    network = plait.load(tmp_path / "model.plait")
    assert network.inputs == (plait.Port("x", np.dtype(f32), None, is_sequence=True, is_optional=True),)
    for value in (ITEMS, [], None):
        assert_same(network.create_handle().run({"x": value})["y"], value)


def test_a_carried_value_may_change_its_rank():
    model = parse("""g (float x, int64 n) => (float[] y) <float[2] step = {1, 2}> {
        y = Loop(n, , x) <body = b (int64 i, bool on, float[] a) => (bool go, float[] sum) {
            go = Identity(on)  sum = Add(a, step)
        }>
    }""")
    check(model, {"x": f32(1).reshape(()), "n": i64(2)}, [f32([3, 5])])
    check(model, {"x": f32(1).reshape(()), "n": i64(0)}, [f32(1)])


SCAN = """g (float[] first, float[A, B, C] x, float[D, E, F] z)
  => (float[] last, float[] sums, int64[] signs) {{
    last, sums, signs = Scan(first, x, z) <num_scan_inputs = 2, {},
        body = b (float[] state, float[] a, float[] b) => (float[] next, float[] out, int64[] whole) {{
            product = Mul(a, b)  next = Add(state, product)  out = Identity(next)  whole = Cast<to = 7>(a)
        }}>
}}"""


@pytest.mark.parametrize(
    ("attributes", "state", "z"),
    [
        ("scan_input_directions = [1, 0]", X[0], X),
        ("scan_input_axes = [1, 0], scan_output_directions = [0, 1]", X[:, 0], X.transpose(1, 0, 2)),
        ("scan_input_axes = [-1, 2], scan_output_axes = [-1, 1]", X[..., 0], X),
    ],
)
def test_scan_axes_and_directions(attributes, state, z):
    model = parse(SCAN.format(attributes).replace("float[] first", "float[G, H] first"))
    check(model, {"first": state, "x": X, "z": z})


@pytest.mark.parametrize("steps", [1, 16, 17, 100])
def test_scan_outputs_keep_their_rows_as_they_grow(steps):
    x = np.arange(steps * 6, dtype=f32).reshape(steps, 2, 3)
    sums = x[0] + np.cumsum(x * (x % 3), 0)
    feed = {"first": x[0], "x": x, "z": x % 3}
    check(parse(SCAN.format("scan_input_axes = [0, 0]")), feed, [sums[-1], sums, x.astype(np.int64)])


def test_a_scan_output_may_not_change_its_size():
    model = parse("""g (int64 n) => (int64[] y) <int64 one = {1}> {
        y = Loop(n, "") <body = b (int64 i, bool on) => (bool go, int64[] r) {
            go = Identity(on)  r = Range(one, i, one)
        }>
    }""")
    with pytest.raises(plait.Error, match='node "y"'):
        run_plait(model, {"n": i64(4)})


def test_scanned_inputs_must_be_of_one_length():
    with pytest.raises(plait.Error, match="sizes"):
        run_plait(parse(SCAN.format("scan_input_axes = [0, 0]")), {"first": X[0], "x": X[:1], "z": X})


FUNCTIONS = """
<domain: "local", opset_import: ["": 11, "local": 1]>
Leaky <slope: float = 0.5, axis> (x, low) => (y, unused) {
    a = LeakyRelu<alpha: float = @slope>(x)  b = Clip(a, low)
    y = Softmax<axis: int = @axis>(b)  unused = Neg(x)
}
<domain: "local", opset_import: ["": 11, "local": 1]>
Either <gain> (x, on) => (y) {
    y = If(on) <then_branch = t () => (float[] a) { a = local.Leaky<slope: float = @gain>(x) },
                else_branch = e () => (float[] b) { b = local.Leaky<axis = 2>(x) }>
}"""


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


@pytest.mark.parametrize("on", [False, True])
def test_functions_take_attributes_defaults_absent_inputs_and_their_own_opset(on):
    graph = """g (float[2, 4, 3] x, bool on) => (float[] a, float[] b) <float low = {-1}> {
        a = local.Leaky(x, low)  b = local.Either<gain = 0.25>(x, on)
    }"""
    x = X / 4 - 3
    leaky = {slope: np.where(x < 0, slope * x, x) for slope in (0.25, 0.5)}
    # In opset 11 the default axis is 1, and the later axes are normalised with it.
    expected = [
        softmax(np.maximum(leaky[0.5], -1), (1, 2)),
        softmax(leaky[0.25], (1, 2)) if on else softmax(leaky[0.5], 2),
    ]
    check(parse(graph + FUNCTIONS), {"x": x, "on": np.array(on)}, expected)


def function(name, body):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {name} (x) => (y) {{ {body} }}\n'


@pytest.mark.parametrize(
    ("call", "functions", "message"),
    [
        ("local.F(x)", function("F", "y = local.F(x)"), "may not call itself"),
        ("local.F(x)", function("F", "y = local.Missing(x)"), "not supported: local.Missing"),
        ("local.F<k = 1>(x)", function("F", "y = Neg(x)"), 'no attribute "k"'),
        ("local.F(x, x)", function("F", "y = Neg(x)"), "2 inputs"),
        ("local.F(x)", function("F", "y = Neg(outer)"), 'nothing defines its input "outer"'),
        ("local.F(x)", function("F", "y = Neg(x)") * 2, "defined twice"),
    ],
)
def test_bad_functions_are_named(call, functions, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(parse(f"g (float[2] x) => (y) {{ outer = Abs(x)  y = {call} }} {functions}"), {})


def doubling(levels):
    calls = [function(f"F{n}", f"h = local.F{n - 1}(x) y = local.F{n - 1}(h)") for n in range(1, levels + 1)]
    functions = function("F0", "y = Neg(x)") + "".join(calls)
    return parse(f"g (float[2] x) => (y) {{ y = local.F{levels}(x) }} {functions}").SerializeToString()


def test_functions_unfold_only_so_far():
    limits = plait.Limits(function_bytes=100_000)
    assert plait.load(doubling(3), limits=limits).run({"x": f32([1, 2])})["y"].tolist() == [1, 2]
    with pytest.raises(plait.Error, match="the limit function_bytes is 100000"):
        plait.load(doubling(50), limits=limits)
    with pytest.raises(plait.Error, match="the limit nodes is 1000"):
        plait.load(doubling(50), limits=plait.Limits(nodes=1000))


def sparse_model(values, indices, as_node):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(i64(indices)), [2, 3]
    )
    nodes = [helper.make_node("Constant", [], ["w"], sparse_value=sparse)] if as_node else []
    model = make_model(
        [*nodes, helper.make_node("Add", ["x", "w"], ["y"])], [declare("x", values[:1])], ["y"]
    )
    model.graph.sparse_initializer.extend([] if as_node else [sparse])
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("dtype", [f32, np.float16, np.int64])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constants(indices, dtype, as_node):
    model = sparse_model(np.array([2, -3], dtype), indices, as_node)
    check(model, {"x": np.ones(1, dtype)}, [np.array([[1, 3, 1], [1, 1, -2]], dtype)])


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([1, 6], "index 6"),
        ([[0, 3], [1, 0]], "index 3"),
        ([-1, 2], "index -1"),
        ([4, 4], "twice"),
        ([1], "indices i64"),
    ],
)
def test_bad_sparse_indices_are_named(indices, message):
    with pytest.raises(plait.Error, match=f'initializer "w".*{message}'):
        run_plait(sparse_model(f32([2, 3]), indices, as_node=False), {})


def test_other_containers_are_refused_by_name():
    nested = helper.make_sequence_type_proto(
        helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, []))
    )
    for declared, message in (
        (nested, "inside another"),
        (helper.make_map_type_proto(onnx.TensorProto.INT64, nested), "a map"),
    ):
        with pytest.raises(plait.Error, match=message):
            run_plait(make_model([], [helper.make_value_info("x", declared)], ["x"]), {})


def test_a_loop_may_swap_empty_sequences():
    model = parse("""g (int64 n) => (y, z) {
        a = SequenceEmpty<dtype = 1>()  b = SequenceEmpty<dtype = 7>()
        y, z = Loop(n, "", a, b) <body = swap (i, on, p, q) => (on, q, p) {}>
    }""")
    check(model, {"n": i64(2)}, [[], []])


def test_a_loop_of_no_rounds_does_not_fill_an_absent_optional():
    model = parse("""g (int64 n, float[2] x, optional(float[2]) first) => (y) {
        y = Loop(n, "", first) <body = b (i, on, before) => (on, after) { after = Identity(x) }>
    }""")
    check(model, {"n": i64(1), "x": ITEMS[0]}, [ITEMS[0]])
    with pytest.raises(plait.Error, match="optional is absent"):
        run_plait(model, {"n": i64(0), "x": ITEMS[0]})


def test_a_body_may_need_the_rank_of_items_that_it_has_yet_to_insert():
    model = parse("""g (int64 n, float[2] x) => (all, sum) <int64 last = {-1}, int64 zero = {0}> {
        empty = SequenceEmpty()
        all, sum = Loop(n, "", empty, x) <body = b (i, on, s, before) => (on, more, after) {
            more = SequenceInsert(s, x)  has_items = Greater(i, zero)
            after = If(has_items) <else_branch = e () => (before) {}, then_branch = t () => (c) {
                a = SequenceAt(s, last)  b = Einsum<equation = "...i->...i">(a)  c = Add(b, before)
            }>
        }>
    }""")
    check(model, {"n": i64(3), "x": ITEMS[0]}, [[ITEMS[0]] * 3, 3 * ITEMS[0]])


def test_a_graph_cannot_be_a_functions_attribute():
    model = parse("""g (bool c) => (y) { y = local.F(c) }
        <domain: "local", opset_import: ["": 18]> F <branch = b () => (r) { r = Missing(c) }> (c) => (y) {
            y = If<then_branch: graph = @branch, else_branch: graph = @branch>(c)
        }""")
    with pytest.raises(plait.Error, match="passes a graph"):
        run_plait(model, {"c": True})


def test_a_sum_that_starts_from_a_scalar_takes_the_rank_of_a_sequences_items():
    model = parse("""g (seq(float[]) s) => (sum) <float zero = {0}> {
        n = SequenceLength(s)
        sum = Loop(n, "", zero) <body = b (i, on, before) => (on, after) {
            item = SequenceAt(s, i)  after = Add(before, item)
        }>
    }""")
    check(model, {"s": [X, X[0]]}, [X + X[0]])


def test_the_largest_split_gives_one_item():
    model = parse("g (float[N] x, int64 k) => (y) { y = SplitToSequence(x, k) }")
    check(model, {"x": ITEMS[0], "k": i64(2**63 - 1)}, [[ITEMS[0]]])


def test_an_inner_loop_may_change_the_rank_of_what_an_outer_one_carries():
    model = parse("""g (float x, int64 n) => (y) <float[2] step = {1, 2}> {
        y = Loop(n, "", x) <body = outer (i, on, a) => (on, b) {
            b = Loop(n, "", a) <body = inner (j, go, c) => (go, d) { d = Add(c, step) }>
        }>
    }""")
    check(model, {"x": 1, "n": i64(2)}, [f32([5, 9])])
