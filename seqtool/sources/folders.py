"""The names of the files under a folder: which count, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import PurePath, PurePosixPath

from seqtool.errors import DataError
from seqtool.formats import FORMATS
from seqtool.storage.compression import split_name

# Names of copies, of unfinished files and of other kinds of file, whatever they hold.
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
    """Several times as quick as pathlib's, for folders of many files."""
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


def data_among(names: Iterable[str], read: Iterable[str]) -> list[str]:
    """The files named as tables, arrays or numbered shards, besides those that are `read`."""
    read = set(read)
    has_json = any(".jsonl" in name or ".ndjson" in name for name in read)
    return in_order(
        name
        for name in names
        if name not in read and not name.endswith(".scp")
        if table_stem(name) is not None
        or suffix_of(name) in _ARRAY_SUFFIXES
        or (not name.endswith("$") and is_numbered(PurePosixPath(name)))
        or (has_json and split_name(name)[1] == ".json")
    )


def is_no_data(name: str) -> bool:
    """Of a file or a folder. A hidden table is never read, but it is worth a mention."""
    return is_bookkeeping(name) and (table_stem(name) is None or name.startswith("._"))


def is_no_shard(name: str) -> bool:
    return bool(_NO_SHARD.search(name))


def is_numbered(path: PurePath) -> bool:
    """As 000001_0, part-7 and part.7 are."""
    return path.suffix[1:].isdigit() if path.suffix else any(map(str.isdigit, path.name))


def in_order(paths: Iterable[str]) -> list[str]:
    """pyarrow, Dask and DuckDB do not pad their numbers, so part-2 must come before part-10. Names
    of one length are compared as text, since they may be hexadecimal."""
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


def tables_among(names: Iterable[str], folder: object) -> list[str]:
    """Its Arrow, JSON Lines, CSV or TSV files, which must be of one kind."""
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
    return in_order(kinds)


def shards_among(is_parquet: Mapping[str, bool | None]) -> list[str]:
    """A blank file has None. One that is named like a shard is kept, so that reading it fails."""
    paths = {name: PurePosixPath(name) for name in is_parquet}
    folders = {parent for path in paths.values() for parent in path.parents}
    suffixes = {path.suffix for name, path in paths.items() if is_parquet[name]}

    def is_lost_shard(path: PurePosixPath) -> bool:
        # An object store may mark a folder with an empty object. README and DONE are no shards.
        if path in folders or re.fullmatch(r"[A-Z_-]+|.*[=$].*", path.name):
            return False
        return path.suffix in suffixes or is_numbered(path)

    return in_order(
        name
        for name, verdict in is_parquet.items()
        if verdict or (verdict is None and is_lost_shard(paths[name]))
    )
