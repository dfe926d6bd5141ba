"""What is particular to a runtime on a worker: what travels, where it goes, and what is refused."""

import gc
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import ray
from nodes import DIGITS, on_worker, run_client
from toy_networks import ENDLESS, X, accumulator, counter, f32, fails, negation, wait_until

import plait

IMAGES = np.load(DIGITS.with_name("held_out.npy"))[:8]
BUDGET = 64 << 20


@pytest.fixture(scope="module")
def runtime(cluster):
    target = plait.Target(cluster.address, {"resources": {"second": 0.01}})
    return plait.Runtime(target=target, budgets={"cpu": BUDGET})


def host(runtime):
    return runtime.memory_statistics()["cpu"]


def bits(network):
    return network.run({"image": IMAGES})["probabilities"].tobytes()


def test_the_worker_goes_where_it_is_asked_to(runtime, cluster):
    [second] = cluster.worker_nodes
    assert on_worker(runtime, lambda _: ray.get_runtime_context().get_node_id()) == second.node_id
    assert second.node_id != ray.get_runtime_context().get_node_id()


def test_a_network_is_the_same_and_gives_the_same_bits(runtime):
    local, remote = plait.load(DIGITS), runtime.load(DIGITS)
    for name in ("inputs", "outputs", "metadata", "workloads", "weight_bytes"):
        assert getattr(remote, name) == getattr(local, name)
    assert type(remote) is plait.Network and bits(remote) == bits(local)
    assert runtime.devices()[:2] == plait.devices()[:2]


@pytest.mark.parametrize(
    "source",
    [DIGITS, DIGITS.read_bytes(), plait.Model(DIGITS).optimize(), negation()],
    ids=lambda s: type(s).__name__,
)
@pytest.mark.parametrize(
    "mistake",
    [
        lambda runtime, source: runtime.load(source, fixed_shapes={"picture": (1,)}),
        lambda runtime, source: runtime.load(source, signature="train"),
        lambda runtime, source: (n := runtime.load(source)).run({n.inputs[0].name: X[None]}),
        lambda runtime, source: (
            plait.Threadpool(runtime)
            .schedule(n := runtime.load(source), {n.inputs[0].name: X[None]})
            .result()
        ),
    ],
)
def test_errors_are_the_same_word_for_word(runtime, source, mistake):
    def error_on(runtime):
        with pytest.raises(plait.Error) as raised:
            mistake(runtime, source)
        return raised.value.code, str(raised.value)

    assert error_on(runtime) == error_on(plait.Runtime())


def test_a_signature_is_that_which_the_model_was_read_with(runtime):
    graph = plait.GraphBuilder()
    graph.output("y", -graph.input("x", f32, [4]))
    graph.set_metadata("signature", "decode")
    assert runtime.load(graph.build(), signature="decode").run({"x": X})["y"].tolist() == (-X).tolist()


def test_a_path_and_its_external_data_are_read_on_the_client(runtime, tmp_path, monkeypatch):
    # The worker has another working folder, so this path means nothing to it.
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(DIGITS), "split.onnx", save_as_external_data=True, location="weights")
    assert (tmp_path / "weights").stat().st_size > (tmp_path / "split.onnx").stat().st_size
    assert not on_worker(runtime, lambda _: os.access("split.onnx", os.F_OK))
    assert bits(runtime.load("split.onnx")) == bits(plait.load(DIGITS))


def test_weights_are_cached_in_the_workers_folder(cluster, tmp_path):
    runtime = plait.Runtime(target="auto", cache_folder=tmp_path)
    first = bits(runtime.load(DIGITS, cache_weights=True))
    [cached] = [path for path in tmp_path.rglob("*") if path.is_file()]
    written = cached.stat().st_ino
    assert bits(runtime.load(DIGITS, cache_weights=True)) == first == bits(plait.load(DIGITS))
    assert cached.stat().st_ino == written


def test_saved_state_moves_between_a_worker_and_the_client(runtime):
    here, there = (each.load(accumulator()).create_handle() for each in (plait.Runtime(), runtime))
    for handle in (here, there):
        handle.bind_state({"total": "next"})
    here.run({"x": [1]})
    there.restore_state(here.save_state())
    there.run({"x": [2]})
    here.restore_state(there.save_state())
    assert here.read_state("total") == [12]


