"""Requests, their callbacks, and asyncio."""

import asyncio
import gc
import threading
import time
import weakref

import numpy as np
import pytest
from oracles import assert_same
from toy_networks import ENDLESS, X, accumulator, counter, f32, fails, negation, wait_until

import plait
from plait import ErrorCode, Priority, Step


@pytest.fixture
def pool():
    pool = plait.Threadpool(threads=1)
    yield pool
    pool.shutdown()


@pytest.fixture
def count():
    return plait.load(counter())


def occupy(pool, network):
    """A request that is running until it is cancelled."""
    profile = plait.Profile(network, most_events=0)
    request = pool.schedule(network, ENDLESS, profile=profile)
    wait_until(profile.rows)
    return request


def test_a_request_has_a_result_a_status_and_times(pool, count):
    blocker = occupy(pool, count)
    answered, before = [], time.monotonic()
    request = pool.schedule(count, {"rounds": 3}, callback=answered.append)
    assert (request.is_done, request.status, request.start, request.wait(0.01)) == (False, None, None, False)
    blocker.cancel()
    assert request.result() == {"count": 3} and request.result() is request.result()
    assert request.status == ErrorCode.OK and before <= request.start <= request.end <= time.monotonic()
    with fails("CANCELLED"):
        blocker.result()
    pool.drain()
    assert answered == [request]


def test_an_error_of_the_run_is_the_answer(pool):
    request = pool.schedule(plait.load(negation()), {"x": X[None]})
    with fails("INVALID_ARGUMENT", r"f32\[1,4\]"):
        request.result()


def test_higher_priorities_go_first(pool, count):
    blocker, order = occupy(pool, count), []
    for priority in (Priority.LOW, Priority.MEDIUM, Priority.HIGH):
        pool.schedule(
            count, {"rounds": priority.value}, priority=priority, callback=lambda r: order.append(r.result())
        )
    blocker.cancel()
    pool.drain()
    assert order == [{"count": 0}, {"count": 1}, {"count": 2}]


def test_a_request_waits_for_those_before_it_and_fails_with_them(count):
    with plait.Threadpool(threads=2) as pool:
        blocker = occupy(pool, count)
        waiting = pool.schedule(count, {"rounds": 1}, after=[blocker])
        first = pool.schedule(count, {"rounds": 2000})
        assert pool.schedule(count, {"rounds": 2}, after=[first]).wait() and first.is_done
        assert not waiting.is_done
        blocker.cancel()
        with fails("CANCELLED", "waited for"):
            waiting.result()
    with fails("INVALID_ARGUMENT", "not from this thread pool"):
        plait.Threadpool().schedule(count, {"rounds": 1}, after=[first])


def test_the_queue_is_bounded_and_keeps_deadlines_and_cancellations(count):
    pool, cancellation = plait.Threadpool(threads=1, queue_capacity=2), plait.Cancellation()
    blocker = occupy(pool, count)
    with fails("DEADLINE", "in the queue"):
        pool.schedule(count, ENDLESS, timeout=0.01).result()
    stopped, last = pool.schedule(count, ENDLESS, cancellation=cancellation), pool.schedule(count, ENDLESS)
    with fails("QUEUE_FULL"):
        pool.schedule(count, ENDLESS)
    cancellation.cancel()
    assert stopped.wait() and stopped.status == ErrorCode.CANCELLED and not last.is_done
    pool.shutdown()
    assert blocker.status == last.status == ErrorCode.CANCELLED
    with fails("CANCELLED", "shut down"):
        pool.schedule(count, ENDLESS)


def test_a_with_block_waits_for_its_requests_unless_it_raises(count):
    with plait.Threadpool() as pool:
        requests = [pool.schedule(count, {"rounds": 500}) for _ in range(20)]
    assert {request.status for request in requests} == {ErrorCode.OK}
    with pytest.raises(KeyError), plait.Threadpool() as pool:
        request = pool.schedule(count, ENDLESS)
        raise KeyError
    assert request.status == ErrorCode.CANCELLED


def test_the_requests_of_a_handle_run_in_order_with_its_state(count):
    handle = plait.load(accumulator()).create_handle()
    handle.bind_state({"total": "next"})
    with plait.Threadpool(threads=4) as pool:
        blocker = occupy(pool, count)
        first = pool.schedule(handle, {"x": [9]}, after=[blocker])
        requests = [pool.schedule(handle, {"x": [digit]}) for digit in range(1, 6)]
        with fails("HANDLE_IN_USE", "has requests"):
            handle.bind_state({"total": "y"})
        blocker.cancel()
    handle.bind_state({})
    assert first.status == ErrorCode.CANCELLED
    assert [request.result() for request in requests] == [{"y": [y]} for y in (0, 1, 12, 123, 1234)]


def test_a_request_keeps_its_inputs_and_handle_until_the_answer(pool, count):
    blocker, x = occupy(pool, count), np.arange(2**20, dtype=f32)
    request, reference = pool.schedule(plait.load(negation()).create_handle(), {"x": x}), weakref.ref(x)
    del x
    gc.collect()
    assert reference() is not None
    blocker.cancel()
    pool.drain()
    assert reference() is None
    assert_same(request.result()["y"], -np.arange(2**20, dtype=f32))


