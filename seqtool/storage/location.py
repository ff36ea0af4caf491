"""The interface that local paths and URIs share, so that other code need not tell them apart."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import PurePosixPath
from typing import BinaryIO, NamedTuple

import pyarrow as pa

STANDARD_STREAM = "-"


class FileInfo(NamedTuple):
    size: int | None  # None for a pipe or a device.
    stamp: tuple[int, ...] = ()  # The times that change when the file is written.


class Folder(ABC):
    """The files under a folder, at any depth. Each is named by its path from the folder."""

    @abstractmethod
    def names(self, is_skipped: Callable[[str], bool]) -> Iterable[str]:
        """The files' paths, sorted. `is_skipped` is called on each file's and subfolder's name."""

    @abstractmethod
    def info(self, name: str) -> FileInfo:
        """Raises OSError if the name is a broken link."""


class Location(ABC):
    """A file or a folder, which need not exist. `storage.locate` makes one from a user's text."""

    __slots__ = ()
    is_remote = False

    @property
    def is_standard_stream(self) -> bool:
        return False

    @property
    def is_stream(self) -> bool:
        """Whether this is a pipe or a device, which an output writes into and does not replace."""
        return False

    @property
    @abstractmethod
    def name(self) -> str:
        """The name to show in messages. It never holds a password or a URI's settings."""

    def __str__(self) -> str:
        return self.name

    @property
    @abstractmethod
    def base_name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @abstractmethod
    def child(self, relative: str) -> "Location": ...

    @abstractmethod
    def with_extension(self, extension: str) -> "Location": ...

    @abstractmethod
    def identity(self) -> PurePosixPath:
        """A normalised path, which is equal for any two ways of writing one location."""

    def absolute(self) -> "Location":
        """The same place, for a process that has another working folder."""
        return self

    def file_id(self, standard_descriptor: int) -> object:
        """A value that is equal for any two names of one file, even hard links. It is None if there
        is no such file. `standard_descriptor` is the file descriptor that "-" stands for."""
        return self.identity()

    @abstractmethod
    def look(self) -> FileInfo | Folder | None:
        """Looks up the file or folder that is there now. Returns None if there is nothing."""

    @abstractmethod
    def names_inside(self) -> list[str] | None:
        """The sorted names directly in this folder. None if it is not a folder."""

    @abstractmethod
    def has_changed(self, known: FileInfo) -> bool: ...

    @abstractmethod
    def open(self) -> pa.NativeFile:
        """Opens the file for reading at any offset."""

    @abstractmethod
    def open_stream(self, buffering: int = -1) -> BinaryIO:
        """Opens the file for reading from start to end, which works on a pipe too."""

    @abstractmethod
    def reporting(self, action: str) -> AbstractContextManager[None]:
        """Turns the file system's failures into errors that name this location."""
