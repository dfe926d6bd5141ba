"""Compares plait with ONNX Runtime, from ONNX and after `plait convert`, and with itself on threads.

The error is |plait - peer| / |peer| in the Euclidean norm, for the worst output of the worst call.
An output whose root mean square is below 0.01 is measured against 0.01: ONNX Runtime's Sigmoid is off by up
to 1e-7 wherever it is, which is a large share of a score that is nearly zero. The column "no floor" has the
error without that rule.
"""

import argparse
import math
import sys

import driver
import numpy as np
import peer
from cases import Array, Tensors, large_cases, select, small_cases

TOLERANCE = 2e-4
SCALE_FLOOR = 0.01
THREADS = 8


def relative_error(actual: Array, expected: Array, floor: float) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    difference = float(np.linalg.norm(actual.astype(np.float64) - expected))
    norm = float(np.linalg.norm(expected.astype(np.float64)))
    error = difference / max(norm, floor * math.sqrt(expected.size), sys.float_info.min)
    return math.inf if math.isnan(error) else error


def worst_error(actual: list[Tensors], expected: list[Tensors], floor: float) -> float:
    calls = zip(actual, expected, strict=True)
    return max(relative_error(ours[name], theirs[name], floor) for ours, theirs in calls for name in theirs)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run; all by default")
    words = parser.parse_args().models
    cases = select(large_cases() + small_cases(), words)
    print(f"ONNX Runtime {peer.VERSION}; the error may be {TOLERANCE:.0e}")
    print(f"{'model':20}{'from':>8}{'calls':>7}{'error':>10}{'no floor':>10}{'same bits':>12}")
    missed = False
    for case in cases:
        expected = peer.Peer(case.model).run(case)
        for source in ("onnx", "plait"):
            with driver.load(case.model, converted=source == "plait") as network:
                actual, identical = network.run(case, THREADS)
            error = worst_error(actual, expected, SCALE_FLOOR)
            holds = error <= TOLERANCE and identical == THREADS
            missed |= not holds
            errors = f"{error:10.1e}{worst_error(actual, expected, 0):10.1e}"
            row = f"{case.name:20}{source:>8}{len(case.calls):7}{errors}{identical:7} of {THREADS}"
            print(row, "" if holds else " MISSED", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
