"""A model with a table of over 2^32 elements, and a product whose weights lie behind it. It needs 9 GB of
disk and 10 GB of memory."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scale_graph import Array

WIDTH = 4096
ROWS = 2**32 // WIDTH + 10_000
ROWS_AT_ONCE = 2**14
COLUMNS = 64


def table_rows(rows: Array) -> Array:
    """Each row starts with its number, so that no two are alike."""
    table = np.arange(WIDTH).astype(np.uint8) + (rows % 251).astype(np.uint8)[:, None]
    table[:, :4] = rows.astype("<u4").view(np.uint8).reshape(-1, 4)
    return np.asarray(table.view(np.int8))


def external(name: str, element: int, shape: tuple[int, ...], data: Path, offset: int) -> Any:
    tensor = TensorProto(name=name, data_type=element, dims=shape, data_location=TensorProto.EXTERNAL)
    length = int(np.prod(shape)) * helper.tensor_dtype_to_np_dtype(element).itemsize
    for key, value in (("location", data.name), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path: Path) -> tuple[list[Array], list[Array]]:
    """Returns inputs, and the outputs that NumPy gives for them."""
    # Small integers, so that every order of a sum gives the same.
    weights = np.random.default_rng(1).integers(-8, 9, (WIDTH, COLUMNS)).astype(np.float32)
    data = path.with_suffix(".data")
    with data.open("wb") as file:
        for first in range(0, ROWS, ROWS_AT_ONCE):
            table_rows(np.arange(first, min(first + ROWS_AT_ONCE, ROWS))).tofile(file)
        weights.tofile(file)
    rows = np.array([0, *(edge // WIDTH + step for edge in (2**31, 2**32) for step in (-1, 0, 1)), ROWS - 1])
    nodes = [
        helper.make_node("Cast", ["rows"], ["indices"], to=TensorProto.INT64),
        helper.make_node("Gather", ["table", "indices"], ["found"]),
        helper.make_node("Cast", ["found"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["floats", "weights"], ["product"]),
        helper.make_node("Slice", ["table", "last_rows", "end"], ["tail"]),
        helper.make_node("Cast", ["tail"], ["tail_floats"], to=TensorProto.FLOAT),
    ]
    constants = [
        external("table", TensorProto.INT8, (ROWS, WIDTH), data, 0),
        external("weights", TensorProto.FLOAT, weights.shape, data, ROWS * WIDTH),
        numpy_helper.from_array(np.array([ROWS - 2]), "last_rows"),
        numpy_helper.from_array(np.array([ROWS]), "end"),
    ]
    inputs = [helper.make_tensor_value_info("rows", TensorProto.FLOAT, rows.shape)]
    outputs = [helper.make_empty_tensor_value_info(name) for name in ("floats", "product", "tail_floats")]
    graph = helper.make_graph(nodes, "weights", inputs, outputs, constants)
    path.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()
    )
    found, tail = (table_rows(each).astype(np.float32) for each in (rows, np.arange(ROWS - 2, ROWS)))
    return [rows.astype(np.float32)], [found, found @ weights, tail]
