"""Opens files of arrays or of audio as one table, with a row per array or recording."""

import array
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow import sizing
from seqtool.arrow.buffers import from_texts
from seqtool.errors import DataError, SeqtoolError
from seqtool.formats import FORMATS
from seqtool.formats.arrays.column import Form, column_for
from seqtool.formats.arrays.one_row import as_one_row
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.arrays.table import holds_columns, open_columns, refuse_likely_companions
from seqtool.formats.base import ROW_SOURCE, BatchLoader, OpenTable
from seqtool.formats.options import NamedCompanions
from seqtool.layouts.columns import LABELS, USUAL_NAMES
from seqtool.sources.discovery import is_padded_npz
from seqtool.sources.read_errors import reading
from seqtool.sources.source import Source, map_sources, name_of_all

Item = TypeVar("Item")
_ROW_BYTES = 1024  # A row's memory, apart from its values, until it is in a batch.
_NO_IDS = (None, "arr_0", *USUAL_NAMES, *LABELS.usual_names)  # Keys that are never ids.


class HoldsColumns(Exception):
    """Raised, with a file's arrays as its argument, if they are a table's columns and not rows."""


class _Row(NamedTuple):
    source: Source
    array: StoredArray

    @property
    def id(self) -> str:
        return _id_of(self.source) if self.array.key is None else self.array.key

    @property
    def name(self) -> str:
        key = self.array.key
        return self.source.name if key is None else f"{self.source.name}, key {key!r}"


def _id_of(source: Source) -> str:
    return os.path.splitext(source.relative)[0] or "stdin"


