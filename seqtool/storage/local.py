"""Local files, folders and pipes."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO, Self

import pyarrow as pa

from seqtool.errors import DataError, SeqtoolError, UsageError
from seqtool.storage.location import STANDARD_STREAM, FileInfo, Folder, Location
from seqtool.storage.temporary import temporary_file


def _info_of(status: os.stat_result) -> FileInfo:
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return FileInfo(size, (status.st_mtime_ns, status.st_ctime_ns))


class _LocalFolder(Folder):
    """Symbolic links are followed."""

    def __init__(self, root: str) -> None:
        self._root = root

    def names(self, is_skipped: Callable[[str], bool]) -> Iterator[str]:
        seen: dict[str, str] = {}

        def walk(folder: str, prefix: str) -> Iterator[str]:
            if (first := seen.setdefault(os.path.realpath(folder), folder)) != folder:
                link = folder if os.path.islink(folder) else first
                raise DataError(
                    f"{link} leads to a folder that is already read", "remove that link"
                )
            with os.scandir(folder) as entries:
                found = sorted(
                    (e.name, os.path.isdir(e) if e.is_symlink() else e.is_dir()) for e in entries
                )
            for name, is_folder in found:
                if is_skipped(name):
                    continue
                if is_folder:
                    yield from walk(os.path.join(folder, name), f"{prefix}{name}/")
                else:
                    yield prefix + name

        return walk(self._root, "")

    def info(self, name: str) -> FileInfo:
        return _info_of(os.stat(os.path.join(self._root, name)))


@dataclass(frozen=True, slots=True)
class LocalPath(Location):
    path: str

    @property
    def name(self) -> str:
        return "standard input" if self.is_standard_stream else self.path

    @property
    def is_standard_stream(self) -> bool:
        return self.path == STANDARD_STREAM

    @property
    def is_stream(self) -> bool:
        path = self.path
        if self.is_standard_stream or os.path.abspath(path).startswith(("/dev/fd/", "/dev/std")):
            return True
        return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)

    @property
    def base_name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> "LocalPath":
        return LocalPath(os.path.dirname(self.path) or ".")

    def child(self, relative: str) -> "LocalPath":
        is_here = self.path in (".", "./") and relative not in ("", STANDARD_STREAM)
        return LocalPath(relative if is_here else os.path.join(self.path, relative))

    def with_extension(self, extension: str) -> "LocalPath":
        return LocalPath(os.path.splitext(self.path)[0] + extension)

    def identity(self) -> PurePosixPath:
        return PurePosixPath(os.path.realpath(self.path))

    def absolute(self) -> "LocalPath":
        return LocalPath(os.path.abspath(self.path))

    def file_id(self, standard_descriptor: int) -> object:
        try:
            status = os.stat(standard_descriptor if self.is_standard_stream else self.path)
        except OSError:
            return None
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None

    def look(self) -> FileInfo | Folder | None:
        if self.is_standard_stream:
            return FileInfo(None)
        try:
            status = os.stat(self.path)
        except (OSError, ValueError):
            return None
        return _LocalFolder(self.path) if stat.S_ISDIR(status.st_mode) else _info_of(status)

    def names_inside(self) -> list[str] | None:
        return sorted(os.listdir(self.path)) if os.path.isdir(self.path) else None

    def has_changed(self, known: FileInfo) -> bool:
        try:
            return _info_of(os.stat(self.path)) != known
        except OSError as error:
            raise SeqtoolError(str(error.strerror), source=self.name) from None

    def open(self) -> pa.NativeFile:
        return pa.OSFile(os.fsencode(self.path))

    def open_stream(self, buffering: int = -1) -> BinaryIO:
        if self.is_standard_stream:
            return open(0, "rb", closefd=False)
        return open(self.path, "rb", buffering)

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(str(error.strerror or error), source=self.name) from None


@dataclass(frozen=True, slots=True)
class TemporaryCopy(LocalPath):
    """A pipe or a remote file, copied to a temporary file. Messages show the original name."""

    original_name: str
    file: BinaryIO  # The copy exists for as long as this is open.

    @classmethod
    def of(cls, name: str, stream: BinaryIO, start: bytes = b"") -> Self:
        """Copies a stream. `start` is what has already been read from it."""
        file = temporary_file()
        file.write(start)
        shutil.copyfileobj(stream, file)
        file.flush()
        file.seek(0)
        return cls(f"/dev/fd/{file.fileno()}", name, file)

    @property
    def name(self) -> str:
        return self.original_name
