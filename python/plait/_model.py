"""Models before they are loaded."""

import dataclasses
import os
import pathlib
import tempfile
from collections.abc import Callable
from typing import Literal, Self, TypeAlias

import numpy as np

from . import _native
from ._arguments import Path, as_path, as_signature
from ._arrays import Array, Bytes, from_bytes
from ._errors import Error, ErrorCode
from ._limits import UNLIMITED, Limits, as_limits
from ._ports import Port, group_ports

WeightFormat: TypeAlias = Literal["fp16", "int8"]


@dataclasses.dataclass(frozen=True)
class WeightChange:
    """What compression did to one tensor of weights."""

    node: str
    """The first that reads it."""
    elements: int
    relative: float
    """The norm of the change over that of the weights."""
    largest: float
    """The largest change of one weight."""


class Model:
    """A verified graph with its weights, before any backend has seen it. It never changes."""

    def __init__(
        self,
        source: Path | Bytes,
        *,
        data_folder: Path | None = None,
        signature: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Reads a .plait, ONNX or TFLite model.

        For bytes, `data_folder` is where ONNX external data lies. `signature` picks one of a TFLite model's
        entry points, by default the first. `limits` hold for `optimize` and `compress_weights` too, but a
        load has its own.
        """
        if isinstance(source, Bytes):
            self._name = "model in memory"
            self._native = _native.Model.read_bytes(
                from_bytes(source), as_path(data_folder or ""), as_signature(signature), as_limits(limits)
            )
        elif data_folder is not None:
            raise Error("data_folder is for a model in memory; a file's external data lies beside it")
        else:
            self._name = require_path(source)
            self._native = _native.Model.read(self._name, as_signature(signature), as_limits(limits))

    @classmethod
    def _wrap(cls, native: _native.Model, name: str) -> Self:
        """`name` is what the engine calls it in messages."""
        model = cls.__new__(cls)
        model._native, model._name = native, name
        return model

    @property
    def inputs(self) -> tuple[Port, ...]:
        return group_ports(self._native.inputs())

    @property
    def outputs(self) -> tuple[Port, ...]:
        return group_ports(self._native.outputs())

    @property
    def state(self) -> tuple[Port, ...]:
        """What each handle keeps from run to run, such as a TFLite model's variables."""
        return group_ports(self._native.state())

    @property
    def tensors(self) -> tuple[Port, ...]:
        """What its nodes compute and `GraphBuilder.inline` can name, in topological order."""
        return group_ports(self._native.tensors())

    def optimize(self) -> "Model":
        """The model after the passes, which depend on no backend or machine."""
        return Model._wrap(self._native.optimize(), self._name)

    def compress_weights(self, weights: WeightFormat) -> tuple["Model", list[WeightChange]]:
        """The model after the passes, with its float32 weights in fewer bits, and what that did to them."""
        if not isinstance(weights, str) or weights not in ("fp16", "int8"):
            raise Error(f'weights must be "fp16" or "int8", not {weights!r}')
        native, changes = self._native.compress_weights(weights == "int8")
        return Model._wrap(native, self._name), [WeightChange(*fields) for fields in changes]

    def write(self, path: Path) -> None:
        """Writes a .plait file. A failure leaves an older file of that name whole."""
        self._native.write(as_path(path))

    def _serialize(self) -> Array:
        """The bytes of a .plait file, which has all the weights within it."""
        try:
            with tempfile.TemporaryDirectory(prefix="plait-") as folder:
                path = pathlib.Path(folder, "model.plait")
                self.write(path)
                return np.fromfile(path, np.uint8)
        except OSError as error:
            raise Error(f"{self._name}: it cannot be packed: {error}", ErrorCode.FILE_ACCESS) from None

    def __reduce__(self) -> tuple[Callable[[Array], "Model"], tuple[Array]]:
        """It is pickled as a .plait file, which does not keep the names in `tensors`."""
        return _deserialize, (self._serialize(),)

    def __str__(self) -> str:
        """The graph as text, a node to a line."""
        return self._native.print()


def _deserialize(content: Array) -> Model:
    """A pickle can run any code, so limits would protect nobody, and the model's own may have been raised."""
    return Model(content.data, limits=UNLIMITED)


Source: TypeAlias = Path | Bytes | Model


def require_path(source: object) -> str:
    if not isinstance(source, str | os.PathLike):
        hint = "; pass its SerializeToString()" if hasattr(source, "SerializeToString") else ""
        raise Error(f"a model is a path, bytes or a plait.Model, not a {type(source).__name__}{hint}")
    return as_path(source)


def as_model(source: Source, signature: str | None = None, limits: Limits | None = None) -> Model:
    return source if isinstance(source, Model) else Model(source, signature=signature, limits=limits)


def convert(
    source: Source, path: Path, *, weights: WeightFormat | None = None, limits: Limits | None = None
) -> list[WeightChange]:
    """Optimises a model and writes it as a .plait file, as `plait convert` does.

    `weights` stores its float32 weights in fewer bits. Returns what that did to each tensor that changed.
    """
    if limits is not None and isinstance(source, Model):
        raise Error("limits are for a path or bytes; a plait.Model keeps those that it was made with")
    model = as_model(source, limits=limits)
    converted, changes = (model.optimize(), []) if weights is None else model.compress_weights(weights)
    converted.write(path)
    return changes
