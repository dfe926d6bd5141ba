"""Stand-ins for a worker's thread pool and its tickets. Answers are fetched, so no waiter asks the worker."""

import contextlib
import os
import queue
import threading
import time
from typing import TYPE_CHECKING, Any

from .._errors import Error, ErrorCode
from .worker import Answer

if TYPE_CHECKING:
    from .engine import RemoteEngine

# In seconds.
_LONGEST_POLL = 1

Terms = tuple[int, list["Ticket"], object]
Outcome = tuple[int, str, float | None, float | None]

_INHERITED: Outcome = (
    ErrorCode.CANCELLED.value,
    "the request was scheduled before a fork, and is answered in the parent only",
    None,
    None,
)


class Ticket:
    def __init__(self, proxy: Any) -> None:
        self.proxy = proxy
        self.engine = proxy.engine
        self._process = os.getpid()
        self._outcome: Outcome | None = None
        self._results: list[Any] = []
        self._answered = threading.Event()

    def answer(self, answer: Answer, now: float) -> None:
        status, message, start_age, end_age, self._results = answer
        self._outcome = status, message, now - start_age, now - end_age
        self._answered.set()

    def cancel(self) -> None:
        """If the worker is lost, that is the answer."""
        if self.outcome() is None:
            with contextlib.suppress(Error):
                self.proxy.cancel()

    def wait(self, seconds: float) -> bool:
        return self.outcome() is not None or (seconds > 0 and self._answered.wait(seconds))

    def outcome(self) -> Outcome | None:
        return self._outcome or (None if os.getpid() == self._process else _INHERITED)

    def results(self) -> list[Any]:
        return self._results

    def give_back(self) -> None:
        """The worker has."""


class Pool:
    """While requests are pending, a thread fetches their answers. A callback may hold up the courier."""

    def __init__(self, engine: "RemoteEngine", *settings: object) -> None:
        self._engine = engine
        self._settings = settings
        # Made on first use, since most runtimes never need theirs, and a forked child cannot make one.
        self._proxy: Any = None
        self._lock = threading.RLock()
        self._pending: dict[int, Ticket] = {}
        self._answered: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        self._fetcher: threading.Thread | None = None
        self._is_shut_down = False

    def schedule_run(self, number: int, target: object, inputs: object, terms: Terms) -> Ticket:
        return self._schedule("schedule_run", number, (target, inputs), terms)

    def schedule_chain(
        self, number: int, steps: object, results: object, release_inputs: bool, terms: Terms
    ) -> Ticket:
        return self._schedule("schedule_chain", number, (steps, results, release_inputs), terms)

    def _schedule(self, method: str, number: int, work: tuple[object, ...], terms: Terms) -> Ticket:
        priority, after, options = terms
        sent = priority, [ticket.proxy for ticket in after], options
        with self._lock:
            if self._is_shut_down:
                raise Error("the thread pool has been shut down", ErrorCode.CANCELLED)
            if self._proxy is None:
                self._proxy = self._engine.call("Pool", *self._settings)
            ticket = self._pending[number] = Ticket(getattr(self._proxy, method)(number, *work, sent))
            if self._fetcher is None:
                fetcher = threading.Thread(target=self._fetch_all, name="plait-fetcher", daemon=True)
                fetcher.start()
                self._fetcher = fetcher
        return ticket

    def _fetch_all(self) -> None:
        while True:
            try:
                self._fetch()
            except Error as error:
                self._fail_all(error)
            except Exception as error:  # Whatever goes wrong, each request must get its answer.
                self._fail_all(Error(f"the answer could not be fetched: {error!r}", ErrorCode.INTERNAL))
            with self._lock:
                if not self._pending:
                    self._fetcher = None
                    return

    def _fetch(self) -> None:
        numbers = self._proxy.take_answered(_LONGEST_POLL)
        with self._lock:
            # Ctrl-C in `_schedule` may have lost one.
            done = {number: self._pending[number] for number in numbers if number in self._pending}
        if done:
            self._post(done, self._engine.call("answers", [ticket.proxy for ticket in done.values()]))

    def _fail_all(self, error: Error) -> None:
        with self._lock:
            failed = self._pending.copy()
        for ticket in failed.values():
            ticket.cancel()
        self._post(failed, [(error.code.value, str(error), 0, 0, [])] * len(failed))

    def _post(self, tickets: dict[int, Ticket], answers: list[Answer]) -> None:
        now = time.monotonic()
        for ticket, answer in zip(tickets.values(), answers, strict=True):
            ticket.answer(answer, now)
        with self._lock:
            for number in tickets:
                self._pending.pop(number, None)
        self._answered.put(list(tickets))

    def take_answered(self, seconds: float) -> list[int]:
        try:
            return self._answered.get(timeout=0 if self._is_shut_down and not self._fetcher else seconds)
        except queue.Empty:
            return []

    def shutdown(self) -> None:
        with self._lock:
            self._is_shut_down = True
            fetcher = self._fetcher
        if fetcher is not None:
            with contextlib.suppress(Error):
                self._proxy.shutdown()
            fetcher.join()
        # Wakes the courier.
        self._answered.put([])
