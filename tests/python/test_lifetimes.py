"""What could hang or abort a process: exits, forks, signals and closed loops with requests in flight.

Each case is a process of its own, which must print what is expected and nothing else.
"""

import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import asyncio, gc, multiprocessing, os, signal, sys, threading, time, warnings
import numpy as np
import plait
from toy_networks import *

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
count = plait.load(counter())
pool = plait.Threadpool(threads=2)

def report(request):
    # In one write, since callbacks run on several threads.
    print(request.status.name + "\\n", end="")

def interrupt_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
"""

CASES = {}


def case(name, expected, script):
    CASES[name] = script, expected


case(
    "exit with requests in flight",
    "CANCELLED " * 5,
    """
for runner in (count, count.create_handle(), count, count):
    pool.schedule(runner, ENDLESS, callback=report)
plait.Threadpool().schedule([plait.Step(count, ENDLESS)], callback=report)
""",
)
case(
    "exit while a callback hangs and a request waits for memory",
    "",
    """
runtime = plait.Runtime(budgets={"cpu": 2**21}, memory_timeout=float("inf"))
held = runtime.allocate(np.zeros(3 * 2**19, np.uint8))
plait.Threadpool(runtime).schedule(runtime.load(outer_sum()), {"x": np.ones(512, f32)})
wait_until(lambda: runtime.memory_statistics()["cpu"].waiting)
pool.schedule(count, {"rounds": 1}, callback=lambda _: threading.Event().wait()).wait()
""",
)
case(
    "exit while daemon threads are inside calls",
    "",
    """
runtime, negate, state = plait.default_runtime(), plait.load(negation(), threads=2), plait.load(accumulator())

def with_state():
    with state.create_handle() as handle:
        handle.bind_state({"total": "next"})
        handle.restore_state(handle.save_state())

def with_pool():
    with plait.Threadpool() as own:
        own.schedule([plait.Step(negate, {"x": runtime.allocate(X)})], callback=plait.Request.wait)

def repeat(job):
    while True:
        try:
            job()
        except (plait.Error, RuntimeError):
            pass

class Linger:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

sys.modules["linger"] = Linger()
for job in (
    with_state,
    with_pool,
    runtime.trim,
    lambda: count.run(ENDLESS),
    lambda: negate.execute({"x": runtime.allocate(X)})["y"].read(),
    lambda: plait.Threadpool().schedule(count, ENDLESS, timeout=0.01).result(),
    lambda: pool.schedule(negate, {"x": X}).result(),
    lambda: asyncio.run(negate.run_async({"x": X})),
    lambda: plait.Runtime().load(negation()).run({"x": X}),
):
    threading.Thread(target=repeat, args=[job], daemon=True).start()
time.sleep(0.3)
""",
)
case(
    "a closed event loop",
    "CANCELLED 3",
    """
async def start():
    request = pool.schedule(count, ENDLESS, callback=report)
    waiting = request.__await__()
    next(waiting)
    return request, waiting

request, waiting = asyncio.run(start())
request.cancel()
pool.drain()
print(asyncio.run(count.run_async({"rounds": 3}))["count"])
""",
)
case(
    "an event loop that ends with runs in flight",
    "4",
    """
async def main():
    tasks = [asyncio.create_task(count.run_async(ENDLESS)) for _ in range(8)]
    await asyncio.sleep(0.05)

asyncio.run(main())
print(asyncio.run(count.run_async({"rounds": 4}))["count"])
""",
)
case(
    "a pool that a callback drops",
    "OK",
    """
def drop(request):
    global pool
    pool.schedule(count, {"rounds": 20000}, callback=report)
    pool = None
    gc.collect()

threads = len(os.listdir("/proc/self/task"))
pool.schedule(count, {"rounds": 1}, callback=drop)
wait_until(lambda: len(os.listdir("/proc/self/task")) == threads)
""",
)
case(
    "a pool that a callback shuts down",
    "CANCELLED",
    """
pool.schedule(count, ENDLESS, callback=report)
pool.schedule(count, {"rounds": 1}, callback=lambda _: pool.shutdown())
pool.drain()
""",
)
case(
    "Ctrl-C while waiting",
    "None None CANCELLED CANCELLED 2",
    """
request = pool.schedule(count, ENDLESS)

def leave():
    with pool:
        pass

async def main():
    await count.run_async(ENDLESS)

for wait in (request.result, pool.drain, leave, lambda: asyncio.run(main())):
    try:
        interrupt_soon()
        wait()
    except KeyboardInterrupt:
        print(request.status and request.status.name)
print(count.run({"rounds": 2})["count"])
""",
)
case(
    "Ctrl-C at any point of a request",
    "OK",
    """
signal.signal(signal.SIGALRM, signal.default_int_handler)
pool.schedule(count, {"rounds": 1}).wait()
for microseconds in range(10, 2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, microseconds % 300 / 1e6 + 1e-5)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            pool.schedule(count, {"rounds": 1}).result()
            pool.drain()
        time.sleep(0.001)
    except KeyboardInterrupt:
        pass
answered = threading.Event()
pool.schedule(count, {"rounds": 1}, callback=lambda request: (report(request), answered.set()))
answered.wait()
""",
)
case(
    "multiprocessing after threads have run",
    "[0.0, 512.0, 2048.0, 4608.0] 512.0",
    """
network, ones = plait.load(outer_sum(), threads=2), np.ones(512, f32)

def work(n):
    inputs = {"x": ones * n}
    awaited = asyncio.run(network.run_async(inputs))
    results = awaited, network.run(inputs), pool.schedule(network, inputs).result()
    [value] = {outputs["y"][0, 0].item() for outputs in results}
    return value

work(1)
with multiprocessing.get_context("fork").Pool(2) as processes:
    print(processes.map(work, range(4)))
print(work(1))
""",
)
case(
    "a fork with requests in flight",
    "CANCELLED OK 0 None CANCELLED",
    """
handle = count.create_handle()
requests = [pool.schedule(runner, ENDLESS) for runner in (handle, count, count)]
last = pool.schedule(count, ENDLESS, callback=report)
threading.Thread(target=last.wait, daemon=True).start()
time.sleep(0.1)
if os.fork() == 0:
    last.cancel()
    with fails("CANCELLED", "before a fork"):
        last.result()
    report(last)
    with pool:
        pool.schedule(count, {"rounds": 1}, callback=report)
    sys.exit()
print(os.wait()[1], last.status)
""",
)


@pytest.mark.parametrize("name", CASES)
def test_the_process_ends_well(name):
    script, expected = CASES[name]
    path = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    result = subprocess.run(
        [sys.executable, "-c", path + PRELUDE + script], capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr, result.stdout.split()) == (0, "", expected.split())
