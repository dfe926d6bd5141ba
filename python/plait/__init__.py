"""Load a model once, and run it from any number of threads, each with a handle of its own.

network = plait.load("model.onnx")
with network.create_handle() as handle:
    outputs = handle.run({"input": array})
"""

from . import _native
from ._allocation import Allocation, Element
from ._batches import BatchInference
from ._builder import GraphBuilder
from ._chain import Step, StepOutput
from ._errors import Error, ErrorCode
from ._handle import Handle, MemoryRequirement, PlannedBlock
from ._limits import Limits
from ._model import Model, Source, WeightChange, convert
from ._network import Network, Workload
from ._options import Cancellation, RunOptions
from ._ports import Port
from ._profile import Profile, ProfileRow
from ._quantization import Quantization
from ._request import Priority, Request
from ._runtime import (
    Device,
    MemoryStatistics,
    Runtime,
    default_runtime,
    devices,
    load,
    pass_names,
    usable_cpus,
)
from ._sparse import SparseLayout, SparseMatrix
from ._target import Target
from ._threadpool import Threadpool
from ._values import SparseValue, Value

__version__ = _native.version

__all__ = [
    "Allocation",
    "BatchInference",
    "Cancellation",
    "Device",
    "Element",
    "Error",
    "ErrorCode",
    "GraphBuilder",
    "Handle",
    "Limits",
    "MemoryRequirement",
    "MemoryStatistics",
    "Model",
    "Network",
    "PlannedBlock",
    "Port",
    "Priority",
    "Profile",
    "ProfileRow",
    "Quantization",
    "Request",
    "RunOptions",
    "Runtime",
    "Source",
    "SparseLayout",
    "SparseMatrix",
    "SparseValue",
    "Step",
    "StepOutput",
    "Target",
    "Threadpool",
    "Value",
    "WeightChange",
    "Workload",
    "convert",
    "default_runtime",
    "devices",
    "load",
    "pass_names",
    "usable_cpus",
]
