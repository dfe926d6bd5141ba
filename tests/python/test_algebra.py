"""Einsum, Det, the losses and MeanVarianceNormalization."""

import numpy as np
import pytest
from oracles import BACKENDS, check_error, check_node, node_model, run_onnxruntime, run_plait

import plait


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def check_einsum(equation, shapes, dtype=np.float32):
    inputs = [draw(*shape, dtype=dtype) for shape in shapes]
    check_node("Einsum", inputs, {"equation": equation}, oracle=[np.einsum(equation, *inputs)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bA, a", [(2, 3), (4,)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bchw,bnc->bnhw", [(2, 3, 4, 5), (2, 6, 3)]),
        ("abcd,dcx->xba", [(2, 3, 4, 5), (5, 4, 6)]),
        ("i,i", [(5,), (5,)]),
        ("i,j->ji", [(2,), (3,)]),
        (",i->i", [(), (3,)]),
        ("->", [()]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii,ijj->j", [(3, 3, 3), (3, 2, 2)]),
        ("...ii->...i", [(2, 4, 3, 3)]),
        ("i...j,j...->...i", [(2, 5, 1, 3), (3, 4)]),
        ("...i,...i", [(3,), (2, 4, 3)]),
        ("ij,ij->", [(1, 3), (4, 1)]),
        ("bij,bjk->bik", [(1, 2, 1), (5, 3, 4)]),
        ("ab,cd,bc,de->ae", [(2, 3), (4, 5), (3, 4), (5, 6)]),
        ("i,i,i->", [(4,), (4,), (4,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("abj,jk->abk", [(0, 2, 3), (3, 4)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, shapes, dtype):
    check_einsum(equation, shapes, dtype)


@pytest.mark.parametrize("seed", range(150))
def test_random_einsum(seed):
    generator = np.random.default_rng(seed)
    sizes = dict(zip("abcDE", generator.integers(1, 5, 5).tolist(), strict=True))
    terms = [
        "".join(generator.choice(list(sizes), generator.integers(5))) for _ in range(generator.integers(1, 5))
    ]
    output = "".join(
        label for label in generator.permutation(sorted(set("".join(terms)))) if generator.integers(2)
    )
    check_einsum(
        ",".join(terms) + ("->" + output if seed % 4 else ""),
        [[sizes[label] for label in term] for term in terms],
    )


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,jk", [(2, 3)], "its equation has 2"),
        ("ijk", [(2, 3)], "does not fit"),
        ("i..j", [(2, 3)], "not letters"),
        ("ij->k", [(2, 3)], "label k"),
        ("ij->ii", [(2, 2)], "label i"),
        ("ii", [(2, 3)], "Reshape"),
        ("ij,ij", [(2, 3), (3, 2)], "broadcast"),
    ],
)
@pytest.mark.parametrize("form", ["shapes", "ranks", "constants"])
def test_bad_einsum(equation, shapes, message, form):
    with pytest.raises(plait.Error, match=message):
        run_plait(
            *node_model("Einsum", [draw(*shape) for shape in shapes], {"equation": equation}, form=form)
        )


@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (2, 3, 4, 4), (0, 2, 2)])
def test_det(shape):
    check_node("Det", [draw(*shape, dtype=np.float64)])


@pytest.mark.parametrize(
    ("op", "outputs"), [("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 2)]
)
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weights", [None, np.float32([0.5, 2, 1, 3])])
@pytest.mark.parametrize("ignored", [None, 2, -100])
def test_losses(op, outputs, reduction, weights, ignored):
    targets = np.abs(draw(5, 2, 3, dtype=np.int64))
    attributes = {"reduction": reduction}
    if ignored is not None:
        attributes["ignore_index"] = targets[1] = ignored
    check_node(op, [draw(5, 4, 2, 3), targets, weights], attributes, outputs=outputs)


def test_cross_entropy_of_large_scores():
    inputs = [np.float32([[1e4, 1e4], [0, -300], [-np.inf, 0]]), np.int32([0, 1, 1])]
    check_node(
        "SoftmaxCrossEntropyLoss", inputs, {"reduction": "none"}, oracle=[np.float32([np.log(2), 300, 0])]
    )


@pytest.mark.parametrize(
    ("targets", "message"), [([0, 3], "index 3 is out of range"), ([0], "differ: 2 and 1")]
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_bad_targets(targets, message, backend):
    with pytest.raises(plait.Error, match=message):
        run_plait(*node_model("NegativeLogLikelihoodLoss", [draw(2, 3), np.int64(targets)]), backend)


@pytest.mark.parametrize("attributes", [{}, {"axes": [1, -1]}])
def test_mean_variance_normalization(attributes):
    check_node("MeanVarianceNormalization", [draw(2, 3, 4, 5)], attributes, oracle=run_onnxruntime)


LARGE = np.float16([[300, 400, 500]])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        ("Gemm", [LARGE, LARGE.T], {"alpha": 1e-3}, [[500]]),
        ("Gemm", [LARGE, LARGE.T, np.float16([-5000])], {"beta": 99.0}, [[5000]]),
        ("Einsum", [LARGE[0], LARGE[0], np.float16(1 / 64)], {"equation": "i,i,->"}, 7812.5),
        ("Einsum", [LARGE[0] * 64, np.float16(1 / 64)], {"equation": "i,->"}, 1200),
    ],
)
def test_products_in_half_precision_do_not_overflow_on_the_way(op, inputs, attributes, expected):
    check_node(op, inputs, attributes, oracle=[np.array(expected, np.float16)])


@pytest.mark.parametrize("shape", [(3, 3), (3,), (3, 1), (0,), (1, 1, 1)])
def test_gemm_does_not_stretch_to_its_addend(shape):
    check_error("Gemm", [draw(1, 2), draw(2, 1), draw(*shape)], match="C must broadcast")


def test_gemm_transposes_for_any_number_but_zero():
    a, b, c = draw(3, 2), draw(3, 4), draw(2, 1)
    check_node("Gemm", [a, b, c], {"transA": 2}, oracle=[a.T @ b + c])


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_a_target_does_not_count_from_the_end(op):
    check_error(op, [draw(2, 3), np.int64([-1, 0])], {"ignore_index": -2}, match="out of range")
