"""A file that a transform needs besides its table, such as a vocabulary."""

import hashlib
import mmap
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedRandom
from typing import Any, Self, TypeVar

import pyarrow as pa

from seqtool.errors import DataError, UsageError, byte_size
from seqtool.formats.files import as_given, display_name
from seqtool.formats.remote import parse_uri

Loaded = TypeVar("Loaded")
_loading = threading.Lock()


@dataclass(frozen=True)
class SideInput:
    """Its bytes are read once, where the run starts, and travel to any other process. What is made
    of them stays in the process that made it."""

    path: str
    digest: str
    content: bytes = field(compare=False, repr=False)
    notices: tuple[str, ...] = field(default=(), compare=False, kw_only=True)  # Of its reader.

    @classmethod
    def read(cls, path: str, most_bytes: int) -> Self:
        path = as_given(path)
        if uri := parse_uri(path):
            with uri.reporting("read"):
                filesystem, inside = uri.locate()
                with filesystem.open_input_file(inside) as remote:
                    content = bytes(remote.read(min(most_bytes + 1, remote.size())))
        else:
            try:
                with open(path, "rb") as file:
                    content = file.read(most_bytes + 1)
            except OSError as error:
                raise UsageError(str(error.strerror), source=path) from None
        if len(content) > most_bytes:
            raise DataError(f"it is over {byte_size(most_bytes)}", source=display_name(path))
        return cls(path, hashlib.sha256(content).hexdigest(), content)

    def load(self, loader: Callable[..., Loaded], *settings: Hashable) -> Loaded:
        """`loader(self, *settings)`, which runs once in a process."""
        with _loading:
            loaded: Loaded = _loaded(self, loader, *settings)
        return loaded


def mapped(file: BufferedRandom) -> tuple[str, pa.Buffer]:
    """The digest and the content of a temporary file. The system keeps in memory what is used."""
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest, pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@lru_cache(8)  # More than any one run loads.
def _loaded(side_input: SideInput, loader: Callable[..., Any], *settings: Hashable) -> Any:
    return loader(side_input, *settings)
