"""Times SpMV, SpMM and SpGEMM beside SciPy and Eigen, on one thread of one core, in alternating rounds.

Each call is a whole product from Python, which allocates its result and lets it go. The three results are
compared first. A ratio is plait's time over the peer's, as the median of the rounds, and may be at most 1.
With few rounds it is that of their best times. Eigen takes part for CSR.
The last table shows that time and memory do not follow rows x columns.

Without words, 1e7 entries run in f64 alone. The words `1e7 f32` run the rest.
"""

import argparse
import functools
import itertools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import sparse
from sparse_ops_engines import Call, Eigen, Plait

TARGET = 1.0
PATTERNS = ("banded", "gappy", "stencil", "power-law", "random")
TYPES: dict[str, Any] = {"f32": np.float32, "f64": np.float64}
PER_ROW = 16
BLOCK = 4
# A product has about this many times the entries of its factors.
SPGEMM_PER_ROW = {5: 16, 6: 8, 7: 3}

MOST_ROUNDS = 21
ROUND_SECONDS = 0.002
SHORT_SECONDS = 0.01
ENOUGH_SECONDS = 0.6
MOST_SECONDS = 20
FEW_ROUNDS = 5


@functools.lru_cache(maxsize=1)
def pattern_of(name: str, entries: int, per_row: int) -> Any:
    """Square and sorted, without duplicates, and with positive values, so that no sum cancels."""
    rng = np.random.default_rng(0)
    size = entries // per_row
    if name == "banded":
        rows = np.repeat(np.arange(size), per_row)
        columns = (rows + np.tile(np.arange(per_row) - per_row // 2, size)).clip(0, size - 1)
    elif name == "gappy":
        # A random quarter of a band, as in a mesh whose points are numbered well.
        rows = rng.integers(size, size=entries)
        columns = (rows + rng.integers(-2 * per_row, 2 * per_row, size=entries)).clip(0, size - 1)
    elif name == "stencil":
        # The five points of a Laplacian on a square grid, whatever `per_row` is.
        line = sparse.diags_array([1.0] * 3, offsets=(-1, 0, 1), shape=(math.isqrt(entries // 5),) * 2)
        grid = sparse.kronsum(line, line, format="coo")
        size, rows, columns = grid.shape[0], grid.row, grid.col
    elif name == "power-law":
        # The share of rows, or of columns, with d entries falls as d ** -2.5.
        rows, columns = (rng.permutation(size)[(size * rng.random(entries) ** 3).astype(int)] for _ in "rc")
    else:
        rows, columns = rng.integers(size, size=(2, entries))
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((rng.uniform(0.5, 1, len(rows)), places), shape=(size, size))


@dataclass(frozen=True)
class Case:
    pattern: str
    power: int
    format: str
    width: int
    """Of the dense operand, or 0 for the matrix times itself."""
    type: str
    per_row: int

    def __str__(self) -> str:
        operator = {0: "spgemm", 1: "spmv"}.get(self.width, f"spmm{self.width}")
        return f"{operator:7}{self.format:4}{self.pattern:10}1e{self.power} {self.type}"

    def operands(self) -> tuple[Any, Any]:
        rng = np.random.default_rng(1)
        dtype, entries = TYPES[self.type], 10**self.power
        if self.format == "bsr":
            blocks = pattern_of(self.pattern, entries // BLOCK**2, max(self.per_row // BLOCK, 1))
            values = rng.random((blocks.nnz, BLOCK, BLOCK), dtype)
            a = sparse.bsr_array(
                (values, blocks.indices, blocks.indptr), shape=(BLOCK * blocks.shape[0],) * 2
            )
        else:
            a = pattern_of(self.pattern, entries, self.per_row)
            # Its transpose is a matrix of the same kind.
            a = (a.T if self.format == "csc" else a.asformat(self.format)).astype(dtype)
        if self.width == 0:
            return a, a
        return a, rng.random((a.shape[1], self.width) if self.width > 1 else a.shape[1], dtype)


def all_cases(per_row: int | None) -> list[Case]:
    products = [("csr", width) for width in (1, 4, 32)]
    products += [*itertools.product(("coo", "csc", "bsr"), (1, 8)), ("csr", 0)]
    return [
        Case(pattern, power, layout, width, name, per_row or (PER_ROW if width else SPGEMM_PER_ROW[power]))
        for power, pattern, (layout, width), name in itertools.product(
            SPGEMM_PER_ROW, PATTERNS, products, TYPES
        )
    ]


def check(name: str, ours: list[np.ndarray], theirs: list[np.ndarray]) -> None:
    # All terms are positive, and the longest rows have about 100,000.
    tolerance = 2000 * np.finfo(ours[0].dtype).eps
    same_pattern = all(np.array_equal(a, b) for a, b in zip(ours[1:], theirs[1:], strict=True))
    if not same_pattern or not (np.abs(ours[0] - theirs[0]) <= tolerance * theirs[0]).all():
        sys.exit(f"plait's result is not {name}'s")


def in_plaits_form(product: Any) -> list[np.ndarray]:
    if not sparse.issparse(product):
        return [product]
    product.sort_indices()
    return [product.data, product.indices, product.indptr]


def seconds_of(call: Call, clock: Callable[[], float]) -> float:
    """The median of a round of runs, and of at least three short ones: the first may find a cold heap."""
    times: list[float] = []
    while sum(times) < ROUND_SECONDS or (len(times) < 3 and sum(times) < SHORT_SECONDS):
        start = clock()
        call()
        times.append(clock() - start)
    return statistics.median(times)


def alternate(calls: list[Call], clock: Callable[[], float]) -> list[list[float]]:
    """The times of each round. Slow products get three rounds, and the slowest fewer."""
    rounds: list[list[float]] = []
    start = clock()
    while len(rounds) < MOST_ROUNDS and clock() - start < (
        MOST_SECONDS if len(rounds) < 3 else ENOUGH_SECONDS
    ):
        rounds.append([seconds_of(call, clock) for call in calls])
    return rounds


def check_all(ours: Plait, theirs: Call, eigen: Eigen | None) -> None:
    result = ours()
    check("SciPy", result, in_plaits_form(theirs()))
    if eigen:
        check("Eigen", result, eigen.result(result))


def compare(case: Case, clock: Callable[[], float]) -> bool:
    a, b = case.operands()
    ours, theirs, eigen = Plait(a, b), lambda: a @ b, Eigen(a, b) if case.format == "csr" else None
    calls: list[Call] = [ours, theirs, eigen] if eigen else [ours, theirs]
    check_all(ours, theirs, eigen)
    rounds = alternate(calls, clock)
    # A virtual machine's host can take as long again to supply fresh pages, to whichever engine asks.
    best: list[float] = [min(engine) for engine in zip(*rounds, strict=True)]
    compared = [best] if len(rounds) < FEW_ROUNDS else rounds
    ratios = [
        statistics.median(times[0] / times[peer] for times in compared) for peer in range(1, len(calls))
    ]
    holds = max(ratios) <= TARGET
    own = statistics.median(times[0] for times in compared)
    cells = "".join(f"{ratio:8.2f}" for ratio in ratios)
    print(f"{case}{len(rounds):8}{own * 1e3:10.3f}{cells:16}", "" if holds else " MISSED", flush=True)
    return holds


def show_growth(clock: Callable[[], float]) -> bool:
    """Ten times the rows are a hundred times the area. At most the tenfold may show."""
    entries, most = 10**5, 20
    print(f"\nRandom, with {entries} entries; from line to line each figure may grow {most} times")
    print(f"{'':8}{'rows x columns':>16}{'plait ms':>10}{'handle bytes':>14}")
    holds = True
    for operator in ("spmv", "spmm4", "spgemm"):
        before = None
        for size in (10**4, 10**5, 10**6, 10**7):
            rng = np.random.default_rng(0)
            places = rng.integers(size, size=(2, entries), dtype=np.int32)
            a = sparse.csr_array((rng.random(entries, np.float32), tuple(places)), shape=(size, size))
            b = (
                a
                if operator == "spgemm"
                else rng.random(size if operator == "spmv" else (size, 4), np.float32)
            )
            ours = Plait(a, b)
            check("SciPy", ours(), in_plaits_form(a @ b))
            now = (
                statistics.median(times[0] for times in alternate([ours], clock)),
                ours.handle.working_bytes,
            )
            grows = before is not None and any(new > most * old for new, old in zip(now, before, strict=True))
            print(
                f"{operator:8}{size * size:16.0e}{now[0] * 1e3:10.3f}{now[1]:14}", " MISSED" if grows else ""
            )
            holds, before = holds and not grows, now
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the lines that have all of these, or `growth`")
    parser.add_argument("--per-row", type=int, help="the entries of a row, on average")
    parser.add_argument("--quick", action="store_true", help="leave out 1e7 entries")
    parser.add_argument(
        "--cpu-time", action="store_true", help="use the thread's CPU time, on a busy machine"
    )
    arguments = parser.parse_args()
    clock = time.thread_time if arguments.cpu_time else time.perf_counter
    cases = [
        case for case in all_cases(arguments.per_row) if all(word in str(case) for word in arguments.words)
    ]
    largest = [] if arguments.quick else list(TYPES) if arguments.words else ["f64"]
    cases = [case for case in cases if case.power < 7 or case.type in largest]
    with_growth = arguments.words in ([], ["growth"])
    if not cases and not with_growth:
        parser.error("no line has all those words")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if cases:
        print(f"SciPy {scipy.__version__}; each ratio may be {TARGET}")
        print(f"{'':28}{'rounds':>8}{'plait ms':>10}{'SciPy':>8}{'Eigen':>8}")
    results = [compare(case, clock) for case in cases]
    if with_growth:
        results.append(show_growth(clock))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
