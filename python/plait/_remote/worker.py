"""The actor that holds one runtime's objects."""

import asyncio
import itertools
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .. import _native
from .._arrays import Array
from .._errors import Error, ErrorCode
from .wire import Call, Recipe, Reference, Reply, map_leaves

# Each call gets a thread at once, as it has its caller's locally. With a few threads, calls that wait for
# memory could keep out the release or the cancellation that they wait for.
MOST_CALLS = 10_000

_KEPT = (
    *(_native.Runtime, _native.Network, _native.Handle, _native.Allocation),
    *(_native.Profile, _native.StopSource, _native.Pool, _native.Ticket),
)

# The status and its message, how many seconds ago the request began and ended, and its results.
Answer = tuple[int, str, float, float, list[Any]]


class Worker:
    def __init__(self) -> None:
        self._objects: dict[int, object] = {}
        self._keys = itertools.count()
        self._drop_lock = threading.Lock()
        self._threads = ThreadPoolExecutor(MOST_CALLS, "plait-call")
        self._current = threading.local()
        self._model_names: dict[str, str] = {}
        self._functions: dict[str, Callable[..., object]] = {
            "create_runtime": self._create_runtime,
            "load": self._load,
            "answers": self._answers,
            "ping": lambda: None,
        }

    async def version(self) -> str:
        """Apart from `serve`, since another version may speak otherwise."""
        return _native.version

    async def serve(self, call: Call) -> Reply:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._serve, call)

    def _serve(self, call: Call) -> Reply:
        self._drop(call.dropped)
        self._current.notes = notes = list[str]()
        try:
            result = self._find(call)(*map_leaves(self._receive, call.arguments))
        except Error as error:
            return Reply(None, (self._with_names(str(error)), error.code), notes)
        return Reply(map_leaves(self._send, result), None, notes)

    def _drop(self, keys: Sequence[int]) -> None:
        """Several calls may bring the same key, and each goes on only once that memory is free."""
        if keys:
            with self._drop_lock:
                for key in keys:
                    self._objects.pop(key, None)

    def _find(self, call: Call) -> Any:
        if call.owner is not None:
            return getattr(self._objects[call.owner.key], call.name)
        return self._functions.get(call.name) or getattr(_native, call.name)

    def _receive(self, value: object) -> object:
        match value:
            case Reference(key):
                return self._objects[key]
            case Recipe(kind, arguments):
                return getattr(_native, kind)(*map_leaves(self._receive, arguments))
            case np.ndarray() if not value.flags.aligned:
                return value.copy()
        return value

    def _send(self, value: object) -> object:
        if not isinstance(value, _KEPT):
            return value
        key = next(self._keys)
        self._objects[key] = value
        number = value.number() if isinstance(value, _native.Allocation) else 0
        return Reference(key, type(value).__name__, number)

    def _create_runtime(self, isa: str, wants_notes: bool, *settings: Any) -> _native.Runtime:
        return _native.Runtime(isa, self._note if wants_notes else None, *settings)

    def _note(self, message: str) -> None:
        self._current.notes.append(self._with_names(message))

    def _load(
        self,
        runtime: _native.Runtime,
        name: str,
        content: Array,
        options: _native.LoadOptions,
        has_signature: bool,
        limits: Sequence[int],
    ) -> _native.Network:
        """Through a file, since only a file's weights can be cached, and its path tells models apart."""
        try:
            with tempfile.TemporaryDirectory(prefix="plait-") as folder:
                path = Path(folder, "model.plait")
                self._model_names[str(path)] = name
                path.write_bytes(content.data)
                if has_signature:
                    # A .plait file has none to pick, but a model can tell which it was read with.
                    return runtime.load(_native.Model.read(str(path), "", limits), options)
                return runtime.load_file(str(path), options)
        except OSError as error:
            raise Error(f"{name}: the worker cannot store it: {error}", ErrorCode.FILE_ACCESS) from None

    def _with_names(self, message: str) -> str:
        """Calls each model what the client does."""
        for path, name in self._model_names.copy().items():
            message = message.replace(path, name)
        return message

    def _answers(self, tickets: Sequence[_native.Ticket]) -> list[Answer]:
        """Of requests that are done. Times are ages, since the client's clock has another zero."""
        answers = []
        for ticket in tickets:
            outcome = ticket.outcome()
            assert outcome is not None
            status, message, start, end = outcome
            assert start is not None and end is not None
            ticket.give_back()
            message, now = message and self._with_names(message), time.monotonic()
            answers.append((status, message, now - start, now - end, ticket.results()))
        return answers
