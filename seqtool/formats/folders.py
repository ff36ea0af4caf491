"""The names of the files under a folder: which count, and in what order."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import PurePath, PurePosixPath

from seqtool.errors import DataError
from seqtool.formats import FORMATS

# Names of copies, of unfinished files and of other kinds of file, whatever they hold.
_NO_SHARD = re.compile(
    r"(~|\.(parquet|parq|pq)\.(?!\d+$).*|\.(bak|backup|old|orig|te?mp|part|partial|inprogress"
    r"|crdownload|_copying_|crc|md5|jsonl?|[ct]sv|txt|md|log|lab))$"
)
_COMPRESSED = r"(?:\.(?:gz|gzip|zst|zstd|bz2|xz|lz4|snappy|brotli))?"
_TABLE = re.compile(rf"\.(arrow|arrows|feather|jsonl|ndjson|csv|tsv|idx){_COMPRESSED}$")
_PARQUET = re.compile(rf"\.(parquet|parq|pq){_COMPRESSED}$")
_JSON = re.compile(rf"\.json{_COMPRESSED}$")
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
    found = _PARQUET.search(name.lower()) or _TABLE.search(name.lower())
    return name[: -len(found[0])] if found else None


def data_among(names: Iterable[str], read: Iterable[str]) -> list[str]:
    """The files named as tables, arrays or numbered shards, besides those that are `read`."""
    read = set(read)
    # Beside other files, .json is a vocabulary or a configuration.
    has_json = any(".jsonl" in name or ".ndjson" in name for name in read)
    return in_order(
        name
        for name in names
        if name not in read and not name.endswith(".scp")
        if table_stem(name) is not None
        or suffix_of(name) in _ARRAY_SUFFIXES
        or (not name.endswith("$") and is_numbered(PurePosixPath(name)))
        or (has_json and _JSON.search(name.lower()))
    )


def is_no_data(name: str) -> bool:
    """Of a file or a folder. A hidden table is never read, but it is worth a mention."""
    return is_bookkeeping(name) and (table_stem(name) is None or name.startswith("._"))


def is_no_shard(name: str) -> bool:
    return bool(_NO_SHARD.search(name))


def is_numbered(path: PurePath) -> bool:
    """As 000001_0, part-7 and part.7 are."""
    return path.suffix[1:].isdigit() if path.suffix else any(map(str.isdigit, path.name))


def delta_lake(folder: object) -> DataError:
    return DataError(
        f"{folder} is a Delta Lake table, whose folder also holds deleted rows",
        "export its current version as Parquet",
    )


def names_under(root: str, is_skipped: Callable[[str], bool]) -> Iterator[str]:
    """Each file's path from the root, at any depth. Links are followed."""
    seen: dict[str, str] = {}

    def walk(folder: str, prefix: str) -> Iterator[str]:
        if (first := seen.setdefault(os.path.realpath(folder), folder)) != folder:
            link = folder if os.path.islink(folder) else first
            raise DataError(f"{link} leads to a folder that is already read", "remove that link")
        if os.path.isdir(os.path.join(folder, "_delta_log")):
            raise delta_lake(folder)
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

    return walk(root, "")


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
    kinds = {name: found[1] for name in names if (found := _TABLE.search(name.lower()))}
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
