"""Sparse matrices wherever arrays go in the package. test_sparse_operators.py has the arithmetic."""

import asyncio
import dataclasses
import itertools
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from sparse_cases import (
    LAYOUTS,
    SIZES,
    every_layout,
    model_of,
    name_of,
    product_model,
    random,  # noqa: F401
    random_matrix,
    spoilt,
    stored,
)

import plait
from plait import SparseLayout, SparseMatrix

f32, f64, i32, i64 = np.float32, np.float64, np.int32, np.int64
CSR = SparseLayout()
DENSE = f32([[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 0, 4], [5, 0, 0, 0]])
X = f32([1, 10, 100, 1000])
Y = [201, 0, 4030, 5]


def spmv(layout=CSR, dtype=f32):
    return model_of(layout, dtype, lambda _, a, x: a @ x, x=1)


def refuses(words):
    return pytest.raises(plait.Error, match=words)


@every_layout
@pytest.mark.parametrize("target", LAYOUTS[:-1], ids=name_of)
def test_conversion_on_the_host_gives_what_scipy_does(random, layout, target):  # noqa: F811
    for size, dtype in itertools.product(SIZES, [f64, i32]):
        a = random_matrix(random, layout, dtype, *size)
        rows = stored(a).tocsr()
        expected = rows.tobsr(target.blocksize) if target.format == "bsr" else rows.asformat(target.format)
        result = SparseMatrix.of(a, target)
        if target.format == "coo":
            indices = expected.col, expected.row
        else:
            expected.sort_indices()
            indices = expected.indices, expected.indptr
        assert (result.shape, result.values.dtype, result.inner.dtype) == (a.shape, dtype, target.index_dtype)
        np.testing.assert_array_equal(result.inner, indices[0])
        np.testing.assert_array_equal(result.outer, indices[1])
        np.testing.assert_allclose(result.values, expected.data, rtol=0, atol=1e-14)


@every_layout
@pytest.mark.parametrize("dtype", [f32, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16])
def test_dense_goes_there_and_back(layout, dtype):
    dense = np.tile(DENSE, (3, 3)).astype(dtype)
    matrix = SparseMatrix.of(dense, layout)
    np.testing.assert_array_equal(matrix.toarray(), dense, strict=True)
    assert SparseMatrix.of(matrix, "2:4").toarray().tolist() == dense.tolist()


def test_what_does_not_fit_2_4_names_the_row():
    a = scipy.sparse.coo_array(([1.0, 2, 3, -3], ([2] * 4, [4, 5, 7, 7])), shape=(3, 8))
    assert SparseMatrix.of(a, "2:4").to_scipy().toarray()[2].tolist() == [0, 0, 0, 0, 1, 2, 0, 0]
    a.data[-1] = 1
    with refuses("row 2 does not fit the 2:4 pattern: more than two of its columns 4 to 7"):
        SparseMatrix.of(a, "2:4")
    with refuses("6 columns .* no whole number of blocks of 4"):
        SparseMatrix.of(np.zeros((2, 6)), "2:4")


@every_layout
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_only_formats_that_store_no_order_are_converted(layout, kind):
    network, dense = plait.load(spmv(layout)), np.tile(DENSE, (3, 3))
    for format in ("coo", "csr", "csc", "bsr", "dia", "dok", "lil"):
        a = getattr(scipy.sparse, f"{format}_{kind}")(dense)
        if format in ("coo", "csr", "csc", "bsr") and format != layout.format:
            with refuses(f"it must be {layout.format}.*, but is {format}.*Convert it"):
                network.run({"a": a, "x": np.tile(X, 3)})
        if format in ("coo", "csr", "csc", "bsr"):
            a = SparseMatrix.of(a, layout)
        assert network.run({"a": a, "x": np.tile(X, 3)})["y"].tolist() == [3 * y for y in Y] * 3


def test_values_that_are_given_apart_stay_with_their_entries():
    graph = plait.GraphBuilder()
    a = graph.sparse_input("a", f32, layout="coo")
    graph.output("y", a.with_values(graph.input("w", f32, [None])).toarray())
    places = np.array([1, 0], np.int64), np.array([0, 1], np.int64)
    inputs = {"a": scipy.sparse.coo_array((np.ones(2, f32), places)), "w": np.array([10, 20], f32)}
    assert plait.load(graph.build()).run(inputs)["y"].tolist() == [[0, 20], [10, 0]]


