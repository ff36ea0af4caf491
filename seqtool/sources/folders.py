"""Decides from their names which files in a folder are data, and in what order to read them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import PurePath, PurePosixPath

from seqtool.errors import DataError
from seqtool.formats import FORMATS
from seqtool.storage.compression import split_name

# Backups, unfinished files and other kinds of file. These are never read as Parquet shards.
_NO_SHARD = re.compile(
    r"(~|\.(parquet|parq|pq)\.(?!\d+$).*|\.(bak|backup|old|orig|te?mp|part|partial|inprogress"
    r"|crdownload|_copying_|crc|md5|jsonl?|[ct]sv|txt|md|log|lab))$"
)
# Beside other files, .json is a vocabulary or a configuration, and .npz holds arrays.
_TABLE_SUFFIXES = {
    x for each in FORMATS.values() if each.writer and each.takes_any_table for x in each.extensions
} - {".json"} | {".idx"}
_ARRAY_SUFFIXES = {suffix for each in FORMATS.values() if each.lister for suffix in each.extensions}
# What Spark, Hadoop, Dask, Impala and macOS leave beside the data, as files or folders.
_MARKER = re.compile(
    r"_(SUCCESS|FAILED|metadata|common_metadata|spark_metadata|temporary|logs|checkpoints?"
    r"|(committed|started)_(vacuum)?\d+|impala_insert_staging|(task_)?tmp(\..*)?|_MACOSX)"
)


def suffix_of(name: str) -> str:
    """The extension in lower case. It is several times as fast as pathlib, for large folders."""
    _, dot, extension = name.rpartition(".")
    return dot and dot + extension.lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".")


def is_bookkeeping(name: str) -> bool:
    return is_hidden(name) or bool(_MARKER.fullmatch(name))


def table_stem(name: str) -> str | None:
    """A table's name without its extension, or None if it is not named as a table.

    >>> table_stem("en/a.1.JSONL.gz"), table_stem("a.npy")
    ('en/a.1', None)
    """
    stem, extension, _ = split_name(name)
    return stem if extension in _TABLE_SUFFIXES else None


def unread_data_files(names: Iterable[str], read: Iterable[str]) -> list[str]:
    """The files that are named like tables, arrays or numbered shards, but are not in `read`."""
    read = set(read)
    has_json = any(".jsonl" in name or ".ndjson" in name for name in read)
    return natural_sorted(
        name
        for name in names
        if name not in read and not name.endswith(".scp")
        if table_stem(name) is not None
        or suffix_of(name) in _ARRAY_SUFFIXES
        or (not name.endswith("$") and is_numbered(PurePosixPath(name)))
        or (has_json and split_name(name)[1] == ".json")
    )


def is_ignored(name: str) -> bool:
    """Whether a file or folder is ignored silently. A hidden table is not read, but is reported."""
    return is_bookkeeping(name) and (table_stem(name) is None or name.startswith("._"))


def is_never_a_shard(name: str) -> bool:
    return bool(_NO_SHARD.search(name))


def is_numbered(path: PurePath) -> bool:
    """Whether the name is that of a numbered shard, such as 000001_0, part-7 or part.7."""
    return path.suffix[1:].isdigit() if path.suffix else any(map(str.isdigit, path.name))


def natural_sorted(paths: Iterable[str]) -> list[str]:
    """Sorts paths so that part-2 comes before part-10, since pyarrow, Dask and DuckDB do not pad
    their numbers. If all names in a folder have one length, they may be hexadecimal, and are
    compared as text."""
    paths = list(paths)
    lengths = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            lengths[path].add(len(name))

    def key(path: str) -> str:
        folder, _, name = path.rpartition("/")
        padded = name
        if len(lengths[folder]) > 1:
            padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)
        return f"{folder and folder_key(folder)}{padded}\0{name}\0"

    folder_key = cache(key)
    return sorted(paths, key=key)


def table_files(names: Iterable[str], folder: object) -> list[str]:
    """The folder's Arrow, Megatron, JSON Lines, CSV or TSV files, which must be of one kind."""
    names = list(names)
    # Saved datasets also hold caches and other splits.
    if any(PurePosixPath(name).name == "dataset_info.json" for name in names):
        return []
    kinds = {name: split_name(name)[1][1:] for name in names if table_stem(name) is not None}
    # MXNet, git and others also name files .idx.
    values = {name.removesuffix(".bin") + ".idx" for name in names if name.endswith(".bin")}
    kinds = {name: kind for name, kind in kinds.items() if kind != "idx" or name in values}
    if len(several := sorted(set(kinds.values()))) > 1:
        raise DataError(
            f"{folder} holds tables of several kinds: {', '.join(several)}",
            "name the files one by one",
        )
    return natural_sorted(kinds)


def parquet_shards(is_parquet: Mapping[str, bool | None]) -> list[str]:
    """The folder's Parquet shards, in order. `is_parquet` is None for an empty or zeroed file. Such
    a file is included if it is named like a shard, so that reading it fails."""
    paths = {name: PurePosixPath(name) for name in is_parquet}
    folders = {parent for path in paths.values() for parent in path.parents}
    suffixes = {path.suffix for name, path in paths.items() if is_parquet[name]}

    def is_lost_shard(path: PurePosixPath) -> bool:
        # An object store may mark a folder with an empty object. README and DONE are no shards.
        if path in folders or re.fullmatch(r"[A-Z_-]+|.*[=$].*", path.name):
            return False
        return path.suffix in suffixes or is_numbered(path)

    return natural_sorted(
        name
        for name, verdict in is_parquet.items()
        if verdict or (verdict is None and is_lost_shard(paths[name]))
    )
