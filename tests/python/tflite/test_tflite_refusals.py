"""Models that plait cannot run, and files that make no sense."""

import functools
import random

import flatbuffers
import numpy as np
import pytest
from operator_case import INT8, f32, floats, i32, integers, options, symmetric
from tflite_models import Model, Quantized, Subgraph, run_plait
from tflite_storage import blockwise, sparse

import plait
from plait import ErrorCode

IMAGE = Quantized(integers(1, 4, 4, 2, dtype=INT8), 0.1, -3)


def example():
    """A model with a tensor of each kind. `tensors` and `operators` map names to their tables."""
    model = Model()
    graph = model.main

    def step(op, name, inputs, table=None, dtype="f", **scales):
        return graph.op(op, inputs, [graph.tensor(dtype, name=name, **scales)], table)

    weights = symmetric(np.linspace(-1, 2, 32, dtype="f").reshape(4, 2, 2, 2), 0)
    bias = Quantized(i32([5, -9, 0, 1]), [0.1 * scale for scale in weights.scale])
    inputs = [graph.input(IMAGE, "image"), graph.constant(weights, "filter"), graph.constant(bias, "bias")]
    window = options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=1)
    x = step("CONV_2D", "conv", inputs, window, INT8, scale=0.2, zero_point=-128)
    window = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    x = step(
        "DEQUANTIZE", "reals", [step("MAX_POOL_2D", "pool", [x], window, INT8, scale=0.2, zero_point=-128)]
    )
    x = step("RESIZE_BILINEAR", "resized", [x, graph.constant(i32([2, 4]))], options("ResizeBilinear"))
    x = step("RESHAPE", "rows", [x, graph.constant(i32([-1, 8]), "shape")])
    pruned = sparse(graph, np.eye(8, dtype="f"), [0, 1, 2], "dsd", {1: 2}, name="pruned")
    x = step("FULLY_CONNECTED", "first", [x, pruned], options("FullyConnected"))
    blocks = blockwise(graph, np.ones((2, 8), INT8), np.float16([[1, 2], [3, 4]]), name="blocks")
    x = step("FULLY_CONNECTED", "second", [x, blocks], options("FullyConnected"))
    bounds = [graph.constant(i32(bound)) for bound in ([3, 0], [0, 2], [-1, 1])]
    x = step("STRIDED_SLICE", "part", [x, *bounds], options("StridedSlice", endMask=2))
    inner = Subgraph(model)
    inner.output(
        inner.op("SOFTMAX", [inner.input(floats(3, 2))], [inner.tensor("f")], options("Softmax", beta=1.0))
    )
    graph.output(step("STABLEHLO_COMPOSITE", "y", [x], call(inner)))
    model.signature("serve", graph, {"image": inputs[0]}, {"y": graph.table.outputs[0]})
    model.tensors = {tensor.name: tensor for tensor in graph.table.tensors}
    model.operators = {graph[op.outputs[0]].name: op for op in graph.table.operators}
    return model


def call(subgraph):
    return options("StableHLOComposite", decompositionSubgraphIndex=subgraph.index)


def refusal(model, code):
    with pytest.raises(plait.Error) as error:
        plait.load(model if isinstance(model, bytes) else model.build())
    assert error.value.code == code
    return str(error.value)


def change(table, path, value):
    *steps, last = path.split(".")
    for step in steps:
        table = table[int(step)] if step.isdigit() else getattr(table, step)
    assert hasattr(table, last)
    setattr(table, last, value)


def test_the_example_runs():
    assert run_plait(example().build(), {"image": IMAGE.values})["y"].shape == (3, 2)


def test_everything_that_is_missing_is_listed_at_once():
    model = Model()
    graph, inner, unused = model.main, Subgraph(model), Subgraph(model)
    x = graph.input(floats(2))
    for name in ("FlexErf", "FlexRoll", "edgetpu-custom-op", "Mine", "ADD"):
        x = graph.op(name, [x], [graph.tensor("f", (2,), f"after {name}")], custom=b"")
    x = graph.op("LSH_PROJECTION", [x], [graph.tensor("f", (2,), "hash")])
    x = graph.op("ADD", [x, x], [graph.tensor("f", (2,), "gate")], options("Add", fusedActivationFunction=5))
    x = graph.op("ABS", [x], [graph.tensor("f", (2,), "newer")])
    model.table.operatorCodes[-1].builtinCode = 9999
    graph.output(graph.op("STABLEHLO_COMPOSITE", [x], [graph.tensor("f", (2,))], call(inner)))
    graph.output(graph.op("CAST", [x], [graph.tensor("STRING", (2,), "text")]))
    inner.output(inner.op("SKIP_GRAM", [inner.input(floats(2))], [inner.tensor("f", (2,), "grams")]))
    unused.op("MULTINOMIAL", [], [])
    message = refusal(model, ErrorCode.UNSUPPORTED)
    for part in (
        'FlexErf (node "after FlexErf"), FlexRoll (node "after FlexRoll"); convert the model again',
        "without SELECT_TF_OPS",
        'Edge TPU: edgetpu-custom-op (node "after edgetpu-custom-op"); use the .tflite file',
        'custom TFLite operators are not supported: ADD (node "after ADD"), Mine',
        'LSH_PROJECTION (node "hash"), SKIP_GRAM (node "grams"), builtin operator 9999 (node "newer")',
        'node "gate" (ADD): the fused activation SIGN_BIT is not supported',
        'tensor "text": the type STRING is not supported',
    ):
        assert part in message
    assert "MULTINOMIAL" not in message


