"""Compares plait with ONNX Runtime, OpenVINO and LiteRT: its speed, its time to load and its memory.

Every engine is called from Python with its tensors bound beforehand, and computes floats in f32, but for the
part that asks for bf16. A load with plait's cache is compared with OpenVINO's own cache too. Each round gives
a ratio of the fastest peer's time to plait's. The result is the median of those ratios, and the spread is
their first and third quartile.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, replace
from importlib.metadata import version
from pathlib import Path

import footprint
import report
from cache import cache_folder
from cases import Case, select
from engines import PEERS, OpenVino, Plait, Settings
from footprint import Footprint
from race import race
from suite import all_cases, fixed_shapes

MODES = {
    "one": ("One thread", Settings(), 1.4),
    "threads": ("Two threads", Settings(threads=2), 1.3),
    "concurrent": ("Two runs at once", Settings(executions=2), 1.3),
    "bf16": ("bf16", Settings(precision="bf16"), 1.0),
}
"""Each has a title, and a target for the geometric mean."""
BF16_MODELS = ("resnet18", "resnet50", "minilm_1x128")
AVX2_TARGET = 1.2
LEAST_SPEEDUP = 0.97
MODEL_TARGETS = {"resnet18": 1.5, "resnet50": 1.2, "minilm_1x128": 1.05}
LARGE_MODEL_BYTES = 40e6
LOAD_TARGET = 0.25
FOOTPRINT_REPEATS = 3


def hold_to_avx2(case: Case) -> None:
    """Before OpenVINO is loaded. The kernels that it then picks show whether it has obeyed."""
    # oneDNN's variable does not reach OpenVINO's own kernels, such as its reductions.
    os.environ.update(PLAIT_ISA="avx2", ONEDNN_MAX_CPU_ISA="AVX2", OV_CPU_MAX_ISA="AVX2")
    kernels = OpenVino(case.model, Settings(shapes=fixed_shapes(case))).kernels()
    if wider := [name for name in kernels if "avx512" in name or "amx" in name]:
        raise SystemExit(f"OpenVINO was held to AVX2, but uses {', '.join(wider)}")
    print("OpenVINO's kernels:", ", ".join(kernels))


def run_races(cases: list[Case], modes: list[str], rounds: int, avx2: bool) -> report.Races:
    races: report.Races = {}
    for case in cases:
        for title, settings, _ in (MODES[mode] for mode in modes):
            is_f32 = settings.precision == "f32"
            if not is_f32 and case.name not in BF16_MODELS:
                continue
            if result := race(case, settings, rounds, PEERS if is_f32 and not avx2 else (OpenVino,)):
                races.setdefault(case.name, {})[title] = result
                times = ", ".join(f"{name} {report.duration(each)}" for name, each in result.seconds.items())
                print(f"{case.name:28}{title:18}{report.speedup(result):26}{times}", flush=True)
    return races


def least_speedup(model: str, settings: Settings) -> float:
    if settings.precision == "bf16":
        return 1
    return MODEL_TARGETS.get(model, LEAST_SPEEDUP) if settings == Settings() else 0


def missed_speeds(races: report.Races, avx2: bool, is_whole: bool) -> Iterator[str]:
    for title, settings, target in MODES.values():
        if title not in report.modes_of(races):
            continue
        if is_whole and (mean := report.mean_speedup(races, title)) < (AVX2_TARGET if avx2 else target):
            yield f"{title}: the mean is {mean:.2f}"
        for model, results in races.items():
            if (
                title in results
                and not avx2
                and (speedup := results[title].speedup[1]) < least_speedup(model, settings)
            ):
                yield f"{title}: {model} is at {speedup:.2f}"


def footprints_of(case: Case) -> tuple[Footprint, Footprint, Footprint]:
    """plait's from the model's file and with its cache, and the best figures of any peer."""
    inputs, settings = case.calls[0], Settings(shapes=fixed_shapes(case))
    conditions = inputs, settings, FOOTPRINT_REPEATS
    peers = []
    for peer in (each for each in PEERS if case.model.suffix in each.suffixes):
        try:
            peers.append(astuple(footprint.measure(peer, case.model, *conditions)))
        except RuntimeError:
            print(f"{case.name}: {peer.name} cannot run it")
    with tempfile.TemporaryDirectory() as folder:
        Plait.library().convert(case.model, converted := Path(folder) / "model.plait")
        caching = Settings(cache=Path(folder))
        best = Footprint(*map(min, zip(*peers, strict=True)))
        with contextlib.suppress(RuntimeError):
            cached = footprint.measure(OpenVino, case.model, inputs, caching, FOOTPRINT_REPEATS)
            best = replace(best, load_seconds=min(best.load_seconds, cached.load_seconds))
        return (
            footprint.measure(Plait, case.model, *conditions),
            footprint.measure(Plait, converted, inputs, caching, FOOTPRINT_REPEATS),
            best,
        )


def missed_footprints(ours: Footprint, converted: Footprint, best: Footprint) -> Iterator[str]:
    for name, own, limit in (
        ("the first result", ours.first_seconds, best.first_seconds),
        ("the load with the cache", converted.load_seconds, LOAD_TARGET * best.load_seconds),
        ("the resident size", ours.resident_bytes, best.resident_bytes),
        ("an added execution", ours.execution_bytes, best.execution_bytes),
    ):
        if own > limit:
            yield f"{name} takes {own:.3g}, over {limit:.3g}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run; all by default")
    parser.add_argument("--part", action="append", choices=[*MODES, "footprint"], help="all by default")
    parser.add_argument("--rounds", type=int, default=11, help="at least 2; %(default)s by default")
    parser.add_argument(
        "--avx2", action="store_true", help="hold plait and OpenVINO to AVX2, with no other peer"
    )
    parser.add_argument(
        "-o", type=Path, default=cache_folder() / "results", help="for speed.md and speed.svg"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("it takes at least 2 rounds")
    arguments.part = arguments.part or (["one"] if arguments.avx2 else [*MODES, "footprint"])
    return arguments


def main() -> int:
    arguments = parse_arguments()
    every_case = all_cases()
    cases = select(every_case, arguments.models)
    if arguments.avx2:
        hold_to_avx2(select(every_case, ["resnet18"])[0])
    arguments.o.mkdir(parents=True, exist_ok=True)
    sections = [", ".join(f"{peer.name} {version(peer.package)}" for peer in PEERS) + "\n"]
    missed: list[str] = []
    modes = [mode for mode in MODES if mode in arguments.part]
    if "bf16" in modes and "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        print("skipped bf16, since this processor lacks AVX-512 BF16")
        modes.remove("bf16")
    if races := run_races(cases, modes, arguments.rounds, arguments.avx2):
        sections.append(report.speed_table(races))
        report.draw_chart(races, arguments.o / "speed.svg")
        # The targets for means are for all the models.
        missed += missed_speeds(races, arguments.avx2, not arguments.models and "PLAIT_MODELS" in os.environ)
    if "footprint" in arguments.part:
        footprints = {case.name: footprints_of(case) for case in cases}
        sections.append(report.footprint_table(footprints))
        for case in (each for each in cases if each.model.stat().st_size > LARGE_MODEL_BYTES):
            missed += (f"{case.name}: {miss}" for miss in missed_footprints(*footprints[case.name]))
    (arguments.o / "speed.md").write_text(text := "\n".join(sections))
    print("", text, *(f"MISSED {miss}" for miss in missed), f"The results are in {arguments.o}", sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
