"""Files at URIs such as s3://bucket/key, through `pyarrow.fs`.

A URI's path is taken as it is written, without percent-decoding, as the stores' own tools take it.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, quote

import pyarrow as pa

from seqtool.errors import CREDENTIALS, SeqtoolError, StoreError, first_line
from seqtool.storage.location import FileInfo, Folder, Location

_URI = re.compile(rf"(?is)([a-z][a-z0-9+.-]+://)({CREDENTIALS})?([^/?]*)([^?]*)(\?.*)?")
_SAME_SCHEMES = {"abfss://": "abfs://", "gcs://": "gs://"}
# Stands for a ? in a listed name, which would start the query. No argument or name can hold it.
_QUESTION_MARK = "\0"

# pyarrow raises OSError for a failed request and for a damaged page alike. Reading through Python
# tells them apart, but makes one request at a time. So only Ray workers, which can retry, set this.
watch_reads = False


def _info_of(found: Any) -> FileInfo:
    return FileInfo(found.size, (found.mtime_ns or 0,))


class _RemoteFolder(Folder):
    """A remote folder that is listed only once, since each request takes time."""

    def __init__(self, infos: dict[str, FileInfo]) -> None:
        self._infos = infos

    def names(self, is_skipped: Callable[[str], bool]) -> list[str]:
        return [name for name in sorted(self._infos) if not any(map(is_skipped, name.split("/")))]

    def info(self, name: str) -> FileInfo:
        return self._infos[name]


@dataclass(frozen=True, slots=True, repr=False)
class Uri(Location):
    is_remote = True

    scheme: str
    credentials: str
    host: str
    path: str
    query: str

    @property
    def name(self) -> str:
        return self.scheme + self.host + self.path.replace(_QUESTION_MARK, "%3F")

    @property
    def base_name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2].replace(_QUESTION_MARK, "?")

    @property
    def parent(self) -> "Uri":
        return replace(self, path=self.path.rpartition("/")[0] + "/")

    def with_extension(self, extension: str) -> "Uri":
        return replace(self, path=os.path.splitext(self.path)[0] + extension)

    def identity(self) -> PurePosixPath:
        """Identifies the server and the path, whatever the sign-in and the other settings."""
        scheme = _SAME_SCHEMES.get(self.scheme, self.scheme)
        settings = dict(parse_qsl(self.query[1:]))
        server = settings.get("endpoint_override") or settings.get("blob_storage_authority", "")
        if scheme == "s3://" and not server:
            server = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
        # In an Azure URI, the part before the @ is the container or the account.
        owner = self.credentials if scheme == "abfs://" else ""
        server = server.split("://")[-1].rstrip("/")
        return PurePosixPath(f"{scheme}{server}|{owner}{self.host}{self.path}")

    def child(self, relative: str) -> "Uri":
        relative = relative.replace("?", _QUESTION_MARK)
        return replace(self, path=f"{self.path.rstrip('/')}/{relative}")

    def on_file_system(self) -> tuple[Any, str]:
        """The file system, and the path on it."""
        credentials = self.credentials and quote(self.credentials[:-1], safe=":%") + "@"
        filesystem, root = _filesystem(f"{self.scheme}{credentials}{self.host}/{self.query}")
        path = root.rstrip("/") + self.path.rstrip("/").replace(_QUESTION_MARK, "?")
        # Where Azure's host names only the account, the path starts with the container.
        return filesystem, path.lstrip("/") if filesystem.type_name == "abfs" else path

    def look(self) -> FileInfo | Folder | None:
        from pyarrow.fs import FileSelector, FileType

        with self.reporting("list"):
            filesystem, path = self.on_file_system()
            info = filesystem.get_file_info(path)
            is_folder_marker = info.size == 0 and self.path.endswith("/")
            if info.type != FileType.Directory and not is_folder_marker:
                return _info_of(info) if info.is_file else None
            found = filesystem.get_file_info(FileSelector(path, recursive=True))
        return _RemoteFolder({x.path[len(path) + 1 :]: _info_of(x) for x in found if x.is_file})

    def names_inside(self) -> list[str] | None:
        """Only a URI that ends in a slash is taken for a folder, which avoids a request."""
        from pyarrow.fs import FileSelector

        if not self.path.endswith("/"):
            return None
        with self.reporting("read"):
            filesystem, path = self.on_file_system()
            return sorted(x.base_name for x in filesystem.get_file_info(FileSelector(path)))

    def has_changed(self, known: FileInfo) -> bool:
        with self.reporting("read"):
            filesystem, path = self.on_file_system()
            now = _info_of(filesystem.get_file_info(path))
        # A listing may have milliseconds where this answer has only seconds.
        return now.size != known.size or abs(now.stamp[0] - known.stamp[0]) >= 10**9

    def open_stream(self, buffering: int = -1) -> Any:
        return self.open()

    def open(self) -> pa.NativeFile:
        with self.reporting():
            filesystem, path = self.on_file_system()
            file = filesystem.open_input_file(path)
        return pa.PythonFile(_Watched(file, self), "r") if watch_reads else file

    @contextmanager
    def reporting(self, action: str = "") -> Iterator[None]:
        """Turns failures into seqtool's errors. Without `action`, the caller must name the file."""
        failed = f"cannot {action} {self}: " if action else ""
        try:
            yield
        except SeqtoolError as error:
            error.source = error.source or (self.name if action else "")
            raise
        except ImportError as error:
            raise SeqtoolError(f"{failed}a package for {self.scheme} is missing: {error}") from None
        except FileNotFoundError:
            raise SeqtoolError(f"{failed}there is no such file or folder") from None
        except (OSError, ValueError, pa.ArrowException) as error:
            kind = StoreError if isinstance(error, OSError) else SeqtoolError
            cause = first_line(str(error).replace(self.query, ""))
            raise kind(failed + cause) from None


class _Watched:
    """A remote file whose failures are StoreErrors."""

    def __init__(self, file: pa.NativeFile, uri: Uri) -> None:
        self._file, self._uri = file, uri
        self.seek, self.tell, self.close = file.seek, file.tell, file.close

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    def read(self, size: int | None = None) -> Any:
        with self._uri.reporting():
            return self._file.read(size)


def parse_uri(text: str) -> Uri | None:
    """Splits a URI into its parts. Returns None for a local path."""
    if match := _URI.fullmatch(text):
        scheme, *rest = match.groups("")
        return Uri(scheme.lower(), *rest)
    return None


@cache
def _filesystem(root: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    found: tuple[Any, str] = FileSystem.from_uri(root)
    return found
