"""Times plait and ONNX Runtime on one thread of one core, in alternating rounds.

Each round gives a ratio of the two engines' median times. The result is the median of those ratios, and the
spread is their first and third quartile.
"""

import argparse
import os
import statistics
import sys
import time

import driver
import peer
from cases import Case, Tensors, large_cases, select

TARGET = 1.15
WARM_UP_RUNS = 3
HEAVY_OPERATORS = {"Conv", "MatMul", "MaxPool", "AveragePool", "Softmax", "LayerNorm", "Gelu", "Lstm"}


def time_peer(session: peer.Peer, inputs: Tensors, runs: int) -> list[float]:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        session.call(inputs)
        seconds.append(time.perf_counter() - start)
    return seconds


def compare(case: Case, rounds: int, runs: int) -> bool:
    inputs = case.calls[0]
    session = peer.Peer(case.model)
    ours: list[float] = []
    theirs: list[float] = []
    with driver.load(case.model) as network:
        on_ref = [workload["op"] for workload in network.workloads() if workload["backend"] == "ref"]
        network.time(inputs, WARM_UP_RUNS)
        time_peer(session, inputs, WARM_UP_RUNS)
        for _ in range(rounds):
            ours.append(statistics.median(network.time(inputs, runs)))
            theirs.append(statistics.median(time_peer(session, inputs, runs)))

    low, ratio, high = statistics.quantiles(
        [a / b for a, b in zip(ours, theirs, strict=True)], method="inclusive"
    )
    heavy = [op for op in on_ref if op.split("+")[0] in HEAVY_OPERATORS]
    holds = ratio <= TARGET and not heavy
    times = f"{statistics.median(ours) * 1e3:10.2f}{statistics.median(theirs) * 1e3:10.2f}"
    fallbacks = ", ".join(sorted(set(on_ref))) or "nothing"
    print(f"{case.name:10}{times}{ratio:8.2f}  {low:.2f}-{high:.2f}  {fallbacks}", "" if holds else " MISSED")
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run; all by default")
    parser.add_argument("--rounds", type=int, default=21, help="at least 2; %(default)s by default")
    parser.add_argument(
        "--runs", type=int, default=7, help="of each engine in a round; %(default)s by default"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 2 or arguments.runs < 1:
        parser.error("it takes at least 2 rounds of 1 run")
    # The driver inherits this, so both engines get the same core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"ONNX Runtime {peer.VERSION}; the ratio may be {TARGET}, with no heavy operator on ref")
    print(f"{'model':10}{'plait ms':>10}{'peer ms':>10}{'ratio':>8}  {'spread':9}  on ref")
    cases = select(large_cases(), arguments.models)
    results = [compare(case, arguments.rounds, arguments.runs) for case in cases]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
