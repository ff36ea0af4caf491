"""Input paths and URIs to a list of files."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import compress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from seqtool.errors import DataError, SeqtoolError, UsageError
from seqtool.formats import FORMATS
from seqtool.formats.base import OpenTable
from seqtool.formats.remote import Uri, files_at, parse_uri

STANDARD_STREAM = "-"
_PARQUET_SUFFIXES = FORMATS["parquet"].extensions
# After a Parquet file's name, these only tell how its pages are compressed.
PAGE_CODEC_SUFFIXES = (".gzip", ".gz", ".snappy", ".zstd", ".zst", ".brotli", ".lz4")
_PARQUET_MAGICS = FORMATS["parquet"].magics
# Names of copies, of unfinished files and of other kinds of file, whatever they hold.
_NO_SHARD = re.compile(
    r"(~|\.(parquet|parq|pq)\.(?!\d+$).*|\.(bak|backup|old|orig|te?mp|part|partial|inprogress"
    r"|crdownload|_copying_|crc|md5|jsonl?|[ct]sv|txt|md|log))$"
)
_REQUESTS_AT_ONCE = 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def as_given(text: str) -> str:
    """A file:// URI is a local path."""
    uri = parse_uri(text)
    if uri and ":" in uri.credentials and "@" in uri.path + uri.query:
        raise UsageError(
            "a URI has a password and a later @, so it is unclear where the password ends",
            "write an @ of the password or of a setting as %40. For one in the path, give the "
            "credentials through the environment",
        )
    return unquote(uri.path) if uri and uri.scheme == "file://" else text


def display_name(path: str) -> str:
    return str(parse_uri(path) or path)


def open_file(path: str) -> pa.NativeFile:
    uri = parse_uri(path)
    return uri.open() if uri else pa.OSFile(os.fsencode(path))


class Source(NamedTuple):
    path: str  # Or URI.
    relative: str = ""  # Its name under the folder that was given, or else its base name.
    size: int | None = None  # None for a pipe, which can be neither opened again nor replaced.
    stamp: tuple[int, ...] = ()  # The times that change when it is written.
    # The values of its key=value folders, each with the type of that key in the whole folder.
    partitions: tuple[tuple[pa.Field, str | int | None], ...] = ()
    opened: OpenTable | None = None  # A table in memory, whose path is only its name.

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else display_name(self.path)

    @property
    def is_file(self) -> bool:
        return self.size is not None


def name_of_all(sources: Sequence[Source]) -> str:
    more = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return sources[0].name + more


def _local_source(path: str, relative: str) -> Source:
    status = os.stat(path)
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return Source(path, relative, size, (status.st_mtime_ns, status.st_ctime_ns))


def _ask_each(question: Callable[[Source], bool | None], sources: Sequence[Source]) -> list[Any]:
    """Many at once if any is remote, since each answer then takes a request."""
    if not any(parse_uri(source.path) for source in sources):
        return list(map(question, sources))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(question, sources))


def _has_changed(source: Source) -> bool:
    if uri := parse_uri(source.path):
        with uri.reporting("read"):
            filesystem, path = uri.locate()
            info = filesystem.get_file_info(path)
        # A listing may have milliseconds where this answer has only seconds.
        return info.size != source.size or abs((info.mtime_ns or 0) - source.stamp[0]) >= 10**9
    try:
        now = _local_source(source.path, source.relative)
    except OSError as error:
        raise SeqtoolError(str(error.strerror), source=source.name) from None
    return (now.size, now.stamp) != (source.size, source.stamp)


def refuse_changed(sources: Sequence[Source]) -> None:
    """Fails if a file is no longer as it was when it was found."""
    files = [source for source in sources if source.is_file]
    for source in compress(files, _ask_each(_has_changed, files)):
        raise SeqtoolError(
            f"{source.name} changed during the run, and is left as it is", "run again"
        )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(source: Source) -> bool | None:
    """None for a file that may have been, and is now empty or zeroed."""
    name = PurePosixPath(source.relative.lower())
    if name.suffix in PAGE_CODEC_SUFFIXES:
        name = name.with_suffix("")
    if name.suffix in _PARQUET_SUFFIXES:
        return True
    if _NO_SHARD.search(name.name):
        return False
    # Hive and Trino write files without an extension, and a dot need not start one.
    if not source.size:
        return None if source.is_file else False
    uri = parse_uri(source.path)
    with uri.reporting("read") if uri else nullcontext(), open_file(source.path) as file:
        start = file.read(4)
        if start in _PARQUET_MAGICS or file.read_at(4, max(0, source.size - 4)) in _PARQUET_MAGICS:
            return True
    return None if b"PAR1".startswith(start.rstrip(b"\0")) else False


