"""Load a model once, and run it from any number of threads, each with a handle of its own.

network = plait.load("model.onnx")
with network.create_handle() as handle:
    outputs = handle.run({"input": array})
"""

from . import _native
from ._builder import GraphBuilder, Value
from ._errors import Error, ErrorCode
from ._model import Model, Source, convert
from ._ports import Port
from ._runtime import Handle, MemoryRequirement, Network, Runtime, Workload, load, pass_names

__version__ = _native.version

__all__ = [
    "Error",
    "ErrorCode",
    "GraphBuilder",
    "Handle",
    "MemoryRequirement",
    "Model",
    "Network",
    "Port",
    "Runtime",
    "Source",
    "Value",
    "Workload",
    "convert",
    "load",
    "pass_names",
]
