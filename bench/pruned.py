"""Times pruned models on one thread of one core, in alternating rounds, once their outputs agree.

peers:     MiniLM with the smallest of its linear weights set to zero, beside ONNX Runtime on the same file;
           face_detection_full_sparse of $PLAIT_MODELS beside LiteRT with XNNPACK.
densities: the automatic choice beside sparse_weights="never", from no zeros to 99%.
sizes:     what those weights take at 90% zeros, in a .plait file and loaded.

Each round gives a ratio of median times. The result is the median of those ratios, and the spread is their
first and third quartile.
"""

import argparse
import itertools
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from cache import models_folder
from cases import Tensors, sentences
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from peer import Peer
from quantized import Timer, compare, litert_peer, onnx_peer, timer_of

import plait

SPEEDUP_TARGETS = {0.9: 3.0, 0.8: 1.7}
SLOWDOWN_TARGET = 1.05
SIZE_TARGET = 0.25
ERROR_LIMIT = 2e-4
# Weights that fit the L2 cache take up to a fifth longer in one load than in another, by the pages that they
# get. So the rounds go through several loads.
SMALL_BYTES = 2 << 20
SMALL_LOADS = 7
ZEROS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
HEADING = f"{'':34}{'plait µs':>12}{'other µs':>12}{'ratio':>8}  {'spread':9}{'target':>8}"


def prune(weights: np.ndarray, zeros: float) -> np.ndarray:
    pruned: np.ndarray = weights * (np.abs(weights) >= np.quantile(np.abs(weights), zeros))
    return pruned


def linear_weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    used = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    return [tensor for tensor in model.graph.initializer if tensor.name in used]


def quantize(path: Path) -> Path:
    logging.disable(logging.WARNING)
    quantize_dynamic(path, path, op_types_to_quantize=["MatMul"])
    return path


