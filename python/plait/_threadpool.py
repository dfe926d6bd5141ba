"""Asynchronous runs."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

from ._arguments import as_count, expect
from ._chain import Chain, Step, StepOutput
from ._dispatcher import Dispatcher, Terms
from ._errors import Error
from ._handle import Handle
from ._network import Network
from ._options import RunOptions, as_options
from ._request import Callback, Priority, Request
from ._runtime import Runtime, default_runtime


class Threadpool:
    """Runs requests on threads of its own. Any thread may use it, and a forked child starts it afresh.

    The end of a `with` block waits for all requests, or cancels them if there is an exception. A pool that is
    dropped lives on until they are answered. The interpreter's exit cancels them.
    """

    def __init__(
        self, runtime: Runtime | None = None, *, threads: int = 0, queue_capacity: int = 1024
    ) -> None:
        """For the networks of `runtime`, or else of `default_runtime()`.

        `threads` requests run at once, or `usable_cpus()` for 0, and `queue_capacity` more may wait.
        """
        expect(runtime, Runtime | None, "the runtime must be a plait.Runtime")
        self._runtime = (runtime or default_runtime())._native
        self._dispatcher = Dispatcher(
            self._runtime, as_count(threads, "threads"), as_count(queue_capacity, "queue_capacity")
        )

    def schedule(
        self,
        work: Network | Handle | Sequence[Step],
        inputs: Mapping[str, Any] | None = None,
        *,
        results: Mapping[str, StepOutput] | None = None,
        release_inputs: bool = False,
        priority: Priority = Priority.MEDIUM,
        after: Sequence[Request] = (),
        callback: Callback | None = None,
        **options: Unpack[RunOptions],
    ) -> Request:
        """Accepts a `run` of a network or a handle, or a chain as in `Runtime.run_chain`, or else raises.

        The requests of one handle run one at a time, in order. A request starts once those in `after` have
        succeeded, and is cancelled if one fails. `callback` gets it when it is done. The callbacks of a pool
        run one at a time on one thread, and what they raise is logged.
        """
        if isinstance(work, Network | Handle):
            if results is not None or release_inputs is not False:
                raise Error(
                    "results and release_inputs are for a chain, such as [plait.Step(network, inputs)]"
                )
            if work._origin.runtime is not self._runtime:
                raise Error("the pool is of another runtime: make it with plait.Threadpool(runtime)")
            terms = Terms(priority, after, callback, as_options(self._runtime, options, work._origin))
            return work._schedule(self._dispatcher, {} if inputs is None else inputs, terms)
        expect(work, list | tuple, "a pool runs a plait.Network, a plait.Handle or a list of plait.Step")
        if inputs is not None:
            raise Error("a chain has its inputs in its steps")
        chain = Chain(self._runtime, work, results, release_inputs)
        return self._dispatcher.submit(
            lambda pool, number, raw: pool.schedule_chain(
                number, chain.steps, chain.results, release_inputs, raw
            ),
            chain.group,
            Terms(priority, after, callback, as_options(self._runtime, options, *chain.origins)),
        )

    def drain(self) -> None:
        """Waits for every request's answer and callback. It is an error in a callback."""
        self._dispatcher.drain()

    def shutdown(self) -> None:
        """Accepts no more, and cancels what is queued or running. Outside a callback it also drains."""
        self._dispatcher.cancel_all()
        self._dispatcher.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                self.drain()
        finally:
            self.shutdown()
