"""Runs a launcher on arrays that are on the host or the device, in pieces that fit its memory."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from seqtool.arrays import Array, on_device
from seqtool.errors import SeqtoolError
from seqtool.kernels.cuda.runtime import Gpu, summary

# Larger pieces are no faster, and CuPy's pool would keep their memory from other programs.
PIECE_BYTES = 1 << 28


def _step_bytes(array: Array) -> int:
    return array.itemsize * prod(array.shape[1:])


def staged_bytes(steps: int, *arrays: Array | None) -> int:
    """The device memory that this many steps of those arrays need for their copies."""
    return int(steps) * sum(_step_bytes(array) for array in arrays if isinstance(array, np.ndarray))


class Stage:
    """One piece's memory and stream. Arrays become addresses, which kernels take as pointers.

    `read` and `write` cover the steps from `start` to `end`, but give the address that step 0 would
    have, so that offsets into the whole array hold on the device too.
    """

    def __init__(self, gpu: Gpu, stream: Any) -> None:
        self._gpu = gpu
        self._stream = stream
        self._copier = gpu.copier()
        self._memory: list[Any] = []
        self._results: list[tuple[Array, int]] = []

    def allocate(self, size: int) -> int:
        self._memory.append(self._gpu.cupy.cuda.alloc(int(size)))
        return int(self._memory[-1].ptr)

    def upload(self, array: Array) -> int:
        address = self.allocate(array.nbytes)
        self._copier.upload(address, array, self._stream)
        return address

    def upload_together(self, first: Array, second: Array) -> tuple[int, int]:
        """For small tables, where the cost is in the number of copies."""
        address = self.upload(np.concatenate((first, second)))
        return address, address + first.nbytes

    def download(self, array: Array, address: int) -> None:
        """Waits for the kernels launched so far."""
        self._copier.download(array, address, self._stream)

    def read(self, array: Array, start: int, end: int) -> int:
        if on_device(array):
            return self._address_of(array)
        return self.upload(array[start:end]) - int(start) * _step_bytes(array)

    def write(self, array: Array, start: int, end: int) -> int:
        """Kernels must fill all of these steps. A host array gets them when `run` ends."""
        if on_device(array):
            return self._address_of(array)
        part = array[start:end]
        address = self.allocate(part.nbytes)
        self._results.append((part, address))
        return address - int(start) * _step_bytes(array)

    def launch(self, kernel: Any, blocks: int, threads: int, *arguments: int | float) -> None:
        """A float arrives as a double; any other argument as an i64 or a pointer."""
        if blocks:
            numbers = tuple(a if isinstance(a, float) else int(a) for a in arguments)
            kernel((int(blocks),), (threads,), numbers)

    def run(self, work: Callable[["Stage", int, int], None], start: int, end: int) -> None:
        try:
            work(self, start, end)
            for array, address in self._results:
                self.download(array, address)
        finally:
            # Safe while kernels still run: CuPy's pool lends a block again only on the same stream.
            self._memory.clear()

    def _address_of(self, array: Any) -> int:
        if array.device.id != self._gpu.index:
            raise SeqtoolError(f"an array is on cuda:{array.device.id}, the work on {self._gpu}")
        return int(array.data.ptr)


def run_in_pieces(
    gpu: Gpu,
    arrays: Sequence[Array | None],
    count: int,
    size: Callable[[int, int], int],
    work: Callable[[Stage, int, int], None],
) -> None:
    """Calls `work(stage, start, end)` over ranges of `count` independent items.

    `size(start, end)` is roughly the memory that a range needs. A range is halved while that is
    large, and again whenever the device turns out to have too little. With a CuPy array among
    `arrays`, the work goes on the caller's current stream.
    """
    cuda = gpu.cupy.cuda

    def fits(stream: Any, start: int, end: int) -> bool:
        try:
            Stage(gpu, stream).run(work, start, end)
        except cuda.memory.OutOfMemoryError:
            return False
        return True

    def run(stream: Any) -> None:
        pieces = [(0, count)]
        while pieces:
            start, end = pieces.pop()
            if end - start == 1 or size(start, end) <= PIECE_BYTES:
                with gpu.turn:
                    if fits(stream, start, end):
                        continue
            if end - start > 1:
                middle = (start + end) // 2
                pieces += [(middle, end), (start, middle)]
                continue
            with gpu.every_turn():
                if not fits(stream, start, end):
                    raise SeqtoolError(
                        f"{gpu} has too little free memory for one sequence",
                        "free some, split the sequence, or use `device='cpu'`",
                    )

    if count == 0:
        return
    try:
        with cuda.Device(gpu.index):
            if any(map(on_device, arrays)):
                run(cuda.get_current_stream())
            else:
                with gpu.copier().stream as stream:
                    run(stream)
    # The errors of CUDA's runtime, its driver and NVRTC are all RuntimeErrors.
    except (RuntimeError, cuda.compiler.CompileException) as error:
        raise SeqtoolError(f"{gpu} failed: {summary(error)}") from error
