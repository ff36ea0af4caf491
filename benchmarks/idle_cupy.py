"""Takes CuPy's place, does nothing, and counts the launches, copies and waits that it is asked for.

Its arrays have shapes but no values, and whatever is read from them is zero.
"""

import ctypes
from collections import Counter
from contextlib import nullcontext
from functools import cache
from math import prod
from types import SimpleNamespace

import numpy as np

TO_DEVICE, TO_HOST = 1, 2
MEMORY = SimpleNamespace(ptr=1 << 40)
counts = Counter()


class Device(nullcontext):
    id = 0


class Stream:
    ptr = 0

    def __init__(self, **options):
        pass

    def record(self, stream):
        """An event is the same, with this."""

    def synchronize(self):
        counts["waits"] += 1


class Pinned(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


class ndarray:
    __cuda_array_interface__ = None
    data, device = MEMORY, Device()

    def __init__(self, shape, dtype):
        self.shape = shape if isinstance(shape, tuple) else (shape,)
        self.dtype = np.dtype(dtype)
        self.ndim, self.size, self.itemsize = len(self.shape), prod(self.shape), self.dtype.itemsize

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, part):
        return ndarray((len(range(self.shape[0])[part]), *self.shape[1:]), self.dtype)

    def __array_function__(self, function, types, arguments, options):
        assert function is np.empty_like
        return ndarray(options.get("shape", self.shape), (*arguments, self.dtype)[1])

    def ravel(self):
        return self if self.ndim == 1 else ndarray(self.size, self.dtype)

    def reshape(self, shape):
        return ndarray(shape, self.dtype)

    def astype(self, dtype, order="K", copy=True):
        if dtype == self.dtype and not copy:
            return self
        counts["launches"] += 1
        return ndarray(self.shape, dtype)


def RawKernel(*description):
    def launch(grid, block, arguments):
        counts["launches"] += 1

    return launch


def _copy(to, source, size, kind, stream):
    counts["copies"] += 1
    counts["bytes"] += size
    if kind == TO_HOST:
        ctypes.memset(to, 0, size)


cuda = SimpleNamespace(
    Device=lambda index: ndarray.device,
    Event=Stream,
    Stream=Stream,
    alloc=lambda size: MEMORY,
    alloc_pinned_memory=Pinned,
    get_current_stream=cache(Stream),
    runtime=SimpleNamespace(
        memcpyAsync=_copy, memcpyHostToDevice=TO_DEVICE, memcpyDeviceToHost=TO_HOST
    ),
)
