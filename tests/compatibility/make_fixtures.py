"""Writes the fixtures of a new format version: make_fixtures.py tests/compatibility/vN

Each is NAME.plait, and NAME.txt with the inputs and outputs of one run, which NumPy computes. A line of that
has "input" or "output", a name, a type, the rank, the sizes and the elements. NAME.state, if there is one, is
restored before the run.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx.parser
import scipy.sparse
from numpy.typing import NDArray

import plait

Tensors = dict[str, NDArray[Any]]

TYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "bool": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
}


@dataclasses.dataclass(frozen=True)
class Fixture:
    model: plait.Model
    inputs: Tensors
    outputs: Tensors
    state: bytes | None = None


def integers(seed: int, low: int, high: int, *shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True)


def sixteenths(seed: int, *shape: int) -> NDArray[np.float32]:
    """f16 holds them exactly, and f32 their sums of products, in any order."""
    return (integers(seed, -16, 16, *shape) / 16).astype(np.float32)


def make_float() -> Fixture:
    """With each type of attribute, metadata, f16 weights, and a mask with signs."""
    x, kernel, bias = sixteenths(1, 2, 2, 4, 4), sixteenths(2, 4, 3, 3, 2), sixteenths(3, 4)
    pruned = sixteenths(4, 16, 32) * (integers(5, 0, 4, 16, 32) == 0)
    graph = plait.GraphBuilder()
    graph.set_metadata("labels", "cat\nchèvre")
    value = graph.op("Transpose", graph.input("x", np.float32, [None, 2, 4, 4]), perm=[0, 2, 3, 1])
    value = graph.op("Pad", value, [0, 1, 1, 0, 0, 1, 1, 0], mode="reflect")
    value = graph.op("LeakyRelu", graph.op("Conv", value, kernel, strides=[2, 2]) + bias, alpha=0.25)
    scores = graph.op("Flatten", value, axis=1) @ pruned
    graph.output("y", graph.op("Softmax", scores))
    graph.output("gated", graph.op("Abs", scores) * scores - 1.0)

    padded = np.pad(x.transpose(0, 2, 3, 1), [(0, 0), (1, 1), (1, 1), (0, 0)], mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    sums = np.einsum("nhwcij,oijc->nhwo", windows.astype(np.float64), kernel) + bias
    logits = np.where(sums < 0, sums / 4, sums).reshape(2, -1) @ pruned
    outputs = {"y": np.exp(logits) / np.exp(logits).sum(-1, keepdims=True), "gated": abs(logits) * logits - 1}
    model = graph.build().compress_weights("fp16")[0]
    return Fixture(model, {"x": x}, {name: array.astype(np.float32) for name, array in outputs.items()})


def make_quantized() -> Fixture:
    """With ports that have scales, a mask whose fill is a zero point, and weights of four bits."""
    x, rows = integers(1, 0, 255, 2, 16).astype(np.uint8), sixteenths(2, 2, 8)
    weights = np.where(integers(3, 0, 2, 16, 16) == 0, integers(4, -100, 100, 16, 16), 3).astype(np.int8)
    scales = (2.0 ** integers(5, -7, -6, 16)).astype(np.float32)
    nibbles, nibble_scales = integers(6, -8, 7, 8, 4), np.float32([0.5, 0.25, 1, 0.125])
    graph = plait.GraphBuilder()
    real = graph.op("Dequantize", graph.input("x", np.uint8, [None, 16]), 1 / 32, np.uint8(120))
    product = real @ graph.op("Dequantize", weights, scales, np.int8(3))
    graph.output("y", graph.op("Quantize", product, 1 / 8, np.int8(-5)))
    packed = graph.op("Dequantize", nibbles.astype(TYPES["i4"]), nibble_scales, np.ones((), TYPES["i4"]))
    graph.output("z", graph.input("rows", np.float32, [None, 8]) @ packed)
    graph.output("levels", np.int16([[7, -300], [0, 9]]))
    graph.set_quantization("x", 1 / 32, 120)
    graph.set_quantization("y", 1 / 8, -5)
    graph.set_quantization("levels", [0.5, 2], [1, -1], axis=1)

    exact = ((x - 120.0) / 32) @ ((weights - 3.0) * scales)
    outputs = {
        "y": np.clip(np.rint(exact * 8) - 5, -128, 127).astype(np.int8),
        "z": (rows @ ((nibbles - 1) * nibble_scales)).astype(np.float32),
        "levels": np.int16([[7, -300], [0, 9]]),
    }
    return Fixture(graph.build().optimize(), {"x": x, "rows": rows}, outputs)


def parts(name: str, matrix: Any) -> Tensors:
    """The four ports of CSR, CSC or BSR."""
    return {
        name: matrix.data,
        f"{name}.inner": matrix.indices.astype(np.int32),
        f"{name}.outer": matrix.indptr.astype(np.int32),
        f"{name}.extent": np.zeros((*matrix.shape, 0), np.uint8),
    }


def make_sparse() -> Fixture:
    """With sparse inputs, outputs and constants."""
    a, blocks, constant = (sixteenths(seed, 4, 4) * (integers(seed, 0, 1, 4, 4) == 0) for seed in (1, 2, 3))
    x = sixteenths(4, 4, 3)
    graph = plait.GraphBuilder()
    matrix = graph.sparse_input("a", np.float32)
    blocked = graph.sparse_input("blocks", np.float32, (4, 4), plait.SparseLayout("bsr", blocksize=(2, 2)))
    dense = graph.input("x", np.float32, [4, None])
    graph.output("y", blocked @ (graph.sparse_constant(scipy.sparse.coo_array(constant)) @ dense))
    graph.output("columns", matrix.asformat("csc"))
    graph.output("square", (matrix @ matrix).toarray())

    inputs = parts("a", scipy.sparse.csr_array(a))
    inputs |= parts("blocks", scipy.sparse.bsr_array(blocks, blocksize=(2, 2))) | {"x": x}
    outputs = {"y": blocks @ constant @ x} | parts("columns", scipy.sparse.csc_array(a)) | {"square": a @ a}
    return Fixture(graph.build().optimize(), inputs, outputs)


def make_layouts() -> Fixture:
    """With inputs in COO, whose indices have 64 bits, and in 2:4."""
    x, values = sixteenths(1, 8, 3), sixteenths(2, 2, 4)
    entries = scipy.sparse.coo_array(sixteenths(3, 2, 8) * (integers(4, 0, 1, 2, 8) == 0))
    graph = plait.GraphBuilder()
    dense = graph.input("x", np.float32, [8, 3])
    for name, layout in ("coo", plait.SparseLayout("coo", np.int64)), ("pairs", plait.SparseLayout("2:4")):
        graph.output(f"{name}_y", graph.sparse_input(name, np.float32, (2, 8), layout) @ dense)

    extent = np.zeros((2, 8, 0), np.uint8)
    inputs: Tensors = {"x": x, "coo": entries.data, "coo.inner": entries.col.astype(np.int64)}
    inputs |= {"coo.outer": entries.row.astype(np.int64), "coo.extent": extent}
    inputs |= {"pairs": values, "pairs.inner": np.full((2, 1), 0b11_01_10_00, np.uint8)}
    inputs |= {"pairs.outer": np.zeros(0, np.int32), "pairs.extent": extent}
    outputs = {"coo_y": entries @ x, "pairs_y": values @ x[[0, 2, 5, 7]]}
    return Fixture(graph.build().optimize(), inputs, outputs)


def make_containers() -> Fixture:
    """With an optional input and a sequence as an output, which only ONNX makes."""
    source = """
        <ir_version: 9, opset_import: ["" : 18]>
        containers (float[2] x, optional(float[3]) maybe) => (seq(float) items, bool has) {
            has = OptionalHasElement(maybe)
            element = OptionalGetElement(maybe)
            items = SequenceConstruct(x, element)
        }"""
    model = plait.Model(onnx.parser.parse_model(source).SerializeToString()).optimize()
    x, maybe = sixteenths(1, 2), sixteenths(2, 3)
    shapes = np.full((2, 8), -1)
    shapes[:, 0] = 2, 3
    inputs: Tensors = {"x": x, "maybe": maybe, "maybe.present": np.array(True)}
    return Fixture(
        model, inputs, {"items": np.concatenate([x, maybe]), "items.shapes": shapes, "has": np.array(True)}
    )


def make_control_flow() -> Fixture:
    """An If inside a Loop whose tensor grows, both with captures, and an input of unknown rank."""
    x, rounds = sixteenths(1, 3), 3
    graph = plait.GraphBuilder()
    row = graph.op("Reshape", graph.input("x", np.float32, None), [-1])
    limit = graph.input("rounds", np.int64, [])

    def body(count: plait.Value, carried: plait.Value) -> list[plait.Value]:
        (changed,) = graph.if_(count == 1, lambda: [-carried], lambda: [carried * 2.0])
        following = count + 1
        return [following < limit, following, graph.op("Concat", changed, row)]

    graph.output("y", graph.loop(True, [0, row], body)[1])

    y = x
    for count in range(rounds):
        y = np.concatenate([-y if count == 1 else y * 2, x])
    return Fixture(graph.build().optimize(), {"x": x, "rounds": np.array(rounds)}, {"y": y})


def make_state() -> Fixture:
    """The model's own state, saved after two runs."""
    first, steps = sixteenths(1, 4), sixteenths(2, 3, 4)
    graph = plait.GraphBuilder()
    total = graph.state("total", first) * 0.5 + graph.input("x", np.float32, [4])
    runs = graph.state("runs", 10) + 1
    graph.update_state("total", total)
    graph.update_state("runs", runs)
    graph.output("y", total)
    graph.output("count", runs)
    model = graph.build().optimize()
    handle = plait.load(model).create_handle()
    for x in steps[:2]:
        handle.run({"x": x})

    y = ((first / 2 + steps[0]) / 2 + steps[1]) / 2 + steps[2]
    return Fixture(model, {"x": steps[2]}, {"y": y, "count": np.array(13)}, handle.save_state())


