"""Where the time of a network's runs goes."""

import dataclasses
from typing import TYPE_CHECKING

from . import _native
from ._arguments import as_count
from ._engine import engine_of
from ._errors import Error

if TYPE_CHECKING:
    from ._network import Network


@dataclasses.dataclass(frozen=True)
class ProfileRow:
    """One kernel of one workload. A copy that is made for a workload has a row of its own."""

    workload: int
    """An index into `Network.workloads`. Their count stands for a copy into an output."""
    name: str
    op: str
    backend: str
    kernel: str
    calls: int
    seconds: float


class Profile:
    """Give it as `profile=` to runs of one network and its handles, from any number of threads."""

    def __init__(self, network: "Network", *, most_events: int = _native.default_events) -> None:
        """The trace keeps the first `most_events` calls. The totals go on after them."""
        from ._network import Network  # It imports this module.

        if not isinstance(network, Network):
            raise Error(f"a profile is made for a plait.Network, not {type(network).__name__}")
        self._origin = network._origin
        native = network._native
        self._native = engine_of(native).Profile(native, as_count(most_events, "most_events"))

    def rows(self) -> list[ProfileRow]:
        """The most time first."""
        return [ProfileRow(*fields) for fields in self._native.rows()]

    def table(self) -> str:
        """The rows, and their sums for each kernel, as lines of text."""
        return self._native.table()

    def chrome_trace(self) -> str:
        """JSON for Perfetto or chrome://tracing, with a row for each thread."""
        return self._native.chrome_trace()

    def clear(self) -> None:
        self._native.clear()
