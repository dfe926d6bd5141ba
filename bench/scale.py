"""Checks that time and memory grow in step with a graph's nodes, or with --weights that 4 GiB are no limit.

Each form of graph in scale_cases.py is written at two sizes, ten times apart, as ONNX and as TFLite, and the
first is converted to .plait. Each file is loaded and run twice in a fresh process, on a stack of 256 KiB, and
the outputs are compared with NumPy's. The table has the larger size's processor time in seconds and the
growth of its peak resident size, each with its ratio to the smaller size's. Linear is 10, and quadratic 100.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scale_cases
import scale_graph
import scale_weights
from driver import BUILD
from scale_graph import Array

FACTOR = 10
# The larger graph outgrows the processor's caches, and that alone can double the time of a node.
MOST_RATIO = 30
# Smaller figures are mostly noise, and count as these.
LEAST_SECONDS = 0.005
LEAST_MIB = 2
COLUMNS = ("load", "first run", "next run", "MiB", "convert", "convert MiB")

Figures = dict[str, float]


class Failure(Exception):
    pass


def drive(seconds: int, *words: str | Path) -> Figures:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [BUILD / "bench" / "scale_driver", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False, preexec_fn=limit)
    if done.returncode != 0:
        cause = f"it ended with status {done.returncode} (-24 is over {seconds} s)"
        raise Failure(f"{words[0]}: {done.stderr.strip()[:300] or cause}")
    return dict(json.loads(done.stdout))


def measure(model: Path, inputs: list[Array], expected: list[Array], seconds: int) -> Figures:
    """Unless it is a .plait file already, the model is also converted to one beside it."""
    given, got = model.with_suffix(".inputs"), model.with_suffix(".outputs")
    np.concatenate(inputs, axis=None).tofile(given)
    figures = drive(seconds, "run", model, given, got)
    wanted = np.concatenate(expected, axis=None)
    actual = np.fromfile(got, wanted.dtype)
    if actual.shape != wanted.shape or not np.allclose(actual, wanted, rtol=1e-3, atol=1e-6):
        raise Failure(f"the outputs are {actual}, and NumPy's {wanted}")
    if model.suffix != ".plait":
        converted = drive(seconds, "convert", model, f"{model}.plait")
        figures |= {"convert": converted["convert"], "convert MiB": converted["MiB"]}
    return figures


def measure_case(name: str, nodes: int, folder: Path, seconds: int) -> dict[str, Figures]:
    graph = scale_cases.build(name, nodes)
    files = {kind: folder / f"{name}-{nodes}.{kind}" for kind in ("onnx", "onnx.plait", "tflite")}
    files["onnx"].write_bytes(scale_graph.as_onnx(graph))
    if name in scale_cases.ONNX_ONLY:
        del files["tflite"]
    else:
        files["tflite"].write_bytes(scale_graph.as_tflite(graph))
    inputs, outputs = ([each.array for each in side] for side in (graph.inputs, graph.outputs))
    return {file.suffix: measure(file, inputs, outputs, seconds) for file in files.values()}


def print_row(name: str, cells: list[str], holds: bool = True) -> None:
    print(f"{name:<25}", *(f"{cell:>14}" for cell in cells), "" if holds else " MISSED", flush=True)


def check_case(name: str, nodes: int, folder: Path, seconds: int) -> bool:
    small, large = (measure_case(name, size, folder, seconds) for size in (nodes // FACTOR, nodes))
    results = []
    for suffix, figures in large.items():
        ratios = {
            key: figures[key] / max(small[suffix][key], LEAST_MIB if "MiB" in key else LEAST_SECONDS)
            for key in COLUMNS
            if key in figures
        }
        cells = [f"{figures[key]:.{0 if 'MiB' in key else 2}f} {ratios[key]:5.1f}x" for key in ratios]
        results.append(max(ratios.values()) <= MOST_RATIO)
        print_row(name + suffix, cells, results[-1])
    return all(results)


def check_weights(folder: Path) -> bool:
    model = folder / "weights.onnx"
    inputs, outputs = scale_weights.write(model)
    for file in (model, Path(f"{model}.plait")):
        figures = measure(file, inputs, outputs, seconds=600)
        print_row(file.name, [f"{figures[key]:.2f}" for key in COLUMNS if key in figures])
    print(f"The outputs are NumPy's, and the .plait file has {file.stat().st_size:,} bytes.")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(scale_cases.CASES)}; all by default")
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger size")
    parser.add_argument("--seconds", type=int, default=60, help="the most that one process may take")
    parser.add_argument("--weights", action="store_true", help=scale_weights.__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to leave the files in")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(scale_cases.CASES):
        parser.error(f"there is no case {min(unknown)}")
    print_row("", list(COLUMNS))
    results = []
    for name in ["weights"] if options.weights else options.cases or scale_cases.CASES:
        # Not in /tmp, which may be in memory.
        with tempfile.TemporaryDirectory(dir=BUILD) as temporary:
            folder = options.keep or Path(temporary)
            try:
                if options.weights:
                    results.append(check_weights(folder))
                else:
                    results.append(check_case(name, options.nodes, folder, options.seconds))
            except Failure as failure:
                print_row(name, [str(failure)], holds=False)
                results.append(False)
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