def make_types() -> Fixture:
    """A constant of each type. The passes would fold them away."""
    graph, outputs = plait.GraphBuilder(), {}
    for name, dtype in TYPES.items():
        numbers = [0, 1, 1] if name == "bool" else [1, 15, 6] if name.startswith("u") else [1, -8, 6]
        graph.output(name, graph.op("Cast", np.array(numbers).astype(dtype), to=np.float32))
        outputs[name] = np.float32(numbers)
    return Fixture(graph.build(), {}, outputs)


def line_of(side: str, name: str, array: NDArray[Any]) -> str:
    (type_name,) = (key for key, dtype in TYPES.items() if array.dtype == dtype)
    elements = array.astype(int).flat if array.dtype == bool else array.flat
    return " ".join(map(str, [side, name, type_name, array.ndim, *array.shape, *elements])) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(
            f"{folder} exists. Fixtures stand for files that people have, so they are never rewritten"
        )
    makers = [make_float, make_quantized, make_sparse, make_control_flow, make_state, make_types]
    makers += [make_layouts, make_containers]
    fixtures = {make.__name__.removeprefix("make_"): make() for make in makers}
    folder.mkdir()
    for name, fixture in fixtures.items():
        fixture.model.write(folder / f"{name}.plait")
        lines = [line_of("input", *item) for item in fixture.inputs.items()]
        lines += [line_of("output", *item) for item in fixture.outputs.items()]
        (folder / f"{name}.txt").write_text("".join(lines))
        if fixture.state is not None:
            (folder / f"{name}.state").write_bytes(fixture.state)


if __name__ == "__main__":
    main()
