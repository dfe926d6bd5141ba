"""Handles: the working memory and the state of one stream of runs."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._allocation import Allocation
from ._arguments import Shapes, as_named_sizes, expect
from ._arrays import Bytes, RawTensor, from_bytes
from ._dispatcher import Dispatcher, Terms
from ._engine import engine_of
from ._errors import Error, ErrorCode
from ._options import RunOptions, WaitOptions, as_options
from ._ports import kind_of, unpack
from ._request import Request
from ._runner import Origin, Runner
from ._signature import Inputs, pack_input, quote, sources_of
from ._streams import Queued, as_device, as_stream, on_devices


@dataclasses.dataclass(frozen=True)
class MemoryRequirement:
    bytes: dict[str, int]
    """For each backend. Those that work in the host's memory are listed under the first of them."""
    data_dependent_node: str | None
    """The first node whose shape depends on data, if any. The sizes then cover the run up to it."""


@dataclasses.dataclass(frozen=True)
class PlannedBlock:
    """A stretch of an arena, and when it is in use."""

    backend: str
    offset: int
    bytes: int
    first: int
    """Time counts the launches, copies and jumps of the plan. Both ends belong to the block's life."""
    last: int
    workload: int
    """The first to write it, as in `ProfileRow`."""
    is_scratch: bool


