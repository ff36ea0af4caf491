"""Runs a launcher on arrays that are on the host or the device, in pieces that fit its memory."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from seqtool.arrays import Array, on_device
from seqtool.errors import SeqtoolError
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.transfer import Copier

# Larger pieces are no faster, and CuPy's pool would keep their memory from other programs.
PIECE_BYTES = 1 << 28
# CuPy passes these as eight bytes. A bool or a NumPy number keeps its own width.
_PLAIN_NUMBERS = {int, float}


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

    def __init__(self, gpu: Gpu, copier: Copier, stream: Any) -> None:
        self._gpu = gpu
        self._copier = copier
        copier.start_piece(stream)
        self._is_mapped = False
        self._memory: list[Any] = []
        self._results: list[tuple[Array, int]] = []

    def allocate(self, size: int) -> int:
        self._memory.append(memory := self._gpu.cupy.cuda.alloc(int(size)))
        address: int = memory.ptr
        return address

    def upload(self, array: Array) -> int:
        address = self.allocate(array.nbytes)
        self._copier.upload(address, array)
        return address

    def upload_together(self, first: Array, second: Array) -> tuple[int, int]:
        """Uploads two small tables in one copy, since their cost is in the number of copies."""
        address = self.upload(np.concatenate((first, second)))
        return address, address + first.nbytes

    def download(self, array: Array, address: int) -> None:
        """Waits for the kernels launched so far."""
        self._copier.download(array, address)

    def mapped(self, size: int) -> tuple[memoryview, int]:
        """The piece's one stretch of host memory that kernels write to, and its address."""
        self._is_mapped = True
        return self._copier.mapped(size)

    def wait(self) -> None:
        """Waits for the kernels launched so far."""
        self._copier.wait()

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
            if not _PLAIN_NUMBERS.issuperset(map(type, arguments)):
                arguments = tuple(a if isinstance(a, float) else int(a) for a in arguments)
            kernel((int(blocks),), (threads,), arguments)

    def run(self, work: Callable[["Stage", int, int], None], start: int, end: int) -> None:
        try:
            work(self, start, end)
            for array, address in self._results:
                self.download(array, address)
        except BaseException:
            if self._is_mapped:
                self.wait()  # Or a kernel could write there during another piece's turn.
            raise
        finally:
            # Safe while kernels still run: CuPy's pool lends a block again only on the same stream.
            self._memory.clear()

    def _address_of(self, array: Any) -> int:
        if array.device.id != self._gpu.index:
            raise SeqtoolError(f"an array is on cuda:{array.device.id}, the work on {self._gpu}")
        return int(array.data.ptr)


def _try_piece(
    gpu: Gpu, stream: Any, work: Callable[[Stage, int, int], None], start: int, end: int
) -> bool:
    """Runs a piece, or returns False if memory runs out. With no stream, it uses its turn's."""
    copier = gpu.take_turn()
    try:
        if stream is None:
            with copier.own_stream:
                Stage(gpu, copier, copier.own_stream).run(work, start, end)
        else:
            Stage(gpu, copier, stream).run(work, start, end)
    except gpu.cupy.cuda.memory.OutOfMemoryError:
        return False
    finally:
        gpu.end_turn(copier)
    return True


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
    if count == 0:
        return
    cuda, pieces = gpu.cupy.cuda, [(0, count)]
    try:
        with cuda.Device(gpu.index):
            stream = cuda.get_current_stream() if any(map(on_device, arrays)) else None
            while pieces:
                start, end = pieces.pop()
                is_small = end - start == 1 or size(start, end) <= PIECE_BYTES
                if is_small and _try_piece(gpu, stream, work, start, end):
                    continue
                if end - start > 1:
                    middle = (start + end) // 2
                    pieces += [(middle, end), (start, middle)]
                    continue
                with gpu.other_turns():
                    if not _try_piece(gpu, stream, work, start, end):
                        raise SeqtoolError(
                            f"{gpu} has too little free memory for one sequence",
                            "free some, split the sequence, or use `device='cpu'`",
                        )
    except gpu.errors as error:
        raise gpu.failure(error) from error