def save(path: Path, graph: str, weights: list[np.ndarray]) -> Path:
    """The graph is in ONNX's text syntax, and calls its weights w0, w1 and so on."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> net {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(each, f"w{i}") for i, each in enumerate(weights))
    onnx.save(model, path)
    return path


def minilm(folder: Path, zeros: float, *, int8: bool = False) -> Path:
    model = onnx.load(models_folder() / "minilm.onnx")
    for tensor in linear_weights(model):
        tensor.CopyFrom(numpy_helper.from_array(prune(numpy_helper.to_array(tensor), zeros), tensor.name))
    path = folder / "minilm.onnx"
    onnx.save(model, path)
    return quantize(path) if int8 else path


def perceptron(folder: Path, zeros: float, rows: int | str) -> Path:
    """Small enough for its weights to stay in the L2 cache, where dense kernels are at their best."""
    width, layers = 128, 8
    random = np.random.default_rng(0)
    body = " ".join(f"s{i} = MatMul(x{i}, w{i}) x{i + 1} = Relu(s{i})" for i in range(layers))
    ports = f"(float[{rows}, {width}] x0) => (float[{rows}, {width}] x{layers})"
    weights = [prune(random.standard_normal((width, width), np.float32) / 8, zeros) for _ in range(layers)]
    return save(folder / "perceptron.onnx", f"{ports} {{ {body} }}", weights)


def pointwise(folder: Path, zeros: float, outputs: int, stride: int) -> Path:
    """A 1 x 1 convolution on more pixels than the L2 cache holds. The transposes cancel."""
    weights = prune(np.random.default_rng(0).standard_normal((outputs, 256, 1, 1), np.float32), zeros)
    graph = f"""(float[1, 56, 56, 256] x) => (float[1, ?, ?, ?] y) {{
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        result = Conv<strides = [{stride}, {stride}]>(planes, w0)
        y = Transpose<perm = [0, 2, 3, 1]>(result) }}"""
    return save(folder / "pointwise.onnx", graph, [weights])


class Loaded:
    def __init__(self, path: Path, sparse_weights: Literal["auto", "never"] = "auto") -> None:
        self.network = plait.load(path, sparse_weights=sparse_weights)
        self.handle = self.network.create_handle()
        self.pruned_layers = sum(each.kernel.startswith("pruned") for each in self.network.workloads)

    def timer(self, inputs: Tensors, expected: Tensors) -> Timer:
        for name, ours in self.handle.run(inputs).items():
            error = np.linalg.norm(ours - expected[name]) / np.linalg.norm(expected[name]).clip(1e-30)
            if not error <= ERROR_LIMIT:
                raise SystemExit(f"output {name} has a relative error of {error}")
        return timer_of(lambda: self.handle.run(inputs))


def face_detection() -> Path | None:
    if folder := os.environ.get("PLAIT_MODELS"):
        return Path(folder) / "face_detection_full_sparse.tflite"
    print("skipped face_detection_full_sparse, since PLAIT_MODELS is not set")
    return None


def peers(folder: Path, rounds: int) -> Iterator[bool]:
    print(HEADING)
    for zeros, speedup in SPEEDUP_TARGETS.items():
        path = minilm(folder, zeros)
        theirs, inputs = onnx_peer(path, sentences(1, 128))
        ours = Loaded(path).timer(inputs, Peer(path).call(inputs))
        yield compare(f"MiniLM 1x128, {zeros:.0%} zeros", ours, theirs, round(1 / speedup, 3), rounds)
    if face := face_detection():
        theirs, inputs, outputs = litert_peer(face)
        yield compare(face.stem, Loaded(face).timer(inputs, outputs), theirs, 1.0, rounds)


def in_turn(timers: list[Timer]) -> Timer:
    turns = itertools.cycle(timers)
    return lambda runs: next(turns)(runs)


def beside_dense(name: str, path: Path, calls: dict[str, Tensors], rounds: int) -> Iterator[bool]:
    chosen, dense = [Loaded(path)], [Loaded(path, "never")]
    if chosen[0].pruned_layers == 0:
        print(f"{name:34}  dense is chosen")
        return
    while len(chosen) < SMALL_LOADS and dense[0].network.weight_bytes < SMALL_BYTES:
        chosen.append(Loaded(path))
        dense.append(Loaded(path, "never"))
    for size, inputs in calls.items():
        expected = dense[0].handle.run(inputs)
        ours, theirs = (in_turn([each.timer(inputs, expected) for each in side]) for side in (chosen, dense))
        yield compare(f"{name} {size} ({chosen[0].pruned_layers})", ours, theirs, SLOWDOWN_TARGET, rounds)


def densities(folder: Path, rounds: int) -> Iterator[bool]:
    print(HEADING, "(In brackets: the pruned layers.)", sep="\n")
    texts = {f"1x{length}": sentences(1, length) for length in (1, 2, 4, 6, 9, 16, 25, 33, 128)}
    rows = {count: {"x0": np.ones((count, 128), np.float32)} for count in (1, 2, 3, 8, 64)}
    for zeros in ZEROS:
        yield from beside_dense(f"MiniLM {zeros:.0%}", minilm(folder, zeros), texts, rounds)
        yield from beside_dense(f"MiniLM int8 {zeros:.0%}", minilm(folder, zeros, int8=True), texts, rounds)
        calls = {f"{count} rows": inputs for count, inputs in rows.items()}
        yield from beside_dense(f"open MLP {zeros:.0%}", perceptron(folder, zeros, "rows"), calls, rounds)
        for count, inputs in rows.items():
            path = perceptron(folder, zeros, count)
            yield from beside_dense(f"MLP of {count} rows {zeros:.0%}", path, {"": inputs}, rounds)
        pixels = {"": {"x": np.ones((1, 56, 56, 256), np.float32)}}
        for outputs, stride in itertools.product((16, 128), (1, 2)):
            path = pointwise(folder, zeros, outputs, stride)
            yield from beside_dense(f"Conv to {outputs}, stride {stride} {zeros:.0%}", path, pixels, rounds)
    if face := face_detection():
        yield from beside_dense("face_detection", face, {"": litert_peer(face)[1]}, rounds)


def linear_layers(folder: Path, rows: str, *, int8: bool) -> tuple[Path, int]:
    """MiniLM's linear layers alone at 90% zeros, and their dense bytes."""
    weights = linear_weights(onnx.load(minilm(folder, 0.9)))
    inputs = ", ".join(f"float[{rows}, {tensor.dims[0]}] x{i}" for i, tensor in enumerate(weights))
    outputs = ", ".join(f"float[{rows}, {tensor.dims[1]}] y{i}" for i, tensor in enumerate(weights))
    body = " ".join(f"y{i} = MatMul(x{i}, w{i})" for i in range(len(weights)))
    arrays = [numpy_helper.to_array(tensor) for tensor in weights]
    path = save(folder / "layers.onnx", f"({inputs}) => ({outputs}) {{ {body} }}", arrays)
    return quantize(path) if int8 else path, sum(array.size for array in arrays) * (1 if int8 else 4)


def sizes(folder: Path, _rounds: int) -> Iterator[bool]:
    for int8, rows in itertools.product((False, True), ("1", "4", "16", "128", "open")):
        path, dense = linear_layers(folder, rows, int8=int8)
        plait.convert(path, converted := folder / "layers.plait")
        measured = {"on disk": converted.stat().st_size, "in memory": plait.load(converted).weight_bytes}
        for place, size in measured.items():
            holds = size <= SIZE_TARGET * dense
            print(
                f"{'int8' if int8 else 'f32':5}{rows:>5} rows  {place:10}{size / dense:6.1%} of dense",
                "" if holds else "MISSED",
            )
            yield holds


PARTS: dict[str, Callable[[Path, int], Iterator[bool]]] = {
    part.__name__: part for part in (peers, densities, sizes)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS, help="all by default")
    parser.add_argument("--rounds", type=int, default=21, help="at least 2; %(default)s by default")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("it takes at least 2 rounds")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        results = [
            holds for name in arguments.part or PARTS for holds in PARTS[name](Path(folder), arguments.rounds)
        ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
