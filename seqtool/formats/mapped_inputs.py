"""A side input that may be far larger than memory."""

import hashlib
import mmap
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import IO, Any, Self

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.formats.files import as_given, display_name
from seqtool.formats.remote import parse_uri
from seqtool.formats.side_inputs import SideInput

# A larger file is known by its size, its time and its ends, since most of it may never be read.
_MOST_HASHED = 1 << 23
_END_BYTES = 1 << 16
_PART_BYTES = 1 << 17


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

    mapping: mmap.mmap | None = field(default=None, compare=False, repr=False)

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
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, 1 << 24)
            copy.flush()
            return cls._of_file(path, copy, is_copy=True)

    @classmethod
    def _of_file(cls, path: str, file: BufferedIOBase, is_copy: bool) -> Self:
        if not os.fstat(file.fileno()).st_size:
            raise DataError("it is empty", source=display_name(path))
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return cls(path, _digest(file, is_copy), pa.py_buffer(mapping), mapping)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.digest, self.content)

    def parts(self, decompressing: Callable[[Any], Any]) -> Iterator[bytes]:
        """From start to end, through that stream. What has been read does not stay in memory."""
        raw, released = pa.BufferReader(self.content), 0
        with decompressing(raw) as stream:
            while part := stream.read(_PART_BYTES):
                yield part
                done = raw.tell() - raw.tell() % mmap.PAGESIZE
                if self.mapping is not None and done > released:
                    self.mapping.madvise(mmap.MADV_DONTNEED, released, done - released)
                    released = done
