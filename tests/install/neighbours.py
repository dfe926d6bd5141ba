"""Runs plait's library and package, libprotobuf, PyTorch and ONNX Runtime in one process.

Its arguments are the library of neighbours.cpp, the model, and the order in which to load them.
"""

import ctypes
import importlib
import sys
from pathlib import Path

import numpy as np

library_path, model, *order = sys.argv[1:]
loaded = {
    name: ctypes.CDLL(library_path, ctypes.RTLD_GLOBAL)
    if name == "library"
    else importlib.import_module(name)
    for name in order
}
maps = Path("/proc/self/maps").read_text()
assert all(name in maps for name in ("libplait.so", "libprotobuf.so", "libtorch_cpu.so", "onnxruntime"))

torch = loaded["torch"]
image = (torch.eye(8) @ torch.eye(8).flip(0)).reshape(1, 1, 8, 8).numpy()
assert image.sum() == 8
expected = loaded["onnxruntime"].InferenceSession(model).run(None, {"image": image})[0]

scores, content = np.zeros((1, 10), np.float32), Path(model).read_bytes()
loaded["library"].Classify(content, ctypes.c_size_t(len(content)), image.ctypes, scores.ctypes)
np.testing.assert_allclose(scores, expected, atol=1e-5)
np.testing.assert_array_equal(loaded["plait"].load(model).run({"image": image})["probabilities"], scores)