@pytest.mark.parametrize(
    ("tensor", "path", "value", "cause"),
    [
        *(
            (name, "quantization.scale", [scale], "scale must be positive")
            for name in ("image", "conv")
            for scale in (0.0, -0.5, np.nan, np.inf, 1e-42)
        ),
        ("filter", "quantization.scale", [0.1, 0.0, 0.1, 0.1], "scale must be positive"),
        ("bias", "quantization.scale", [0.1, np.nan, 0.1, 0.1], "scale must be positive"),
        ("filter", "quantization.scale", [0.1] * 3, "3 scales and 4 zero points"),
        ("filter", "quantization.quantizedDimension", 3, "4 scales along axis 3"),
        ("filter", "quantization.quantizedDimension", -1, "along axis -1"),
        ("filter", "quantization", None, "with no scale"),
        ("conv", "quantization", None, "with no scale"),
        ("image", "quantization.zeroPoint", [128], "zero point 128 is out of range for i8"),
        ("filter", "buffer", 99, "no buffer 99"),
        ("filter", "buffer", 0, "no data"),
        ("filter", "shape", [4, 2, 2, 3], "takes 48 bytes, and its buffer has 32"),
        ("filter", "shape", [4, 2**31 - 1, 2**31 - 1, 2**31 - 1], "does not fit in 64 bits"),
        ("shape", "shape", [-1], "negative|-1"),
        ("image", "shape", [1, -4, 4, 2], "the size -4"),
        ("image", "shapeSignature", [-1, 4], "shape_signature 2"),
        ("reals", "type", 2, "it computes f32"),
        ("pruned", "sparsity.traversalOrder", [0, 1, 1], "once"),
        ("pruned", "sparsity.blockMap", [2], "along axis 2"),
        ("pruned", "sparsity.dimMetadata.0.denseSize", 9, "dense level has the size 9"),
        ("pruned", "sparsity.dimMetadata.2.denseSize", 0, "blocks of 0"),
        ("pruned", "sparsity.dimMetadata.1.arrayIndices", None, "lacks its segments or its indices"),
        (
            "pruned",
            "sparsity.dimMetadata.1.arrayIndices.values",
            [0] * 7 + [4],
            "row 7, the sparse index 4 is",
        ),
        ("pruned", "sparsity.dimMetadata.1.arraySegments.values", [0, 9, 2, 3, 4, 5, 6, 7, 8], "row 1 goes"),
        ("pruned", "sparsity.dimMetadata.1.arraySegments.values", [], "8 segments"),
        ("pruned", "buffer", 1, "16 sparse values take 64 bytes"),
        ("blocks", "quantization.details.blockSize", 3, "no blocks of 3"),
        ("blocks", "quantization.details.blockSize", 2, "has 8 blocks"),
        ("blocks", "quantization.details.scales", 2, "finite floats"),
    ],
)
def test_a_tensor_that_makes_no_sense_is_named(tensor, path, value, cause):
    model = example()
    change(model.tensors[tensor], path, value)
    with pytest.raises(
        plait.Error, match=f'tensor "{tensor}".*({cause})|({cause}).*tensor "{tensor}"'
    ) as error:
        plait.load(model.build())
    assert error.value.code == ErrorCode.MALFORMED_MODEL


def test_a_few_sparse_values_cannot_ask_for_gigabytes():
    model = example()
    change(model.tensors["pruned"], "shape", [8, 2**30])
    with pytest.raises(plait.Error, match=r'tensor "pruned".*over 1024 times') as error:
        plait.load(model.build())
    assert error.value.code == ErrorCode.UNSUPPORTED


