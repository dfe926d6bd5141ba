"""Loading networks and running them."""

import dataclasses
import functools
import math
import numbers
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import Shapes, as_named_sizes, as_names, expect
from ._arrays import RawTensor
from ._errors import Error, ErrorCode
from ._model import Bytes, Model, Source, as_model, require_path
from ._ports import Port, group_ports, pack, unpack


def pass_names() -> list[str]:
    """The passes, in the order in which they run."""
    return _native.pass_names()


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    op: str
    """With what was fused into it: "Conv+Bias+Relu"."""
    backend: str
    """Empty for views, shape arithmetic and control flow, which the plan settles."""
    kernel: str
    is_fallback: bool
    """None of the backends asked for took it."""


@dataclasses.dataclass(frozen=True)
class MemoryRequirement:
    bytes: dict[str, int]
    """For each backend. Those that work in the host's memory are listed under the first of them."""
    data_dependent_node: str | None
    """The first node whose shape depends on data, if any. The sizes then cover the run up to it."""


class Handle:
    """All that changes while a network runs. Give each thread its own. Leaving a `with` block frees it."""

    def __init__(self, network: "Network") -> None:
        self._native = network._native.create_handle()
        self._inputs = network.inputs
        self._outputs = network.outputs
        self._input_names = {port.name for port in network.inputs}

    def run(self, inputs: Mapping[str, Any], *, timeout: float | None = None) -> dict[str, Any]:
        """Runs the network, without the GIL, and returns outputs that the caller owns.

        An input is a NumPy array or a DLPack tensor of the input's type, or Python numbers. It must not
        change during the run. After `timeout` seconds the run stops, between workloads, with an error.
        """
        if timeout is not None and (not isinstance(timeout, numbers.Real) or math.isnan(timeout)):
            raise Error(f"timeout must be a number of seconds or None, not {timeout!r}")
        results = iter(self._native.run(self._pack(inputs), timeout))
        return {port.name: unpack(port, results) for port in self._outputs}

    def _pack(self, inputs: Mapping[str, Any]) -> list[RawTensor]:
        if not isinstance(inputs, dict | Mapping):
            raise Error(f"the inputs must be a dict, not a {type(inputs).__name__}; {self._list_inputs()}")
        for name in inputs:
            if name not in self._input_names:
                raise Error(f'there is no input named "{name}"; {self._list_inputs()}')
        tensors = []
        for port in self._inputs:
            if port.name not in inputs and not port.is_optional:
                raise Error(f'input "{port.name}" is missing; {self._list_inputs()}')
            try:
                tensors += pack(port, inputs.get(port.name))
            except Error as error:
                raise Error(f'input "{port.name}": {error}') from None
        return tensors

    def _list_inputs(self) -> str:
        return "the inputs are " + (", ".join(f'"{port.name}"' for port in self._inputs) or "none")

    def required_memory(self, shapes: Shapes | None = None) -> MemoryRequirement:
        """What a run with these input shapes needs. One left out takes its fixed or largest shape."""
        sizes, node = self._native.required_memory(as_named_sizes(shapes))
        return MemoryRequirement(sizes, node or None)

    def required_bytes(self, shapes: Shapes | None = None) -> int:
        """The sum of `required_memory` over the backends. Only that tells whether shapes depend on data."""
        return sum(self.required_memory(shapes).bytes.values())

    def allocate(self, shapes: Shapes | None = None) -> None:
        """Takes the working memory for these shapes now. Without this, runs take what they need."""
        self._native.allocate(as_named_sizes(shapes))

    def use_buffer(self, buffer: NDArray[np.uint8]) -> None:
        """Works in `buffer` until `free`. It is writable, contiguous, and aligned to 64 bytes."""
        expect(buffer, np.ndarray, "the buffer must be a NumPy array")
        if not (buffer.dtype == np.uint8 and buffer.flags.writeable and buffer.flags.c_contiguous):
            raise Error("the buffer must be a writable, contiguous array of uint8")
        self._native.use_buffer(buffer)

    def free(self) -> None:
        """Returns the working memory to the operating system. The handle can still be run."""
        self._native.free()

    @property
    def is_allocated(self) -> bool:
        return self._native.is_allocated()

    @property
    def working_bytes(self) -> int:
        """The working memory that it holds now."""
        return self._native.working_bytes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


