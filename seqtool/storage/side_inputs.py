"""A file that a transform needs besides its table, such as a vocabulary."""

import hashlib
import mmap
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Self, TypeVar

import pyarrow as pa

from seqtool.errors import DataError, byte_size
from seqtool.storage.local import LocalPath, TemporaryCopy
from seqtool.storage.location import Location

Loaded = TypeVar("Loaded")
_PART_BYTES = 1 << 24
_loading = threading.Lock()


@dataclass(frozen=True)
class SideInput:
    """A file's bytes, which are read once where the run starts and are sent to other processes.
    What `load` builds from them is not sent, so each process builds it again."""

    name: str  # For messages.
    digest: str
    content: bytes = field(compare=False, repr=False)
    # Kept so that the run can refuse an output that would replace this file.
    location: Location | None = field(default=None, compare=False, kw_only=True)
    notices: tuple[str, ...] = field(default=(), compare=False, kw_only=True)  # From reading it.

    @classmethod
    def read(cls, location: Location, most_bytes: int) -> Self:
        with location.reporting("read"), location.open_stream() as file:
            # In parts, since one read would allocate the whole limit.
            parts = iter(partial(file.read, _PART_BYTES), b"")
            content = b"".join(islice(parts, most_bytes // _PART_BYTES + 1))
        if len(content) > most_bytes:
            raise DataError(f"it is over {byte_size(most_bytes)}", source=location.name)
        return cls(location.name, hashlib.sha256(content).hexdigest(), content, location=location)

    def load(self, loader: Callable[..., Loaded], *settings: Hashable) -> Loaded:
        """Returns `loader(self, *settings)`, which is computed once per process."""
        with _loading:
            loaded: Loaded = _loaded(self, loader, *settings)
        return loaded


def mapped(file: Any) -> tuple[str, pa.Buffer]:
    """Returns an open file's SHA-256 digest, and its content as a memory-mapped buffer."""
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest, pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@lru_cache(8)  # More than any one run loads.
def _loaded(side_input: SideInput, loader: Callable[..., Any], *settings: Hashable) -> Any:
    return loader(side_input, *settings)


# A larger file's digest covers only its size, mtime and two ends, since most may never be read.
_MOST_HASHED = 1 << 23
_END_BYTES = 1 << 16


@dataclass(frozen=True)
class MappedInput(SideInput):
    """A side input that may be far larger than memory. Its content is an Arrow buffer that maps the
    file, which Ray copies once to each node."""

    file: LocalPath | None = field(default=None, compare=False)  # None in another process.

    @classmethod
    def map(cls, location: Location) -> Self:
        """Memory-maps the file. A remote file or a pipe is copied to a temporary file first."""
        with location.reporting("read"), location.open_stream() as stream:
            is_file = isinstance(location, LocalPath) and not location.is_stream
            file = location if is_file else TemporaryCopy.of(location.name, stream)
        assert isinstance(file, LocalPath)
        with file.open_stream() as stream:
            status = os.fstat(stream.fileno())
            if not status.st_size:
                raise DataError("it is empty", source=location.name)
            if not is_file or status.st_size <= _MOST_HASHED:
                return cls(location.name, *mapped(stream), file, location=location)
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        stamp = f"{status.st_size} {status.st_mtime_ns}".encode()
        digest = hashlib.sha256(stamp + content[:_END_BYTES] + content[-_END_BYTES:]).hexdigest()
        return cls(location.name, digest, pa.py_buffer(content), file, location=location)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.digest, self.content)

    def open(self) -> pa.NativeFile:
        """Opens the file to read it through once, since pages read via the map stay in memory."""
        return self.file.open() if self.file else pa.BufferReader(self.content)
