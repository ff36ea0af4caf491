"""Copies between ordinary host memory and the device, through pinned memory."""

import weakref
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from seqtool.arrays import Array

SLAB_BYTES = 1 << 22


class _Slab(NamedTuple):
    memory: Array
    address: int
    copied: Any  # An event that follows the latest copy to or from it.


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _wait_for(slabs: list[_Slab]) -> None:
    with suppress(RuntimeError):  # A device that has failed copies nothing more.
        for slab in slabs:
            slab.copied.synchronize()


class Copier:
    """A thread's stream and two pinned slabs. The host works on one while the other is copied."""

    def __init__(self, cupy: Any) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._runtime = cupy.cuda.runtime
        slabs = []
        for _ in range(2):
            pinned = cupy.cuda.alloc_pinned_memory(SLAB_BYTES)
            memory = np.frombuffer(pinned, np.uint8, SLAB_BYTES)
            slabs.append(_Slab(memory, pinned.ptr, cupy.cuda.Event(disable_timing=True)))
        self._slabs = cycle(slabs)
        # A thread can end before its last upload does, and CuPy would lend the slab to another.
        weakref.finalize(self, _wait_for, slabs)

    def _free_slab(self) -> _Slab:
        slab = next(self._slabs)
        slab.copied.synchronize()
        return slab

    def upload(self, address: int, array: Array, stream: Any) -> None:
        """Returns once `array` has been read, which may be before the device has it."""
        data, kind = _bytes_of(array), self._runtime.memcpyHostToDevice
        for start in range(0, len(data), SLAB_BYTES):
            part, slab = data[start : start + SLAB_BYTES], self._free_slab()
            slab.memory[: len(part)] = part
            self._runtime.memcpyAsync(address + start, slab.address, len(part), kind, stream.ptr)
            slab.copied.record(stream)

    def download(self, array: Array, address: int, stream: Any) -> None:
        """Returns once `array` is filled."""
        data, kind = _bytes_of(array), self._runtime.memcpyDeviceToHost
        arriving: list[tuple[Array, _Slab]] = []

        def receive() -> None:
            part, slab = arriving.pop(0)
            slab.copied.synchronize()
            part[:] = slab.memory[: len(part)]

        for start in range(0, len(data), SLAB_BYTES):
            part, slab = data[start : start + SLAB_BYTES], self._free_slab()
            self._runtime.memcpyAsync(slab.address, address + start, len(part), kind, stream.ptr)
            slab.copied.record(stream)
            arriving.append((part, slab))
            if len(arriving) == 2:
                receive()
        while arriving:
            receive()