class Network:
    """A loaded model, for any number of threads. Its weights go with the last of it and its handles."""

    def __init__(self, native: _native.Network) -> None:
        self._native = native
        inputs, self._output_tensors, metadata, weight_bytes = native.info()
        self.inputs: tuple[Port, ...] = group_ports(inputs)
        self.outputs: tuple[Port, ...] = group_ports(self._output_tensors)
        self.metadata: dict[str, str] = metadata
        self.weight_bytes: int = weight_bytes

    @functools.cached_property
    def workloads(self) -> tuple[Workload, ...]:
        """In topological order."""
        return tuple(Workload(*fields) for fields in self._native.workloads())

    def create_handle(self) -> Handle:
        """The new handle holds no working memory."""
        return Handle(self)

    def output_shapes(self, shapes: Shapes | None = None) -> dict[str, tuple[int, ...] | None]:
        """For these input shapes. None where a shape depends on data, and for a sequence."""
        found = self._native.output_shapes(as_named_sizes(shapes))
        by_name = {tensor[0]: shape for tensor, shape in zip(self._output_tensors, found, strict=True)}
        return {port.name: None if port.is_sequence else by_name[port.name] for port in self.outputs}


class Runtime:
    """Loads networks. `plait.load` uses one with the default options."""

    def __init__(self, *, isa: str = "", diagnostics: Callable[[str], None] | None = None) -> None:
        """`isa` is the highest instruction set for cpu: "avx512", "avx2" or "portable".

        `diagnostics` is told of backends passed over, of fallbacks, and of the graphs of `print_after`.
        """
        expect(isa, str, "isa must be a string")
        if diagnostics is not None and not callable(diagnostics):
            raise Error(f"diagnostics must be a function, not {type(diagnostics).__name__}")
        # The garbage collector cannot see a cycle through the extension module, which therefore gets
        # a weak reference. Not every callable can have one, but a partial can.
        self._report = None if diagnostics is None else functools.partial(diagnostics)
        self._native = _native.Runtime(isa, self._report and weakref.proxy(self._report))

    def load(
        self,
        source: Source,
        backends: Sequence[str] = ("cpu",),
        threads: int = 1,
        *,
        allow_fallback: bool = True,
        fixed_shapes: Shapes | None = None,
        max_shapes: Shapes | None = None,
        disabled_passes: Sequence[str] = (),
        print_after: Sequence[str] = (),
    ) -> Network:
        """Loads a .plait or ONNX model from a path, from bytes or from a `Model`.

        Each node goes to the first of `backends` that takes it, or else to "ref" if `allow_fallback`.
        `fixed_shapes` and `max_shapes` fix and bound input sizes; None leaves a size as it is.
        `disabled_passes` and `print_after` take names from `pass_names`, or "all".
        """
        if threads != 1:
            raise Error(
                f"threads={threads!r} is not supported: a run uses its caller's thread", ErrorCode.UNSUPPORTED
            )
        expect(allow_fallback, bool, "allow_fallback must be True or False")
        options = _native.LoadOptions(
            as_names(backends, "backends"),
            allow_fallback,
            as_named_sizes(fixed_shapes),
            as_named_sizes(max_shapes),
            as_names(disabled_passes, "disabled_passes"),
            as_names(print_after, "print_after"),
        )
        if isinstance(source, Bytes | Model):
            return Network(self._native.load(as_model(source)._native, options))
        return Network(self._native.load_file(require_path(source), options))


class _LoadOptions(TypedDict, total=False):
    allow_fallback: bool
    fixed_shapes: Shapes | None
    max_shapes: Shapes | None
    disabled_passes: Sequence[str]
    print_after: Sequence[str]


_default_runtime = functools.cache(Runtime)


def load(
    source: Source, backends: Sequence[str] = ("cpu",), threads: int = 1, **options: Unpack[_LoadOptions]
) -> Network:
    """Loads a .plait or ONNX model from a path, from bytes or from a `Model`. See `Runtime.load`."""
    return _default_runtime().load(source, backends, threads, **options)
