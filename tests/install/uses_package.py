"""Runs the digit classifier with the package that is installed, and with its command."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import plait

folder = Path(sys.argv[1])
assert Path(plait.__file__).is_relative_to(sys.prefix)
images = np.load(folder / "held_out.npy")
scores = plait.load(folder / "digits.onnx").run({"image": images})["probabilities"]
assert scores.argmax(axis=1).tolist() == [2, 3, 4, 5, 6, 7, 8, 9]
subprocess.run([Path(sys.prefix) / "bin/plait", "run", folder / "digits.onnx"], check=True)