class Handle(Runner[_native.Handle]):
    """All that changes while a network runs. Give each thread its own. Leaving a `with` block frees it."""

    def __init__(self, network: _native.Network, origin: Origin) -> None:
        super().__init__(engine_of(network).Handle(network), origin)
        self._requests: set[weakref.ref[Request]] = set()
        self._queued = Queued()
        self._streams = self._queued.streams
        self._native.keep(self._queued)

    def execute(
        self, inputs: Inputs, *, release_inputs: bool = False, **options: Unpack[RunOptions]
    ) -> dict[str, Allocation]:
        """As `Network.execute`, with this handle's memory and state."""
        expect(release_inputs, bool, "release_inputs must be True or False")
        signature, engine = self._signature, engine_of(self._native)
        arguments = signature.arguments(engine, inputs, functools.partial(sources_of, streams=self._streams))
        settings = as_options(self._native, options, self._origin)
        results = engine.execute(self._native, arguments, release_inputs, settings)
        self._check_unchanged(signature)
        return signature.allocations(self._origin.runtime, results)

    def bind(
        self, inputs: Mapping[str, NDArray[Any]], outputs: Mapping[str, NDArray[Any]]
    ) -> Callable[[], None]:
        """Returns a function that runs on these arrays, as they are then, at the least cost for each call.

        They are dense NumPy arrays of the ports' types, and each output's has that output's shape. The
        function keeps them and the handle alive.
        """
        return self._signature.bind(self._native, inputs, outputs).run

    def _schedule(self, dispatcher: Dispatcher, inputs: Mapping[str, Any], terms: Terms) -> Request:
        request = super()._schedule(dispatcher, inputs, terms)
        self._requests.add(weakref.ref(request, self._requests.discard))
        return request

    def use_stream(self, stream: object, backend: str = "cuda") -> None:
        """Queues the device's work on the caller's stream, until `free`. None goes back to the handle's own.

        `stream` is an integer, or an object with `__cuda_stream__` or `cuda_stream`, which is kept alive.
        On it, `run_into` returns once its work is queued, if there is no state and all the buffers lie on
        that device. Such a run's tensors are kept alive until `synchronize` or `free`. Until it has ended,
        use them on that stream only.
        """
        device, number = as_device(backend), None if stream is None else as_stream(stream)
        self._native.use_stream(device, number)
        queued = self._queued
        if number is None:
            queued.streams.pop(device, None)
            queued.owners.pop(device, None)
        else:
            queued.streams[device], queued.owners[device] = number, stream

    def synchronize(self) -> None:
        """Waits for the runs on the caller's streams, and raises the first error that a device found."""
        self._end_queued(self._native.synchronize, self._queued.tensors.clear)

    def _keep(self, given: Sequence[object], taken: Sequence[RawTensor]) -> None:
        if not self._streams:
            return
        coming = on_devices(given, taken)
        if self._queued.is_full(coming):
            self.synchronize()
        self._queued.tensors.update(coming)

    @staticmethod
    def _end_queued(wait: Callable[[], None], let_go: Callable[[], None]) -> None:
        """The work has ended even if it raises an error, unless the call was refused."""
        try:
            wait()
        except Error as error:
            if error.code != ErrorCode.HANDLE_IN_USE:
                let_go()
            raise
        let_go()

    def bind_state(
        self,
        bindings: Mapping[str, str],
        *,
        shapes: Shapes | None = None,
        values: Mapping[str, Any] | None = None,
        **options: Unpack[WaitOptions],
    ) -> None:
        """Feeds each input, from now on, with the latest value of an output: `{"state": "next_state"}`.

        Runs then neither take those inputs nor give those outputs. An input starts from its entry in
        `values`, or else from zeros, whose shape is in `shapes` unless the input fixes it. A sequence starts
        empty, and an optional absent. This replaces earlier bindings; `{}` removes them. The model's own
        state stays as it is.
        """
        expect(bindings, Mapping, "the bindings must be a dict from names of inputs to names of outputs")
        expect(values, Mapping | None, "values must be a dict from names of inputs to arrays")
        sizes, values = dict(as_named_sizes(shapes)), values or {}
        for name in (*sizes, *values):
            if name not in bindings:
                raise Error(
                    f'"{name}" has a first shape or value, but the inputs to bind are {quote(bindings)}'
                )
        whole = self._origin.signature
        raw: list[tuple[int, int, list[int] | None, RawTensor | None]] = []
        for name, output in bindings.items():
            (port, inputs), (source, outputs) = whole.find_input(name), whole.find_output(output)
            if kind_of(port) != kind_of(source):
                raise Error(
                    f'output "{output}" is {kind_of(source)}, so it cannot be the state of input "{name}", '
                    f"which is {kind_of(port)}"
                )
            if len(inputs) > 1 and name in sizes:
                raise Error(
                    f'input "{name}" is {kind_of(port)}, so it takes a first value, not a first shape'
                )
            if port.sparse and name not in values:
                raise Error(f'input "{name}" is {kind_of(port)}, so it needs a first value')
            first: Sequence[RawTensor | None] = [None]
            if name in values or len(inputs) > 1:
                first = pack_input(port, values.get(name, None if port.is_optional else []), None)
            raw += zip(outputs, inputs, [sizes.get(name)] * len(inputs), first, strict=True)
        self._native.bind_state(raw, as_options(self._native, options))
        self._signature = whole.without(bindings)

    def reset_state(self, **options: Unpack[WaitOptions]) -> None:
        """Goes back to the first values."""
        self._native.reset_state(as_options(self._native, options))

    def read_state(self, name: str) -> Any:
        """A copy of what the next run gets for this input, or for this tensor of the model's own state."""
        port, positions = self._origin.signature.find_state(name)
        return unpack(port, iter([self._native.read_state(position) for position in positions]))

    def save_state(self) -> bytes:
        return self._native.save_state()

    def restore_state(self, saved: Bytes, **options: Unpack[WaitOptions]) -> None:
        """Takes what a handle of the same model and bindings saved. An error changes nothing."""
        expect(saved, Bytes, "saved state must be bytes")
        self._native.restore_state(from_bytes(saved), as_options(self._native, options))

    def required_memory(self, shapes: Shapes | None = None) -> MemoryRequirement:
        """What a run with these input shapes needs. One left out takes its fixed or largest shape."""
        sizes, node = self._native.required_memory(as_named_sizes(shapes))
        return MemoryRequirement(sizes, node or None)

    def required_bytes(self, shapes: Shapes | None = None) -> int:
        """The sum of `required_memory` over the backends. Only that tells whether shapes depend on data."""
        return sum(self.required_memory(shapes).bytes.values())

    def memory_plan(self) -> list[PlannedBlock]:
        """The layout of the working memory, for the latest call that gave shapes."""
        return [PlannedBlock(*fields) for fields in self._native.memory_plan()]

    def allocate(self, shapes: Shapes | None = None, **options: Unpack[WaitOptions]) -> None:
        """Takes the working memory for these shapes now. Without this, runs take what they need."""
        self._native.allocate(as_named_sizes(shapes), as_options(self._native, options))

    def use_buffer(self, buffer: NDArray[np.uint8]) -> None:
        """Works in `buffer` until `free`. It is writable, contiguous, and aligned to 64 bytes."""
        expect(buffer, np.ndarray, "the buffer must be a NumPy array")
        if not (buffer.dtype == np.uint8 and buffer.flags.writeable and buffer.flags.c_contiguous):
            raise Error("the buffer must be a writable, contiguous array of uint8")
        self._native.use_buffer(buffer)

    def free(self) -> None:
        """Returns the working memory to the operating system. It keeps its state, and can still run.

        It waits as `synchronize` does, and goes back to streams of its own.
        """
        self._end_queued(self._native.free, self._queued.clear)

    @property
    def is_allocated(self) -> bool:
        return self._native.is_allocated()

    @property
    def working_bytes(self) -> int:
        """The working memory that it holds now."""
        return self._native.memory_usage()[0]

    @property
    def plan_bytes(self) -> int:
        """Roughly, its cached plans, which survive `free`."""
        return self._native.memory_usage()[1]

    @property
    def state_bytes(self) -> int:
        """Its state, with room for the next value."""
        return self._native.memory_usage()[2]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        """Waits for the handle's requests, which it cancels first if there is an exception."""
        requests = [request for reference in self._requests.copy() if (request := reference())]
        for request in requests if kind is not None else ():
            request.cancel()
        for request in requests:
            request.wait()
        self.free()
