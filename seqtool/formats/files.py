"""Input paths and URIs to a list of files."""

import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from itertools import compress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from seqtool.errors import DataError, SeqtoolError, UsageError, naming
from seqtool.formats import FORMATS, SIGNATURE_BYTES, format_of
from seqtool.formats.base import OpenTable
from seqtool.formats.folders import (
    data_among,
    delta_lake,
    in_order,
    is_bookkeeping,
    is_hidden,
    is_no_data,
    is_no_shard,
    is_numbered,
    names_under,
    shards_among,
    suffix_of,
    tables_among,
)
from seqtool.formats.partitions import Partition, partitions_of
from seqtool.formats.remote import Uri, files_at, parse_uri
from seqtool.formats.saved_dataset import files_of_saved_dataset

STANDARD_STREAM = "-"
_PARQUET_SUFFIXES = FORMATS["parquet"].extensions
# After a Parquet file's name, these only tell how its pages are compressed.
PAGE_CODEC_SUFFIXES = (".gzip", ".gz", ".snappy", ".zstd", ".zst", ".brotli", ".lz4")
_PARQUET_MAGICS = FORMATS["parquet"].magics
_ARRAY_FORMATS = {x: each.name for each in FORMATS.values() if each.lister for x in each.extensions}
_AUDIO_SUFFIXES = frozenset(FORMATS["audio"].extensions)
_REQUESTS_AT_ONCE = 16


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
    partitions: tuple[Partition, ...] = ()
    opened: OpenTable | None = None  # A table in memory, whose path is only its name.
    format: str = ""  # Of a file of arrays or audio, whose rows are gathered with its neighbours'.
    parts: tuple["Source", ...] = ()  # The files that it points to, as an .scp does.
    spool: BinaryIO | None = None  # A copy of all that a pipe gave.
    is_keyed: bool = False  # Whether its array's key is an id even if it has only one array.
    is_copy_of_pipe: bool = False
    passed_over: tuple[str, ...] = ()  # Of a folder's first file: its data that is not read.

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else display_name(self.path)

    @property
    def is_file(self) -> bool:
        return self.size is not None

    def open(self) -> pa.NativeFile:
        return open_file(f"/dev/fd/{self.spool.fileno()}" if self.spool else self.path)


def name_of_all(sources: Sequence[Source]) -> str:
    more = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    return sources[0].name + more


def _local_source(path: str, relative: str, format_: str = "") -> Source:
    try:
        status = os.stat(path)
    except OSError:
        if format_ != "audio":
            raise
        return Source(path, relative, 0, format=format_)  # It becomes a bad row.
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return Source(path, relative, size, (status.st_mtime_ns, status.st_ctime_ns), format=format_)


def ask_each(question: Callable[[Source], Any], sources: Sequence[Source]) -> list[Any]:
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
        now = _local_source(source.path, source.relative, source.format)
    except OSError as error:
        raise SeqtoolError(str(error.strerror), source=source.name) from None
    return (now.size, now.stamp) != (source.size, source.stamp)


def refuse_changed(sources: Sequence[Source]) -> None:
    """Fails if a file is no longer as it was when it was found."""
    files = [file for source in sources for file in (source, *source.parts) if file.is_file]
    for source in compress(files, ask_each(_has_changed, files)):
        raise SeqtoolError(
            f"{source.name} changed during the run, and is left as it is", "run again"
        )


def _is_parquet(source: Source) -> bool | None:
    """None for a file that may have been, and is now empty or zeroed."""
    name = PurePosixPath(source.relative.lower())
    if name.suffix in PAGE_CODEC_SUFFIXES:
        name = name.with_suffix("")
    if name.suffix in _PARQUET_SUFFIXES:
        return True
    if is_no_shard(name.name):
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


def _is_an_index(script: Source, names: set[str]) -> bool:
    """Whether an .scp only points to files of those names, or to Kaldi's audio."""
    from seqtool.formats.array_files.scp import lines_of

    if os.path.basename(script.relative) == "wav.scp":
        return True
    with naming(script.name), script.open() as file:
        return all(os.path.basename(line.path) in names for line in lines_of(file))


