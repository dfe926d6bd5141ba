"""What networks and handles have in common: they run."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, Unpack

from . import _native
from ._arrays import RawTensor
from ._dispatcher import Dispatcher, Terms
from ._dlpack import Streams
from ._errors import Error, ErrorCode
from ._options import RunOptions, as_options
from ._request import Priority, Request
from ._signature import Signature


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """What a network shares with its handles and profiles. It stands for it, but keeps no weights."""

    runtime: _native.Runtime
    dispatcher: Dispatcher
    signature: Signature


Native = TypeVar("Native", _native.Network, _native.Handle)


class Runner(Generic[Native]):
    def __init__(self, native: Native, origin: Origin) -> None:
        self._native: Native = native
        self._origin = origin
        self._signature = origin.signature
        self._streams: Streams = {}

    def run(self, inputs: Mapping[str, Any], **options: Unpack[RunOptions]) -> dict[str, Any]:
        """Runs the network, without the GIL, and returns outputs that the caller owns.

        An input is a NumPy array or a DLPack tensor of the input's type, or Python numbers; a sparse one is
        of scipy.sparse, or a `SparseMatrix`. It must not change during the run. A tensor on a CUDA device is
        read where it lies. The options are `timeout`, `memory_timeout`, `cancellation` and `profile`: see
        `RunOptions`.
        """
        signature, native = self._signature, self._native
        if not options and signature.plain and isinstance(native, _native.Handle):
            outputs = signature.plain.run(native, inputs)
            if outputs is not None:
                self._check_unchanged(signature)
                return outputs
        results = native.run(
            signature.tensors(inputs, self._streams), as_options(self._native, options, self._origin)
        )
        self._check_unchanged(signature)
        return signature.arrays(results)

    def run_into(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], **options: Unpack[RunOptions]
    ) -> dict[str, tuple[int, ...]]:
        """As `run`, but writes each output to the caller's buffer, and returns the outputs' shapes.

        A buffer is a writable, dense NumPy array or DLPack tensor of the output's type, on the host or on a
        device. Its own shape does not matter: the output fills it from the start, in row-major order.
        A sparse output takes three, as (values, inner, outer), and its shape is (rows, columns, entries).
        """
        signature = self._signature
        tensors = signature.tensors(inputs, self._streams)
        buffers = signature.buffers(outputs, self._streams)
        settings = as_options(self._native, options, self._origin)
        taken = [tensor for _, tensor in buffers]
        self._keep(signature.sources(inputs) + [given for given, _ in buffers], tensors + taken)
        shapes = self._native.run_into(tensors, taken, settings)
        self._check_unchanged(signature)
        return signature.shapes(shapes)

    def _keep(self, given: Sequence[object], taken: Sequence[RawTensor]) -> None:
        """Is told of the tensors of a run that may go on after its call, as given and as taken."""

    async def run_async(
        self,
        inputs: Mapping[str, Any],
        *,
        priority: Priority = Priority.MEDIUM,
        **options: Unpack[RunOptions],
    ) -> dict[str, Any]:
        """As `run`, on the runtime's own thread pool. Cancelling the task cancels the run."""
        terms = Terms(priority, (), None, as_options(self._native, options, self._origin))
        return await self._schedule(self._origin.dispatcher, inputs, terms)

    def _schedule(self, dispatcher: Dispatcher, inputs: Mapping[str, Any], terms: Terms) -> Request:
        signature = self._signature
        tensors = signature.tensors(inputs, self._streams)
        return dispatcher.submit(
            lambda pool, number, raw: pool.schedule_run(number, self._native, tensors, raw),
            signature.arrays,
            terms,
        )

    def _check_unchanged(self, signature: Signature) -> None:
        """Tensors go by position, which state that was bound meanwhile may have changed."""
        if signature is not self._signature:
            raise Error("another thread bound the handle's state during the call", ErrorCode.HANDLE_IN_USE)
