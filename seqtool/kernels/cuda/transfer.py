"""Copies between ordinary host memory and the device, through pinned memory."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from seqtool.arrays import Array

SLAB_BYTES = 1 << 22


@dataclass
class _Slab:
    memory: Array
    address: int
    copied: Any  # An event that follows the latest copy to or from it.
    is_busy: bool = False  # Nothing has waited for that copy yet.

    def wait(self) -> None:
        if self.is_busy:
            self.copied.synchronize()
            self.is_busy = False


def _bytes_of(array: Array) -> Array:
    return array.ravel().view(np.uint8)


class Copier:
    """A stream and pinned memory, which one piece uses at a time.

    There are two slabs, so that the host works on one while the other is copied.
    """

    def __init__(self, cupy: Any) -> None:
        self._cuda, self._runtime = cupy.cuda, cupy.cuda.runtime
        self.own_stream = self._stream = cupy.cuda.Stream(non_blocking=True)
        events = [cupy.cuda.Event(disable_timing=True) for _ in range(2)]
        self._slabs = cycle([_Slab(*self._pin(SLAB_BYTES), event) for event in events])
        self._on_stream: list[_Slab] = []
        self._mapped = self._pin(1 << 12)

    def _pin(self, size: int) -> tuple[Array, int]:
        pinned = self._cuda.alloc_pinned_memory(size)
        return np.frombuffer(pinned, np.uint8, size), pinned.ptr

    def start_piece(self, stream: Any) -> None:
        self._stream, self._on_stream = stream, []

    def mapped(self, size: int) -> tuple[memoryview, int]:
        """Bytes that kernels write with no copy, and their address. Read them after `wait`.

        On 64-bit systems, pinned memory has the same address for the host and for every device.
        """
        if len(self._mapped[0]) < size:
            self._mapped = self._pin(2 * size)
        memory, address = self._mapped
        return memory.data[:size], address

    def wait(self) -> None:
        """Waits for everything on the piece's stream."""
        self._stream.synchronize()
        for slab in self._on_stream:
            slab.is_busy = False

    def _free_slab(self) -> _Slab:
        slab = next(self._slabs)
        slab.wait()
        return slab

    def _start_copy(self, slab: _Slab, to: int, source: int, size: int, kind: int) -> None:
        self._runtime.memcpyAsync(to, source, size, kind, self._stream.ptr)
        slab.copied.record(self._stream)
        slab.is_busy = True
        self._on_stream.append(slab)

    def upload(self, address: int, array: Array) -> None:
        """Returns once `array` has been read, which may be before the device has it."""
        data, kind = _bytes_of(array), self._runtime.memcpyHostToDevice
        for start in range(0, len(data), SLAB_BYTES):
            part, slab = data[start : start + SLAB_BYTES], self._free_slab()
            slab.memory[: len(part)] = part
            self._start_copy(slab, address + start, slab.address, len(part), kind)

    def download(self, array: Array, address: int) -> None:
        """Returns once `array` is filled."""
        data, kind = _bytes_of(array), self._runtime.memcpyDeviceToHost
        arriving: list[tuple[Array, _Slab]] = []

        def receive() -> None:
            part, slab = arriving.pop(0)
            slab.wait()
            part[:] = slab.memory[: len(part)]

        for start in range(0, len(data), SLAB_BYTES):
            part, slab = data[start : start + SLAB_BYTES], self._free_slab()
            self._start_copy(slab, slab.address, address + start, len(part), kind)
            arriving.append((part, slab))
            if len(arriving) == 2:
                receive()
        while arriving:
            receive()