@pytest.mark.parametrize(
    ("node", "path", "value", "cause"),
    [
        ("conv", "opcodeIndex", 99, "no operator code 99"),
        ("conv", "inputs", [0, 999], "no tensor 999"),
        ("conv", "inputs", [0, -2], "no tensor -2"),
        ("conv", "inputs", [0], "input 1 is missing"),
        ("conv", "inputs", [3, 1, 2], "no operator writes it before it is read"),
        ("conv", "outputs", [3, 4], "must have 1 outputs"),
        ("conv", "builtinOptions.strideH", 0, "stride"),
        ("conv", "builtinOptions.padding", 7, "no padding 7"),
        ("pool", "builtinOptions.filterWidth", -1, "kernel"),
        ("y", "builtinOptions2.decompositionSubgraphIndex", 5, "no subgraph 5"),
        ("y", "builtinOptions2.decompositionSubgraphIndex", 0, "subgraph 0 calls itself"),
    ],
)
def test_an_operator_that_makes_no_sense_is_named(node, path, value, cause):
    model = example()
    change(model.operators[node], path, value)
    message = refusal(model, ErrorCode.MALFORMED_MODEL)
    assert f'node "{node}"' in message and cause in message


@pytest.mark.parametrize(
    ("path", "value", "code", "cause"),
    [
        ("version", 2, ErrorCode.UNSUPPORTED, "schema version 2"),
        ("subgraphs", [], ErrorCode.MALFORMED_MODEL, "no subgraph 0"),
        ("subgraphs.0.inputs", [0, 0], ErrorCode.MALFORMED_MODEL, '"image" is listed twice'),
        ("subgraphs.0.outputs", [-1], ErrorCode.MALFORMED_MODEL, "no tensor -1"),
        ("signatureDefs.0.subgraphIndex", 7, ErrorCode.MALFORMED_MODEL, "no subgraph 7"),
        ("signatureDefs.0.inputs.0.tensorIndex", 99, ErrorCode.MALFORMED_MODEL, '"image" is tensor 99'),
        (
            "subgraphs.0.tensors.1.externalBuffer",
            1,
            ErrorCode.UNSUPPORTED,
            '"filter": weights in another file',
        ),
        ("subgraphs.0.tensors.0.shape", [1] * 9, ErrorCode.UNSUPPORTED, '"image": it has 9 axes'),
    ],
)
def test_a_model_that_makes_no_sense(path, value, code, cause):
    model = example()
    change(model.table, path, value)
    assert cause in refusal(model, code)


@pytest.mark.parametrize(
    ("depth", "calls", "code", "cause"),
    [
        (200, 1, ErrorCode.OVER_LIMIT, "the limit nesting is 64"),
        (50, 2, ErrorCode.MALFORMED_MODEL, "too often"),
    ],
)
def test_subgraphs_that_call_each_other_without_bound(depth, calls, code, cause):
    model = Model()
    graphs = [model.main, *(Subgraph(model) for _ in range(depth))]
    for graph, inner in zip(graphs, [*graphs[1:], None], strict=True):
        x = graph.input(f32(1))
        for _ in range(calls if inner else 0):
            x = graph.op("STABLEHLO_COMPOSITE", [x], [graph.tensor("f")], call(inner))
        graph.output(x)
    assert cause in refusal(model, code)


def test_huge_declared_sizes_cost_nothing_until_they_are_run():
    model, huge = Model(), i32([2**31 - 1, 2**20])
    graph = model.main
    filled = graph.op(
        "FILL", [graph.constant(huge), graph.input(f32(1), "x")], [graph.tensor("f", huge.tolist())]
    )
    graph.output(graph.op("TANH", [filled], [graph.tensor("f", huge.tolist())]))
    assert "tensor_bytes" in refusal(model, ErrorCode.OVER_LIMIT)
    handle = plait.load(model.build(), limits=plait.Limits(tensor_bytes=2**60)).create_handle()
    with pytest.raises(plait.Error, match="memory"):
        handle.run({"x": f32(1)})


def test_tensors_that_share_a_long_name(monkeypatch):
    model, name = Model(), "n" * 10000
    for _ in range(100):
        model.main.tensor("f", name=name)
    once = functools.cache(flatbuffers.Builder.CreateString)
    monkeypatch.setattr(flatbuffers.Builder, "CreateString", once)
    assert "repeat their names" in refusal(model, ErrorCode.MALFORMED_MODEL)


def test_a_file_cut_short():
    content = example().build()
    for length in range(8, len(content) - 8, 7):
        assert "cut short" in refusal(content[:length], ErrorCode.MALFORMED_MODEL)


def test_a_damaged_file_is_an_error_or_a_model():
    content, dice = example().build(), random.Random(6)
    runtime = plait.Runtime(budgets={"cpu": 64 << 20})
    runs = 0
    for _ in range(3000):
        damaged = bytearray(content)
        for _ in range(dice.randint(1, 3)):
            place = dice.randrange(len(content))
            damaged[place] = dice.choice(
                [0, 1, 2, 0x7F, 0x80, 0xFF, dice.randrange(256), content[place] ^ 1 << dice.randrange(8)]
            )
        try:
            network = runtime.load(bytes(damaged), memory_timeout=0)
            network.create_handle().run({port.name: IMAGE.values for port in network.inputs})
            runs += 1
        except plait.Error as error:
            assert error.code != ErrorCode.INTERNAL, error
    assert 300 < runs < 2700
