"""Measures what a server depends on: memory after a burst, the use of two cores, scheduling, and idling.

Rates are the medians of alternating rounds, with their quartiles. Scheduling is timed on one request at a
time to a model that takes a few microseconds, from Schedule() until the future is ready, less a direct call.
After a pause the system must wake a thread, and that is shown beside what it takes for a bare one. The last
part is traffic.cpp, which says what it does.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import driver
import numpy as np
from cases import Case, large_cases, select, sentences

MIB = 1 << 20
MOST_KEPT_MIB = 5
LEAST_TOGETHER = 1.85
LEAST_SPLIT = 1.7
MOST_SCHEDULING_US = 20
MOST_IDLE_SHARE = 0.001
ROUNDS = 21
DIGITS = Path(__file__).resolve().parent.parent / "samples" / "digits"


def report(line: str, holds: bool = True) -> bool:
    print(line, "" if holds else " MISSED", flush=True)
    return holds


def case(name: str) -> Case:
    return select(large_cases(), [name])[0]


def burst() -> bool:
    with driver.load(case("minilm").model) as network:
        small, large = network.burst([sentences(1, 16), sentences(16, 512)])
    held, kept = ((large[moment] - small["freed"]) / MIB for moment in ("held", "freed"))
    line = f"MiniLM at 16 x 512 adds {held:.1f} MiB, of which {kept:.2f} stay after Free()"
    return report(line, kept <= MOST_KEPT_MIB)


def scaling() -> bool:
    if len(os.sched_getaffinity(0)) < 2:
        return report("scaling needs two cores", holds=False)
    resnet = case("resnet50")
    with driver.load(resnet.model) as network:
        rounds = network.scaling(resnet.calls[0], ROUNDS, runs=7)
    results = []
    for key, way, least in (("together", "two handles", LEAST_TOGETHER), ("split", "threads=2", LEAST_SPLIT)):
        low, ratio, high = statistics.quantiles([each[key] / each["alone"] for each in rounds])
        line = f"ResNet-50 with {way}: {ratio:.2f} ({low:.2f} to {high:.2f}) times one thread's rate"
        results.append(report(line, ratio >= least))
    return all(results)


def median_us(times: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(each[key] for each in times) * 1e6 for key in times[0]}


def scheduling() -> bool:
    inputs = {"": np.load(DIGITS / "held_out.npy")[:1].astype(np.float32)}
    with driver.load(DIGITS / "digits.onnx") as network:
        busy = median_us(network.scheduling(inputs, runs=20_000, pause=0))
        asleep = median_us(network.scheduling(inputs, runs=2_000, pause=1e-3))
        bare = median_us(network.waking(runs=2_000))

    results = []
    for when, us in (("one request after another", busy), ("on a pool that is asleep", asleep)):
        added = us["scheduled"] - us["direct"]
        line = f"scheduling {when} adds {added:.1f} us to {us['direct']:.1f}"
        results.append(report(f"{line}, starting after {us['start']:.1f}", added <= MOST_SCHEDULING_US))
    report(f"  a bare thread that is asleep adds {bare['heard']:.1f} us, starting after {bare['start']:.1f}")
    return all(results)


def idle() -> bool:
    resnet = case("resnet50")
    with driver.load(resnet.model) as network:
        share = network.idle(resnet.calls[0], seconds=10)
    return report(f"an idle runtime uses {share:.4%} of a core", share <= MOST_IDLE_SHARE)


def traffic() -> bool:
    return subprocess.run([driver.BUILD / "bench" / "traffic"], check=False).returncode == 0


def main() -> int:
    parts: dict[str, Callable[[], bool]] = {
        part.__name__: part for part in (burst, scaling, scheduling, idle, traffic)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    results = [parts[name]() for name in chosen]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
