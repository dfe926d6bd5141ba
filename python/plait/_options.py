"""The options that every run takes."""

import weakref
from typing import TypedDict

from . import _native
from ._arguments import as_optional_seconds, expect
from ._engine import Engine, engine_of
from ._errors import Error
from ._profile import Profile


class Cancellation:
    """Ends the calls that it is given to as `cancellation=`, from any thread. It cannot be taken back."""

    def __init__(self) -> None:
        self._native = _native.StopSource()
        self._on_workers: weakref.WeakKeyDictionary[Engine, _native.StopSource] = weakref.WeakKeyDictionary()

    def cancel(self) -> None:
        self._native.request_stop()
        # Unlike a loop over the dict, this is safe while other threads add to it.
        for reference in self._on_workers.keyrefs():
            if engine := reference():
                self._on_workers[engine].request_stop()

    def _source_in(self, engine: Engine) -> _native.StopSource:
        if engine is engine_of(self._native):
            return self._native
        source = self._on_workers.get(engine) or self._on_workers.setdefault(engine, engine.StopSource())
        # In this order, `cancel` on another thread is not missed.
        if self.is_cancelled:
            source.request_stop()
        return source

    @property
    def is_cancelled(self) -> bool:
        return self._native.stop_requested()


class WaitOptions(TypedDict, total=False):
    timeout: float | None
    """After this many seconds the call fails with DEADLINE: in a queue, in a wait or in the run."""
    memory_timeout: float | None
    """In place of the runtime's. Zero fails at once, with BUDGET_BUSY, where a budget has no room."""
    cancellation: Cancellation | None
    """Makes the call fail with CANCELLED, at the same points as `timeout`."""


class RunOptions(WaitOptions, total=False):
    profile: Profile | None


def as_options(native: object, options: WaitOptions, *origins: object) -> _native.CallOptions | None:
    """For a call on `native`. `origins` are those of the networks that are to run, if any."""
    if not options:
        return None
    known = (RunOptions if origins else WaitOptions).__annotations__
    for name in options:
        if name not in known:
            raise Error(f"there is no option {name}; the options are {', '.join(known)}")
    cancellation, profile = options.get("cancellation"), options.get("profile")
    expect(cancellation, Cancellation | None, "cancellation must be a plait.Cancellation")
    expect(profile, Profile | None, "profile must be a plait.Profile")
    if isinstance(profile, Profile) and any(origin is not profile._origin for origin in origins):
        raise Error("the profile was made for another network")
    engine = engine_of(native)
    return engine.CallOptions(
        as_optional_seconds(options.get("timeout"), "timeout"),
        as_optional_seconds(options.get("memory_timeout"), "memory_timeout"),
        None if cancellation is None else cancellation._source_in(engine),
        profile._native if isinstance(profile, Profile) else None,
    )
