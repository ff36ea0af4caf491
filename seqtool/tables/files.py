"""Input paths to a list of files."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from seqtool.errors import DataError, UsageError

STANDARD_STREAM = "-"
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Source(NamedTuple):
    path: str
    relative: str = ""  # Its name under the folder that was given, or else its base name.
    # The values of its `key=value` folders, each with the type of that key in the whole folder.
    partitions: tuple[tuple[pa.Field, str | int | None], ...] = ()
    dense_layout: str | None = None  # Of an .npz file, if the user gave it.

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else self.path

    def status(self) -> os.stat_result:
        return os.stat(0 if self.path == STANDARD_STREAM else self.path)

    @property
    def is_file(self) -> bool:
        """Whether it can be opened again and replaced, unlike a pipe."""
        return self.path != STANDARD_STREAM and stat.S_ISREG(self.status().st_mode)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        return True
    # Hive and Trino write files without an extension.
    if path.suffix or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _parquet_files(folder: Path) -> Iterator[Path]:
    if (folder / "_delta_log").is_dir():
        raise DataError(
            f"{folder} is a Delta Lake table, whose folder also holds deleted rows; "
            "export its current version as Parquet"
        )
    for path in sorted(folder.iterdir()):
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            yield from _parquet_files(path)
        elif _is_parquet(path):
            yield path


def _folder_sources(folder: Path) -> list[Source]:
    names = [path.relative_to(folder) for path in _parquet_files(folder)]
    if not names:
        raise DataError(f"{folder} holds no Parquet files; name other kinds of file one by one")
    return [Source(str(folder / name), str(name)) for name in names]


def _partition_texts(source: Source) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in Path(source.relative).parts[:-1] if "=" in part)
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
    for path in inputs or [STANDARD_STREAM]:
        if path == STANDARD_STREAM:
            sources.append(Source(path))
        elif os.path.isdir(path):
            sources += _folder_sources(Path(path))
        elif os.path.exists(path):
            sources.append(Source(path, os.path.basename(path)))
        else:
            raise UsageError(f"{path}: there is no such file or folder")
    return [source._replace(dense_layout=dense_layout) for source in _with_partitions(sources)]
