"""Stand-ins for the extension module and its objects, which live on a worker."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .. import _native
from .._errors import Error, ErrorCode
from .._model import Model
from .._target import Target
from .link import Link
from .pool import Pool
from .wire import Recipe, Reference, map_leaves


def _refuse(what: str, way: str) -> NoReturn:
    raise Error(f"{what} is not supported on a remote target; {way}", ErrorCode.UNSUPPORTED)


class RemoteEngine:
    """An `Engine` on a worker of its own, which lives as long as this or one of its objects."""

    def __init__(self, target: Target) -> None:
        self.link = Link(target)
        self._diagnostics: Callable[[str], None] | None = None

    def call(self, name: str, *arguments: object, owner: Reference | None = None) -> Any:
        """Calls a method of `owner`, or else a function. `arguments` keep their objects alive meanwhile."""
        reply = self.link.call(owner, name, map_leaves(self._send, arguments))
        value = map_leaves(self._receive, reply.value)
        if self._diagnostics is not None:
            for note in reply.notes:
                self._diagnostics(note)
        if reply.failure is not None:
            raise Error(*reply.failure)
        return value

    def _send(self, value: object) -> object:
        match value:
            case Proxy() | StopSource():
                return value.reference
            case Recipe(kind, arguments):
                return Recipe(kind, map_leaves(self._send, arguments))
            case np.ndarray():
                return np.asarray(value)  # The worker may not know a subclass.
            case _native.Borrowed():
                _refuse("a tensor on one of the client's devices", "copy it to the host")
        return value

    def _receive(self, value: object) -> object:
        match value:
            case Reference(kind="StopSource"):
                return StopSource(self, value)
            case Reference(kind=kind):
                return _PROXIES.get(kind, Proxy)(self, value)
            case np.ndarray():
                # Ray's is read-only, and holds its place in the object store.
                return value.copy()
        return value

    @property
    def is_lost(self) -> bool:
        try:
            self.call("ping")
        except Error as error:
            return error.code == ErrorCode.DEVICE_LOST
        return False

    def Runtime(self, isa: str, diagnostics: Callable[[str], None] | None, *settings: object) -> Any:
        self._diagnostics = diagnostics
        return self.call("create_runtime", isa, diagnostics is not None, *settings)

    def load(
        self, runtime: object, model: Model, options: object, has_signature: bool, limits: list[int]
    ) -> Any:
        return self.call("load", runtime, model._name, model._serialize(), options, has_signature, limits)

    def LoadOptions(self, *arguments: object) -> Any:
        return Recipe("LoadOptions", arguments)

    def CallOptions(self, *arguments: object) -> Any:
        return Recipe("CallOptions", arguments)

    def Pool(self, runtime: object, threads: int, queue_capacity: int) -> Any:
        return Pool(self, runtime, threads, queue_capacity)

    def BoundRun(self, *arguments: object) -> NoReturn:
        _refuse("bind", "call run()")

    def dlpack_device(self, backend: str) -> NoReturn:
        _refuse("DLPack", "call the allocation's read(), or give it to execute()")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """All the other functions and constructors are the worker's."""
        getattr(_native, name)
        return functools.partial(self.call, name)


class Proxy:
    """Has the methods of the object that it stands for, which goes when this does."""

    def __init__(self, engine: RemoteEngine, reference: Reference) -> None:
        self.engine = engine
        self.reference = reference

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments: self.engine.call(name, *arguments, owner=self.reference)

    def __reduce__(self) -> NoReturn:
        raise Error("what belongs to a remote runtime cannot be copied or pickled")

    def __del__(self) -> None:
        self.engine.link.drop(self.reference.key)


class _Allocation(Proxy):
    def number(self) -> int:
        return self.reference.number


class _Runner(Proxy):
    def run_into(self, *arguments: object) -> NoReturn:
        _refuse("run_into", "call run(), or execute() to leave the outputs on the worker")


class _Handle(_Runner):
    def keep(self, queued: object) -> None:
        """Without the caller's streams, no work outlasts its call."""

    def use_stream(self, *arguments: object) -> NoReturn:
        _refuse("use_stream", "the handle has a stream of its own there")

    def use_buffer(self, *arguments: object) -> NoReturn:
        _refuse("use_buffer", "call allocate()")


_PROXIES: dict[str, type[Proxy]] = {"Allocation": _Allocation, "Network": _Runner, "Handle": _Handle}


class StopSource:
    """A cancellation may outlive many runtimes, so unlike a `Proxy` this keeps no worker alive."""

    def __init__(self, engine: RemoteEngine, reference: Reference) -> None:
        self._engine = weakref.ref(engine)
        self.reference = reference

    def request_stop(self) -> None:
        """A worker that is lost has nothing left to stop."""
        if engine := self._engine():
            with contextlib.suppress(Error):
                engine.call("request_stop", owner=self.reference)

    def __del__(self) -> None:
        if engine := self._engine():
            engine.link.drop(self.reference.key)
