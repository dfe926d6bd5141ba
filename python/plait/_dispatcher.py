"""Hands requests to a pool of the engine's, and their answers to callbacks and event loops.

The pool's threads never run Python. A daemon thread, the courier, does so for them. It lives while requests
are pending, and keeps them and the pool alive.
"""

import atexit
import inspect
import itertools
import logging
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import _native
from ._arguments import expect, expect_function
from ._engine import Engine, engine_of
from ._errors import Error, ErrorCode
from ._request import Callback, Convert, Priority, Request

# In seconds.
_COURIER_LINGERS = 1
_CALLBACKS_MAY_DELAY_EXIT = 2

RawTerms = tuple[int, Sequence[_native.Ticket], _native.CallOptions | None]


class Terms(NamedTuple):
    priority: Priority
    after: Sequence[Request]
    callback: Callback | None
    options: _native.CallOptions | None

    def check(self, engine: Engine) -> RawTerms:
        expect(self.priority, Priority, "priority must be a plait.Priority")
        expect_function(self.callback, "callback")
        if inspect.iscoroutinefunction(self.callback):
            raise Error("the callback must be a plain function; in a coroutine, await the request")
        expect(self.after, Sequence, "after must be a list of requests")
        for index, request in enumerate(self.after):
            expect(request, Request, "each item of after must be a plait.Request")
            if engine_of(request._ticket) is not engine:
                raise Error(f"token {index} of those to wait for is not from this thread pool")
        return self.priority.value, [request._ticket for request in self.after], self.options


class Dispatcher:
    def __init__(self, runtime: _native.Runtime, threads: int, queue_capacity: int) -> None:
        self._engine = engine_of(runtime)
        self._settings = runtime, threads, queue_capacity
        self._is_shut_down = False
        self._numbers = itertools.count()
        self._start()
        _dispatchers[id(self)] = self

    def _start(self) -> None:
        self._pool = self._engine.Pool(*self._settings)
        self._pending: dict[int, Request] = {}
        # Not a Condition, whose methods are written in Python: Ctrl-C inside one can leave its lock held.
        self._lock = threading.RLock()
        self._drainers: list[queue.SimpleQueue[None]] = []
        self._courier: threading.Thread | None = None

    def submit(
        self,
        schedule: Callable[[_native.Pool, int, RawTerms], _native.Ticket],
        convert: Convert,
        terms: Terms,
    ) -> Request:
        raw, number = terms.check(self._engine), next(self._numbers)
        with self._lock:
            if self._is_shut_down:
                raise Error("the thread pool has been shut down", ErrorCode.CANCELLED)
            if self._courier is None:
                self._start_courier()
            request = self._pending[number] = Request(
                schedule(self._pool, number, raw), convert, terms.callback
            )
        return request

    def _start_courier(self) -> None:
        courier = threading.Thread(target=self._carry, name="plait-courier", daemon=True)
        try:
            courier.start()
        except RuntimeError as error:
            raise Error(f"the thread pool cannot start a thread: {error}", ErrorCode.OUT_OF_MEMORY) from None
        self._courier = courier

    def _carry(self) -> None:
        with self._lock:
            # Ctrl-C in `_start_courier` leaves a thread that nobody knows of.
            if self._courier is not threading.current_thread():
                return
        while True:
            numbers = self._pool.take_answered(_COURIER_LINGERS)
            for number in numbers:
                self._deliver(number)
            with self._lock:
                if not numbers and not self._pending:
                    self._courier = None
                    return

    def _deliver(self, number: int) -> None:
        with self._lock:
            # Ctrl-C in `submit` may have lost it, and so cancelled it.
            request = self._pending.get(number)
        try:
            if request is not None:
                request._deliver()
        except BaseException:
            logging.getLogger("plait").exception("the callback of a request raised an exception")
        with self._lock:
            self._pending.pop(number, None)
            while self._drainers and not self._pending:
                self._drainers.pop().put(None)

    def drain(self) -> None:
        if threading.current_thread() is self._courier:
            raise Error("a callback cannot wait for its own thread pool to drain")
        drained: queue.SimpleQueue[None] = queue.SimpleQueue()
        with self._lock:
            if not self._pending:
                return
            self._drainers.append(drained)
        drained.get()

    def cancel_all(self) -> None:
        """Accepts no more, and waits for the answers but not for the callbacks."""
        self._is_shut_down = True
        self._pool.shutdown()

    def join(self, timeout: float | None = None) -> None:
        """After `cancel_all`, waits for the callbacks, unless it is called by one."""
        with self._lock:
            courier = self._courier
        if courier is not None and courier is not threading.current_thread():
            courier.join(timeout)


_dispatchers: weakref.WeakValueDictionary[int, Dispatcher] = weakref.WeakValueDictionary()
# What a forked child has of its parent's pools. To destroy it would take locks that may be held for ever.
_inherited: list[object] = []


def _all_dispatchers() -> list[Dispatcher]:
    """Unlike a loop over the dict, this is safe while other threads add to it."""
    return [dispatcher for reference in _dispatchers.valuerefs() if (dispatcher := reference())]


def _start_afresh() -> None:
    for dispatcher in _all_dispatchers():
        _inherited.append((dispatcher._pool, dispatcher._pending))
        dispatcher._start()


def shut_down_all() -> None:
    dispatchers = _all_dispatchers()
    for dispatcher in dispatchers:
        dispatcher.cancel_all()
    end = time.monotonic() + _CALLBACKS_MAY_DELAY_EXIT
    for dispatcher in dispatchers:
        dispatcher.join(max(end - time.monotonic(), 0))


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(shut_down_all)
