"""The stand-in driver as another library in the process would use it, and a model to run on it."""

import contextlib
import ctypes
import functools
import os
import pathlib
import re
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np

import plait

f32 = np.float32
WEIGHTS = np.random.default_rng(0).standard_normal((64, 16), f32)
X = np.random.default_rng(1).standard_normal((8, 64), f32)


def layer():
    graph = plait.GraphBuilder()
    graph.output("y", graph.op("Tanh", graph.input("x", f32, [None, 64]) @ WEIGHTS))
    return graph.build()


def assert_layer(y, x=X):
    np.testing.assert_allclose(y, np.tanh(np.float64(x) @ WEIGHTS), atol=1e-5, strict=False)


def folder():
    return pathlib.Path(os.environ["PLAIT_STAND_IN"])


def without_driver():
    """An environment with no GPU, even on a machine that has one."""
    kept = [path for path in os.environ["LD_LIBRARY_PATH"].split(":") if pathlib.Path(path) != folder()]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(kept), "CUDA_VISIBLE_DEVICES": ""}


@functools.cache
def driver():
    return ctypes.CDLL(str(folder() / "libcuda.so.1"))


def call(name, *arguments):
    assert getattr(driver(), name)(*arguments) == 0, name


def _counter_names():
    header = (pathlib.Path(__file__).parents[2] / "backends/cuda/stand_in/control.hpp").read_text()
    return re.findall(r"size_t (\w+) = 0;", header.partition("struct Counters {")[2].partition("};")[0])


class Counters(ctypes.Structure):
    _fields_ = tuple((name, c_size_t) for name in _counter_names())


def counters():
    read = driver()._ZN5plait8stand_in12ReadCountersEv
    read.restype = Counters
    return read()


@contextlib.contextmanager
def unchanged(*names):
    before = counters()
    yield
    after = counters()
    assert {name: getattr(after, name) - getattr(before, name) for name in names} == dict.fromkeys(names, 0)


def take_violations():
    """The bytes of a vector of them. Each was printed."""

    class Vector(ctypes.Structure):
        _fields_ = (("begin", c_size_t), ("end", c_size_t), ("capacity", c_size_t))

    take = driver()._ZN5plait8stand_in14TakeViolationsB5cxx11Ev
    take.restype = Vector
    found = take()
    return found.end - found.begin


def fail_next(function, status):
    """Makes the next call of one of the driver's functions fail."""

    class String(ctypes.Structure):
        _fields_ = (("data", ctypes.c_char_p), ("size", c_size_t), ("capacity", c_size_t * 2))

    name = (
        "_ZN5plait8stand_in8FailCallERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEm14cudaError_enum"
    )
    driver()[name](byref(String(function.encode(), len(function))), c_size_t(1), status)


@functools.cache
def _context(device):
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def current(device=0):
    call("cuCtxPushCurrent_v2", _context(device))
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))


class Stream:
    """Like PyTorch's. It runs nothing until something waits for it."""

    def __init__(self):
        stream = c_void_p()
        with current():
            call("cuStreamCreate", byref(stream), 1)  # non-blocking
        self.cuda_stream = stream.value


class _Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_uint64), ("kind", c_int32), ("device", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


_Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Managed(ctypes.Structure):
    _fields_ = (
        *(("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", _Deleter)),
        *(("flags", c_uint64), ("tensor", _Tensor)),
    )


_NAME = b"dltensor_versioned"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(POINTER(Managed), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_lent = {}
_give_back = _Deleter(_lent.pop)


def peek(capsule):
    """Valid as long as the capsule."""
    return _open_capsule(capsule, _NAME).contents


def download(address, like, device=0, stream=None):
    result = np.empty_like(like)
    with current(device):
        call(
            "cuMemcpyDtoHAsync_v2",
            c_void_p(result.ctypes.data),
            c_uint64(address),
            c_size_t(result.nbytes),
            c_void_p(stream),
        )
        call("cuStreamSynchronize", c_void_p(stream))
    return result


class DeviceArray:
    """A producer of DLPack tensors. Its upload is only queued, on `stream` or the default one."""

    def __init__(self, array, device=0, stream=None, *, offset=0, strides=None, read_only=False, dtype=f32):
        self.array, self.device, self.stream = np.ascontiguousarray(array, dtype), device, stream
        self.offset, self.strides, self.read_only = offset, strides, read_only
        self.streams_asked = []
        self.base = c_uint64()
        with current(device):
            call("cuMemAlloc_v2", byref(self.base), c_size_t(max(self.array.nbytes + offset, 1)))
            call(
                "cuMemcpyHtoDAsync_v2",
                c_uint64(self.base.value + offset),
                c_void_p(self.array.ctypes.data),
                c_size_t(self.array.nbytes),
                c_void_p(stream),
            )

    def read(self):
        return download(self.base.value + self.offset, self.array, self.device, self.stream)

    @property
    def is_lent(self):
        return any(lender is self for _, lender in _lent.values())

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        self.streams_asked.append(stream)
        sizes = c_int64 * self.array.ndim
        element = "iuf".index(self.array.dtype.kind), 8 * self.array.itemsize, 1
        tensor = _Tensor(self.base.value, 2, self.device, self.array.ndim, *element, sizes(*self.array.shape))
        tensor.byte_offset = self.offset
        if self.strides is not None:
            tensor.strides = sizes(*self.strides)
        managed = Managed(1, 0, None, _give_back, int(self.read_only), tensor)
        _lent[ctypes.addressof(managed)] = managed, self
        return _new_capsule(ctypes.addressof(managed), _NAME, None)
