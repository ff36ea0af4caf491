"""A side input that may be far larger than memory."""

import hashlib
import mmap
import os
import shutil
import stat
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import IO, Any, Self

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.files import as_given, display_name
from seqtool.formats.remote import parse_uri
from seqtool.formats.side_inputs import SideInput
from seqtool.formats.temporary import temporary_file

# A larger file is known by its size, its time and its ends, since most of it may never be read.
_MOST_HASHED = 1 << 23
_END_BYTES = 1 << 16


def _digest(file: BufferedIOBase, is_copy: bool) -> str:
    facts = os.fstat(file.fileno())
    if is_copy or facts.st_size <= _MOST_HASHED:
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()
    ends = (os.pread(file.fileno(), _END_BYTES, at) for at in (0, facts.st_size - _END_BYTES))
    stamp = f"{facts.st_size} {facts.st_mtime_ns}".encode()
    return hashlib.sha256(stamp + b"".join(ends)).hexdigest()


@dataclass(frozen=True)
class MappedInput(SideInput):
    """Its content is an Arrow buffer over the file, which Ray copies once to each node."""

    is_at_path: bool = field(default=False, compare=False)  # Never so in another process.

    @classmethod
    def map(cls, path: str) -> Self:
        """What is remote, or a pipe, goes to a temporary file first."""
        path = as_given(path)
        if uri := parse_uri(path):
            with uri.reporting("read"):
                filesystem, inside = uri.locate()
                with filesystem.open_input_file(inside) as remote:
                    return cls._of_copy(path, remote)
        try:
            with open(path, "rb") as file:
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    return cls._of_file(path, file, is_copy=False)
                return cls._of_copy(path, file)
        except OSError as error:
            raise UsageError(str(error.strerror), source=path) from None

    @classmethod
    def _of_copy(cls, path: str, stream: IO[bytes]) -> Self:
        with temporary_file() as copy:
            shutil.copyfileobj(stream, copy, 1 << 24)
            copy.flush()
            return cls._of_file(path, copy, is_copy=True)

    @classmethod
    def _of_file(cls, path: str, file: BufferedIOBase, is_copy: bool) -> Self:
        if not os.fstat(file.fileno()).st_size:
            raise DataError("it is empty", source=display_name(path))
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return cls(path, _digest(file, is_copy), pa.py_buffer(mapping), not is_copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.digest, self.content)

    def open(self) -> pa.NativeFile:
        """To read it once through. Pages that are read by the mapping would stay in memory."""
        return pa.OSFile(self.path) if self.is_at_path else pa.BufferReader(self.content)
