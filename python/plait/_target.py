"""Ray clusters, as places for a runtime to live."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._arguments import as_seconds, expect
from ._errors import Error, ErrorCode

if TYPE_CHECKING:
    from ._remote.engine import RemoteEngine

# With these a worker would outlive its client, be shared, come back empty, run a call twice, or stall.
_RESERVED = (
    "get_if_exists",
    "lifetime",
    "max_concurrency",
    "max_pending_calls",
    "max_restarts",
    "max_task_retries",
)


@dataclasses.dataclass(frozen=True)
class Target:
    """A Ray cluster, and where in it a runtime's worker goes. An address alone stands for its default."""

    address: str = "auto"
    """As for `ray.init`. "auto" is the cluster that this process is connected to, or else that Ray finds."""
    actor_options: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    """Ray's, such as `num_cpus`, `num_gpus`, `resources`, `scheduling_strategy` and `runtime_env`."""
    start_timeout: float = 60
    """The seconds to wait for the cluster to find room for the worker, and to start it."""

    def __post_init__(self) -> None:
        expect(self.address, str, "the address of a cluster must be a string")
        if not self.address:
            raise Error('the address of a cluster is empty; give "HOST:PORT", "ray://HOST:PORT" or "auto"')
        expect(self.actor_options, Mapping, "actor_options must be a dict of Ray's options for an actor")
        for name in _RESERVED:
            if name in self.actor_options:
                raise Error(f'the actor option "{name}" is plait\'s to set')
        object.__setattr__(self, "actor_options", dict(self.actor_options))
        object.__setattr__(self, "start_timeout", as_seconds(self.start_timeout, "start_timeout"))


def check_target(target: str | Target | None) -> None:
    expect(target, str | Target | None, "the target must be the address of a Ray cluster or a plait.Target")


def start_engine(target: str | Target) -> "RemoteEngine":
    """On a new worker. Nothing imports Ray before this."""
    whole = target if isinstance(target, Target) else Target(target)
    if importlib.util.find_spec("ray") is None:
        raise Error('a remote target needs Ray: pip install "plait[ray]"', ErrorCode.UNSUPPORTED)
    from ._remote.engine import RemoteEngine

    return RemoteEngine(whole)