def _is_numbered(path: PurePath) -> bool:
    """As 000001_0, part-7 and part.7 are."""
    return path.suffix[1:].isdigit() if path.suffix else any(map(str.isdigit, path.name))


def _delta_lake(folder: object) -> DataError:
    return DataError(
        f"{folder} is a Delta Lake table, whose folder also holds deleted rows",
        "export its current version as Parquet",
    )


def _walk(folder: Path, root: Path, seen: dict[Path, Path]) -> Iterator[Source]:
    if (first := seen.setdefault(folder.resolve(), folder)) != folder:
        link = folder if folder.is_symlink() else first
        raise DataError(f"{link} leads to a folder that is already read", "remove that link")
    if (folder / "_delta_log").is_dir():
        raise _delta_lake(folder)
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            yield from _walk(path, root, seen)
        # A broken link matters only where it stands for data.
        elif path.exists() or path.suffix.lower() in _PARQUET_SUFFIXES or _is_numbered(path):
            yield _local_source(str(path), str(path.relative_to(root)))


def _in_order(sources: list[Source]) -> list[Source]:
    """pyarrow, Dask and DuckDB do not pad their numbers, so part-2 must come before part-10. Names
    of one length are compared as text, since they may be hexadecimal."""

    def steps(source: Source) -> list[tuple[str, str]]:
        names = source.relative.split("/")
        return [("/".join(names[:depth]), name) for depth, name in enumerate(names)]

    lengths = defaultdict(set)
    for source in sources:
        for folder, name in steps(source):
            lengths[folder].add(len(name))

    def key(folder: str, name: str) -> tuple[str, str]:
        padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)
        return padded if len(lengths[folder]) > 1 else name, name

    return sorted(sources, key=lambda source: [key(*step) for step in steps(source)])


def _parquet_among(sources: list[Source], folder: object) -> list[Source]:
    """A blank file that is named like a shard is kept, so that reading it fails."""
    verdicts = _ask_each(_is_parquet, sources)
    paths = [PurePosixPath(source.relative) for source in sources]
    folders = {parent for path in paths for parent in path.parents}
    suffixes = {path.suffix for path in compress(paths, verdicts)}

    def is_lost_shard(path: PurePosixPath) -> bool:
        # An object store may mark a folder with an empty object. README and DONE are no shards.
        if path in folders or re.fullmatch(r"[A-Z_-]+|.*[=$].*", path.name):
            return False
        return path.suffix in suffixes or _is_numbered(path)

    sources = [
        source
        for source, path, verdict in zip(sources, paths, verdicts, strict=True)
        if verdict or (verdict is None and is_lost_shard(path))
    ]
    if not sources:
        raise DataError(f"{folder} holds no Parquet files", "name other kinds of file one by one")
    return _in_order(sources)


def _remote_sources(uri: Uri) -> list[Source]:
    found = files_at(uri)
    if found is None:
        raise UsageError("there is no such file or folder", source=str(uri))
    sources = []
    for name, info in found:
        if not name:
            return [Source(uri.whole, info.base_name, info.size, (info.mtime_ns or 0,))]
        if "_delta_log" in name.split("/"):
            raise _delta_lake(uri)
        if not any(map(_is_hidden, name.split("/"))):
            sources.append(Source(uri.child(name).whole, name, info.size, (info.mtime_ns or 0,)))
    return _parquet_among(sources, uri)


def _partition_texts(source: Source) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in source.relative.split("/")[:-1] if "=" in part)
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _with_partitions(sources: list[Source]) -> list[Source]:
    """A key is an integer only if no value would change by it: `007` stays text."""
    found = [_partition_texts(source) for source in sources]
    textual = {
        key
        for texts in found
        for key, text in texts.items()
        if text is not None and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text)
    }

    def typed(key: str, text: str | None) -> tuple[pa.Field, str | int | None]:
        if key in textual:
            return pa.field(key, pa.string()), text
        return pa.field(key, pa.int64()), None if text is None else int(text)

    return [
        source._replace(partitions=tuple(typed(*pair) for pair in texts.items()))
        for source, texts in zip(sources, found, strict=True)
    ]


def find_sources(inputs: Sequence[str], options: Mapping[str, Any] = {}) -> list[Source]:
    if list(inputs).count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once")
    sources = []
    for path in map(as_given, inputs or [STANDARD_STREAM]):
        if path == STANDARD_STREAM:
            sources.append(Source(path))
        elif uri := parse_uri(path):
            sources += _remote_sources(uri)
        elif os.path.isdir(path):
            sources += _parquet_among(list(_walk(Path(path), Path(path), {})), path)
        elif os.path.exists(path):
            sources.append(_local_source(path, os.path.basename(path)))
        else:
            raise UsageError("there is no such file or folder", source=path)
    return _with_partitions(sources)
