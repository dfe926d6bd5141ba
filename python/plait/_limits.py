"""The most that a model may ask for."""

import dataclasses
import sys

from . import _native
from ._arguments import as_count, expect


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """A model that asks for more is refused with OVER_LIMIT, by a message that names the limit."""

    # In the order of plait::Limits.
    rank: int = _native.default_limits[0]
    """The axes of a tensor. It can only be lowered."""
    nodes: int = _native.default_limits[1]
    """plait's own nodes, of which one node of a file may make several, with those of nested graphs."""
    nesting: int = _native.default_limits[2]
    """How deep If, Loop, functions and subgraphs lie in each other. Each level takes room on the stack."""
    tensor_bytes: int = _native.default_limits[3]
    """One input, constant or result: at load where its shape is known, and else when a run is planned."""
    reading_bytes: int = _native.default_limits[4]
    """All that reading makes beside the file: external data, sparse weights spelled out, and copies."""
    function_bytes: int = _native.default_limits[5]
    """The nodes that the calls of ONNX functions unfold into."""
    folding_steps: int = _native.default_limits[6]
    """The work of constant folding. Passing it is no error: what is left is computed in each run."""

    def __post_init__(self) -> None:
        as_limits(self)


def as_limits(limits: Limits | None) -> list[int]:
    expect(limits, Limits | None, "limits must be a plait.Limits")
    if limits is None:
        return _native.default_limits
    names = (field.name for field in dataclasses.fields(Limits))
    return [as_count(getattr(limits, name), f"the limit {name}") for name in names]


UNLIMITED = Limits(
    **{field.name: sys.maxsize for field in dataclasses.fields(Limits) if field.name != "rank"}
)
