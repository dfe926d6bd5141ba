"""The options that every run takes."""

from typing import TypedDict

from . import _native
from ._arguments import as_optional_seconds, expect
from ._errors import Error
from ._profile import Profile


class Cancellation:
    """Ends the calls that it is given to as `cancellation=`, from any thread. It cannot be taken back."""

    def __init__(self) -> None:
        self._native = _native.StopSource()

    def cancel(self) -> None:
        self._native.request_stop()

    @property
    def is_cancelled(self) -> bool:
        return self._native.stop_requested()


class WaitOptions(TypedDict, total=False):
    timeout: float | None
    """After this many seconds the call fails with DEADLINE: in a queue, in a wait or between workloads."""
    memory_timeout: float | None
    """In place of the runtime's. Zero fails at once, with BUDGET_BUSY, where a budget has no room."""
    cancellation: Cancellation | None
    """Makes the call fail with CANCELLED, at the same points as `timeout`."""


class RunOptions(WaitOptions, total=False):
    profile: Profile | None


def as_options(options: WaitOptions, *origins: object) -> _native.CallOptions | None:
    """`origins` are those of the networks that are to run, if any."""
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
    return _native.CallOptions(
        as_optional_seconds(options.get("timeout"), "timeout"),
        as_optional_seconds(options.get("memory_timeout"), "memory_timeout"),
        None if cancellation is None else cancellation._native,
        profile._native if isinstance(profile, Profile) else None,
    )
