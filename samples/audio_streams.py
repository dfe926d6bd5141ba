"""Finds the speech in many audio streams at once. They share one Silero VAD, and each has its own state.

    pip install .
    python samples/audio_streams.py silero_vad.onnx *.wav

The model is src/silero_vad/data/silero_vad.onnx in https://github.com/snakers4/silero-vad. The recordings are
mono, of 16 bits and at 16 kHz. plait stays within the budget, and streams beyond a number wait their turn.
"""

import argparse
import asyncio
import wave

import numpy as np
from numpy.typing import NDArray

import plait

RATE = 16000
CHUNK, CONTEXT = 512, 64
STATE_SHAPE = (2, 1, 128)
MIB = 2**20
# State cannot be reclaimed, so that of all open streams must leave room for a run.
MOST_OPEN_STREAMS = 256

Audio = NDArray[np.float32]


async def speech_probabilities(network: plait.Network, audio: Audio) -> list[float]:
    """One for each whole chunk. A live stream would await its next chunk in the loop."""
    padded = np.pad(audio, (CONTEXT, 0))
    probabilities = []
    with network.create_handle() as handle:
        # The runtime may take an idle handle's working memory for another, but never its state.
        # Binding may wait for memory, which the event loop must not.
        await asyncio.to_thread(handle.bind_state, {"state": "stateN"}, shapes={"state": STATE_SHAPE})
        for start in range(0, len(audio) - CHUNK + 1, CHUNK):
            outputs = await handle.run_async(
                {"input": padded[None, start : start + CONTEXT + CHUNK], "sr": RATE}
            )
            probabilities.append(outputs["output"].item())
    return probabilities


async def listen(network: plait.Network, streams: list[Audio]) -> list[list[float]]:
    places = asyncio.Semaphore(MOST_OPEN_STREAMS)

    async def in_turn(audio: Audio) -> list[float]:
        async with places:
            return await speech_probabilities(network, audio)

    return await asyncio.gather(*map(in_turn, streams))


def read_wave(path: str) -> Audio:
    with wave.open(path) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, RATE):
            raise SystemExit(f"{path} must be mono, of 16 bits and at {RATE} Hz")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return (samples / 2**15).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints from when to when each recording has speech.")
    parser.add_argument("model")
    parser.add_argument("recordings", nargs="+")
    parser.add_argument("--budget", type=int, default=16, metavar="MIB")
    arguments = parser.parse_args()

    runtime = plait.Runtime(budgets={"cpu": arguments.budget * MIB})
    found = asyncio.run(
        listen(runtime.load(arguments.model), [read_wave(path) for path in arguments.recordings])
    )
    for path, probabilities in zip(arguments.recordings, found, strict=True):
        edges = np.flatnonzero(np.diff(np.array([0, *probabilities, 0]) > 0.5)) * CHUNK / RATE
        print(
            f"{path}:", ", ".join(f"{start:.2f}-{end:.2f} s" for start, end in edges.reshape(-1, 2)) or "none"
        )
    print(
        f"at most {runtime.memory_statistics()['cpu'].peak_bytes / MIB:.1f} of {arguments.budget} MiB in use"
    )


if __name__ == "__main__":
    main()
