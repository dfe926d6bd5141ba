"""Workers and clients that die."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from nodes import is_alive, process_of, replace_second_node, run_client, start_client
from toy_networks import ENDLESS, X, counter, fails, negation, wait_until

import plait

LOST = "the worker on .* is lost, with its networks, handles and allocations"


@pytest.mark.parametrize("victim", ["process", "node"])
def test_when_a_worker_dies_every_call_fails_and_none_hangs(cluster, victim):
    runtime = plait.Runtime(target=plait.Target("auto", {"resources": {"second": 0.01}}))
    network, x, stop = runtime.load(counter()), runtime.allocate(3), plait.Cancellation()
    handle, pair = network.create_handle(), runtime.make_tuple([x, x])
    pool, answered = plait.Threadpool(runtime, threads=1), []
    finished = pool.schedule(network, {"rounds": 2})
    profiles = [plait.Profile(network, most_events=0) for _ in range(3)]
    requests = [pool.schedule(network, ENDLESS, profile=profiles[0], callback=answered.append) for _ in "ab"]
    with ThreadPoolExecutor() as threads:
        under_way = [
            threads.submit(network.run, ENDLESS, profile=profiles[1], cancellation=stop),
            threads.submit(asyncio.run, handle.run_async(ENDLESS, profile=profiles[2])),
            *(threads.submit(request.result) for request in requests),
        ]
        wait_until(lambda: finished.is_done and all(profile.rows() for profile in profiles))
        assert not any(call.done() for call in under_way)
        if victim == "process":
            os.kill(process_of(runtime), signal.SIGKILL)
        else:
            replace_second_node(cluster)
    later = [
        *(x.read, x.release, lambda: x.shape, pair.destructure, lambda: pair[0]),
        *(network.create_handle, network.unload, lambda: network.execute({"rounds": x})),
        *(handle.save_state, lambda: handle.run({"rounds": 1}), lambda: pool.schedule(network, ENDLESS)),
        *(runtime.memory_statistics, lambda: runtime.allocate(X), lambda: runtime.load(negation())),
    ]
    for call in [*(call.result for call in under_way), *later]:
        with fails("DEVICE_LOST", LOST):
            call()
    # Cleaning up raises nothing, and what had come is kept.
    with pool, x:
        stop.cancel()
        requests[0].cancel()
    assert answered == requests and finished.result() == {"count": 2} and x.is_released


def test_load_shares_a_targets_runtime_until_its_worker_is_lost(cluster, monkeypatch):
    monkeypatch.setattr(plait._runtime, "_default_remote", {})
    network = plait.load(negation(), target=cluster.address)
    first = plait.default_runtime(cluster.address)
    assert first.run_chain([plait.Step(network, {"x": X})])["y"].read().tolist() == (-X).tolist()
    os.kill(process_of(first), signal.SIGKILL)
    assert plait.load(negation(), target=cluster.address).run({"x": X})["y"].tolist() == (-X).tolist()
    assert plait.default_runtime(cluster.address) is not first


def test_a_worker_ends_with_the_last_of_its_objects(cluster):
    runtime, stop = plait.Runtime(target="auto"), plait.Cancellation()
    worker, network = process_of(runtime), runtime.load(negation())
    y = network.execute({"x": X}, cancellation=stop)["y"]
    asyncio.run(network.run_async({"x": X}))
    del runtime, network
    assert y.read().tolist() == (-X).tolist()
    del y
    wait_until(lambda: not is_alive(worker))
    stop.cancel()


BUSY_CLIENT = """
import sys, plait
from nodes import process_of
from toy_networks import ENDLESS, X, counter, wait_until
runtime = plait.Runtime(target=sys.argv[1])
network, x = runtime.load(counter()), runtime.allocate(X)
profile = plait.Profile(network, most_events=0)
request = plait.Threadpool(runtime).schedule(network, ENDLESS, profile=profile)
wait_until(profile.rows)
print("worker", process_of(runtime), flush=True)
"""


def worker_in(lines):
    return next(int(line.split()[1]) for line in lines if line.startswith("worker "))


def test_a_worker_ends_when_its_client_is_killed(cluster):
    with start_client(BUSY_CLIENT + "network.run(ENDLESS)", cluster.address) as client:
        try:
            worker = worker_in(client.stdout)
            assert is_alive(worker) and client.poll() is None
        finally:
            client.kill()
    wait_until(lambda: not is_alive(worker))


def test_a_client_exits_cleanly_with_requests_and_calls_under_way(cluster):
    daemons = """
import contextlib, threading
def repeat(inputs):
    while True:
        with contextlib.suppress(plait.Error):
            network.execute(inputs, profile=profile)
for inputs in [ENDLESS, *[{"rounds": 1}] * 4]:
    threading.Thread(target=repeat, args=[inputs], daemon=True).start()
for _ in range(20):
    x.read()
"""
    worker = worker_in(run_client(BUSY_CLIENT + daemons, cluster.address).splitlines())
    wait_until(lambda: not is_alive(worker))


def test_a_forked_child_and_a_client_that_left_ray_get_errors(cluster):
    script = """
import os, sys, plait, ray
from toy_networks import X, fails
runtime = plait.Runtime(target=sys.argv[1])
x, y = runtime.allocate(X), plait.Runtime(target=sys.argv[1]).allocate(X)
if (child := os.fork()) == 0:
    with fails("UNSUPPORTED", "forked child"):
        x.read()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and x.read().tolist() == X.tolist()
ray.shutdown()
with fails("DEVICE_LOST", "disconnected from Ray"):
    x.read()
assert not ray.is_initialized()
ray.init(sys.argv[1])
with fails("DEVICE_LOST", "is lost"):
    y.read()
"""
    run_client(script, cluster.address)


def test_a_client_may_leave_ray_while_calls_and_releases_are_under_way(cluster):
    script = """
import os, signal, sys, time, plait, ray
from concurrent.futures import ThreadPoolExecutor
from nodes import process_of
from toy_networks import X, fails, wait_until
runtime = plait.Runtime(target=sys.argv[1])
x, y, worker = runtime.allocate(X), runtime.allocate(X), process_of(runtime)
os.kill(worker, signal.SIGSTOP)
try:
    del y
    wait_until(lambda: len(runtime._remote.link._callers) == 1)
    read = ThreadPoolExecutor().submit(x.read)
    wait_until(lambda: len(runtime._remote.link._callers) == 2)
    time.sleep(0.2)
    ray.shutdown()
    ray.init(sys.argv[1])
    with fails("DEVICE_LOST", "disconnected from Ray"):
        read.result(timeout=20)
    wait_until(lambda: not runtime._remote.link._callers)
finally:
    os.kill(worker, signal.SIGKILL)
"""
    run_client(script, cluster.address)
