"""Between the caller's arrays and the bytes that the engine takes and gives."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import Error

Array = NDArray[Any]
RawTensor = tuple[int, tuple[int, ...], Array]

# In the order of plait::DataType.
DTYPES: tuple[np.dtype[Any], ...] = tuple(
    np.dtype(element)
    for element in (
        *(np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.bool_),
        *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
        *(ml_dtypes.int4, ml_dtypes.uint4),
    )
)
_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_BFLOAT16 = _NUMBERS[np.dtype(ml_dtypes.bfloat16)]
_FIRST_OF_FOUR_BITS = _NUMBERS[np.dtype(ml_dtypes.int4)]


def element_number(dtype: DTypeLike) -> int:
    number = _NUMBERS.get(np.dtype(dtype))
    if number is None:
        raise Error(f"no tensor has elements of the type {np.dtype(dtype)}")
    return number


def as_array(value: object, dtype: np.dtype[Any] | None = None) -> Array:
    """An array or a DLPack tensor keeps its type and memory. Python's numbers and lists become `dtype`."""
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            raise Error("a masked array has no meaning here; fill it first")
        return value
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"this {type(value).__name__} is not an array: {error}") from None
    if dtype is None or isinstance(value, np.generic) or not isinstance(value, int | float | list | tuple):
        return array
    return _convert(array, dtype)


def _convert(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """Floats may round. Integers and bools must stay what they are."""
    if numbers.dtype not in _NUMBERS:
        raise Error(f"no tensor has elements of the type {numbers.dtype}")
    with np.errstate(invalid="ignore"):
        converted = numbers.astype(dtype)
    is_float = element_number(dtype) <= _BFLOAT16
    if not is_float and converted.tolist() != numbers.tolist():
        raise Error(f"these numbers do not fit the type {dtype}")
    return converted


def _from_dlpack(tensor: Any) -> Array:
    try:
        array, is_bfloat16 = _native.from_dlpack(tensor)
    except TypeError:
        reason = "only tensors of numbers in the host's memory are supported"
        try:
            tensor.__dlpack__()
        except Exception as error:
            reason = str(error)
        raise Error(f"this {type(tensor).__name__} cannot be read through DLPack: {reason}") from None
    return array.view(ml_dtypes.bfloat16) if is_bfloat16 else array


def to_raw(array: Array) -> RawTensor:
    """Shares the array's memory if it is dense, row-major, aligned and of whole bytes in the host's order."""
    number = _NUMBERS.get(array.dtype)
    if number is None:
        array = array.astype(array.dtype.newbyteorder("="))
        number = element_number(array.dtype)
    if not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy()
    if number >= _FIRST_OF_FOUR_BITS:
        return number, array.shape, _pack_halves(array)
    return number, array.shape, array.view(np.uint16) if number == _BFLOAT16 else array


def from_raw(raw: RawTensor) -> Array:
    number, shape, data = raw
    if number >= _FIRST_OF_FOUR_BITS:
        data = np.stack([data & 0xF, data >> 4], axis=-1).reshape(-1)[: math.prod(shape)]
    return np.ndarray(shape, DTYPES[number], data)


def _pack_halves(array: Array) -> Array:
    """ml_dtypes gives each four-bit element a byte; the engine packs two, low half first."""
    halves = np.zeros(array.size + array.size % 2, np.uint8)
    halves[: array.size] = array.reshape(-1).view(np.uint8) & 0xF
    packed: Array = halves[0::2] | halves[1::2] << 4
    return packed