def _with_parts(source: Source) -> Source:
    if source.format != "scp":
        return source
    from seqtool.formats.array_files.scp import lines_of, locate

    parts: dict[str, Source] = {}
    with naming(source.name), source.open() as file:
        if parse_uri(source.path):
            raise DataError("an .scp is read only from a local file", "give its .ark instead")
        for line in lines_of(file):
            if line.path not in parts:
                parts[line.path] = _local_source(locate(line, source.path), line.path)
    return source._replace(parts=tuple(parts.values()))


def values_file_of(index: str) -> str:
    """X.bin for Megatron's X.idx."""
    return re.sub(r"\.idx(?=$|\?)", ".bin", index)


def _with_values_file(index: Source) -> Source:
    if (path := values_file_of(index.path)) == index.path:
        return index  # Its reader says what is wrong.
    uri = parse_uri(path)
    info = dict(files_at(uri) or ()).get("") if uri else None
    if not (info if uri else os.path.isfile(path)):
        raise DataError(f"its values, {display_name(path)}, are missing", source=index.name)
    name = values_file_of(index.relative)
    values = (
        Source(path, name, info.size, (info.mtime_ns or 0,)) if info else _local_source(path, name)
    )
    return index._replace(parts=(values,))


def _chosen_in_folder(
    folder: object,
    names: Callable[[Callable[[str], bool]], Iterable[str]],
    source_at: Callable[[str, str], Source | None],
    wants_audio: bool,
) -> list[Source]:
    """Its audio if that is wanted, else its Parquet, else its arrays, else its other tables.
    `names` takes a test for the names to skip, and `source_at` a name and a format."""

    def of_formats(formats: Mapping[str, str]) -> list[Source]:
        chosen = in_order(name for name in names(is_hidden) if suffix_of(name) in formats)
        return list(filter(None, (source_at(name, formats[suffix_of(name)]) for name in chosen)))

    if wants_audio and (audio := of_formats(dict.fromkeys(_AUDIO_SUFFIXES, "audio"))):
        return audio
    known = _AUDIO_SUFFIXES.union(_ARRAY_FORMATS)
    unknown = (name for name in names(is_bookkeeping) if suffix_of(name) not in known)
    others = list(filter(None, (source_at(name, "") for name in unknown)))
    verdicts = ask_each(_is_parquet, others)
    if not any(verdicts) and (arrays := of_formats(_ARRAY_FORMATS)):
        here = {os.path.basename(source.relative) for source in arrays}
        own = [s for s in arrays if s.format != "scp" or not _is_an_index(s, here)]
        return list(map(_with_parts, own or arrays))
    by_name = {source.relative: source for source in others}
    if shards := shards_among(dict(zip(by_name, verdicts, strict=True))):
        return [by_name[name] for name in shards]
    remedy = "name other kinds of file one by one"
    if any(suffix_of(name) in _AUDIO_SUFFIXES for name in names(is_hidden)):
        remedy = "seqtool infer makes logits of its audio"
    elif not wants_audio and (tables := tables_among(by_name, folder)):
        return [_with_values_file(by_name[name]) for name in tables]
    wanted = "audio or Parquet files" if wants_audio else "tables or arrays"
    raise DataError(f"{folder} holds no {wanted}", remedy)


def _in_folder(
    folder: object,
    names: Callable[[Callable[[str], bool]], Iterable[str]],
    source_at: Callable[[str, str], Source | None],
    wants_audio: bool,
) -> list[Source]:
    first, *others = sources = _chosen_in_folder(folder, names, source_at, wants_audio)
    unread = data_among(names(is_no_data), (source.relative for source in sources))
    paths = (source.path for name in unread if (source := source_at(name, "")) and source.size)
    return [first._replace(passed_over=tuple(paths)), *others]


def is_padded_npz(source: Source) -> bool:
    from seqtool.formats.array_files.npy import is_padded

    # If it is no archive of arrays at all, the reader of padded ones says so.
    with suppress(Exception), source.open() as file, zipfile.ZipFile(file) as archive:
        return is_padded(archive, file) or not any(n.endswith(".npy") for n in archive.namelist())
    return True