def test_a_chain_that_never_ran_gives_its_inputs_back_and_nothing_leaks():
    runtime = plait.Runtime()
    network, pool = runtime.load(negation()), plait.Threadpool(runtime, threads=1)
    blocker, x = occupy(pool, runtime.load(counter())), runtime.allocate(X)

    def schedule(x):
        first = Step(network, {"x": x})
        second = Step(network, {"x": first["y"]})
        return pool.schedule([first, second], results={"z": second["y"]}, release_inputs=True)

    for request in (schedule(x), schedule(runtime.allocate(X))):
        request.cancel()
        assert request.wait()
    assert not x.is_released
    blocker.cancel()
    schedule(X)
    assert_same(schedule(x).result()["z"].read(), X)
    pool.shutdown()
    assert x.is_released and runtime.memory_statistics()["cpu"].allocation_bytes == 0


def test_a_callback_may_raise_schedule_and_wait_but_not_drain(pool, count, caplog):
    counts = []

    def again(request):
        counts.append(pool.schedule(count, {"rounds": request.result()["count"]}).result()["count"])
        if len(counts) < 5:
            pool.schedule(count, {"rounds": len(counts)}, callback=again)
            raise SystemExit
        pool.drain()

    pool.schedule(count, {"rounds": 0}, callback=again)
    pool.drain()
    assert counts == [0, 1, 2, 3, 4]
    assert [record.exc_info[0] for record in caplog.records] == [SystemExit] * 4 + [plait.Error]


def test_many_threads_get_one_answer_for_each_request():
    network, answers = plait.load(negation()), []

    def send(pool, start):
        for n in range(start, start + 200):
            pool.schedule(network, {"x": [n]}, callback=lambda r: answers.append(r.result()["y"].item()))

    with plait.Threadpool(threads=3, queue_capacity=800) as pool:
        threads = [threading.Thread(target=send, args=[pool, start]) for start in range(0, 800, 200)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert sorted(answers) == list(range(-799, 1))


def test_asyncio_awaits_networks_handles_and_requests(pool):
    network, handle = plait.load(negation()), plait.load(accumulator()).create_handle()
    handle.bind_state({"total": "next"})

    async def main():
        many = await asyncio.gather(*(network.run_async({"x": [n]}) for n in range(2000)))
        assert [outputs["y"].item() for outputs in many] == list(range(0, -2000, -1))
        ordered = await asyncio.gather(*(handle.run_async({"x": [digit]}) for digit in (1, 2, 3)))
        assert ordered == [{"y": [0]}, {"y": [1]}, {"y": [12]}]
        request = pool.schedule(network, {"x": X})
        assert_same([(await request)["y"], (await request)["y"]], [-X, -X])
        with fails("DEADLINE"):
            await plait.load(counter()).run_async(ENDLESS, timeout=0.01, priority=Priority.HIGH)

    asyncio.run(main())


def test_cancelling_a_task_cancels_its_run_and_leaves_the_handle_free(count):
    handle, profile = count.create_handle(), plait.Profile(count)

    async def main():
        task = asyncio.create_task(handle.run_async(ENDLESS, profile=profile))
        await asyncio.to_thread(wait_until, profile.rows)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert handle.run({"rounds": 2}) == {"count": 2}
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(handle.run_async(ENDLESS), 0.01)
        handle.free()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda pool, network: plait.Threadpool(2), "must be a plait.Runtime"),
        (lambda pool, network: plait.Threadpool(threads=-1), "threads must be an integer"),
        (
            lambda pool, network: plait.Threadpool(plait.Runtime()).schedule(network, {"x": X}),
            "of another runtime",
        ),
        (lambda pool, network: pool.schedule(print), "a pool runs a plait.Network"),
        (lambda pool, network: pool.schedule(network), '"x" is missing'),
        (lambda pool, network: pool.schedule(network, {"x": X}, priority=0), "plait.Priority"),
        (lambda pool, network: pool.schedule(network, {"x": X}, after=[None]), "plait.Request"),
        (lambda pool, network: pool.schedule(network, {"x": X}, callback=3), "must be a function"),
        (lambda pool, network: pool.schedule(network, {"x": X}, release_inputs=True), "for a chain"),
        (lambda pool, network: pool.schedule([Step(network, {})], {"x": X}), "inputs in its steps"),
        (lambda pool, network: pool.schedule(network, {"x": X}).wait("1"), "number of seconds"),
    ],
)
def test_a_bad_request_is_refused_at_once(pool, mistake, message):
    with fails("INVALID_ARGUMENT", message):
        mistake(pool, plait.load(negation()))
    pool.drain()


def test_a_handle_with_requests_refuses_other_calls_and_its_block_keeps_the_exception(pool, count):
    with pytest.raises(KeyError), count.create_handle() as handle:
        request = pool.schedule(handle, ENDLESS)
        with fails("HANDLE_IN_USE", "has requests"):
            handle.save_state()
        raise KeyError
    assert request.status == ErrorCode.CANCELLED
    with count.create_handle() as handle:
        request = pool.schedule(handle, {"rounds": 2000})
    assert request.status == ErrorCode.OK


def test_a_coroutine_is_refused_as_a_callback(pool, count):
    async def later(request):
        pass

    with fails("INVALID_ARGUMENT", "plain function"):
        pool.schedule(count, {"rounds": 1}, callback=later)
