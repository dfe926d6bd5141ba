"""The way to one worker. This is the only module that knows Ray."""

import atexit
import contextlib
import functools
import os
import queue
import socket
import threading
import time
import urllib.parse
import weakref
from concurrent.futures import Future, wait
from typing import Any

import ray

from .. import _native
from .._dispatcher import shut_down_all
from .._errors import Error, ErrorCode
from .._target import Target
from .wire import Call, Reference, Reply, map_leaves
from .worker import MOST_CALLS, Worker

# In seconds. A client that is busy sends its dropped keys with its next call, and so saves one.
_DROPS_WAIT = 0.02
_LONGEST_CONNECT = 10
_LONGEST_CLOSE = 10
_CLOSE_POLL = 0.01
_CONNECTION_POLL = 0.5

_DISCONNECTED = "This process has disconnected from Ray"

_connect_lock = threading.Lock()
# The address by which a cluster was reached, for the one by which Ray knows it.
_aliases: dict[str, str] = {}
_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


class Link:
    """Starts a worker, which Ray ends when this is collected or its process dies. For any thread."""

    def __init__(self, target: Target) -> None:
        _connect(target.address)
        self._address = target.address
        self._job = _current_job()
        self._process = os.getpid()
        self._actor = _start_worker(target)
        self._loss: str | None = None
        self._callers: set[object] = set()
        # A key stays here until the worker has answered, so no later call can overtake its release.
        self._dropped: set[int] = set()
        self._has_dropped: queue.SimpleQueue[bool] = queue.SimpleQueue()
        threading.Thread(
            target=_sweep, args=(weakref.ref(self), self._has_dropped), name="plait-sweeper", daemon=True
        ).start()
        weakref.finalize(self, self._has_dropped.put, False)
        _links.add(self)

    def call(self, owner: Reference | None, name: str, arguments: tuple[Any, ...]) -> Reply:
        caller = object()
        try:
            # In this order, `close` either finds the call or refuses it.
            self._callers.add(caller)
            self._require_usable()
            return self._exchange(owner, name, arguments)
        finally:
            self._callers.discard(caller)

    def _exchange(self, owner: Reference | None, name: str, arguments: tuple[Any, ...]) -> Reply:
        dropped = list(self._dropped.copy())
        try:
            reply = self._await(self._actor.serve.remote(Call(owner, name, arguments, dropped)))
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise self._explain(error) from None
        except Exception:
            # Ray has no exception of its own for an actor of an earlier connection.
            if self._is_connected():
                raise
            raise Error(self._lose(_DISCONNECTED), ErrorCode.DEVICE_LOST) from None
        self._dropped.difference_update(dropped)
        return reply

    def drop(self, key: int) -> None:
        """Takes no lock and calls nothing of Ray's, since the garbage collector may call it anywhere."""
        self._dropped.add(key)
        self._has_dropped.put(True)

    def close(self) -> None:
        """Ends the worker, and waits for the calls that this makes fail."""
        if os.getpid() != self._process or not ray.is_initialized():
            return
        self._abandon("This process is exiting")
        end = time.monotonic() + _LONGEST_CLOSE
        while self._callers and time.monotonic() < end:
            time.sleep(_CLOSE_POLL)

    def _require_usable(self) -> None:
        if os.getpid() != self._process:
            raise Error("a remote runtime cannot be used in a forked child", ErrorCode.UNSUPPORTED)
        # Ray would answer a call by starting a cluster of its own.
        if not ray.is_initialized():
            self._lose(_DISCONNECTED)
        if self._loss is not None:
            raise Error(self._loss, ErrorCode.DEVICE_LOST)

    def _await(self, pending: Any) -> Reply:
        """Waits outside Ray, which crashes if it is shut down while a thread is in `ray.get`."""
        answer: Future[Reply] = pending.future()
        try:
            while not wait([answer], _CONNECTION_POLL).done:
                if not self._is_connected():
                    raise Error(self._lose(_DISCONNECTED), ErrorCode.DEVICE_LOST)
        except (KeyboardInterrupt, SystemExit):
            answer.add_done_callback(self._discard)
            raise
        return answer.result()

    def _is_connected(self) -> bool:
        # A connection that is half made or half closed raises all sorts of exceptions.
        with contextlib.suppress(Exception):
            return bool(ray.is_initialized()) and _current_job() == self._job
        return False

    def _discard(self, abandoned: Future[Reply]) -> None:
        """Drops what a call made after its caller had stopped waiting."""

        def drop(leaf: object) -> None:
            if isinstance(leaf, Reference):
                self.drop(leaf.key)

        if abandoned.exception() is None:
            map_leaves(drop, abandoned.result().value)

    def _explain(self, error: Exception) -> Error:
        if not self._is_connected():
            return Error(self._lose(_DISCONNECTED), ErrorCode.DEVICE_LOST)
        failures = ray.exceptions
        if isinstance(error, failures.RayTaskError):
            code = ErrorCode.OUT_OF_MEMORY if isinstance(error.cause, MemoryError) else ErrorCode.INTERNAL
            return Error(f"the worker failed: {error}", code)
        if isinstance(error, failures.ObjectStoreFullError | failures.OutOfDiskError):
            return Error(f"Ray has no room for the tensors: {error}", ErrorCode.OUT_OF_MEMORY)
        # Even if it is only out of reach, nobody knows whether the call released inputs or advanced state.
        return Error(self._abandon(f"Ray says: {error}"), ErrorCode.DEVICE_LOST)

    def _abandon(self, reason: str) -> str:
        message = self._lose(reason)
        # Otherwise Ray would connect again to do it.
        if self._is_connected():
            with contextlib.suppress(Exception):
                ray.kill(self._actor)
        return message

    def _lose(self, reason: str) -> str:
        self._loss = self._loss or (
            f'the worker on "{self._address}" is lost, with its networks, handles and allocations; '
            f"make a new plait.Runtime. {reason}"
        )
        return self._loss

    def _send_dropped(self) -> None:
        if self._dropped:
            with contextlib.suppress(Error):
                self.call(None, "ping", ())


