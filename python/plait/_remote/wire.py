"""What a client and its worker send each other."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import ErrorCode


@dataclasses.dataclass(frozen=True)
class Reference:
    """An object of the extension module, which the worker keeps until the client drops its key."""

    key: int
    kind: str
    """The name of its class."""
    number: int = 0
    """Of an allocation, for messages that must not need the worker."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Options, which the worker makes for one call."""

    kind: str
    arguments: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Call:
    owner: Reference | None
    """None for a function of the worker, or else of the extension module."""
    name: str
    arguments: tuple[Any, ...]
    dropped: Sequence[int]
    """The keys of objects that are to go first."""


@dataclasses.dataclass(frozen=True)
class Reply:
    value: Any
    failure: tuple[str, ErrorCode] | None
    notes: Sequence[str]
    """For the client's `diagnostics`."""


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested tuples and lists, with all else that is in them replaced."""
    if type(value) in (tuple, list):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)
