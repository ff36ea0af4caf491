"""One GPU: its compiled kernels, its threads' streams, and the turns they take at its memory."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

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
        self.turn = threading.Semaphore(_PIECES_AT_ONCE)
        self._gathering_turns = threading.Lock()
        self._kernels: dict[tuple[str, str], Any] = {}
        self._of_thread = threading.local()

    def __str__(self) -> str:
        return f"cuda:{self.index}"

    def kernel(self, source: str, name: str) -> Any:
        """CuPy compiles it at the first launch, and keeps the result on disk."""
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self.cupy.RawKernel(source, name, OPTIONS)
        return self._kernels[source, name]

    def copier(self) -> Copier:
        """The calling thread's own. This GPU must be the current device."""
        if not hasattr(self._of_thread, "copier"):
            self._of_thread.copier = Copier(self.cupy)
        copier: Copier = self._of_thread.copier
        return copier

    @contextmanager
    def every_turn(self) -> Iterator[None]:
        """Waits until no other piece holds memory, and keeps it so."""
        with self._gathering_turns, ExitStack() as turns:
            for _ in range(_PIECES_AT_ONCE):
                turns.enter_context(self.turn)
            yield
