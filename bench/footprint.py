"""What it costs an engine to load a model and to hold it. Each measurement has a process of its own."""

import ctypes
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Barrier, Thread

import numpy as np
from cases import Tensors
from engines import Engine, Execution, Settings

RUNS = 3
TINY_MODEL = Path(__file__).resolve().parent.parent / "samples/digits/digits.onnx"


@dataclass(frozen=True)
class Footprint:
    first_seconds: float
    """From the file, which is in the page cache, to the first result. The engine has been used before."""
    load_seconds: float
    """That, less one steady run."""
    resident_bytes: float
    """What the process has grown by after a few runs."""
    execution_bytes: float
    """What it holds with two executions that run at once, over what it holds with one."""


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def run_together(executions: list[Execution], inputs: Tensors) -> None:
    start = Barrier(len(executions))

    def run(execution: Execution) -> None:
        for _ in range(RUNS):
            start.wait()
            execution.run(inputs)

    threads = [Thread(target=run, args=(each,)) for each in executions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def held_bytes() -> int:
    """Without the heap that is free, in which a load leaves room for much."""
    ctypes.CDLL(None).malloc_trim(0)
    return resident_bytes()


def warm_up(kind: type[Engine]) -> int:
    """Lets the engine load its libraries, on a tiny model if it reads ONNX. Returns what is held then."""
    kind.library()
    if TINY_MODEL.suffix in kind.suffixes:
        kind(TINY_MODEL, Settings()).execution().run({"image": np.zeros((1, 1, 8, 8), np.float32)})
    return held_bytes()


def measure_one(kind: type[Engine], model: Path, inputs: Tensors, settings: Settings) -> tuple[float, ...]:
    empty = warm_up(kind)
    start = time.perf_counter()
    execution = kind(model, settings).execution()
    ends = []
    for _ in range(RUNS):
        execution.run(inputs)
        ends.append(time.perf_counter())
    first = ends[0] - start
    return first, first - (ends[-1] - ends[-2]), resident_bytes() - empty


def held_with(count: int, kind: type[Engine], model: Path, inputs: Tensors, settings: Settings) -> int:
    """With executions on threads of their own, even if there is one, since each thread's heap keeps some."""
    empty = warm_up(kind)
    engine = kind(model, replace(settings, executions=count))
    run_together(executions := [engine.execution() for _ in range(count)], inputs)
    held = held_bytes() - empty
    del executions
    return held


def measure(kind: type[Engine], model: Path, inputs: Tensors, settings: Settings, repeats: int) -> Footprint:
    """The medians."""
    arguments = kind, model, inputs, settings
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        if settings.cache:
            # The first load makes the cache.
            pool.submit(measure_one, *arguments).result()
        with_one, with_two = (pool.submit(held_with, count, *arguments).result() for count in (1, 2))
        samples = [pool.submit(measure_one, *arguments).result() for _ in range(repeats)]
    first, load, resident = map(statistics.median, zip(*samples, strict=True))
    return Footprint(first, load, resident, max(with_two - with_one, 0))
