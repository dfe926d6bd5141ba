"""State that a handle carries from one run to the next."""

import pytest
from oracles import assert_same, parse
from toy_networks import X, accumulator, f32, fails

import plait

GROWING = parse("g (float[N] past, float[M] x) => (float[] present) { present = Concat<axis=0>(past, x) }")
KINDS = parse("""g (seq(float[N]) items, optional(float[4]) last, float[4] x)
        => (seq(float[N]) more, optional(float[4]) latest, bool had, float[4] y) {
    more = SequenceInsert(items, x)  latest = Optional(x)  had = OptionalHasElement(last)  y = Neg(x)
}""")


def bound(network=None, **first):
    handle = (network or plait.load(accumulator())).create_handle()
    handle.bind_state({"total": "next"}, **first)
    return handle


def feed(handle, *digits):
    return [handle.run({"x": [digit]})["y"].item() for digit in digits]


def test_state_is_carried_survives_free_and_is_reset():
    network = plait.load(accumulator())
    first, second = bound(network), bound(network, values={"total": [9]})
    assert list(first.run({"x": [1]})) == ["y"]
    first.free()
    assert (feed(first, 2, 3), feed(second, 1, 1)) == ([1, 12], [9, 91])
    assert_same(first.read_state("total"), f32([123]))
    assert first.state_bytes >= 8
    first.reset_state()
    second.reset_state()
    assert (feed(first, 5), feed(second, 5)) == ([0], [9])
    first.bind_state({})
    assert first.run({"total": [4], "x": [2]})["next"] == 42 and first.state_bytes == 0


def test_the_runtime_reclaims_a_handle_but_not_its_state():
    runtime = plait.Runtime()
    handle = bound(runtime.load(accumulator()))
    feed(handle, 1, 2)
    assert runtime.trim() > 0 and handle.plan_bytes == 0
    assert feed(handle, 3) == [12]


def test_state_grows_from_a_first_shape():
    handle = plait.load(GROWING.SerializeToString()).create_handle()
    with fails("INVALID_ARGUMENT", "needs a first shape or a first value"):
        handle.bind_state({"past": "present"})
    handle.bind_state({"past": "present"}, shapes={"past": (0,)})
    assert [handle.run({"x": part}) for part in (X[:1], X[1:])] == [{}, {}]
    assert_same(handle.read_state("past"), X)


def test_saved_state_goes_into_the_same_model_only():
    source, target = bound(), bound()
    feed(source, 1, 2)
    saved = source.save_state()
    target.restore_state(bytearray(saved))
    other = plait.load(GROWING.SerializeToString()).create_handle()
    other.bind_state({"past": "present"}, shapes={"past": (1,)})
    for wrong in (other.save_state(), saved[:-1], b"", "text"):
        with pytest.raises(plait.Error):
            target.restore_state(wrong)
    assert feed(target, 3, 4) == [12, 123]


def test_sequences_and_optionals_are_state_too():
    handle = plait.load(KINDS.SerializeToString()).create_handle()
    for bindings, message in (
        (
            {"x": "more"},
            'output "more" is a sequence, so it cannot be the state of input "x", which is a tensor',
        ),
        ({"last": "y"}, 'output "y" is a tensor, .* "last", which is an optional tensor'),
    ):
        with fails("INVALID_ARGUMENT", message):
            handle.bind_state(bindings)
    with fails("INVALID_ARGUMENT", '"items" is a sequence, so it takes a first value'):
        handle.bind_state({"items": "more"}, shapes={"items": (1,)})
    handle.bind_state({"items": "more", "last": "latest"})
    assert (handle.read_state("items"), handle.read_state("last")) == ([], None)
    assert [handle.run({"x": x})["had"] for x in (X, -X)] == [False, True]
    assert_same([handle.read_state("items"), handle.read_state("last")], [[X, -X], -X])
    handle.bind_state({"items": "more"}, values={"items": [X[:1]]})
    assert_same(list(handle.run({"x": X}).values()), [X, False, -X])
    assert_same(handle.read_state("items"), [X[:1], X])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda handle: handle.run({"total": [1], "x": [1]}), '"total" is bound to the handle\'s state'),
        (lambda handle: handle.run({"x": X}), r"must be f32\[1\]"),
        (
            lambda handle: handle.bind_state({"next": "total"}),
            'no input named "next"; the inputs are "total"',
        ),
        (lambda handle: handle.bind_state({"total": "x"}), 'no output named "x"'),
        (lambda handle: handle.bind_state({"total": None}), "must be a string"),
        (lambda handle: handle.bind_state({"total": "next", "x": "next"}), "bound twice"),
        (lambda handle: handle.bind_state(["total"]), "must be a dict"),
        (lambda handle: handle.bind_state({"total": "next"}, values={"x": [1]}), '"x" has a first shape or'),
        (lambda handle: handle.bind_state({"total": "next"}, values={"total": X}), r"must be f32\[1\]"),
        (lambda handle: handle.bind_state({"total": "next"}, shapes={"total": (None,)}), "total"),
        (lambda handle: handle.read_state("x"), '"x" is not bound'),
    ],
)
def test_a_mistake_is_named_and_leaves_the_state(mistake, message):
    handle = bound()
    feed(handle, 7)
    with fails("INVALID_ARGUMENT", message):
        mistake(handle)
    assert feed(handle, 1, 1) == [7, 71]