def _sweep(reference: "weakref.ref[Link]", has_dropped: queue.SimpleQueue[bool]) -> None:
    """Sends the keys that no call has taken along. It does not keep the link alive."""
    while has_dropped.get():
        time.sleep(_DROPS_WAIT)
        while not has_dropped.empty():
            if not has_dropped.get():
                return
        if link := reference():
            link._send_dropped()
        del link


def _connect(address: str) -> None:
    with _connect_lock:
        if not ray.is_initialized():
            _require_listener(address)
            try:
                ray.init(address)
            except (OSError, ValueError) as error:
                raise _unreachable(address, error) from None
            _aliases[_current_address()] = address
        current = _current_address()
        if address not in ("auto", current, _aliases.get(current)):
            raise Error(
                f'this process is connected to the Ray cluster at "{current}", and can use no other, '
                f'so the target must be that or "auto", not "{address}"'
            )
        _close_before_ray()


def _current_address() -> str:
    return str(ray.get_runtime_context().gcs_address)


def _current_job() -> tuple[str, str]:
    """Each cluster numbers its jobs from the start, but no two nodes have the same id."""
    # Unlike ray.get_runtime_context, this never connects.
    context = ray.runtime_context.get_runtime_context()
    return context.get_node_id(), context.get_job_id()


def _unreachable(address: str, error: Exception) -> Error:
    return Error(f'the Ray cluster at "{address}" cannot be reached: {error}', ErrorCode.DEVICE_LOST)


def _require_listener(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    try:
        parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
        if parts.port is not None:
            socket.create_connection((parts.hostname, parts.port), _LONGEST_CONNECT).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None


def _start_worker(target: Target) -> Any:
    where = f'the worker on "{target.address}"'
    try:
        options = {**target.actor_options, "max_concurrency": MOST_CALLS, "max_restarts": 0}
        actor = ray.remote(Worker).options(**options).remote()
    except (TypeError, ValueError) as error:
        raise Error(f"Ray refuses the actor_options: {error}") from None
    try:
        version = ray.get(actor.version.remote(), timeout=target.start_timeout)
    except ray.exceptions.GetTimeoutError:
        ray.kill(actor)
        raise Error(
            f"{where} did not start in {target.start_timeout:g} s; its actor_options are "
            f"{target.actor_options}, and the cluster has {ray.available_resources()} free",
            ErrorCode.DEADLINE,
        ) from None
    except ray.exceptions.RayError as error:
        raise Error(
            f"{where} did not start; each node needs plait installed. Ray says: {error}",
            ErrorCode.DEVICE_LOST,
        ) from None
    if version != _native.version:
        ray.kill(actor)
        raise Error(f"{where} has plait {version}, but this is {_native.version}", ErrorCode.UNSUPPORTED)
    return actor


@functools.cache
def _close_before_ray() -> None:
    """Ray aborts if a thread is inside it when it shuts down. What is registered later runs earlier."""

    @atexit.register
    def close() -> None:
        shut_down_all()
        for link in list(_links):
            link.close()