@pytest.mark.parametrize("port", LAYOUTS, ids=name_of)
@pytest.mark.parametrize("layout", LAYOUTS[:-1], ids=name_of)
def test_fields_that_were_set_by_hand_are_checked_before_any_conversion(layout, port):
    network = plait.load(spmv(dataclasses.replace(layout, index_dtype=port.index_dtype)))
    good, faults = spoilt(layout)
    for bad, words in faults:
        a = good.to_scipy()
        if layout.format == "coo":
            a.coords = bad.outer, bad.inner
        else:
            a.indices, a.indptr = bad.inner, bad.outer
        with refuses(words):
            network.run({"a": a, "x": np.ones(12, f32)})
        with refuses(words):
            SparseMatrix.of(a, port)
        with refuses(words):
            plait.default_runtime().allocate(a)
        with refuses(words):
            plait.GraphBuilder().sparse_constant(a)


def test_scipy_gets_the_parts_of_a_result_without_a_copy():
    matrix = SparseMatrix.of(DENSE)
    shared = matrix.to_scipy()
    assert np.shares_memory(shared.data, matrix.values) and np.shares_memory(shared.indices, matrix.inner)


def test_nothing_unsound_reaches_scipy():
    _, [(bad, words), *_] = spoilt(CSR)
    with refuses(f'"y": {words}'):
        plait.load(model_of(CSR, f32, lambda _, a: a)).run({"a": bad})
    lists = scipy.sparse.lil_array(DENSE)
    lists.data[2].append(1.0)
    with refuses("row 2 has 2 columns, but 3 values"):
        SparseMatrix.of(lists)
    lists.rows[2].append(9)
    with refuses("row 2 has an entry in column 9"):
        SparseMatrix.of(lists)
    diagonals = scipy.sparse.dia_array(DENSE)
    diagonals.offsets = np.arange(9)
    with refuses("dia_array is not sound"):
        SparseMatrix.of(diagonals)
    short = scipy.sparse.csr_array(DENSE)
    short.indptr = short.indptr[:-1]
    with refuses("the number of offsets"):
        plait.load(spmv()).run({"a": short, "x": X})


def test_a_matrix_is_one_port():
    graph = plait.GraphBuilder()
    layout = SparseLayout("bsr", i64, (2, 3))
    graph.output("t", graph.sparse_input("a", f64, (4, None), layout).T)
    model = graph.build()
    for described in (model, plait.load(model)):
        assert described.inputs == (plait.Port("a", np.dtype(f64), (4, None), sparse=layout),)
        assert described.outputs == (
            plait.Port("t", np.dtype(f64), (None, 4), sparse=SparseLayout("coo", i64)),
        )


def test_the_wrong_kind_of_input_is_named():
    network, runtime, a = plait.load(spmv()), plait.default_runtime(), scipy.sparse.csr_array(DENSE)
    for inputs, words in [
        ({"a": DENSE}, 'input "a": a sparse matrix must be one of scipy.sparse .*, not ndarray'),
        ({"x": a}, 'input "x": a dense array was expected, not a sparse csr_array'),
        ({"a": a.astype(f64)}, r'input "a": it must be a matrix of float32 .*, but is float64 \(4, 4\)'),
        ({"a": scipy.sparse.coo_array(X)}, "a sparse matrix has two axes"),
        ({"a": runtime.allocate(DENSE)}, '"a" is a csr matrix, but the allocation is a dense tensor'),
        ({"a": runtime.allocate(a.tocsc())}, '"a" is a csr matrix, but the allocation is a csc matrix'),
        ({"x": runtime.allocate(a)}, '"x" is a tensor, but the allocation is a csr matrix'),
    ]:
        with refuses(words):
            network.execute({"a": a, "x": X} | inputs)
    transpose = plait.Step(plait.load(model_of(CSR, f32, lambda _, a: a.T)), {"a": a})
    with refuses('input "a" is a csr matrix, but output "y" is a csc matrix'):
        runtime.run_chain([transpose, plait.Step(network, {"a": transpose["y"], "x": X})])