def test_only_what_is_read_travels_back(runtime, monkeypatch):
    link = runtime._remote.link
    sizes, receive = [], link._await

    def measured(pending):
        reply = receive(pending)
        sizes.append(len(pickle.dumps(reply)))
        return reply

    monkeypatch.setattr(link, "_await", measured)
    network, x = runtime.load(negation()), np.arange(2**20, dtype=f32)
    first = plait.Step(network, {"x": network.execute({"x": x})["y"]})
    chained = runtime.run_chain([first, plait.Step(network, {"x": first["y"]})])["y"]
    [element] = runtime.make_tuple([chained]).destructure()
    result = network.create_handle().execute({"x": element})["y"]
    assert 0 < max(sizes) < 2000
    array = result.read()
    assert max(sizes) > x.nbytes and array.flags.writeable and np.array_equal(array, x)


def test_a_request_has_its_own_copy_of_the_inputs(runtime):
    with plait.Threadpool(runtime, threads=1) as pool:
        blocker, x = pool.schedule(runtime.load(counter()), ENDLESS), np.ones(2**20, f32)
        request = pool.schedule(runtime.load(negation()), {"x": x})
        x[...] = 2
        blocker.cancel()
    assert (request.result()["y"] == -1).all()


def test_one_copy_of_a_network_serves_calls_at_the_same_time(runtime):
    gc.collect()
    network, stop, callers = runtime.load(counter()), plait.Cancellation(), 4
    profiles, weights = (
        [plait.Profile(network, most_events=0) for _ in range(callers)],
        host(runtime).weight_bytes,
    )
    with ThreadPoolExecutor(callers) as threads:
        runs = [threads.submit(network.run, ENDLESS, profile=each, cancellation=stop) for each in profiles]
        try:
            # None of them ends, so all of them are running.
            wait_until(lambda: all(profile.rows() for profile in profiles))
            assert network.run({"rounds": 3}) == {"count": 3} and host(runtime).weight_bytes == weights
        finally:
            stop.cancel()
    assert {run.exception().code for run in runs} == {plait.ErrorCode.CANCELLED}


def test_networks_and_allocations_go_when_released_or_collected(runtime):
    gc.collect()
    before, kept = host(runtime), on_worker(runtime, lambda worker: len(worker._objects))
    networks, tensors = [runtime.load(DIGITS) for _ in "ab"], [runtime.allocate(X) for _ in "ab"]
    weights = networks[0].weight_bytes

    def held():
        now = host(runtime)
        return now.weight_bytes - before.weight_bytes, now.allocation_bytes - before.allocation_bytes

    assert held() == (2 * weights, 2 * X.nbytes)
    networks[0].unload()
    tensors[0].release()
    assert held() == (weights, X.nbytes)
    networks.clear()
    tensors.clear()
    # No call of the runtime's is needed to carry the news.
    wait_until(lambda: on_worker(runtime, lambda worker: len(worker._objects)) <= kept)
    assert held() == (0, 0)


