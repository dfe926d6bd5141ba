"""The standard's attention operators, in the forms that its node tests leave out."""

import numpy as np
import pytest
from oracles import check_error, check_node, node_model, run_onnxruntime, run_plait

import plait

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape).astype(np.float32)


def keeps(*shape):
    mask = random.random(shape) < 0.7
    mask[..., 0] = True
    return mask


@pytest.mark.parametrize("kv_heads", [1, 2, 4])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("mask", [None, keeps(3, 8), keeps(2, 1, 3, 8), normal(2, 4, 3, 8)])
@pytest.mark.parametrize("in_heads", [False, True])
def test_attention_with_a_past(kv_heads, is_causal, mask, in_heads):
    q, k, v = normal(2, 4, 3, 6), normal(2, kv_heads, 3, 6), normal(2, kv_heads, 3, 7)
    attributes = {"is_causal": is_causal}
    if not in_heads:
        q, k, v = (x.swapaxes(1, 2).reshape(2, 3, -1) for x in (q, k, v))
        attributes |= {"q_num_heads": 4, "kv_num_heads": kv_heads}
    inputs = [q, k, v, mask, normal(2, kv_heads, 5, 6), normal(2, kv_heads, 5, 7)]
    # onnx.reference makes NaN of a bool mask with is_causal.
    check_node("Attention", inputs, attributes, outputs=3, oracle=run_onnxruntime, atol=1e-5)


