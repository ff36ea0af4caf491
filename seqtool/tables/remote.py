"""Files at URIs such as s3://bucket/key, through `pyarrow.fs`.

A URI's path is taken as it is written, without percent-decoding, as the stores' own tools take it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import SeqtoolError

_URI = re.compile(r"([a-z][a-z0-9+.-]+://)([^/]*@)?([^/?]*)([^?]*)(\?.*)?", re.DOTALL)


class Uri(NamedTuple):
    scheme: str
    credentials: str
    host: str
    path: str
    query: str

    def __str__(self) -> str:
        """Without what may be secret."""
        return self.scheme + self.host + self.path

    @property
    def whole(self) -> str:
        return "".join(self)

    def child(self, relative: str) -> "Uri":
        return self._replace(path=f"{self.path.rstrip('/')}/{relative}")

    def locate(self) -> tuple[Any, str]:
        """The file system, and the path on it."""
        filesystem, root = _filesystem(self._replace(path="/").whole)
        return filesystem, root.rstrip("/") + self.path.rstrip("/")

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            cause = str(error).replace(self.credentials or "\0", "").replace(self.query or "\0", "")
            raise SeqtoolError(f"cannot {action} {self}: {cause}") from None


def parse_uri(text: str) -> Uri | None:
    """None for a local path."""
    match = _URI.fullmatch(text)
    return Uri(*match.groups("")) if match else None


@cache
def _filesystem(root: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    found: tuple[Any, str] = FileSystem.from_uri(root)
    return found


def files_at(uri: Uri) -> list[tuple[str, Any]] | None:
    """Each file's name under the folder, or "" for the file itself, with its `FileInfo`. None if
    there is nothing."""
    from pyarrow.fs import FileSelector, FileType

    with uri.reporting("list"):
        filesystem, path = uri.locate()
        info = filesystem.get_file_info(path)
        if info.type != FileType.Directory:
            return [("", info)] if info.is_file else None
        found = filesystem.get_file_info(FileSelector(path, recursive=True))
    return [(info.path[len(path) + 1 :], info) for info in found if info.is_file]
