"""One input file, as it was when the run found it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.errors import SeqtoolError, errors_from
from seqtool.formats.base import OpenTable
from seqtool.parallel import map_io_bound
from seqtool.sources.in_memory import open_in_memory
from seqtool.sources.partitions import Partition
from seqtool.storage.local import LocalPath
from seqtool.storage.location import FileInfo, Location

_REQUESTS_AT_ONCE = 16


class Source(NamedTuple):
    location: Location
    relative: str = ""  # Its path under the folder that the user gave, or else its base name.
    size: int | None = None  # None for a pipe, which can be neither opened again nor replaced.
    stamp: tuple[int, ...] = ()  # The times that change when it is written.
    # The values of its key=value folders, each with the type of that key in the whole folder.
    partitions: tuple[Partition, ...] = ()
    opened: OpenTable | None = None  # A table that is already open, such as one in memory.
    # Set only for arrays and audio, where neighbouring files together make one table.
    format: str = ""
    parts: tuple["Source", ...] = ()  # The files that it points into, as an .scp file does.
    unread_files: tuple[Location, ...] = ()  # On a folder's first file: its unread data files.

    @classmethod
    def in_memory(cls, name: str, table: Any) -> "Source":
        with errors_from(name):
            return cls(LocalPath(name), opened=open_in_memory(table))

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def is_file(self) -> bool:
        return self.size is not None

    @property
    def is_audio(self) -> bool:
        return self.format == "audio"

    @property
    def root(self) -> str:
        """The name of the folder from which `relative` starts, with its closing slash."""
        return self.name.removesuffix(self.relative)

    def open(self) -> pa.NativeFile:
        return self.location.open()


def all_files(sources: Iterable[Source]) -> list[Source]:
    """The sources, and the files that they point into."""
    return [file for source in sources for file in (source, *source.parts)]


def name_of_all(sources: Sequence[Source]) -> str:
    more = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return sources[0].name + more


def map_sources(question: Callable[[Source], Any], sources: Sequence[Source]) -> list[Any]:
    """Calls `question` on each source, many at once if any is remote and so needs a request."""
    is_remote = any(source.location.is_remote for source in sources)
    return map_io_bound(question, sources, _REQUESTS_AT_ONCE if is_remote else 1)


def refuse_changed(sources: Sequence[Source]) -> None:
    """Fails if a file is no longer as it was when it was found."""

    def has_changed(file: Source) -> bool:
        is_missing_audio = file.is_audio and not file.stamp  # That is a bad row already.
        return not is_missing_audio and file.location.has_changed(FileInfo(file.size, file.stamp))

    files = [file for file in all_files(sources) if file.is_file]
    for file in compress(files, map_sources(has_changed, files)):
        raise SeqtoolError(f"{file.name} changed during the run, and is left as it is", "run again")
