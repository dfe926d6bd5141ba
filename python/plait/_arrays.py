"""Between the caller's arrays and the bytes that the engine takes and gives."""

import functools
import importlib
import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._dlpack import BorrowedTensor, Streams, borrow, device_of, export, resolve
from ._errors import Error

Array = NDArray[Any]
Bytes: TypeAlias = bytes | bytearray | memoryview
RawResult = tuple[int, tuple[int, ...], Array]
RawTensor: TypeAlias = RawResult | BorrowedTensor

# In the order of plait::DataType.
_NAMES = (
    *("float32", "float64", "float16", "bfloat16", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("int4", "uint4"),
)
ELEMENT_TYPES = len(_NAMES)
_BFLOAT16 = _NAMES.index("bfloat16")
_FIRST_OF_FOUR_BITS = _NAMES.index("int4")


@functools.cache
def dtype_of(number: int) -> np.dtype[Any]:
    """ml_dtypes takes longer to import than most models take to load, so it waits until one needs it."""
    is_numpys = number != _BFLOAT16 and number < _FIRST_OF_FOUR_BITS
    library = np if is_numpys else importlib.import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(library, _NAMES[number]))
    return dtype


@functools.lru_cache(maxsize=2 * ELEMENT_TYPES)
def _number_of(dtype: np.dtype[Any]) -> int | None:
    number = _NAMES.index(dtype.name) if dtype.name in _NAMES else None
    return number if number is not None and dtype == dtype_of(number) else None


def element_number(dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and dtype in _NAMES:
        return _NAMES.index(dtype)
    try:
        # NumPy reads None as float64, and one of its own numbers as that number's type.
        known = None if dtype is None or isinstance(dtype, np.generic) else np.dtype(dtype)
    except (TypeError, ValueError):
        known = None
    if known is None:
        raise Error(f"an element type must be a dtype, such as np.float32, not {dtype!r}")
    if (number := _number_of(known)) is None:
        raise Error(f"no tensor has elements of the type {known}")
    return number


def is_scipy_matrix(value: object) -> bool:
    """Whoever has one has imported SciPy."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def _is_masked(value: object) -> bool:
    """Whoever has one has imported its module, which takes longer than a small model takes to load."""
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


class Symbolic:
    """What has no elements until a graph runs."""


def as_array(value: object, dtype: np.dtype[Any] | None = None) -> Array:
    """An array or a DLPack tensor keeps its type and memory.

    Python's numbers and lists become `dtype`. Without one, integers are int64 and floats float32.
    """
    if isinstance(value, np.ndarray):
        if _is_masked(value):
            raise Error("a masked array has no meaning here; fill it first")
        return value
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if hasattr(value, "toarray"):
        raise Error(f"a dense array was expected, not a sparse {type(value).__name__}; call its toarray()")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"this {type(value).__name__} is not an array: {error}") from None
    if isinstance(value, np.generic) or not isinstance(value, int | float | list | tuple | range):
        if array.dtype == object:
            raise Error(f"an array or numbers were expected, not {type(value).__name__}")
        return array
    if array.dtype in (np.float64, object):
        return _from_objects(np.asarray(value, object), dtype)
    return array if dtype is None else cast(array, dtype)


def _from_objects(objects: Array, dtype: np.dtype[Any] | None) -> Array:
    """NumPy rounds integers to float64 if a float is among them, or if they are of several types."""
    kinds = set(map(type, objects.flat))
    if any(issubclass(kind, Symbolic) for kind in kinds):
        raise Error(
            "a Value cannot be part of an array or a list; give each operand as an argument of its own, "
            "and join values into one tensor with Concat"
        )
    if dtype is None:
        dtype = np.dtype(
            np.int64 if all(issubclass(kind, int | np.integer) for kind in kinds) else np.float32
        )
    return cast(objects.astype(np.float64) if kinds <= {float} else objects, dtype)


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """A float may round to a float, though not to infinity. Any other change of a number is an error."""
    array = _in_host_order(array)
    if array.dtype == dtype:
        return array
    is_from_floats = array.dtype != object and element_number(array.dtype) <= _BFLOAT16
    is_to_floats = element_number(dtype) <= _BFLOAT16
    try:
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise Error(f"these numbers do not fit the type {dtype}: {error}") from None
    suspects = np.isinf(result) if is_from_floats and is_to_floats else ...
    # Python compares an integer with a float exactly, which NumPy does not.
    for element, after in zip(
        array[suspects].ravel().tolist(), result[suspects].ravel().tolist(), strict=True
    ):
        before = element.item() if hasattr(element, "item") else element
        if before != after and not (is_to_floats and isinstance(before, float) and not math.isinf(after)):
            raise Error(f"these numbers do not fit the type {dtype}: {before!r} would become {after}")
    return result


def _in_host_order(array: Array) -> Array:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_dlpack(tensor: Any) -> Array:
    if device := device_of(tensor):
        raise Error(
            f"this {type(tensor).__name__} lies on {device}, but must be on the host: only a tensor that is "
            "an input or an output of a run may lie on a device"
        )
    capsule = export(resolve(tensor))
    try:
        array, is_bfloat16 = _native.from_dlpack(capsule)
    except (TypeError, RuntimeError):
        raise Error(
            f"this {type(tensor).__name__} cannot be read through DLPack: only tensors of numbers in the "
            "host's memory or on a CUDA device are supported"
        ) from None
    return array.view(dtype_of(_BFLOAT16)) if is_bfloat16 else array


def as_buffer(buffer: object, streams: Streams) -> BorrowedTensor:
    """For a run to write to. It is never a copy."""
    if not hasattr(buffer, "__dlpack__") or _is_masked(buffer):
        raise Error(f"a NumPy array or a DLPack tensor was expected, not {type(buffer).__name__}")
    if isinstance(buffer, np.ndarray) and _number_of(buffer.dtype) == _BFLOAT16:
        return _BFLOAT16, *borrow(buffer.view(np.uint16), streams, to_write=True)[1:]
    return borrow(buffer, streams, to_write=True)


def from_bytes(data: Bytes) -> Array:
    return np.frombuffer(data if memoryview(data).c_contiguous else bytes(data), np.uint8)


def to_raw(array: Array) -> RawResult:
    """Shares the array's memory if it is dense, row-major, aligned and of whole bytes in the host's order."""
    number = _number_of(array.dtype)
    if number is None:
        array = _in_host_order(array)
        number = element_number(array.dtype)
    if not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy()
    if number >= _FIRST_OF_FOUR_BITS:
        return number, array.shape, _pack_halves(array)
    return number, array.shape, array.view(np.uint16) if number == _BFLOAT16 else array


def from_raw(raw: RawResult) -> Array:
    number, shape, data = raw
    if number >= _FIRST_OF_FOUR_BITS:
        data = np.stack([data & 0xF, data >> 4], axis=-1).reshape(-1)[: math.prod(shape)]
    return np.ndarray(shape, dtype_of(number), data)


def _pack_halves(array: Array) -> Array:
    """ml_dtypes gives each four-bit element a byte; the engine packs two, low half first."""
    halves = np.zeros(array.size + array.size % 2, np.uint8)
    halves[: array.size] = array.reshape(-1).view(np.uint8) & 0xF
    packed: Array = halves[0::2] | halves[1::2] << 4
    return packed
