"""Input paths and URIs to a list of files."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from seqtool.errors import DataError, UsageError
from seqtool.tables.remote import Uri, files_at, parse_uri

STANDARD_STREAM = "-"
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_CODEC_SUFFIXES = (".gzip", ".gz", ".snappy", ".zstd", ".zst", ".brotli", ".lz4")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def as_given(text: str) -> str:
    """A file:// URI is a local path."""
    uri = parse_uri(text)
    return unquote(uri.path) if uri and uri.scheme == "file://" else text


def display_name(path: str) -> str:
    return str(parse_uri(path) or path)


def open_file(path: str) -> pa.NativeFile:
    if uri := parse_uri(path):
        filesystem, inside = uri.locate()
        return filesystem.open_input_file(inside)
    return pa.OSFile(os.fsencode(path))


class Source(NamedTuple):
    path: str  # Or URI.
    relative: str = ""  # Its name under the folder that was given, or else its base name.
    size: int | None = None  # None for a pipe, which can be neither opened again nor replaced.
    stamp: tuple[int, ...] = ()  # The times that change when it is written.
    # The values of its `key=value` folders, each with the type of that key in the whole folder.
    partitions: tuple[tuple[pa.Field, str | int | None], ...] = ()
    dense_layout: str | None = None  # Of an .npz file, if the user gave it.

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else display_name(self.path)

    @property
    def is_file(self) -> bool:
        return self.size is not None


def _local_source(path: str, relative: str) -> Source:
    status = os.stat(path)
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return Source(path, relative, size, (status.st_mtime_ns, status.st_ctime_ns))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(source: Source) -> bool:
    suffix = PurePosixPath(source.relative).suffix
    # Hive and Trino write files without an extension, and pandas' manual has x.parquet.gzip.
    if suffix in ("", *_CODEC_SUFFIXES) and source.size:
        with open_file(source.path) as file:
            return bool(file.read(4) == b"PAR1")
    return suffix.lower() in _PARQUET_SUFFIXES


def _delta_lake(folder: object) -> DataError:
    return DataError(
        f"{folder} is a Delta Lake table, whose folder also holds deleted rows; "
        "export its current version as Parquet"
    )


def _walk(folder: Path, root: Path, seen: set[Path]) -> Iterator[Source]:
    if folder.resolve() in seen:
        raise DataError(f"{folder} leads to a folder that is already read; remove the link")
    seen.add(folder.resolve())
    if (folder / "_delta_log").is_dir():
        raise _delta_lake(folder)
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            yield from _walk(path, root, seen)
        # A broken link matters only where it stands for data.
        elif path.exists() or path.suffix.lower() in _PARQUET_SUFFIXES:
            yield _local_source(str(path), str(path.relative_to(root)))


def _parquet_among(sources: list[Source], folder: object) -> list[Source]:
    sources = list(filter(_is_parquet, sources))
    if not sources:
        raise DataError(f"{folder} holds no Parquet files; name other kinds of file one by one")
    return sources


def _remote_sources(uri: Uri) -> list[Source]:
    found = files_at(uri)
    if found is None:
        raise UsageError(f"{uri}: there is no such file or folder")
    sources = []
    for name, info in sorted(found, key=lambda pair: pair[0].split("/")):
        if not name:
            return [Source(uri.whole, info.base_name, info.size, (info.mtime_ns,))]
        if "_delta_log" in name.split("/"):
            raise _delta_lake(uri)
        if not any(map(_is_hidden, name.split("/"))):
            sources.append(Source(uri.child(name).whole, name, info.size, (info.mtime_ns,)))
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


def find_sources(inputs: Sequence[str], dense_layout: str | None = None) -> list[Source]:
    if list(inputs).count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once")
    sources = []
    for path in map(as_given, inputs or [STANDARD_STREAM]):
        if path == STANDARD_STREAM:
            sources.append(Source(path))
        elif uri := parse_uri(path):
            sources += _remote_sources(uri)
        elif os.path.isdir(path):
            sources += _parquet_among(list(_walk(Path(path), Path(path), set())), path)
        elif os.path.exists(path):
            sources.append(_local_source(path, os.path.basename(path)))
        else:
            raise UsageError(f"{path}: there is no such file or folder")
    return [source._replace(dense_layout=dense_layout) for source in _with_partitions(sources)]
