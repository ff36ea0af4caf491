"""Files at URIs such as s3://bucket/key, through `pyarrow.fs`.

A URI's path is taken as it is written, without percent-decoding, as the stores' own tools take it.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

import pyarrow as pa

from seqtool.errors import CREDENTIALS, SeqtoolError, StoreError, first_line

_URI = re.compile(rf"(?is)([a-z][a-z0-9+.-]+://)({CREDENTIALS})?([^/?]*)([^?]*)(\?.*)?")
_SAME_SCHEMES = {"abfss://": "abfs://", "gcs://": "gs://"}
# Stands for a ? in a listed name, which would start the query. No argument or name can hold it.
_QUESTION_MARK = "\0"

# pyarrow raises OSError for a failed request and for a damaged page alike. Reading through Python
# tells them apart, but one request at a time, so only a process that can try again asks for it.
watch_reads = False


class Uri(NamedTuple):
    scheme: str
    credentials: str
    host: str
    path: str
    query: str

    def __str__(self) -> str:
        """Without what may be secret."""
        return self.scheme + self.host + self.path.replace(_QUESTION_MARK, "%3F")

    @property
    def whole(self) -> str:
        return "".join(self)

    @property
    def place(self) -> str:
        """The same for two URIs of one file, whoever signs in and with whatever settings."""
        scheme = _SAME_SCHEMES.get(self.scheme, self.scheme)
        settings = dict(parse_qsl(self.query[1:]))
        server = settings.get("endpoint_override") or settings.get("blob_storage_authority", "")
        if scheme == "s3://" and not server:
            server = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
        # Before its @, Azure has the container or the account.
        owner = self.credentials if scheme == "abfs://" else ""
        return f"{scheme}{server.split('://')[-1].rstrip('/')}|{owner}{self.host}{self.path}"

    def child(self, relative: str) -> "Uri":
        relative = relative.replace("?", _QUESTION_MARK)
        return self._replace(path=f"{self.path.rstrip('/')}/{relative}")

    def locate(self) -> tuple[Any, str]:
        """The file system, and the path on it."""
        credentials = self.credentials and quote(self.credentials[:-1], safe=":%") + "@"
        filesystem, root = _filesystem(self._replace(credentials=credentials, path="/").whole)
        path = root.rstrip("/") + self.path.rstrip("/").replace(_QUESTION_MARK, "?")
        # Where Azure's host names only the account, the path starts with the container.
        return filesystem, path.lstrip("/") if filesystem.type_name == "abfs" else path

    def open(self) -> pa.NativeFile:
        with self.reporting():
            filesystem, path = self.locate()
            file = filesystem.open_input_file(path)
        return pa.PythonFile(_Watched(file, self), "r") if watch_reads else file

    @contextmanager
    def reporting(self, action: str = "") -> Iterator[None]:
        """Without an action, the caller names the file."""
        failed = f"cannot {action} {self}: " if action else ""
        try:
            yield
        except ImportError as error:
            raise SeqtoolError(f"{failed}a package for {self.scheme} is missing: {error}") from None
        except FileNotFoundError:
            raise SeqtoolError(f"{failed}there is no such file or folder") from None
        except (OSError, StoreError, ValueError, pa.ArrowException) as error:
            kind = StoreError if isinstance(error, OSError | StoreError) else SeqtoolError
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
    """None for a local path."""
    if match := _URI.fullmatch(text):
        scheme, *rest = match.groups("")
        return Uri(scheme.lower(), *rest)
    return None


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
        is_folder_marker = info.size == 0 and uri.path.endswith("/")
        if info.type != FileType.Directory and not is_folder_marker:
            return [("", info)] if info.is_file else None
        found = filesystem.get_file_info(FileSelector(path, recursive=True))
    return [(info.path[len(path) + 1 :], info) for info in found if info.is_file]
