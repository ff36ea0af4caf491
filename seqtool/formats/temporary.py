"""Files without a name, for what has to wait on a disk."""

import io
import os
import tempfile
from contextlib import suppress
from typing import Any

from seqtool.errors import SeqtoolError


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
        with suppress(SeqtoolError):  # Closing tries a write that has failed once more.
            super().close()

    __del__ = close  # Most are read until the run ends.


def temporary_file() -> io.BufferedRandom:
    """Its errors name TMPDIR, so that nobody looks for the fault in an input or the output."""
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            return _File(_Raw(os.dup(file.fileno()), "r+"))
    except OSError as error:
        raise _no_room(error) from None


class SpooledFile(io.RawIOBase):
    """A temporary file that stays in memory until it has more than that many bytes."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._file: io.BufferedIOBase = io.BytesIO()

    def write(self, data: Any) -> int:
        if (
            isinstance(held := self._file, io.BytesIO)
            and held.tell() + len(data) > self._most_bytes
        ):
            self._file = temporary_file()
            self._file.write(held.getbuffer())
            self._file.seek(held.tell())
        size = self._file.write(data)
        self._file.flush()
        return size

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def close(self) -> None:
        self._file.close()
        super().close()