@pytest.mark.parametrize("mode", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_stage_of_the_scores(mode, dtype):
    inputs = [
        x.astype(dtype) for x in (normal(2, 4, 3, 6), normal(2, 2, 5, 6), normal(2, 2, 5, 6), normal(3, 5))
    ]
    attributes = {"qk_matmul_output_mode": mode, "softcap": 1.5, "scale": 0.75}
    check_node("Attention", inputs, attributes, outputs=4, atol=1e-5)


@pytest.mark.parametrize("mask", [normal(2, 1, 3, 6), normal(2, 2, 3, 4), keeps(2, 1, 1, 4)])
def test_padded_keys_and_a_short_mask(mask):
    inputs = [normal(2, 2, 3, 4), normal(2, 2, 6, 4), normal(2, 2, 6, 4), mask, None, None, np.array([4, 2])]
    check_node("Attention", inputs, atol=1e-5)


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize("kv_heads", [1, 2])
def test_a_query_without_a_key_gives_zeros(is_float, kv_heads):
    # As in ONNX Runtime and PyTorch. onnx.reference gives NaN, which a batch that is padded on the left would
    # pass on to its real tokens.
    mask = np.array([[False, False, True], [True, True, True]]).reshape(2, 1, 1, 3).repeat(3, 2)
    mask = np.where(mask, np.float32(0), -np.inf) if is_float else mask
    k, past = normal(2, kv_heads, 3, 4), normal(2, kv_heads, 0, 4)
    attributes = {"is_causal": 1, "qk_matmul_output_mode": 3}
    inputs = [normal(2, 2, 3, 4), k, k, mask, past, past]
    check_node("Attention", inputs, attributes, outputs=4, oracle=run_onnxruntime, atol=1e-5)


def test_the_memory_of_linear_attention_is_known_in_advance():
    attributes = {"update_rule": "linear", "q_num_heads": 2, "kv_num_heads": 2}
    model, _ = node_model("LinearAttention", [normal(1, 90, 8)] * 3, attributes, outputs=2, opset=27)
    assert plait.load(model.SerializeToString()).create_handle().required_memory().data_dependent_node is None


def test_attention_to_nothing_from_nothing():
    q, k, v = normal(2, 0, 8), normal(2, 3, 4), normal(2, 3, 6)
    check_node("Attention", [q, k, v], {"q_num_heads": 4, "kv_num_heads": 2}, oracle=[normal(2, 0, 12)])
    q, past = normal(1, 2, 3, 4), normal(1, 2, 0, 4)
    check_node("Attention", [q, q, q, None, past, past], {"is_causal": 1}, outputs=3, atol=1e-5)


def test_a_scale_of_zero_averages_the_values():
    q, v = normal(1, 1, 3, 4), normal(1, 1, 3, 4)
    check_node("Attention", [q, q, v], {"scale": 0.0}, oracle=[np.repeat(v.mean(2, keepdims=True), 3, 2)])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("size", [0, 4])
@pytest.mark.parametrize("shape", [(2, 3, 5, 8), (2, 5, 24)])
@pytest.mark.parametrize("positions", [None, random.integers(0, 9, (2, 5))])
def test_rotary_embedding(interleaved, size, shape, positions):
    table = (2, 5, (size or 8) // 2) if positions is None else (9, (size or 8) // 2)
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": size, "num_heads": 3}
    check_node("RotaryEmbedding", [normal(*shape), normal(*table), normal(*table), positions], attributes)


@pytest.mark.parametrize(
    ("rule", "decay", "beta"),
    [("linear", 0, 0), ("gated", 2, 0), ("gated", 8, 0), ("delta", 0, 1), ("gated_delta", 8, 2)],
)
@pytest.mark.parametrize(("tokens", "has_past"), [(1, True), (5, False), (5, True)])
def test_linear_attention(rule, decay, beta, tokens, has_past):
    inputs = [
        normal(2, tokens, 16),
        normal(2, tokens, 8) / 2,
        normal(2, tokens, 6),
        normal(2, 2, 4, 3) if has_past else None,
        -np.abs(normal(2, tokens, decay)) if decay else None,
        np.abs(normal(2, tokens, beta)) / 2 if beta else None,
    ]
    attributes = {"update_rule": rule, "q_num_heads": 4, "kv_num_heads": 2}
    check_node("LinearAttention", inputs, attributes, outputs=2, opset=27, atol=1e-5)


@pytest.mark.parametrize(("length", "kernel"), [(1, 4), (7, 4), (3, 1)])
@pytest.mark.parametrize("has_past", [False, True])
@pytest.mark.parametrize("activation", ["none", "silu"])
def test_causal_conv(length, kernel, has_past, activation):
    inputs = [
        normal(2, 5, length),
        normal(5, 1, kernel),
        normal(5),
        normal(2, 5, kernel - 1) if has_past else None,
    ]
    forms = ("shapes", "constants")
    check_node("CausalConvWithState", inputs, {"activation": activation}, outputs=2, opset=27, forms=forms)


HEADS = normal(1, 2, 3, 4)
ROWS = normal(1, 3, 8)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", [ROWS] * 3, {}, "q_num_heads"),
        ("Attention", [ROWS] * 3, {"q_num_heads": 3, "kv_num_heads": 3}, "does not split into 3"),
        ("Attention", [ROWS] * 3, {"q_num_heads": 0, "kv_num_heads": 2}, "out of range"),
        ("Attention", [HEADS] * 3, {"q_num_heads": 3}, "does not fit q_num_heads 3"),
        ("Attention", [normal(1, 3, 3, 4), HEADS, HEADS], {}, "3 query heads cannot share 2"),
        ("Attention", [HEADS, HEADS, HEADS, None, HEADS], {}, "only one of"),
        ("Attention", [HEADS, HEADS, HEADS, normal(3, 5)], {}, "3 and 5 do not broadcast"),
        ("Attention", [HEADS] * 3, {"qk_matmul_output_mode": 4}, "qk_matmul_output_mode"),
        ("RotaryEmbedding", [HEADS, normal(3, 2), normal(3, 2), np.array([[0, 1, 3]])], {}, "index 3"),
        ("RotaryEmbedding", [HEADS, normal(1, 3, 1), normal(1, 3, 1)], {}, "one column for each pair"),
        ("LinearAttention", [ROWS] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "decay and beta"),
    ],
)
def test_errors(op, inputs, attributes, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model(op, inputs, attributes, opset=27))


@pytest.mark.parametrize("length", [-1, 3])
def test_the_number_of_keys_in_use_must_be_in_range(length):
    x = normal(1, 1, 2, 4)
    inputs = [x, x, x, None, None, None, np.int64([length])]
    check_error("Attention", inputs, match="out of range")
    network = plait.load(node_model("Attention", inputs)[0].SerializeToString())
    assert network.create_handle().required_memory().data_dependent_node is None


def test_a_position_does_not_count_from_the_end():
    inputs = [normal(1, 1, 2, 2), normal(3, 1), normal(3, 1), np.int64([[-1, 0]])]
    check_error("RotaryEmbedding", inputs, match="out of range")
