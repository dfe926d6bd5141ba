"""Running the `plait` command."""

import json
import os
import pathlib
import subprocess

import numpy as np
import onnx
from onnx import helper

COMMAND = pathlib.Path(os.environ.get("PLAIT_COMMAND", "build/plait")).resolve()


def command(*arguments, **options):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False, **options)


def report(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def save_identity(path, dtype, shape):
    """A model whose output y is its input x."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = ([helper.make_tensor_value_info(name, element, shape)] for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", x, y)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return path


def read_as(folder, content, dtype, shape, *arguments):
    """What a model is given for a file. Returns that and the notes, or None and the error."""
    (folder / "input").write_bytes(content.encode() if isinstance(content, str) else content)
    model = save_identity(folder / "identity.onnx", dtype, shape)
    said = report("run", model, "-i", folder / "input", "-o", folder, *arguments)
    if "error" in said:
        assert said["exit_code"] == 6, said
        return None, said["error"]
    return np.load(folder / "y.npy"), "\n".join(said["notes"])
