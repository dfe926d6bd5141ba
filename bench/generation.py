"""Compares greedy generation with distilgpt2 in plait and in ONNX Runtime, from both of PyTorch's exporters.

plait keeps the key-value cache as state in a handle, and ONNX Runtime gets it back with each call. Each goes
on from its own tokens, and all must be equal. The model soon repeats itself, which a faulty cache might do
too, so the logits must also agree, at the steps that had the same tokens before them: "error" is that of
parity.py for the worst step, and "largest" the largest difference between two logits. A time is the median
of the steps, on one thread: a rough figure.
"""

import argparse
import dataclasses
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peer
from cases import Array, Tensors
from exports import EXPORTERS, EXPORTS, GPT2_CACHE, exported
from parity import SCALE_FLOOR, TOLERANCE, relative_error

import plait

STEPS = 100
PROMPT = "Researchers at the university have found that honey bees"
EMPTY_CACHE = (1, 12, 0, 64)
[GPT2] = (export for export in EXPORTS if export.name == "distilgpt2")


@dataclasses.dataclass
class Generation:
    tokens: list[int] = dataclasses.field(default_factory=list)
    logits: list[Array] = dataclasses.field(default_factory=list)
    milliseconds: list[float] = dataclasses.field(default_factory=list)


def generate(step: Callable[[Tensors], Array], prompt: list[int]) -> Generation:
    result, new = Generation(), prompt
    for length in range(len(prompt), len(prompt) + STEPS):
        inputs = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(new), length)[None],
        }
        start = time.perf_counter()
        logits = step(inputs)[0, -1]
        result.milliseconds.append((time.perf_counter() - start) * 1e3)
        new = [int(logits.argmax())]
        result.tokens += new
        result.logits.append(logits)
    return result


def with_bound_state(model: Path, prompt: list[int]) -> Generation:
    network = plait.load(model)
    logits, *present = (port.name for port in network.outputs)
    with network.create_handle() as handle:
        handle.bind_state(
            dict(zip(GPT2_CACHE, present, strict=True)), shapes=dict.fromkeys(GPT2_CACHE, EMPTY_CACHE)
        )
        return generate(lambda inputs: handle.run(inputs)[logits], prompt)


def with_peer(model: Path, prompt: list[int]) -> Generation:
    session = peer.Peer(model)
    cache: Tensors = {name: np.zeros(EMPTY_CACHE, np.float32) for name in GPT2_CACHE}

    def step(inputs: Tensors) -> Array:
        logits, *present = session.call(inputs | cache).values()
        cache.update(zip(GPT2_CACHE, present, strict=True))
        return logits

    return generate(step, prompt)


def compare(exporter: str, prompt: list[int]) -> bool:
    model = exported(GPT2, exporter)
    ours, theirs = with_bound_state(model, prompt), with_peer(model, prompt)
    is_equal = np.equal(ours.tokens, theirs.tokens)
    shared = STEPS if is_equal.all() else int(is_equal.argmin()) + 1
    pairs = list(zip(ours.logits[:shared], theirs.logits[:shared], strict=True))
    error = max(relative_error(actual, expected, SCALE_FLOOR) for actual, expected in pairs)
    largest = max(np.abs(actual - expected).max() for actual, expected in pairs)
    times = "".join(f"{statistics.median(result.milliseconds):10.1f}" for result in (ours, theirs))
    row = f"{exporter:14}{is_equal.sum():6}{len(set(theirs.tokens)):10}{error:10.1e}{largest:10.1e}{times}"
    agrees = bool(is_equal.all()) and error <= TOLERANCE
    print(row, "" if agrees else " MISSED", flush=True)
    return agrees


def main() -> int:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()
    prompt = Tokenizer.from_file(hf_hub_download(GPT2.source, "tokenizer.json")).encode(PROMPT).ids
    print(f"ONNX Runtime {peer.VERSION}; {STEPS} tokens; the error may be {TOLERANCE:.0e}")
    columns = "".join(f"{name:>10}" for name in ("distinct", "error", "largest", "plait ms", "peer ms"))
    print(f"{'exporter':14}{'equal':>6}{columns}")
    agreements = [compare(exporter, prompt) for exporter in EXPORTERS]
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
