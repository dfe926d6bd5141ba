"""ONNX sparse initializers: small ones are expanded, and huge ones multiply as they are."""

import numpy as np
import pytest
import scipy.sparse
from onnx import TensorProto, helper, numpy_helper

import plait

f32 = np.float32
ROWS, COLUMNS = 100_000, 90_000


def matrix(rows=ROWS, columns=COLUMNS, entries=5000, dtype=f32):
    """Unsorted, and of small integers, so that every product is exact."""
    random = np.random.default_rng(0)
    places = random.choice(rows * columns, entries, replace=False)
    values = random.integers(1, 5, entries).astype(dtype)
    return scipy.sparse.coo_array((values, divmod(places, columns)), shape=(rows, columns))


def model(a, nodes, inputs, *, is_linear=True, dtype=f32):
    indices = a.row.astype(np.int64) * a.shape[1] + a.col if is_linear else np.int64(a.coords).T
    values = numpy_helper.from_array(a.data.astype(dtype), "a")
    graph = helper.make_graph(
        [
            helper.make_node(op, operands, [result], **attributes)
            for op, operands, result, attributes in nodes
        ],
        "g",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in inputs.items()
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        sparse_initializer=[helper.make_sparse_tensor(values, numpy_helper.from_array(indices), a.shape)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def run(source, inputs, **options):
    """Within a budget that no expansion would fit."""
    network = plait.Runtime(budgets={"cpu": 60 << 20}).load(source, **options)
    return network.run(inputs)["y"], {workload.op for workload in network.workloads}


def integers(*shape, dtype=f32):
    return np.random.default_rng(1).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("batch", [(), (2,), (2, 1), (0,)])
@pytest.mark.parametrize("is_linear", [True, False])
def test_matmul_takes_a_huge_matrix_on_either_side(batch, is_linear):
    a, x, w = matrix(), integers(*batch, COLUMNS, 3), integers(*batch, 3, ROWS)
    y, ops = run(model(a, [("MatMul", ["a", "x"], "y", {})], {"x": x}, is_linear=is_linear), {"x": x})
    assert "SpMM" in ops and y.shape == (*batch, ROWS, 3)
    z, ops = run(model(a, [("MatMul", ["w", "a"], "y", {})], {"w": w}, is_linear=is_linear), {"w": w})
    assert "SpMM" in ops and z.shape == (*batch, 3, COLUMNS)
    for item in np.ndindex(batch):
        np.testing.assert_array_equal(y[item], a @ x[item])
        np.testing.assert_array_equal(z[item], w[item] @ a)


def test_a_vector_and_a_transpose_survive_a_file_and_need_no_pass(tmp_path):
    a, x = matrix(), integers(ROWS)
    source = model(a, [("Transpose", ["a"], "t", {}), ("MatMul", ["t", "x"], "y", {})], {"x": x})
    plait.convert(source, tmp_path / "model.plait")
    assert (tmp_path / "model.plait").stat().st_size < 500_000
    for y, ops in (run(tmp_path / "model.plait", {"x": x}), run(source, {"x": x}, disabled_passes=["all"])):
        assert "SpMV" in ops
        np.testing.assert_array_equal(y, a.T @ x)


@pytest.mark.parametrize("dtype", [f32, np.float16])
def test_gemm_scales_and_adds(dtype):
    a, x, c = matrix(), integers(2, COLUMNS, dtype=dtype), integers(ROWS, dtype=dtype)
    for operands, inputs, expected in [
        (["x", "a", "c"], {"x": x, "c": c}, f32(x) @ a.T * 2 + c / 2),
        (["a", "x", "c"], {"x": x, "c": c[:, None]}, a @ f32(x).T * 2 + c[:, None] / 2),
    ]:
        nodes = [("Gemm", operands, "y", {"alpha": 2.0, "beta": 0.5, "transB": 1})]
        y, _ = run(model(a, nodes, inputs, dtype=dtype), inputs)
        np.testing.assert_array_equal(y, expected.astype(dtype), strict=True)


def test_two_huge_matrices_multiply():
    a = matrix(40, 1_000_000)
    y, _ = run(model(a, [("Gemm", ["a", "a"], "y", {"transB": 1})], {}), {})
    np.testing.assert_array_equal(y, (a @ a.T).toarray())


def test_empty_rows_take_no_memory():
    source = model(matrix(2**40, 3, 10), [("MatMul", ["a", "x"], "y", {})], {"x": integers(3)})
    network = plait.Runtime(budgets={"cpu": 1 << 20}).load(source, limits=plait.Limits(tensor_bytes=2**42))
    assert network.output_shapes({"x": (3,)}) == {"y": (2**40,)}


def test_a_small_one_is_a_dense_weight_and_any_other_operator_expands_a_huge_one():
    a, x = matrix(64, 32, 1500), integers(3, 64)
    y, ops = run(model(a, [("MatMul", ["x", "a"], "y", {})], {"x": x}), {"x": x}, sparse_weights="never")
    assert ops == {"MatMul"}
    np.testing.assert_array_equal(y, x @ a)

    a, rows = matrix(5000, 4000, dtype=np.int8), np.arange(50)
    source = model(
        a, [("Transpose", ["a"], "t", {}), ("Gather", ["t", "rows"], "y", {})], {"rows": rows}, dtype=np.int8
    )
    np.testing.assert_array_equal(plait.load(source).run({"rows": rows})["y"], a.T.tocsr()[:50].toarray())


def test_a_bad_huge_matrix_is_malformed():
    a, x = matrix(), integers(COLUMNS)
    a.row[7], a.col[7] = a.row[3], a.col[3]
    with pytest.raises(
        plait.Error, match=f'initializer "a": .* element {a.col[3]} of its row {a.row[3]} twice'
    ):
        plait.load(model(a, [("MatMul", ["a", "x"], "y", {})], {"x": x}))
    a.row[7] = ROWS
    with pytest.raises(plait.Error, match="value 7, in row 100000, along axis 0, has the index 100000"):
        plait.load(model(a, [("MatMul", ["a", "x"], "y", {})], {"x": x}, is_linear=False))
