"""Loaded models."""

import dataclasses
import functools
from typing import Unpack

from . import _native
from ._allocation import Allocation
from ._arguments import Shapes, as_named_sizes, expect
from ._dispatcher import Dispatcher
from ._engine import engine_of
from ._handle import Handle
from ._options import RunOptions, as_options
from ._ports import Dims, Port, group_ports
from ._runner import Origin, Runner
from ._signature import Inputs, Signature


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
    density: float | None
    """For a product with constant weights: the share that are not zero."""


class Network(Runner[_native.Network]):
    """A loaded model, for any number of threads. Its weights go with the last of it and its handles.

    Each of its own runs borrows a handle, and starts from the model's first state.
    """

    def __init__(self, native: _native.Network, runtime: _native.Runtime, dispatcher: Dispatcher) -> None:
        inputs, outputs, metadata, weight_bytes, threads, passed_over = native.info()
        self.inputs: tuple[Port, ...] = group_ports(inputs)
        self.outputs: tuple[Port, ...] = group_ports(outputs)
        self.state: tuple[Port, ...] = group_ports(native.state())
        """What the model itself keeps in each handle. `Handle.read_state` takes these names."""
        self.metadata: dict[str, str] = metadata
        self.weight_bytes: int = weight_bytes
        self.threads: int = threads
        """How many share the work of one run."""
        self.passed_over: dict[str, str] = passed_over
        """The backends that were asked for and cannot be used, each with the reason."""
        signature = Signature.of(self.inputs, self.outputs, self.state)
        super().__init__(native, Origin(runtime, dispatcher, signature))

    @functools.cached_property
    def workloads(self) -> tuple[Workload, ...]:
        """In topological order."""
        return tuple(Workload(*fields) for fields in self._native.workloads())

    def create_handle(self) -> Handle:
        """The new handle holds no working memory."""
        return Handle(self._native, self._origin)

    def output_shapes(self, shapes: Shapes | None = None) -> dict[str, Dims | None]:
        """For these input shapes. None where a shape depends on data, and for a sequence.

        The shape of a sparse matrix is (rows, columns, entries), here and wherever shapes are given.
        """
        return self._signature.shapes(self._native.output_shapes(as_named_sizes(shapes)))

    def execute(
        self, inputs: Inputs, *, release_inputs: bool = False, **options: Unpack[RunOptions]
    ) -> dict[str, Allocation]:
        """As `run`, but leaves each output on the backend that computed it.

        An input may also be an `Allocation`, or an element of one from `Allocation.at`. A tuple in place of
        the dict stands for all the inputs, in order. `release_inputs` releases the allocations among them
        once the run begins, and lets it reuse their memory. A call that is refused, or finds no memory,
        releases none.
        """
        expect(release_inputs, bool, "release_inputs must be True or False")
        runtime, engine = self._origin.runtime, engine_of(self._native)
        steps = [(self._native, self._signature.arguments(engine, inputs))]
        settings = as_options(runtime, options, self._origin)
        results = engine.run_chain(runtime, steps, [], release_inputs, settings)
        return self._signature.allocations(runtime, results)

    def unload(self) -> None:
        """Lets go of the weights now, not when it is collected. Its handles and requests go on working."""
        self._native.unload()
