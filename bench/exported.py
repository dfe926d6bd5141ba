"""Compares plait with ONNX Runtime on transformers from both of PyTorch's exporters, and on a piper voice.

Each model runs inputs of several shapes on one handle. The error is that of parity.py, for the worst output
of the worst call. The voice has its noise set to zero. The time is for one repeat of the last call: a rough
figure, to show that nothing heavy is slow. "On ref" lists what the cpu backend did not take.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peer
from cases import Case, Tensors
from exports import EXPORTERS, EXPORTS, calls_of, exported
from parity import SCALE_FLOOR, TOLERANCE, worst_error

import plait

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def voice() -> Case:
    from huggingface_hub import hf_hub_download

    random = np.random.default_rng(0)
    calls: list[Tensors] = [
        {
            "input": random.integers(1, 120, (1, length)),
            "input_lengths": np.array([length]),
            "scales": np.array([0, pace, 0], np.float32),
        }
        for length, pace in ((5, 1.0), (23, 1.3), (60, 1.0))
    ]
    return Case("piper", Path(hf_hub_download("rhasspy/piper-voices", VOICE)), calls)


def milliseconds(run: Callable[[Tensors], object], inputs: Tensors) -> float:
    start = time.perf_counter()
    run(inputs)
    return (time.perf_counter() - start) * 1e3


def compare(case: Case) -> bool:
    session = peer.Peer(case.model)
    network = plait.load(case.model)
    with network.create_handle() as handle:
        error = worst_error([handle.run(inputs) for inputs in case.calls], session.run(case), SCALE_FLOOR)
        ours, theirs = (milliseconds(run, case.calls[-1]) for run in (handle.run, session.call))
    on_ref = Counter(workload.op for workload in network.workloads if workload.is_fallback)
    listed = ", ".join(f"{count} {op}" for op, count in on_ref.items())
    row = f"{case.name:30}{error:10.1e}{ours:10.0f}{theirs:10.0f}  {listed}"
    print(row, "" if error <= TOLERANCE else " MISSED", flush=True)
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help="parts of the names of the models to run; all by default")
    words = parser.parse_args().models

    def is_chosen(name: str) -> bool:
        return not words or any(word in name for word in words)

    cases = [
        Case(name, exported(export, exporter), calls_of(export))
        for export in EXPORTS
        for exporter in EXPORTERS
        if is_chosen(name := f"{export.name}.{exporter}")
    ]
    cases += [voice()] if is_chosen("piper") else []
    if not cases:
        parser.error("no model has such a name")
    print(f"ONNX Runtime {peer.VERSION}; the error may be {TOLERANCE:.0e}")
    print(f"{'model':30}{'error':>10}{'plait ms':>10}{'peer ms':>10}  on ref")
    agreements = [compare(case) for case in cases]
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
