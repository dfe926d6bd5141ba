"""A pytest plug-in that keeps the small models that the Python tests load, in the folder PLAIT_FUZZ_SEEDS.

Each has the inputs of its first run after it, in the form that exercise.cpp reads.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._runner import Runner

LARGEST_SEED = 8192
MOST_FLOATS = 16
FEED_MARK = b"FEED"
# The key of a field of bytes that ONNX does not have.
FEED_FIELD = b"\xc2\x3e"


def content_of(source):
    if isinstance(source, plait.Model):
        with tempfile.TemporaryDirectory() as folder:
            source.write(Path(folder) / "model.plait")
            return (Path(folder) / "model.plait").read_bytes()
    return Path(source).read_bytes() if isinstance(source, str | Path) else bytes(source)


def feed_of(ports, inputs):
    feed = bytearray(FEED_MARK)
    for port in ports:
        array = np.asarray(inputs[port.name], port.dtype)
        declared = port.shape
        if declared is None:
            feed.append(array.ndim)
            declared = [None] * array.ndim
        feed.extend(size for size, fixed in zip(array.shape, declared, strict=True) if fixed is None)
        if array.dtype.kind in "iub" or array.size <= MOST_FLOATS:
            feed.extend(array.tobytes())
    return bytes(feed)


def save(content, feed=b""):
    kind = {b"TFL3": "tflite", b"PLAT": "plait"}.get(content[4:8], "onnx")
    if len(content) + len(feed) <= LARGEST_SEED:
        if kind == "onnx":
            feed = FEED_FIELD + bytes([len(feed) & 0x7F | 0x80, len(feed) >> 7]) + feed
        folder = Path(os.environ["PLAIT_FUZZ_SEEDS"]) / kind
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{hashlib.sha256(content).hexdigest()[:16]}.{kind}").write_bytes(content + feed)


@pytest.fixture(autouse=True)
def collect(monkeypatch):
    load, run = plait.Runtime.load, Runner.run
    waiting = []

    def load_and_save(runtime, source, *arguments, **options):
        try:
            content = content_of(source)
        except (OSError, TypeError, ValueError, plait.Error):
            return load(runtime, source, *arguments, **options)
        save(content)
        network = load(runtime, source, *arguments, **options)
        waiting[:] = [(content, network.inputs)]
        return network

    def run_and_save(runner, inputs, **options):
        outputs = run(runner, inputs, **options)
        if waiting:
            content, ports = waiting.pop()
            # The run may be of another network, or have inputs that a feed cannot hold.
            with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
                save(content, feed_of(ports, inputs))
        return outputs

    monkeypatch.setattr(plait.Runtime, "load", load_and_save)
    monkeypatch.setattr(Runner, "run", run_and_save)