def identified(source: Source) -> Source:
    """With its format, if it holds arrays. Its name decides only what its content leaves open."""
    named = _ARRAY_FORMATS.get(suffix_of(source.relative), "")
    try:
        with source.open() as file:
            found = format_of(file.read_at(SIGNATURE_BYTES, 0))
            if found.name == "npz" and named != "pt" and not is_padded_npz(source):
                found = FORMATS["npz-arrays"]
    except (OSError, SeqtoolError):
        return source  # Opening it as a table tells why.
    if found.name == "megatron":
        return _with_values_file(source)
    if named and (found.is_text or (found.name, named) == ("npz", "pt")):
        found = FORMATS[named]
    return _with_parts(source._replace(format=found.name)) if found.lister else source


def _named(source: Source, wants_audio: bool) -> Source:
    """A file that was given by its own name."""
    if not source.is_file:
        return source
    if source.path.endswith(".bin") and os.path.isfile(index := source.path[:-3] + "idx"):
        raise UsageError("it holds only Megatron's values", f"give {index} instead", source.name)
    if wants_audio and suffix_of(source.relative) in _AUDIO_SUFFIXES:
        return source._replace(format="audio")
    return identified(source)


def _local_folder(path: str, wants_audio: bool) -> list[Source]:
    root = str(Path(path))
    if saved := files_of_saved_dataset(path):
        return [_local_source(os.path.join(root, name), name) for name in saved]

    def source_at(name: str, format_: str) -> Source | None:
        whole = name if root == "." else os.path.join(root, name)
        # A broken link matters only where it stands for data.
        is_data = format_ or os.path.exists(whole) or suffix_of(name) in _PARQUET_SUFFIXES
        if is_data or is_numbered(PurePath(name)):
            source = _local_source(whole, name, format_)
            return source if source.is_file or not format_ else None
        return None

    return _in_folder(
        path, lambda is_skipped: names_under(root, is_skipped), source_at, wants_audio
    )


def _remote_sources(uri: Uri, wants_audio: bool) -> list[Source]:
    found = files_at(uri)
    if found is None:
        raise UsageError("there is no such file or folder", source=str(uri))
    infos = dict(found)
    if info := infos.get(""):
        source = Source(uri.whole, info.base_name, info.size, (info.mtime_ns or 0,))
        return [_named(source, wants_audio)]
    if any("_delta_log" in name.split("/") for name in infos):
        raise delta_lake(uri)

    def names(is_skipped: Callable[[str], bool]) -> list[str]:
        return [name for name in infos if not any(map(is_skipped, name.split("/")))]

    def source_at(name: str, format_: str) -> Source:
        stamp = (infos[name].mtime_ns or 0,)
        return Source(uri.child(name).whole, name, infos[name].size, stamp, format=format_)

    return _in_folder(uri, names, source_at, wants_audio)


def _with_partitions(sources: list[Source]) -> list[Source]:
    # The folders of an array or a recording are part of its id instead.
    found = partitions_of(["" if source.format else source.relative for source in sources])
    return [
        source._replace(partitions=own) if own else source
        for source, own in zip(sources, found, strict=True)
    ]


def find_sources(inputs: Sequence[str], options: Mapping[str, Any] = {}) -> list[Source]:
    if list(inputs).count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once")
    sources, wants_audio = [], options.get("audio", False)
    for path in map(as_given, inputs or [STANDARD_STREAM]):
        if path == STANDARD_STREAM:
            sources.append(Source(path))
        elif uri := parse_uri(path):
            sources += _remote_sources(uri, wants_audio)
        elif os.path.isdir(path):
            sources += _local_folder(path, wants_audio)
        elif os.path.exists(path):
            sources.append(_named(_local_source(path, os.path.basename(path)), wants_audio))
        else:
            raise UsageError("there is no such file or folder", source=path)
    return _with_partitions(sources)
