"""Batch inference with Ray Data."""

import collections
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray
from nodes import DIGITS, is_alive, replace_second_node
from oracles import parse
from toy_networks import X, arithmetic, f32, fails, wait_until

import plait

BATCH, BATCHES_IN_BLOCK, BLOCKS = 16, 2, 16
ROWS = BATCH * BATCHES_IN_BLOCK * BLOCKS
IMAGES = np.random.default_rng(0).random((ROWS, 1, 8, 8), f32)


def watched(folder):
    """The class is made here so that it travels by value, since the workers cannot import this module."""

    class Watched(plait.BatchInference):
        """Notes each batch. An actor stops within its second block, until there is a file "go"."""

        calls = 0

        def __call__(self, batch):
            result = super().__call__(batch)
            node = ray.get_runtime_context().get_node_id()
            (folder / f"batch {batch['id'][0]} {node} {os.getpid()} {self.calls}").touch()
            self.calls += 1
            if self.calls == BATCHES_IN_BLOCK + 2:
                (folder / f"stopped {batch['id'][0]} {node} {os.getpid()}").touch()
                while not (folder / "go").exists():
                    time.sleep(0.02)
            return result

    return Watched


def notes(folder, kind):
    """(first row, node, process)."""
    fields = [path.name.split() for path in folder.glob(f"{kind} *")]
    return [(int(row), node, int(process)) for _, row, node, process, *_ in fields]


@pytest.mark.parametrize("victim", [None, "process", "node"])
def test_a_job_on_two_nodes_gives_each_row_once_with_the_same_bits(cluster, tmp_path, victim):
    blocks = np.split(np.arange(ROWS), BLOCKS)
    dataset = ray.data.from_blocks([table(ids) for ids in blocks]).map_batches(
        watched(tmp_path),
        fn_constructor_args=[plait.Model(DIGITS)],
        fn_constructor_kwargs={"inputs": {"image": "picture"}},
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=0.25,
        resources={"seat": 1},  # Each node has one.
    )
    [second] = cluster.worker_nodes
    with ThreadPoolExecutor() as threads:
        job = threads.submit(lambda: list(dataset.iter_batches(batch_size=None)))
        try:
            while len(notes(tmp_path, "stopped")) < 2:
                assert not job.done(), job.result()
                time.sleep(0.05)
            [(row, _, process)] = [note for note in notes(tmp_path, "stopped") if note[1] == second.node_id]
            assert 0 < len(notes(tmp_path, "batch")) < ROWS // BATCH and is_alive(process)
            if victim == "process":
                os.kill(process, signal.SIGKILL)
            elif victim == "node":
                replace_second_node(cluster)
            wait_until(lambda: is_alive(process) == (victim is None))
        finally:
            (tmp_path / "go").touch()
        batches = job.result()

    # The batch that was under way was computed again.
    assert collections.Counter(note[0] for note in notes(tmp_path, "batch"))[row] == (2 if victim else 1)
    ids, scores = (np.concatenate([batch[name] for batch in batches]) for name in ("id", "probabilities"))
    assert sorted(ids) == list(range(ROWS))
    local = plait.load(DIGITS)
    expected = [local.run({"image": part})["probabilities"] for part in np.split(IMAGES, ROWS // BATCH)]
    assert scores[ids.argsort()].tobytes() == np.concatenate(expected).tobytes()


def table(ids):
    return ray.data.block.BlockAccessor.batch_to_block({"id": ids, "picture": IMAGES[ids]})


def test_columns_are_mapped_and_kept():
    add = plait.BatchInference(arithmetic(), inputs={"b": "other"}, outputs={"sum": "total"})
    result = add({"a": X, "other": 2 * X, "name": np.array(list("wxyz"))})
    assert {name: column.tolist() for name, column in result.items()} == {
        "a": [1, 2, 3, 4],
        "other": [2, 4, 6, 8],
        "name": list("wxyz"),
        "total": [3, 6, 9, 12],
    }


def test_a_model_is_pickled_with_its_weights():
    copy = pickle.loads(pickle.dumps(plait.Model(DIGITS)))
    first, second = (plait.load(each).run({"image": IMAGES[:4]})["probabilities"] for each in (copy, DIGITS))
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize(
    ("options", "batch", "message"),
    [
        ({"inputs": {"c": "a"}}, {}, 'no input named "c"'),
        ({"outputs": {"product": "p"}}, {}, 'no output named "product"'),
        ({"outputs": {"sum": "y", "difference": "y"}}, {}, "a column of its own"),
        ({"outputs": ["sum"]}, {}, "outputs must be a dict"),
        ({}, [X], "must be a dict of arrays"),
        ({}, {"a": X}, 'no column "b" for input "b"; the columns are "a"'),
        ({}, {"a": X, "b": X, "sum": X}, 'a column "sum" already'),
        ({}, {"a": X, "b": np.array([X, X[:1]], object)}, "arrays of one shape"),
        ({}, {"a": X, "b": np.float64(X)}, "f64"),
    ],
)
def test_a_bad_batch_is_named(options, batch, message):
    with fails("INVALID_ARGUMENT", message):
        plait.BatchInference(arithmetic(), **options)(batch)


def test_an_output_that_has_no_row_for_each_row_is_refused():
    total = parse("g (float[N] x) => (float[1] y) { y = ReduceSum(x) }").SerializeToString()
    with fails("INVALID_ARGUMENT", r'output "y" has the shape \(1,\), so it has no row for each of .* 4'):
        plait.BatchInference(total)({"x": X})
    listed = parse("g (float[N] x) => (seq(float[N]) y) { y = SequenceConstruct(x) }").SerializeToString()
    with fails("UNSUPPORTED", 'output "y" is a sequence, which no column holds'):
        plait.BatchInference(listed)