def test_what_an_interrupted_call_makes_is_released(runtime):
    gc.collect()
    before, most = host(runtime).allocation_bytes, np.zeros(BUDGET * 5 // 8, np.uint8)
    blocker = runtime.allocate(most)

    def interrupt():
        wait_until(lambda: host(runtime).waiting)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell has its background jobs ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        runtime.allocate(most)
    blocker.release()
    # This one is behind the interrupted call in the line, and fits only once that has been undone.
    with runtime.allocate(most):
        assert host(runtime).allocation_bytes == before + most.nbytes


@pytest.mark.parametrize(
    ("call", "what"),
    [
        (lambda handle, x: handle.run_into({"x": X}, {"y": X.copy()}), "run_into"),
        (lambda handle, x: handle.bind({"x": X}, {"y": X.copy()}), "bind"),
        (lambda handle, x: handle.use_buffer(np.zeros(64, np.uint8)), "use_buffer"),
        (lambda handle, x: handle.use_stream(1), "use_stream"),
        (lambda handle, x: np.from_dlpack(x), "DLPack"),
        (lambda handle, x: handle.run({"x": x}), "DLPack"),
    ],
)
def test_what_needs_the_clients_memory_is_refused(runtime, call, what):
    with fails("UNSUPPORTED", f"{what} is not supported on a remote target; "):
        call(runtime.load(negation()).create_handle(), runtime.allocate(X))


def test_objects_do_not_cross_between_targets(runtime):
    local = plait.Runtime()
    for own, other in ((runtime, local), (local, runtime)):
        network, x = own.load(negation()), other.allocate(X)
        for runner in (network, network.create_handle()):
            with fails("INVALID_ARGUMENT", r'^input "x": allocation \d+ was not created by this runtime'):
                runner.execute({"x": x}, release_inputs=True)
        with fails("INVALID_ARGUMENT", "not created by this runtime"):
            network.execute(other.make_tuple([x]))
        with fails("INVALID_ARGUMENT", "not created by this runtime"):
            own.make_tuple([other.make_tuple([x]).at(0)])
        with fails("INVALID_ARGUMENT", "step 0: .*not created by this runtime"):
            own.run_chain([plait.Step(network, {"x": x})])
        with fails("INVALID_ARGUMENT", "step 0: .*never loaded by this runtime"):
            other.run_chain([plait.Step(network, {"x": x})])
        with plait.Threadpool(own) as pool, fails("INVALID_ARGUMENT", "not from this thread pool"):
            plait.Threadpool(other).schedule(
                other.load(negation()), {"x": X}, after=[pool.schedule(network, {"x": X})]
            )
        assert x.read().tolist() == X.tolist()
    with fails("INVALID_ARGUMENT", "cannot be copied or pickled"):
        pickle.dumps(runtime.load(negation()))


@pytest.mark.parametrize(
    ("target", "code", "message"),
    [
        (lambda: 6379, "INVALID_ARGUMENT", "address of a Ray cluster or a plait.Target, not int"),
        (lambda: "", "INVALID_ARGUMENT", "is empty"),
        (lambda: "127.0.0.1:1", "INVALID_ARGUMENT", "can use no other"),
        (lambda: plait.Target("auto", {"max_restarts": 1}), "INVALID_ARGUMENT", "max_restarts"),
        (lambda: plait.Target("auto", {"cpus": 1}), "INVALID_ARGUMENT", "refuses the actor_options.*cpus"),
        (lambda: plait.Target("auto", {"num_gpus": 1}, 0.5), "DEADLINE", "did not start in 0.5 s.*num_gpus"),
    ],
)
def test_a_bad_target_is_named(cluster, target, code, message):
    with fails(code, message):
        plait.Runtime(target=target())


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(plait._native, "version", "0.0.0")
    with fails("UNSUPPORTED", f"has plait {plait.__version__}, but this is 0.0.0"):
        plait.Runtime(target="auto")


def test_ray_is_imported_only_for_a_target_and_is_asked_for_by_name():
    run_client("""
import sys, plait
from toy_networks import fails, negation
plait.load(negation()), plait.Target("auto"), plait.BatchInference(negation())
assert "ray" not in sys.modules
sys.modules["ray"] = None
with fails("UNSUPPORTED", r'pip install "plait\\[ray\\]"'):
    plait.load(negation(), target="auto")
""")


def test_a_client_outside_the_cluster_connects_through_ray_client(cluster):
    script = """
import socket, sys, plait
from toy_networks import X, fails, negation
with socket.socket() as deaf, fails("DEVICE_LOST", "cannot be reached"):
    deaf.bind(("127.0.0.1", 0))
    plait.Runtime(target=f"127.0.0.1:{deaf.getsockname()[1]}")
network = plait.load(negation(), target=sys.argv[1])
runtime = plait.default_runtime(sys.argv[1])
y = network.execute({"x": runtime.allocate(X)})["y"]
print(y.read(), plait.Threadpool(runtime).schedule(network, {"x": X}).result()["y"])
"""
    assert f"{-X} {-X}" in run_client(script, cluster.client_address)
