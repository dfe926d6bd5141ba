"""Trigonometry, remainders, bit operations, casts and dropout."""

import ml_dtypes
import numpy as np
import pytest
from oracles import BACKENDS, check_node, node_model, run_onnxruntime, run_plait

import plait

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FUNCTIONS = {
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}


def arguments(dtype):
    """Numbers of every size, both sides of 1, the edge where cosh overflows, and the special values."""
    limits = np.finfo(dtype)
    sizes = np.exp2(np.linspace(limits.minexp + 2, limits.maxexp - 1e-3, 3000))
    steps = np.geomspace(float(limits.eps) / 2, 1, 200)
    edge = np.log(float(limits.max)) + np.array([-1, 0.5, 1])
    positive = np.concatenate([sizes, 1 - steps, 1 + steps, edge, np.linspace(0, 20, 2001), [np.inf, np.nan]])
    return np.concatenate([positive, -positive]).astype(dtype)


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 6e-7), (np.float64, 2e-15), (np.float16, 1e-3)])
def test_trigonometry_keeps_its_relative_accuracy(op, dtype, rtol):
    x = arguments(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    check_node(op, [x], oracle=[expected], rtol=rtol, atol=0, forms=["ranks"])


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("fmod", [0, 1])
def test_mod(dtype, fmod):
    a = np.array([[-7], [7], [6], [0], [-128], [127]]).astype(dtype)
    b = np.array([2, -2, 3, -1, 100]).astype(dtype)
    check_node("Mod", [a, b], {"fmod": fmod}, oracle=[(np.fmod if fmod else np.mod)(a, b)])


def test_fmod_is_exact():
    a = np.array([[1e30], [-16777215], [0.3], [np.inf], [np.nan]], np.float32)
    b = np.array([0.1, -7, 0, np.inf], np.float32)
    check_node("Mod", [a, b], {"fmod": 1}, oracle=run_onnxruntime, rtol=0, atol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_integer_mod_by_zero_is_an_error(backend):
    with pytest.raises(plait.Error, match="division by zero"):
        run_plait(*node_model("Mod", [np.arange(100), np.arange(100)]), backend)


def any_bits(dtype, *shape):
    return np.random.default_rng(0).integers(0, 2**64, shape, np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise(dtype):
    check_node("BitwiseNot", [any_bits(dtype, 40)])
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        check_node(op, [any_bits(dtype, 3, 1), any_bits(dtype, 40)])


@pytest.mark.parametrize("dtype", INTEGERS[4:])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_bit_shift_by_any_amount(dtype, direction):
    amounts = np.array([*range(70), np.iinfo(dtype).max], dtype)
    check_node("BitShift", [any_bits(dtype, 5, 1), amounts], {"direction": direction})


@pytest.mark.parametrize(
    ("floats", "bits", "codes"), [(np.float32, np.int32, (1, 6)), (np.float16, np.uint16, (10, 4))]
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_bit_cast_keeps_denormals_and_nans(floats, bits, codes, backend):
    x = np.concatenate([any_bits(bits, 2000), np.array([1, -1]).astype(bits)])
    for given, code in zip((x, x.view(floats)), codes, strict=True):
        (y,) = run_plait(*node_model("BitCast", [given], {"to": code}, opset=26), backend)
        assert y.dtype != given.dtype and y.tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
@pytest.mark.parametrize("attributes", [{}, {"lambd": 1.5, "bias": 1.5}, {"lambd": 2.0, "bias": -3.0}])
def test_shrink(dtype, attributes):
    check_node("Shrink", [np.arange(-5, 5, 0.5).astype(dtype)], attributes, oracle=run_onnxruntime)


@pytest.mark.parametrize(("dtype", "code"), [(np.float16, 10), (ml_dtypes.bfloat16, 16)])
def test_casts_of_short_floats_round_to_even(dtype, code):
    bits = np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        every = bits.view(dtype).astype(np.float32)
        normal = ~(np.abs(every) < np.finfo(np.float32).tiny) | (every == 0)
        check_node("Cast", [bits.view(dtype)[normal]], {"to": 1}, oracle=[every[normal]], rtol=0, atol=0)
        ties = every[normal][:-1] / 2 + every[normal][1:] / 2
        x = np.concatenate(
            [ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2), np.float32([65520, 3.4e38])]
        )
        x = x[~(np.abs(x) < np.finfo(np.float32).tiny)]
        check_node("Cast", [x], {"to": code}, oracle=[x.astype(dtype)], rtol=0, atol=0)


def test_round_and_sign():
    x = np.array([0.5, 1.5, -2.5, 0.49999997, 8388609, -1e30, -0.0, np.inf, -np.inf, np.nan], np.float32)
    check_node("Round", [x], rtol=0, atol=0)
    check_node("Sign", [x])
    for dtype in INTEGERS:
        check_node("Sign", [np.array([-128, -1, 0, 5]).astype(dtype)])


def test_dropout_out_of_training_changes_nothing():
    x = np.arange(100, dtype=np.float32)
    check_node("Dropout", [x, np.float32(0.9), np.False_], outputs=2, oracle=[x, np.ones(100, bool)], rtol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_dropout_in_training_drops_its_share_and_scales_the_rest(backend):
    x = np.full(40000, 3, np.float32)
    y, kept = run_plait(
        *node_model("Dropout", [x, np.float32(0.25), np.True_], {"seed": 1}, outputs=2), backend
    )
    assert kept.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_array_equal(y, kept * 4)


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("Mean", [50000, 30000], 40000),
        ("Sum", [40000, 40000, -40000], 40000),
        ("Elu", [-(2**-13)], -(2**-13)),
        ("Celu", [-(2**-13)], -(2**-13)),
        ("Selu", [-(2**-13)], -(2**-13) * 1.7581),
    ],
)
def test_half_precision_neither_overflows_nor_cancels_on_the_way(op, inputs, expected):
    check_node(op, [np.float16([x]) for x in inputs], oracle=[np.float16([expected])], rtol=1e-3, atol=0)


def test_erf_once_took_integers():
    x = np.int32([-9, -1, 0, 2, 9])
    check_node("Erf", [x], opset=9, oracle=[np.int32([-1, 0, 0, 0, 1])])
