"""Unnamed temporary files, for data that has to wait on disk."""

import io
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from seqtool.errors import SeqtoolError

MOST_IN_MEMORY = 1 << 20


def _no_room(error: OSError) -> SeqtoolError:
    return SeqtoolError(
        f"cannot write a temporary file in TMPDIR ({tempfile.tempdir or 'no usable folder'}): "
        f"{error.strerror}",
        "set TMPDIR to a folder with more room",
    )


class _Raw(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise _no_room(error) from None


class _File(io.BufferedRandom):
    def close(self) -> None:
        with suppress(SeqtoolError):  # Closing retries a write that has already failed.
            super().close()

    __del__ = close  # Most of these files are read until the run ends, and never closed.


def temporary_file() -> io.BufferedRandom:
    """Opens a temporary file whose errors name TMPDIR, and so do not blame an input or output."""
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            return _File(_Raw(os.dup(file.fileno()), "r+"))
    except OSError as error:
        raise _no_room(error) from None


class Spool:
    """Bytes that are kept to be read again, by any thread. They go to a temporary file as soon as
    there are more than `MOST_IN_MEMORY`."""

    def __init__(self) -> None:
        self._file: io.BufferedIOBase = io.BytesIO()
        self._lock = threading.Lock()
        self.size = 0

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self._file, io.BytesIO)

    def add(self, data: bytes) -> Callable[[], bytes]:
        """Returns a function that reads these bytes back."""
        with self._lock:
            if (
                isinstance(held := self._file, io.BytesIO)
                and self.size + len(data) > MOST_IN_MEMORY
            ):
                file = temporary_file()
                file.write(held.getbuffer())
                file.flush()
                self._file = file
            start = self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()
            self.size += len(data)
        return partial(self._read, start, len(data))

    def add_batch(self, batch: pa.RecordBatch) -> Callable[[], pa.RecordBatch]:
        """Like `add`, for a batch, which must not have dictionary columns."""
        read, schema = self.add(batch.serialize()), batch.schema
        return lambda: pa.ipc.read_record_batch(pa.py_buffer(read()), schema)

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
