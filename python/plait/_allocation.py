"""Tensors that stay on a backend."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from . import _native
from ._arguments import as_count, expect
from ._arrays import dtype_of, from_raw
from ._dlpack import HOST
from ._engine import Engine, engine_of
from ._errors import Error, ErrorCode
from ._sparse import PART_COUNT, SparseFormat, from_tensors

RawElement = tuple[_native.Allocation, tuple[int, ...]]
# The formats of the sparse matrices in an allocation, by their paths. To the runtime they are plain tuples.
Formats = Mapping[tuple[int, ...], SparseFormat]


class Allocation:
    """An immutable tensor in a backend's memory, or a tuple of tensors and tuples, such as a sparse matrix.

    It is released once: by `release`, by a run that it is given up to, at the end of a `with` block, or when
    it is collected. A tensor's memory goes when no allocation or run has it any more.
    """

    def __init__(self, native: _native.Allocation, formats: Formats | None = None) -> None:
        self._native = native
        self._formats = formats or {}

    def read(self) -> Any:
        """A copy on the host: an array, a sparse matrix, or nested tuples of them."""
        return self._read(())

    def _read(self, path: tuple[int, ...]) -> Any:
        if format := self._formats.get(path):
            return from_tensors(format, [self._native.read((*path, part)) for part in range(PART_COUNT)])
        count = self._native.describe(path)
        if isinstance(count, int):
            return tuple(self._read((*path, index)) for index in range(count))
        return from_raw(self._native.read(path))

    def release(self) -> None:
        """It is an error if that was done already."""
        self._native.release()

    @property
    def is_released(self) -> bool:
        """Also while a request holds it to release it. It comes back if that is answered before it begins."""
        with contextlib.suppress(Error):
            self._native.describe(())
            return False
        return True

    @property
    def is_tuple(self) -> bool:
        return isinstance(self._native.describe(()), int)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self._describe_tensor()[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._describe_tensor()[1]

    @property
    def backend(self) -> str:
        """The backend whose memory it belongs in, or "cpu" for the host's."""
        return self._describe_tensor()[2]

    @property
    def is_swapped(self) -> bool:
        """It lies on the host until a run needs it."""
        return self._describe_tensor()[3]

    def _describe_tensor(self) -> tuple[int, tuple[int, ...], str, bool]:
        found = self._native.describe(())
        if isinstance(found, int):
            raise Error(f"allocation {self._native.number()} is a tuple of {found}, where a tensor is needed")
        return found

    def __len__(self) -> int:
        """Of a tuple."""
        found = self._native.describe(())
        if not isinstance(found, int):
            raise Error(f"allocation {self._native.number()} is a tensor, where a tuple is needed")
        return found

    def __getitem__(self, path: int | tuple[int, ...]) -> "Allocation":
        """A new allocation that shares an element of a tuple. `t[1, 0]` is `t[1][0]`."""
        element = Element(self, _as_path(path if isinstance(path, tuple) else (path,)))
        return Allocation(self._native.share(element.path), formats_in(element))

    def __iter__(self) -> Iterator["Allocation"]:
        return iter([self[index] for index in range(len(self))])

    def at(self, *path: int) -> "Element":
        """Names an element as an input, with no new allocation. `release_inputs` releases the tuple."""
        return Element(self, _as_path(path))

    def destructure(self) -> tuple["Allocation", ...]:
        """Releases a tuple, and returns an allocation for each of its elements."""
        elements = enumerate(self._native.destructure())
        return tuple(Allocation(native, formats_in(self.at(index))) for index, native in elements)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(Error):
            self.release()

    def __bool__(self) -> bool:
        return True

    def __dlpack_device__(self) -> tuple[int, int]:
        return engine_of(self._native).dlpack_device(self.backend)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Lends a tensor where it lies, to be read only. It is complete, so no stream has to wait.

        The borrower keeps it from being freed or swapped out, even after its release.
        """
        home = self.__dlpack_device__()
        wanted = home if dl_device is None else tuple(dl_device)
        if wanted == HOST and (copy or (copy is None and home != HOST)):
            return self.read().__dlpack__(max_version=max_version)
        if copy or wanted != home:
            raise BufferError(f"it lies on {self.backend}, and can be lent there or copied to the host")
        try:
            return _native.lend(self._native).__dlpack__(max_version=max_version)
        except Error as error:
            if error.code == ErrorCode.UNSUPPORTED:
                raise BufferError(str(error)) from None
            raise

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("it lies on a backend; call its read(), or give it to execute()")

    def __reduce__(self) -> NoReturn:
        raise Error("an allocation cannot be copied or pickled; call its read()")

    def __repr__(self) -> str:
        try:
            found = self._native.describe(())
        except Error:
            text = "released"
        else:
            text = (
                f"tuple of {found}"
                if isinstance(found, int)
                else f"{dtype_of(found[0])} {found[1]} on {found[2]}"
            )
        return f"<plait.Allocation {self._native.number()}: {text}>"


@dataclasses.dataclass(frozen=True)
class Element:
    """An element of a tuple, from `Allocation.at`."""

    whole: Allocation
    path: tuple[int, ...]


def _as_path(indices: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(as_count(index, "an index into a tuple") for index in indices)


def formats_in(value: Allocation | Element) -> Formats:
    if isinstance(value, Allocation):
        return value._formats
    start, whole = tuple(value.path), formats_in(value.whole)
    return {path[len(start) :]: format for path, format in whole.items() if path[: len(start)] == start}


def require_own(engine: Engine, value: object, input_name: str | None = None) -> None:
    """A runtime refuses the allocations of another, but cannot even be shown those of another process."""
    if isinstance(value, Element):
        require_own(engine, value.whole, input_name)
    elif isinstance(value, Allocation) and engine_of(value._native) is not engine:
        where = "" if input_name is None else f'input "{input_name}": '
        raise Error(f"{where}allocation {value._native.number()} was not created by this runtime")


def as_element(value: Allocation | Element, *further: int) -> RawElement:
    if isinstance(value, Element):
        return as_element(value.whole, *_as_path(value.path), *further)
    expect(value, Allocation, "an element must be a plait.Allocation")
    return value._native, further
