"""One GPU: its compiled kernels, and the turns that threads take at its streams and memory."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

from seqtool.errors import SeqtoolError
from seqtool.kernels.cuda.source import OPTIONS
from seqtool.kernels.cuda.transfer import Copier

# Enough to keep both copy engines and the processors busy. More would only hold more memory.
_PIECES_AT_ONCE = 4


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def summary(error: BaseException) -> str:
    """One line of an error's text. A compiler's log runs to pages."""
    lines = [line.strip() for line in str(error).splitlines() if any(map(str.isalpha, line))]
    telling = [line for line in lines if "error:" in line.lower() and not line.endswith(":")]
    return (telling or lines or [type(error).__name__])[0]


class Gpu:
    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy = cupy
        self.index = index
        self._turns: SimpleQueue[None] = SimpleQueue()  # A semaphore, at a tenth of the cost.
        for _ in range(_PIECES_AT_ONCE):
            self._turns.put(None)
        self._gathering_turns = threading.Lock()
        self._kernels: dict[tuple[str, str], Any] = {}
        self._idle_copiers: list[Copier | None] = [None] * _PIECES_AT_ONCE  # Made when needed.

    def __str__(self) -> str:
        return f"cuda:{self.index}"

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        """The exceptions to catch. CUDA's runtime, its driver and NVRTC all raise RuntimeErrors."""
        return RuntimeError, self.cupy.cuda.compiler.CompileException

    def failure(self, error: Exception) -> SeqtoolError:
        return SeqtoolError(f"{self} failed: {summary(error)}")

    def kernel(self, source: str, name: str) -> Any:
        """CuPy compiles the kernel at the first launch, and keeps the result on disk."""
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self.cupy.RawKernel(source, name, OPTIONS)
        return self._kernels[source, name]

    def take_turn(self) -> Copier:
        """Waits for a free turn, and returns its Copier. This GPU must be the current device.

        CuPy's pool keeps memory for each stream. So streams belong to turns and not to threads, and
        the one that was used last is used again.
        """
        self._turns.get()
        try:
            return self._idle_copiers.pop() or Copier(self.cupy)
        except BaseException:
            self.end_turn(None)
            raise

    def end_turn(self, copier: Copier | None) -> None:
        self._idle_copiers.append(copier)
        self._turns.put(None)

    @contextmanager
    def other_turns(self) -> Iterator[None]:
        """Waits until all turns but one are free, and keeps them. Pieces then run one at a time."""
        with self._gathering_turns, ExitStack() as turns:
            for _ in range(_PIECES_AT_ONCE - 1):
                turns.callback(self._turns.put, self._turns.get())
            yield
