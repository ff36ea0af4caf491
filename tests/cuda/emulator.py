"""A stand-in for the part of CuPy that seqtool uses, with the kernels running on the processor.

It is stricter than a GPU. Work on a stream happens only when something waits for it, so a missing
wait gives a wrong result. Fresh memory is poisoned, and fenced. Copies must be within a live block
of the device's memory at one end and pinned memory at the other. `real_cupy.py` runs the same tests
on the real package.
"""

import ctypes
import sys
import threading
import weakref
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from seqtool.kernels import pool
from seqtool.kernels.cuda import probe
from tests.cuda.host_compiler import CompileException, prepare_launch

POISON = 0xFF  # NaN as a float, and -1 as an integer.
FENCE = 512
TO_DEVICE, TO_HOST = 1, 2

_lock = threading.RLock()
_streams = weakref.WeakValueDictionary()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], []


_current = _Current()


class Device:
    def __init__(self, index):
        self.id = index

    def __enter__(self):
        _current.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _current.devices.pop()


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr, self.waiting = id(self), deque()
        _streams[self.ptr] = self

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *error):
        _current.streams.pop()

    def synchronize(self, until=None):
        with _lock:
            while self.waiting and (until is None or until in self.waiting.copy()):
                self.waiting.popleft()()


class Event:
    def __init__(self, disable_timing=False):
        self.stream = self.mark = None

    def record(self, stream):
        self.stream, self.mark = stream, lambda: None
        stream.waiting.append(self.mark)

    def synchronize(self):
        if self.stream:
            self.stream.synchronize(until=self.mark)


class Pinned(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


class Memory:
    """A block of device memory. Once dropped, it lasts until its stream's earlier work is done."""

    def __init__(self, cupy, size):
        block = np.full(size + 3 * FENCE, POISON, np.uint8)
        start = FENCE + -block.ctypes.data % FENCE
        self.bytes, self.ptr = block[start : start + size], block.ctypes.data + start
        stream, address = cupy.get_current_stream(), self.ptr
        cupy.blocks[address] = size
        cupy.streams_with_memory.add(stream)

        def check_fences():
            fences = np.concatenate([block[:start], block[start + size :]])
            assert (fences == POISON).all(), "a kernel wrote outside its memory"
            block[:] = POISON

        def release():
            del cupy.blocks[address]
            stream.waiting.append(check_fences)

        weakref.finalize(self, release)


class DeviceArray:
    """Enough of `cupy.ndarray` for the operations. Like it, it refuses to become a NumPy array."""

    __cuda_array_interface__ = None

    def __init__(self, cupy, memory, contents, device):
        self._cupy, self._memory, self._contents, self.device = cupy, memory, contents, device
        self.data = SimpleNamespace(ptr=contents.ctypes.data)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes"):
            return getattr(self._contents, name)
        if name in ("ravel", "reshape", "view"):
            return lambda *arguments: self._as(getattr(self._contents, name)(*arguments))
        raise AttributeError(name)

    def _as(self, view):
        return DeviceArray(self._cupy, self._memory, view, self.device)

    def __len__(self):
        return len(self._contents)

    def __getitem__(self, part):
        return self._as(self._contents[part])

    def __array__(self, *arguments, **options):
        raise TypeError("a device array does not turn into a NumPy array by itself")

    def __array_function__(self, function, types, arguments, options):
        if function is np.asarray:  # As in `np.asarray(values, like=self)`.
            [values] = arguments
            return values if isinstance(values, DeviceArray) else self._cupy.asarray(values)
        if function is not np.empty_like:
            return NotImplemented
        if options.get("shape") == 0:  # As in CuPy 14.2.
            del options["shape"]
        return self._cupy.asarray(np.empty_like(self._contents, *arguments[1:], **options), False)

    def astype(self, dtype, order="K", copy=True):
        if dtype == self.dtype and self._contents.flags.c_contiguous and not copy:
            return self
        return self._cupy.asarray(self.get().astype(dtype))

    def take(self, indices, axis):
        return self._cupy.asarray(self.get().take(indices, axis))

    def get(self):
        self._cupy.get_current_stream().synchronize()
        return self._contents.copy()


class EmulatedCupy:
    """Takes the place of the `cupy` module. Tests may change `capacity` and `devices`."""

    def __init__(self):
        self.capacity, self.devices = 1 << 32, 1
        self.blocks, self.peak_bytes, self.copied_bytes = {}, 0, 0
        self.streams_with_memory = set()  # CuPy's pool keeps some for each.
        self._pinned, self._default_stream = [], Stream()
        self.cuda = SimpleNamespace(
            Device=Device,
            Event=Event,
            Stream=Stream,
            alloc=self._alloc,
            alloc_pinned_memory=self._alloc_pinned_memory,
            get_current_stream=self.get_current_stream,
            compiler=SimpleNamespace(CompileException=CompileException),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            runtime=SimpleNamespace(
                getDeviceCount=lambda: self.devices,
                memcpyAsync=self._memcpy_async,
                memcpyHostToDevice=TO_DEVICE,
                memcpyDeviceToHost=TO_HOST,
            ),
        )

    def get_current_stream(self):
        return _current.streams[-1] if _current.streams else self._default_stream

    def RawKernel(self, code, name, options):
        def call(grid, block, arguments):
            with _lock:
                launch = prepare_launch(code, name, *grid, *block, arguments)
            self.get_current_stream().waiting.append(launch)

        return call

    def asarray(self, array, fill=True):
        memory = self._alloc(array.nbytes)
        contents = memory.bytes.view(array.dtype).reshape(array.shape)
        if fill:
            values = array.copy()
            self.get_current_stream().waiting.append(lambda: np.copyto(contents, values))
        return DeviceArray(self, memory, contents, Device(_current.devices[-1]))

    def _alloc(self, size):
        with _lock:
            needed = sum(self.blocks.copy().values()) + size
            if needed > self.capacity:
                raise OutOfMemoryError(size)
            self.peak_bytes = max(self.peak_bytes, needed)
            return Memory(self, size)

    def _alloc_pinned_memory(self, size):
        self._pinned.append(Pinned(bytes([POISON]) * size))
        return self._pinned[-1]

    def _memcpy_async(self, to, source, size, kind, stream):
        def within(address, blocks):
            return any(start <= address and address + size <= start + n for start, n in blocks)

        device, host = (to, source) if kind == TO_DEVICE else (source, to)
        assert within(device, self.blocks.copy().items())
        assert within(host, [(pinned.ptr, len(pinned)) for pinned in self._pinned])
        self.copied_bytes += size
        _streams[stream].waiting.append(lambda: ctypes.memmove(to, source, size))


def _forget_cupy():
    for cached in (probe.obstacle, probe._probed_gpu, pool.load):
        cached.cache_clear()


@contextmanager
def as_cupy(module):
    """Makes `import cupy` give this module; with None, it fails as if CuPy were not installed."""
    before = {"cupy": sys.modules["cupy"]} if "cupy" in sys.modules else {}
    sys.modules["cupy"] = module
    _forget_cupy()
    try:
        yield module
    finally:
        del sys.modules["cupy"]
        sys.modules.update(before)
        _forget_cupy()


@contextmanager
def emulated():
    with as_cupy(EmulatedCupy()) as cupy:
        yield cupy
        # The last fences are checked only when their streams get that far.
        for stream in list(_streams.values()):
            stream.synchronize()
