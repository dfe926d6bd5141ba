"""Cuts the models in PLAIT_MODELS short or changes bytes of them, then loads and runs each.

That happens in a process with capped memory and time, and must give a result or a plait.Error that does not
blame plait itself. What fails is kept in the folder that --keep names.
"""

import argparse
import collections
import os
import random
import resource
import signal
import sys
import traceback
from pathlib import Path

import numpy as np

import plait

MEMORY_BYTES = 4 << 30
PROCESSOR_SECONDS = 30
LIMITS = plait.Limits(tensor_bytes=128 << 20)
BLOCK = 64
OUTCOMES = {0: "ran", 10: "refused at load", 11: "refused in the run"}


def inputs_for(network, size):
    """An open size is 1 along the first axis, and `size` along the others."""

    def array(port):
        shape = [
            fixed if fixed is not None else size if axis else 1 for axis, fixed in enumerate(port.shape or ())
        ]
        return np.ones(shape, port.dtype)

    return {port.name: array(port) for port in network.inputs}


def working_inputs(content):
    network = plait.load(content)
    for size in (32, 64, 48, 576, 2048):
        inputs = inputs_for(network, size)
        if "sr" in inputs:  # silero_vad
            inputs |= {"sr": np.array(16000, np.int64), "state": np.zeros((2, 1, 128), np.float32)}
        try:
            network.create_handle().run(inputs)
        except plait.Error:
            continue
        return inputs
    raise SystemExit("found no inputs that the model runs on")


def structural_blocks(content):
    """Where the graph is likely to be, rather than weights: blocks with many small bytes or much text."""
    blocks = np.frombuffer(content, np.uint8, len(content) // BLOCK * BLOCK).reshape(-1, BLOCK)
    zeros = (blocks == 0).mean(axis=1)
    return np.flatnonzero(((blocks < 128).mean(axis=1) > 0.85) & (zeros < 0.95))


def damage(content, blocks, rng):
    if rng.random() < 0.15:
        return content[: rng.randrange(len(content))]
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 4, 16])):
        aimed = rng.random() < 0.8
        at = int(rng.choice(blocks)) * BLOCK + rng.randrange(BLOCK) if aimed else rng.randrange(len(content))
        old = changed[at]
        changed[at] = (
            rng.choice([old + 1, old - 1, old ^ 1 << rng.randrange(8), 0, 127, 255, rng.randrange(256)]) % 256
        )
    return bytes(changed)


def load_and_run(content, inputs):
    """The exit code, a key of OUTCOMES."""
    stage = 10
    try:
        network = plait.load(content, limits=LIMITS)
        stage = 11
        network.create_handle().run(inputs, timeout=5)
    except plait.Error as error:
        if error.code == plait.ErrorCode.INTERNAL or not str(error):
            raise
        return stage
    return 0


def outcome_of(content, inputs):
    if (child := os.fork()) == 0:
        code = 1
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
            signal.alarm(4 * PROCESSOR_SECONDS)
            code = load_and_run(content, inputs)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return OUTCOMES.get(code, f"FAULT: {signal.Signals(-code).name if code < 0 else 'exception'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, default=Path("build/findings"))
    arguments = parser.parse_args()
    files = sorted(
        path for path in Path(os.environ["PLAIT_MODELS"]).iterdir() if path.suffix in {".onnx", ".tflite"}
    )
    totals = collections.Counter()
    for place, path in enumerate(files):
        content = path.read_bytes()
        inputs, blocks = working_inputs(content), structural_blocks(content)
        counts = collections.Counter()
        for number in range(place, arguments.count, len(files)):
            damaged = damage(content, blocks, random.Random(f"{arguments.seed} {number}"))
            outcome = outcome_of(damaged, inputs)
            counts[outcome] += 1
            if outcome.startswith("FAULT"):
                arguments.keep.mkdir(parents=True, exist_ok=True)
                (arguments.keep / f"{number}-{path.name}").write_bytes(damaged)
        print(f"{path.name}: {dict(counts)}", flush=True)
        totals += counts
    print(f"in all: {dict(totals)}")
    sys.exit(any(outcome.startswith("FAULT") for outcome in totals))


if __name__ == "__main__":
    main()
