"""Each limit reaches the engine, by every way in."""

import dataclasses
import pickle

import numpy as np
import onnx.parser
import pytest
from toy_networks import X, f32, fails, negation, outer_sum

import plait

HEADER = '<ir_version: 10, opset_import: ["": 18, "own": 1]>'
NESTED = f"""{HEADER} g (bool c, float[2, 3, 4] x) => (float[2, 3, 4] y) {{
    y = If(c) <then_branch = a () => (float[2, 3, 4] t) {{
        t = If(c) <then_branch = b () => (float[2, 3, 4] u) {{ u = own.Negated(x) }},
                   else_branch = c () => (float[2, 3, 4] v) {{ v = Abs(x) }}>
    }}, else_branch = d () => (float[2, 3, 4] e) {{ e = Relu(x) }}>
}}
<domain: "own", opset_import: ["": 18]> Negated (a) => (b) {{ b = Neg(a) }}"""


def nested():
    return onnx.parser.parse_model(NESTED).SerializeToString()


def chain_of_ifs(depth, limits=None):
    graph = plait.GraphBuilder(limits=limits)
    flag, x = graph.input("flag", np.bool_, []), graph.input("x", f32, [4])

    def level(left):
        return graph.if_(flag, lambda: level(left - 1), lambda: [x]) if left else [-x]

    graph.output("y", level(depth)[0])
    return graph.build()


@pytest.mark.parametrize(
    ("name", "value"),
    [("rank", 2), ("nodes", 3), ("nesting", 1), ("tensor_bytes", 95), ("function_bytes", 4)],
)
def test_a_model_that_asks_for_more_is_refused_by_the_limits_name(name, value, tmp_path):
    path = tmp_path / "nested.onnx"
    path.write_bytes(nested())
    limits, message = plait.Limits(**{name: value}), f"the limit {name} is {value}"
    for source in path, nested():
        for read in (
            plait.load,
            plait.Model,
            lambda *given, **options: plait.convert(*given, tmp_path / "a", **options),
        ):
            read(source, limits=plait.Limits())
            with fails("OVER_LIMIT", message):
                read(source, limits=limits)


def test_weights_that_a_file_spells_out_are_limited(tmp_path):
    graph = plait.GraphBuilder()
    graph.output("y", graph.input("x", f32, [100]) @ np.eye(100, dtype=f32))
    graph.build().write(tmp_path / "masked.plait")
    plait.load(tmp_path / "masked.plait", limits=plait.Limits(reading_bytes=50_000))
    with fails("OVER_LIMIT", "the limit reading_bytes is 30000"):
        plait.load(tmp_path / "masked.plait", limits=plait.Limits(reading_bytes=30_000))


def test_what_is_not_folded_is_computed_in_each_run():
    graph = plait.GraphBuilder()
    graph.output("y", graph.input("x", f32, [1]) * graph.op("ReduceSum", graph.op("Range", 0.0, 2000.0, 1.0)))
    model = graph.build()
    folded, unfolded = plait.load(model), plait.load(model, limits=plait.Limits(folding_steps=0))
    assert len(unfolded.workloads) > len(folded.workloads)
    assert unfolded.run({"x": [1]})["y"] == folded.run({"x": [1]})["y"] == sum(range(2000))


def test_a_loads_limits_hold_for_a_model_and_for_its_runs():
    network = plait.load(outer_sum(), limits=plait.Limits(tensor_bytes=64))
    assert network.run({"x": X})["y"].size == 4
    with fails("OVER_LIMIT", "the limit tensor_bytes is 64"):
        network.run({"x": np.ones(5, f32)})


def test_a_limit_can_be_raised():
    limits = plait.Limits(nesting=70)
    with fails("OVER_LIMIT", "the limit nesting is 64"):
        chain_of_ifs(66)
    model = pickle.loads(pickle.dumps(chain_of_ifs(66, limits)))
    assert plait.load(model, limits=limits).run({"flag": True, "x": X})["y"].tolist() == (-X).tolist()


def test_bad_limits_are_named(tmp_path):
    with pytest.raises(dataclasses.FrozenInstanceError):
        plait.Limits().nodes = 1
    for value in -1, 1.5, None, True, 2**64:
        with fails("INVALID_ARGUMENT", "the limit nodes must be an integer"):
            plait.Limits(nodes=value)
    with fails("INVALID_ARGUMENT", "limits must be a plait.Limits"):
        plait.load(negation(), limits={"nodes": 1})
    with fails("INVALID_ARGUMENT", "the limit rank is 9"):
        plait.load(negation(), limits=plait.Limits(rank=9))
    with fails("INVALID_ARGUMENT", "keeps those that it was made with"):
        plait.convert(negation(), tmp_path / "a.plait", limits=plait.Limits())
