"""plait and its peers behind one interface, each at its fastest settings for one precision.

A library is imported by the engine that needs it, so that a process that measures one holds no other.
"""

import contextlib
import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from cases import Tensors

# OpenVINO reports each import to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Call = Callable[[], object]


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    """That share one run."""
    executions: int = 1
    """That may run at once."""
    shapes: dict[str, list[int]] | None = None
    """Of the inputs, if they never change. OpenVINO is much faster when it is told."""
    cache: Path | None = None
    """For plait's packed weights, or OpenVINO's compiled model."""
    precision: str = "f32"
    """Or "bf16", which only plait and OpenVINO have."""


class Execution(ABC):
    """What one thread needs to run a loaded model."""

    @abstractmethod
    def run(self, inputs: Tensors) -> Tensors: ...

    @abstractmethod
    def bind(self, inputs: Tensors) -> Call:
        """The cheapest call that runs these inputs."""


class Engine(ABC):
    """A loaded model."""

    name: ClassVar[str]
    module: ClassVar[str]
    package: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def __init__(self, model: Path, settings: Settings) -> None: ...

    @abstractmethod
    def execution(self) -> Execution: ...

    @classmethod
    def library(cls) -> ModuleType:
        return importlib.import_module(cls.module)


class PlaitExecution(Execution):
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def run(self, inputs: Tensors) -> Tensors:
        return dict(self._handle.run(inputs))

    def bind(self, inputs: Tensors) -> Call:
        call: Call = self._handle.bind(inputs, self._handle.run(inputs))
        return call


class Plait(Engine):
    name, module, package, suffixes = "plait", "plait", "plait", (".onnx", ".tflite", ".plait")

    def __init__(self, model: Path, settings: Settings) -> None:
        runtime = self.library().Runtime(cache_folder=settings.cache)
        self._network = runtime.load(
            model, threads=settings.threads, precision=settings.precision, cache_weights=bool(settings.cache)
        )

    def execution(self) -> Execution:
        return PlaitExecution(self._network.create_handle())


class OnnxRuntimeExecution(Execution):
    def __init__(self, session: Any) -> None:
        self._session = session
        self._names = [port.name for port in session.get_outputs()]

    def run(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._names, self._session.run(None, inputs), strict=True))

    def bind(self, inputs: Tensors) -> Call:
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in self._names:
            binding.bind_output(name)
        run = self._session.run_with_iobinding
        return lambda: run(binding)


class OnnxRuntime(Engine):
    name, module, package, suffixes = "ONNX Runtime", "onnxruntime", "onnxruntime", (".onnx",)
    entries: ClassVar[dict[str, str]] = {}

    def __init__(self, model: Path, settings: Settings) -> None:
        errors_only = 3
        options = self.library().SessionOptions()
        options.intra_op_num_threads = settings.threads
        options.log_severity_level = errors_only
        for key, value in self.entries.items():
            options.add_session_config_entry(key, value)
        self._session = self.library().InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def execution(self) -> Execution:
        return OnnxRuntimeExecution(self._session)


class ExactOnnxRuntime(OnnxRuntime):
    """For checking. By default its products of bytes saturate on processors without VNNI."""

    entries: ClassVar[dict[str, str]] = {"session.x64quantprecision": "1"}


class OpenVinoExecution(Execution):
    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._request = compiled.create_infer_request()

    def run(self, inputs: Tensors) -> Tensors:
        results = self._request.infer(inputs)
        return {name: results[port] for port in self._compiled.outputs for name in port.get_names()}

    def bind(self, inputs: Tensors) -> Call:
        tensor = OpenVino.library().Tensor
        tensors = {name: tensor(array, shared_memory=array.ndim > 0) for name, array in inputs.items()}
        # The base class is the binding itself, without the conversions that Python's class adds.
        infer = OpenVino.library()._pyopenvino.InferRequest.infer
        return lambda: infer(self._request, tensors, share_outputs=True, decode_strings=False)


class OpenVino(Engine):
    name, module, package, suffixes = "OpenVINO", "openvino", "openvino", (".onnx", ".tflite")

    def __init__(self, model: Path, settings: Settings) -> None:
        core = self.library().Core()
        options = {
            "INFERENCE_PRECISION_HINT": settings.precision,
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": settings.executions,
            "INFERENCE_NUM_THREADS": settings.threads * settings.executions,
            "ENABLE_CPU_PINNING": False,
        }
        if settings.cache:
            # Given a path, it finds its compiled model without reading the file. So the shapes stay open.
            self._compiled = core.compile_model(model, "CPU", options | {"CACHE_DIR": str(settings.cache)})
            return
        graph = core.read_model(model)
        if settings.shapes and graph.is_dynamic():
            # Where it cannot fix the shapes, it runs with them open.
            with contextlib.suppress(RuntimeError):
                graph.reshape(settings.shapes)
        self._compiled = core.compile_model(graph, "CPU", options)

    def execution(self) -> Execution:
        return OpenVinoExecution(self._compiled)

    def kernels(self) -> list[str]:
        nodes = self._compiled.get_runtime_model().get_ops()
        return sorted({node.get_rt_info()["primitiveType"].astype(str) for node in nodes})


def readable_by_litert(model: Path) -> bytes:
    """Old converters gave a bias the quantised axis of its filter, which LiteRT now refuses."""
    from ai_edge_litert import schema_py_generated as schema

    content = bytearray(model.read_bytes())
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        if (scales := tensor.Quantization()) and tensor.ShapeLength() == 1 and scales.QuantizedDimension():
            axis_slot = 16
            np.frombuffer(content, np.int32, 1, scales._tab.Pos + scales._tab.Offset(axis_slot))[0] = 0
    return bytes(content)


class LiteRtExecution(Execution):
    def __init__(self, interpreter: Any) -> None:
        self._interpreter = interpreter
        interpreter.allocate_tensors()

    def run(self, inputs: Tensors) -> Tensors:
        self.bind(inputs)()
        ports = self._interpreter.get_output_details()
        return {port["name"]: self._interpreter.get_tensor(port["index"]) for port in ports}

    def bind(self, inputs: Tensors) -> Call:
        for port in self._interpreter.get_input_details():
            self._interpreter.set_tensor(port["index"], inputs[port["name"]])
        # The binding itself, without the checks that Python's class adds.
        call: Call = self._interpreter._interpreter.Invoke
        return call


class LiteRt(Engine):
    """With XNNPACK, which is its default. Each execution is an interpreter of its own."""

    name, module, package, suffixes = "LiteRT", "ai_edge_litert.interpreter", "ai-edge-litert", (".tflite",)

    def __init__(self, model: Path, settings: Settings) -> None:
        self._model = model
        self._threads = settings.threads

    def execution(self) -> Execution:
        make = self.library().Interpreter
        try:
            return LiteRtExecution(make(str(self._model), num_threads=self._threads))
        except ValueError:
            content = readable_by_litert(self._model)
            return LiteRtExecution(make(model_content=content, num_threads=self._threads))


PEERS: tuple[type[Engine], ...] = (OnnxRuntime, OpenVino, LiteRt)
