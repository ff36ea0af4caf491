"""The ids of a long table: where a run of equal ones ends, and whether one comes back."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.json_text import json_texts, scalar_texts
from seqtool.arrow.plain import plain
from seqtool.errors import DataError
from seqtool.layouts.columns import listing

_IN_MEMORY_BYTES = 16 << 20


def comparable(column: pa.Array) -> pa.Array:
    """In a type that pyarrow can both hash and sort."""
    column = plain(column)
    if pa.types.is_nested(column.type):
        return json_texts(column)
    is_awkward = pa.types.is_null, pa.types.is_float16, pa.types.is_decimal, pa.types.is_interval
    if any(test(column.type) for test in is_awkward):
        return scalar_texts(column)
    return column.cast(buffers.without_views(column.type))


def _codes(column: pa.Array) -> Array:
    """Numbers the values in the order in which they first appear. Nulls are alike."""
    return buffers.to_numpy(pc.dictionary_encode(column, null_encoding="encode").indices)


def run_starts(ids: list[pa.Array]) -> Array:
    """The rows, after the first, in which one of those columns differs from the row before."""
    changes = [np.diff(_codes(comparable(column))) != 0 for column in ids]
    return np.flatnonzero(np.logical_or.reduce(changes)) + 1


def _rises(ids: pa.RecordBatch) -> bool:
    order = pc.sort_indices(ids, [(index, "ascending") for index in range(ids.num_columns)])
    in_order = np.array_equal(buffers.to_numpy(order), np.arange(ids.num_rows))
    return in_order and len(run_starts(ids.columns)) == ids.num_rows - 1


def _fingerprints(ids: list[pa.Array]) -> Array:
    """Equal for equal ids, and seldom for others."""
    mixed = np.zeros(len(ids[0]), np.int64)
    for column in ids:
        if pa.types.is_integer(column.type):
            own = buffers.to_numpy(column.fill_null(0)).astype(np.int64)
        else:
            own = np.fromiter(map(hash, _exact_values(column)), np.int64, len(column))
        mixed = mixed * 0x2545F4914F6CDD1D + own
    return mixed


def _exact_values(column: pa.Array) -> list[int | str | None]:
    is_exact = pa.types.is_integer(column.type)
    return list((column if is_exact else scalar_texts(column)).to_pylist())


class SeenIds:
    """Takes the id of each run, and refuses one that an earlier run had.

    The ids wait in a temporary file. While they rise, none can have come back, and it is never
    read. Otherwise it is searched whenever it has grown fourfold, and when the `with` ends.
    """

    def __init__(self, names: list[str], remedy: str) -> None:
        self._names, self._remedy = names, remedy
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._last: list[pa.RecordBatch] = []
        self._all_rise = True
        self._runs = self._checked_runs = 0
        self._sources: list[str] = []  # Of each batch in the file.

    def __enter__(self) -> "SeenIds":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._spool:
            if failure is None:
                self._check()

    def add(self, ids: list[pa.Array], source: str, first_rows: Array) -> None:
        if not len(first_rows):
            return
        batch = pa.record_batch(list(map(comparable, ids)), self._names)
        self._all_rise = self._all_rise and _rises(pa.concat_batches([*self._last, batch]))
        self._last = [batch[-1:]]
        batch = batch.append_column("first row", buffers.from_numpy(first_rows))
        self._writer = self._writer or pa.ipc.new_stream(self._spool, batch.schema)
        self._writer.write_batch(batch)
        self._sources.append(source)
        self._runs += batch.num_rows
        if self._runs >= 4 * self._checked_runs:
            self._check()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        self._spool.seek(0)
        yield from pa.ipc.open_stream(self._spool)

    def _check(self) -> None:
        if self._all_rise or self._runs == self._checked_runs:
            return
        self._checked_runs = self._runs
        prints = np.concatenate([_fingerprints(batch.columns[:-1]) for batch in self._batches()])
        prints.sort()
        repeated = prints[1:][prints[1:] == prints[:-1]]
        if not len(repeated):
            return
        places: dict[tuple[object, ...], str] = {}
        for batch, source in zip(self._batches(), self._sources, strict=True):
            suspects = batch.filter(np.isin(_fingerprints(batch.columns[:-1]), repeated))
            for *values, row in zip(*map(_exact_values, suspects.columns), strict=True):
                place = f"{source}, row {row}"
                if (first := places.setdefault(tuple(values), place)) is not place:
                    raise DataError(
                        f"{listing(self._names)} is {', '.join(map(repr, values))} in {first}, "
                        f"and comes back in {place}; {self._remedy}"
                    )
