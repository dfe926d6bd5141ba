"""Runs that a thread pool has accepted."""

import contextlib
import enum
import math
import threading
import time
from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from . import _native
from ._arguments import as_seconds
from ._errors import Error, ErrorCode

# Python handles Ctrl-C only between two waits.
_LONGEST_WAIT = 0.05

Callback: TypeAlias = Callable[["Request"], object]
Convert: TypeAlias = Callable[[list[Any]], dict[str, Any]]


class Priority(enum.Enum):
    """Higher ones go first, but starve no other. The values are those of plait::Priority."""

    HIGH = 0
    MEDIUM = 1
    LOW = 2


class Request:
    """An accepted run, which gets exactly one answer. Any thread may use it, and asyncio can await it.

    It runs whether or not it is kept. Its inputs must not change until it is done.
    """

    def __init__(self, ticket: _native.Ticket, convert: Convert, callback: Callback | None) -> None:
        self._ticket = ticket
        self._convert = convert
        self._callback = callback
        self._wakers: list[Callable[[], object]] = []
        self._result: dict[str, Any] | None = None
        self._result_lock = threading.Lock()

    @property
    def is_done(self) -> bool:
        """Whether it has its answer. Its callback may be yet to come."""
        return self._ticket.wait(0)

    @property
    def status(self) -> ErrorCode | None:
        """None until it is done."""
        outcome = self._ticket.outcome()
        return None if outcome is None else ErrorCode(outcome[0])

    @property
    def start(self) -> float | None:
        """When a thread took it up, by `time.monotonic`. None until it is done, and `end` if it never ran."""
        outcome = self._ticket.outcome()
        return None if outcome is None else outcome[2]

    @property
    def end(self) -> float | None:
        outcome = self._ticket.outcome()
        return None if outcome is None else outcome[3]

    def cancel(self) -> None:
        """It is answered with CANCELLED, unless it ends first."""
        self._ticket.cancel()

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it is done. Neither the timeout nor Ctrl-C cancels it."""
        end = math.inf if timeout is None else time.monotonic() + as_seconds(timeout, "timeout")
        while not self._ticket.wait(min(end - time.monotonic(), _LONGEST_WAIT)):
            if time.monotonic() >= end:
                return False
        return True

    def result(self) -> dict[str, Any]:
        """Waits, and returns the outputs or raises the error. A chain's outputs are allocations."""
        while (outcome := self._ticket.outcome()) is None:
            self.wait()
        if outcome[0] != ErrorCode.OK.value:
            raise Error(outcome[1], ErrorCode(outcome[0]))
        with self._result_lock:
            if self._result is None:
                self._result = self._convert(self._ticket.results())
            return self._result

    def __await__(self) -> Generator[Any, None, dict[str, Any]]:
        """A task that is cancelled cancels the request, and ends once that has let go of its handle."""
        if self.is_done:
            return self.result()
        import asyncio  # Slow to import, and whoever awaits has done so.

        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        # In this order, an answer that comes between the two lines is not missed.
        self._wakers.append(lambda: loop.call_soon_threadsafe(answered.set))
        if not self.is_done:
            try:
                yield from answered.wait().__await__()
            except asyncio.CancelledError:
                self.cancel()
                yield from answered.wait().__await__()
                raise
        return self.result()

    def _deliver(self) -> None:
        """Called once, after the answer."""
        self._ticket.give_back()
        for wake in self._wakers:
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                wake()
        self._wakers.clear()
        callback, self._callback = self._callback, None
        if callback is not None:
            callback(self)