def _batches(rows: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch, total = [], 0
    for row in rows:
        batch.append(row)
        total += size(row) + _ROW_BYTES
        if total >= sizing.BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _loader(
    makers: dict[str, Callable[[Any], pa.Array]], columns: list[str], rows: Any
) -> BatchLoader:
    return lambda: [pa.RecordBatch.from_arrays([makers[name](rows) for name in columns], columns)]


def _texts(text: Callable[[Item], str]) -> Callable[[list[Item]], pa.Array]:
    return lambda rows: from_texts(map(text, rows))


@cache
def _lister(format_: str) -> Any:
    return FORMATS[format_].load(FORMATS[format_].lister)


def _list_arrays(source: Source) -> Iterator[StoredArray]:
    with reading(source), source.open() as file:
        if not file.size():
            raise DataError("it is empty")
        archives = [{part.relative: part.location for part in source.parts}] * bool(source.parts)
        arrays = _lister(source.format)(file, *archives)
        yield from arrays if FORMATS[source.format].is_kaldi else as_one_row(arrays, file)


def _list_row_arrays(source: Source, named: NamedCompanions | None) -> list[StoredArray]:
    arrays = list(_list_arrays(source))
    if holds_columns(arrays, named):
        raise HoldsColumns(arrays)
    if named is not None and len(arrays) > 1:
        with reading(source), source.open() as file:
            refuse_likely_companions(arrays, file, named)
    return arrays


def _refuse_unclear_ids(sources: Sequence[Source], keys: Sequence[Sequence[str | None]]) -> None:
    """Fails if the id of a file's only array may be either its key or the file's name.

    The file's name is normally the id. That is wrong if the key was meant, as in the last of
    several files of many arrays. `keys` has the first two keys of each file.
    """
    lone = [
        (source, key)
        for source, file_keys in zip(sources, keys, strict=True)
        if len(file_keys) == 1
        and (key := file_keys[0]) not in (*_NO_IDS, os.path.basename(_id_of(source)))
    ]
    all_differ = len({key for _, key in lone}) == len(lone) > 1
    if lone and (all_differ or any(len(file_keys) > 1 for file_keys in keys)):
        source, key = lone[0]
        raise DataError(
            f"it has one array, whose id may be the key {key!r} "
            f"or the file's name, {_id_of(source)!r}",
            "if the key is the id, rename the file after it; if the file's name is, save the array "
            "under the key 'values'",
            source.name,
        )


def check_ids_of_shards(sources: Sequence[Source]) -> None:
    """Checks for unclear ids across shards, since each is later opened without the others."""

    def first_keys(source: Source) -> list[str | None]:
        if source.format in ("npz-arrays", "safetensors", "pt"):
            with suppress(SeqtoolError):  # A bad shard fails when its turn comes.
                return [each.key for each in _list_arrays(source)][:2]
        return []

    _refuse_unclear_ids(sources, map_sources(first_keys, sources))


def _values(rows: list[_Row]) -> list[Array]:
    arrays = []
    for (source, location), group in groupby(rows, lambda row: (row.source, row.array.location)):
        with reading(source), (location or source).open() as file:
            for row in group:
                try:
                    arrays.append(row.array.read(file))
                except DataError as error:
                    error.source = row.name
                    raise
    return arrays


class _ArrayFiles:
    def __init__(self, sources: Sequence[Source], named: NamedCompanions | None) -> None:
        self._sources, self._named = sources, named
        self._listings: list[list[StoredArray] | None] = map_sources(self._listing_to_keep, sources)
        keys = [
            []
            if FORMATS[source.format].is_kaldi
            else [x.key for x in kept[:2]]
            if kept
            else [None, None]
            for source, kept in zip(sources, self._listings, strict=True)
        ]
        _refuse_unclear_ids(sources, keys)

    def _listing_to_keep(self, source: Source) -> list[StoredArray] | None:
        """Lists a file's arrays, or returns None if the list may be too long to keep. Kaldi's
        files, or several files of many arrays, may hold millions, so they are listed again in each
        pass."""
        if FORMATS[source.format].is_kaldi:
            return None
        arrays = _list_row_arrays(source, self._named)
        return arrays if 1 in (len(arrays), len(self._sources)) else None

    def rows(self) -> Iterator[_Row]:
        for source, kept in zip(self._sources, self._listings, strict=True):
            if kept and len(kept) == 1:
                yield _Row(source, kept[0]._replace(key=None))
            else:
                yield from (_Row(source, stored) for stored in kept or _list_arrays(source))


def _id_in_folder(row: _Row) -> tuple[str, str]:
    """The key that must be unique. Separate input folders may share ids, as any two tables may."""
    return row.source.root, row.id


def _refuse_duplicate_ids(files: _ArrayFiles, hashes: Array) -> None:
    """Fails if two files have the same id, since they are most likely copies of the same data."""
    values, counts = np.unique_counts(hashes)
    suspects = set(values[counts > 1].tolist())
    firsts: dict[tuple[str, str], Source] = {}
    for row in files.rows() if suspects else ():
        if hash(place := _id_in_folder(row)) in suspects:
            first = firsts.setdefault(place, row.source)
            if first.location != row.source.location:
                raise DataError(
                    f"{first.name} also has the id {row.id!r}",
                    "give only one of them"
                    if row.array.key is None
                    else "give only one of them, or if a file is one row, save one array in each",
                    row.source.name,
                )


def _form(stored: StoredArray) -> Form:
    return Form(stored.dtype, stored.shape, stored.may_be_floats)


def _labels(row: _Row) -> _Row:
    if not row.array.labels:
        raise DataError("it has no labels, as other files have", "run them separately", row.name)
    return row._replace(array=row.array.labels)


def _as_rows(files: _ArrayFiles, sources: Sequence[Source]) -> OpenTable:
    forms: dict[Form, str] = {}
    label_forms: dict[Form, str] = {}
    hashes, count = array.array("q"), 0
    for row in files.rows():
        count += 1
        if (form := _form(row.array)) not in forms:
            forms[form] = row.name
        if row.array.labels:
            label_forms.setdefault(_form(row.array.labels), row.name)
        if len(sources) > 1:
            hashes.append(hash(_id_in_folder(row)))
    if not count:
        raise DataError("it holds no arrays", source=name_of_all(sources))
    column = column_for(forms)
    _refuse_duplicate_ids(files, np.array(hashes))
    makers: dict[str, Callable[[list[_Row]], pa.Array]] = {
        "id": _texts(lambda row: row.id),
        column.name: lambda rows: column.of(_values(rows)),
        ROW_SOURCE: _texts(lambda row: row.name),
    }
    types = {"id": pa.string(), column.name: column.of([]).type}
    if label_forms:
        labels = column_for(label_forms)
        makers["labels"] = lambda rows: labels.of(_values(list(map(_labels, rows))))
        types["labels"] = labels.of([]).type

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        itemsize = column.dtype.itemsize if column.name in columns else 0
        batches = _batches(files.rows(), lambda row: math.prod(row.array.shape) * itemsize)
        return map(partial(_loader, makers, columns), batches)

    return OpenTable(sources[0].format, pa.schema(types), count, loaders, names_rows=True)


def _absolute_name(source: Source) -> str:
    return source.location.absolute().name


def open_audio(sources: Sequence[Source]) -> OpenTable:
    makers = {
        "id": _texts(_id_of),
        "audio": _texts(_absolute_name),
        ROW_SOURCE: _texts(attrgetter("name")),
    }

    def loaders(columns: list[str], threads: int) -> Iterator[BatchLoader]:
        # Batches are sized by the audio files, since a recording's results grow with its size.
        batches = _batches(sources, lambda source: source.size or 0)
        return map(partial(_loader, makers, columns), batches)

    schema = pa.schema({"id": pa.string(), "audio": pa.string()})
    return OpenTable("audio", schema, len(sources), loaders, names_rows=True)


def open_arrays(sources: Sequence[Source], named: NamedCompanions | None) -> OpenTable | None:
    """Opens the files as one table. Returns None if a file is a table to be opened separately."""
    try:
        return _as_rows(_ArrayFiles(sources, named), sources)
    except HoldsColumns as found:
        first = sources[0]
        if len(sources) > 1 or (first.format == "npz-arrays" and is_padded_npz(first)):
            return None
        with reading(first):
            return open_columns(first.format, found.args[0], first.open, named)