def test_tuples_remember_their_matrices():
    runtime = plait.Runtime()
    pair = runtime.make_tuple([runtime.allocate(X), runtime.allocate(scipy.sparse.csc_array(DENSE))])
    network = runtime.load(spmv(SparseLayout("csc")))
    assert network.execute({"a": pair.at(1), "x": pair.at(0)})["y"].read().tolist() == Y
    with refuses("the allocation is a csc matrix"):
        runtime.load(spmv()).execute({"a": pair.at(1), "x": X})
    for matrix in (pair.read()[1], pair[1].read(), pair.destructure()[1].read()):
        assert matrix.format == "csc" and (matrix.toarray() == DENSE).all()


def test_pools_and_chains_take_and_give_matrices():
    a, network = scipy.sparse.csr_array(DENSE), plait.load(product_model(CSR, CSR, f32))
    step = plait.Step(network, {"a": a, "b": a})
    with plait.Threadpool(threads=2) as pool:
        run = pool.schedule(network, {"a": a, "b": a})
        chain = pool.schedule([step], results={"square": step["y"]})
    awaited = asyncio.run(network.run_async({"a": a, "b": a}))
    for y in (run.result()["y"], chain.result()["square"].read(), awaited["y"]):
        np.testing.assert_array_equal(y.toarray(), DENSE @ DENSE)


def test_an_output_goes_into_three_buffers():
    a, network = scipy.sparse.csr_array(DENSE), plait.load(product_model(CSR, CSR, f32))
    values, columns, offsets = np.zeros(20, f32), np.zeros(20, i32), np.zeros(5, i32)
    assert network.run_into({"a": a, "b": a}, {"y": (values, columns, offsets)}) == {"y": (4, 4, 7)}
    y = scipy.sparse.csr_array((values[:7], columns[:7], offsets), shape=(4, 4))
    np.testing.assert_array_equal(y.toarray(), DENSE @ DENSE)
    with refuses(r'output "y" is f32\[7\], which takes 28 bytes, but its buffer has 12'):
        network.run_into({"a": a, "b": a}, {"y": (values[:3], columns, offsets)})
    with refuses(r"give \(values, inner, outer\)"):
        network.run_into({"a": a, "b": a}, {"y": values})


def test_a_matrix_can_be_state():
    handle, a = plait.load(product_model(CSR, CSR, f32)).create_handle(), scipy.sparse.csr_array(DENSE)
    with refuses("needs a first value"):
        handle.bind_state({"a": "y"})
    handle.bind_state({"a": "y"}, values={"a": a})
    assert handle.run({"b": a}) == handle.run({"b": a}) == {}
    np.testing.assert_array_equal(handle.read_state("a").toarray(), DENSE @ DENSE @ DENSE)


@every_layout
def test_shapes_are_rows_columns_and_entries(random, layout):  # noqa: F811
    def scaled(graph, a, x):
        return a.with_values(graph.op("Exp", a.values)) @ x

    model, shapes = model_of(layout, f32, scaled, x=1), {"a": (120, 240, 4800), "x": (240,)}
    bounded = plait.load(model, max_shapes=shapes)
    handle = bounded.create_handle()
    needed = handle.required_bytes()
    assert needed == plait.load(model).create_handle().required_bytes(shapes) >= 4 * 4800
    assert bounded.output_shapes() == bounded.output_shapes({"a": (120, 240)}) == {"y": (120,)}
    handle.allocate()
    held = handle.working_bytes
    for size in SIZES[:3]:
        handle.run({"a": random_matrix(random, layout, f32, *size), "x": np.ones(size[1], f32)})
    assert handle.working_bytes == held
    with refuses("larger than its bound"):
        handle.run({"a": random_matrix(random, layout, f32, 126, 4, 0), "x": X})
    fixed = plait.load(model, fixed_shapes={"a": (120, None)})
    assert fixed.inputs[0].shape == (120, None)
    with refuses(r"it must be a matrix of float32 \(120, None\), but is float32 \(6, 4\)"):
        fixed.run({"a": random_matrix(random, layout, f32, *SIZES[0]), "x": X})
    with refuses("give its rows, columns and entries"):
        fixed.create_handle().required_bytes({"x": (4,)})


def test_the_size_of_a_product_depends_on_data():
    network, shapes = plait.load(product_model(CSR, CSR, f32)), {"a": (4, 5, 6), "b": (5, 7, 8)}
    assert network.output_shapes(shapes) == {"y": (4, 7, None)}
    assert "SpGEMM" in network.create_handle().required_memory(shapes).data_dependent_node
    with refuses('sparse input "a": its size is unknown'):
        network.output_shapes(shapes | {"a": (4, 5)})


