"""Where the engine's objects live: in this process, or on a worker.

The public classes are the same for both. For a worker their `_native` is a stand-in, which has the methods of
the extension module's object, and an `engine` that has the module's functions.
"""

from collections.abc import Callable
from typing import Protocol

from . import _native


class Engine(Protocol):
    """The part of the extension module that makes objects of a runtime, or takes them."""

    @property
    def LoadOptions(self) -> Callable[..., _native.LoadOptions]: ...
    @property
    def CallOptions(self) -> Callable[..., _native.CallOptions]: ...
    @property
    def StopSource(self) -> Callable[[], _native.StopSource]: ...
    @property
    def Handle(self) -> Callable[[_native.Network], _native.Handle]: ...
    @property
    def BoundRun(self) -> Callable[..., _native.BoundRun]: ...
    @property
    def Profile(self) -> Callable[[_native.Network, int], _native.Profile]: ...
    @property
    def Pool(self) -> Callable[[_native.Runtime, int, int], _native.Pool]: ...
    @property
    def allocate(self) -> Callable[..., _native.Allocation]: ...
    @property
    def make_tuple(self) -> Callable[..., _native.Allocation]: ...
    @property
    def execute(self) -> Callable[..., list[_native.Allocation]]: ...
    @property
    def run_chain(self) -> Callable[..., list[_native.Allocation]]: ...
    @property
    def dlpack_device(self) -> Callable[[str], tuple[int, int]]: ...


def engine_of(native: object) -> Engine:
    engine: Engine = getattr(native, "engine", _native)
    return engine
