"""RNN, GRU and LSTM. onnx.reference implements little of them, so ONNX Runtime is the main oracle."""

import numpy as np
import pytest
from oracles import check_node, node_model, run_onnxruntime, run_plait

import plait

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}
STEPS, BATCH, INPUT, HIDDEN = 9, 4, 5, 7


def operands(op, directions=1, lengths=None, peepholes=False, steps=STEPS):
    random = np.random.default_rng(0)
    rows = GATES[op] * HIDDEN

    def uniform(*shape):
        return random.uniform(-0.6, 0.6, shape).astype(np.float32)

    inputs = [
        uniform(steps, BATCH, INPUT),
        uniform(directions, rows, INPUT),
        uniform(directions, rows, HIDDEN),
        uniform(directions, 2 * rows),
        None if lengths is None else np.int32(lengths),
        uniform(directions, BATCH, HIDDEN),
    ]
    if op == "LSTM":
        inputs += [uniform(directions, BATCH, HIDDEN), uniform(directions, 3 * HIDDEN) if peepholes else None]
    return inputs


def check(op, inputs, attributes, oracle=run_onnxruntime, **options):
    attributes = {"hidden_size": HIDDEN, **attributes}
    check_node(op, inputs, attributes, outputs=OUTPUTS[op], oracle=oracle, atol=1e-5, **options)


@pytest.mark.parametrize("lengths", [None, [9, 1, 4, 8]])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"), [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
)
def test_directions_and_lengths(op, attributes, direction, lengths):
    inputs = operands(op, 2 if direction == "bidirectional" else 1, lengths)
    check(op, inputs, {"direction": direction, **attributes})


@pytest.mark.parametrize("op", GATES)
def test_only_the_required_inputs_at_the_first_opset(op):
    check(op, operands(op)[:3], {}, opset=7)


@pytest.mark.parametrize("op", GATES)
def test_clip(op):
    check(op, operands(op), {"clip": 0.3})


@pytest.mark.parametrize("attributes", [{}, {"input_forget": 1}, {"clip": 0.4}])
def test_peepholes(attributes):
    check(
        "LSTM",
        operands("LSTM", 2, [2, 9, 9, 5], peepholes=True),
        {"direction": "bidirectional", **attributes},
    )


@pytest.mark.parametrize(
    ("op", "names", "alphas", "betas"),
    [
        ("RNN", ["Relu", "Softsign"], None, None),
        ("RNN", ["Affine", "ScaledTanh"], [0.5, 0.8], [0.1, 1.5]),
        ("RNN", ["ThresholdedRelu", "Elu"], [0.1, 0.7], None),
        ("GRU", ["HardSigmoid", "Tanh", "Sigmoid", "LeakyRelu"], [0.3, 0.2], [0.4]),
        ("LSTM", ["HardSigmoid", "Tanh", "Softsign", "Sigmoid", "Elu", "Softplus"], None, None),
    ],
)
def test_activations(op, names, alphas, betas):
    attributes = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    check(op, operands(op, 2), {"direction": "bidirectional", **attributes})


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    inputs = operands(op, 2, [3, 9, 1, 6])
    attributes = {"direction": "bidirectional", "hidden_size": HIDDEN}
    every, *last = run_onnxruntime(*node_model(op, inputs, attributes, outputs=OUTPUTS[op]))
    swapped = [value.swapaxes(0, 1).copy() if i in (0, 5, 6) else value for i, value in enumerate(inputs)]
    expected = [every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    check(op, swapped, {"layout": 1, **attributes}, expected)


# The specification does not say. ONNX Runtime gives zeros, which would lose the state of a stream.
@pytest.mark.parametrize(("steps", "lengths"), [(0, None), (2, [0] * BATCH)])
@pytest.mark.parametrize("op", GATES)
def test_a_sequence_of_no_steps_keeps_its_state(op, steps, lengths):
    inputs = operands(op, lengths=lengths, steps=steps)
    check(op, inputs, {}, [np.zeros((steps, 1, BATCH, HIDDEN), np.float32), *inputs[5 : 4 + OUTPUTS[op]]])


@pytest.mark.parametrize(
    ("lengths", "attributes", "message"),
    [
        ([1, 10, 1, 1], {}, "sequence 1 has the length 10"),
        ([1, 1], {}, "batch sizes"),
        (None, {"activations": ["Sigmoid", "Mish"]}, "Mish"),
        (None, {"activations": ["Sigmoid"]}, "more than 1 activations"),
        (None, {"hidden_size": 3}, "hidden_size is 3"),
    ],
)
def test_bad_input_is_refused(lengths, attributes, message):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model("GRU", operands("GRU", lengths=lengths), attributes))