def test_inline_takes_and_gives_matrices():
    graph = plait.GraphBuilder()
    a = graph.sparse_input("a", f32, layout="csc")
    square = graph.inline(product_model(CSR, CSR, f32), {"a": a, "b": scipy.sparse.coo_array(DENSE)}, ["y"])[
        "y"
    ]
    graph.output("y", graph.inline(spmv(), {"a": square, "x": X})["y"])
    with refuses('input "a" is a csr matrix: a sparse matrix must be'):
        graph.inline(spmv(), {"a": DENSE, "x": X})
    with refuses("a dense value was expected, not a sparse matrix"):
        graph.inline(spmv(), {"a": a, "x": a})
    y = plait.load(graph.build()).run({"a": scipy.sparse.csc_array(DENSE)})["y"]
    np.testing.assert_array_equal(y, DENSE @ DENSE @ X)


def test_a_matrix_is_captured_by_a_loop():
    def powers(graph, a, x):
        return graph.loop(True, [0, x], lambda count, v: [count < 2, count + 1, a @ v])[1]

    y = plait.load(model_of(CSR, f32, powers, x=1)).run({"a": scipy.sparse.csr_array(DENSE), "x": X})["y"]
    np.testing.assert_array_equal(y, DENSE @ DENSE @ DENSE @ X)


def test_scipys_matrix_multiplies_a_value_from_either_side():
    graph, a = plait.GraphBuilder(), scipy.sparse.csr_array(DENSE)
    graph.output("y", a @ graph.input("x", f32, [None]))
    graph.output("z", graph.input("x2", f32, [None]) @ a.T)
    outputs = plait.load(graph.build()).run({"x": X, "x2": X})
    assert outputs["y"].tolist() == outputs["z"].tolist() == Y


def test_a_conversion_by_name_keeps_the_type_of_the_indices():
    a = plait.GraphBuilder().sparse_input("a", f32, layout=SparseLayout("csr", i64))
    assert a.asformat("csc").layout == SparseLayout("csc", i64)


def test_the_builder_refuses_what_does_not_fit():
    graph = plait.GraphBuilder()
    a = graph.sparse_constant(scipy.sparse.csr_array(DENSE))
    for call, words in [
        (lambda: graph.sparse_input("b", f32, layout="ell"), "a sparse format is one of"),
        (lambda: graph.sparse_input("b", f32, layout=SparseLayout("csr", np.int16)), "all i32 or all i64"),
        (lambda: graph.sparse_input("b", f32, layout=SparseLayout("csr", i32, (2, 2))), "cannot have blocks"),
        (lambda: graph.sparse_input("b", f32, (3, 4), SparseLayout("bsr", i32, (2, 2))), "no whole number"),
        (lambda: graph.sparse_input("b", f32, (2**31, 4)), "32 bits cannot count"),
        (lambda: graph.sparse_input("b", bool), "must be numbers"),
        (lambda: a @ np.ones(5, f32), "the inner sizes"),
        (lambda: a @ scipy.sparse.eye_array(5, dtype=f32), "SpGEMM cannot multiply"),
        (lambda: a.with_values(X), r"are f32\[5\], so f32\[4\] cannot"),
        (lambda: graph.constant(np.ones((2, 2, 3), f32)) @ a, "a vector or a matrix, not the shape"),
        (lambda: a.asformat("2:4"), "convert to 2:4 on the host"),
    ]:
        with refuses(words):
            call()
    graph.output("y", a @ X)
    assert plait.load(graph.build()).run({})["y"].tolist() == Y


def test_what_scipy_cannot_hold_comes_as_plaits_own():
    halves = SparseMatrix.of(DENSE.astype(np.float16))
    y = plait.load(model_of(CSR, np.float16, lambda _, a: a @ a)).run({"a": halves})["y"]
    assert isinstance(y, SparseMatrix)
    np.testing.assert_array_equal(y.toarray(), DENSE @ DENSE)


def test_scipy_is_optional():
    script = """
import sys
import numpy as np
import plait
assert "scipy" not in sys.modules
sys.modules["scipy"] = None
graph = plait.GraphBuilder()
a = graph.sparse_input("a", np.float64)
graph.output("y", a @ a)
print(plait.load(graph.build()).run({"a": plait.SparseMatrix.of(np.diag([2.0, 3]))})["y"].values)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[4. 9.]\n"
