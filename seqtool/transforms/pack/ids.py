"""Finds where each run of equal ids ends in a long table, and whether an id comes back later."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.arrays import Array
from seqtool.arrow import buffers
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import DataError, quoted_list
from seqtool.formats.text.values import json_texts, scalar_texts
from seqtool.storage.temporary import Spool
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.transform import OutputScope

_TIME_NAME = re.compile(r"(.*_)?(timestamp|datetime|ts|date|at)|((event|click|unix)_?)?time|t")


class Runs(NamedTuple):
    """The runs that start in one batch."""

    ids: list[pa.Array]
    source: str
    first_rows: Array

    def part(self, which: slice) -> "Runs":
        return Runs([column[which] for column in self.ids], self.source, self.first_rows[which])


def _comparable(column: pa.Array) -> pa.Array:
    """Converts the column to a type that pyarrow can both hash and sort."""
    column = unwrapped(column)
    if pa.types.is_nested(column.type):
        return json_texts(column)
    awkward_types = pa.types.is_null, pa.types.is_float16, pa.types.is_decimal, pa.types.is_interval
    if any(is_that(column.type) for is_that in awkward_types):
        return scalar_texts(column)
    return column.cast(buffers.without_views(column.type))


def run_starts(ids: list[pa.Array]) -> Array:
    """The rows, after the first, in which any column of `ids` differs from the row before."""
    encoded = [pc.dictionary_encode(_comparable(column), null_encoding="encode") for column in ids]
    changes = [np.diff(buffers.to_numpy(column.indices)) != 0 for column in encoded]
    return np.flatnonzero(np.logical_or.reduce(changes)) + 1


def with_runs(
    source_batches: Iterable[SourceBatch], names: Sequence[str]
) -> Iterator[tuple[SourceBatch, Runs]]:
    last: list[pa.Array] = []
    for source_batch in source_batches:
        ids = [_comparable(source_batch.batch[name]) for name in names]
        if last:
            starts = (
                run_starts([pa.concat_arrays(pair) for pair in zip(last, ids, strict=True)]) - 1
            )
        else:
            starts = np.append(0, run_starts(ids))
        last = [column[-1:] for column in ids]
        run_ids = [buffers.take(column, starts) for column in ids]
        yield source_batch, Runs(run_ids, source_batch.source, source_batch.rows_in_source(starts))


def _is_increasing(ids: pa.RecordBatch) -> bool:
    order = pc.sort_indices(ids, [(index, "ascending") for index in range(ids.num_columns)])
    in_order = np.array_equal(buffers.to_numpy(order), np.arange(ids.num_rows))
    return in_order and len(run_starts(ids.columns)) == ids.num_rows - 1


def _exact_values(column: pa.Array) -> list[int | str | None]:
    return list((column if pa.types.is_integer(column.type) else scalar_texts(column)).to_pylist())


def _fingerprints(ids: list[pa.Array]) -> Array:
    """A hash of each row of `ids`. Equal ids get equal hashes, and different ids seldom do."""
    mixed = np.zeros(len(ids[0]), np.int64)
    for column in ids:
        if pa.types.is_integer(column.type):
            hashes = buffers.to_numpy(column.fill_null(0)).astype(np.int64)
        else:
            hashes = np.fromiter(map(hash, _exact_values(column)), np.int64, len(column))
        mixed = mixed * 0x2545F4914F6CDD1D + hashes
    return mixed


class SeenIds:
    """Takes the id of each run, and refuses one that an earlier run had.

    The ids wait in a temporary file. While they keep increasing, none can have come back, so the
    file is not read. Otherwise it is searched whenever it has grown fourfold, and when `with` ends.
    """

    def __init__(
        self, names: Sequence[str], sources_are_shards: bool = False, times: Sequence[str] = ()
    ) -> None:
        self._names, self._sources_are_shards, self._times = list(names), sources_are_shards, times
        self._spool = Spool()
        self._spooled: list[Callable[[], pa.RecordBatch]] = []
        self._last: list[pa.RecordBatch] = []
        self._all_increasing = True
        self._runs = self._checked_runs = 0
        self._sources: list[str] = []  # The source of each batch in the temporary file.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self._check()

    def add(self, runs: Runs) -> None:
        if not len(runs.first_rows):
            return
        batch = pa.record_batch(runs.ids, self._names)
        self._all_increasing = self._all_increasing and _is_increasing(
            pa.concat_batches([*self._last, batch])
        )
        self._last = [batch[-1:]]
        batch = batch.append_column("first row", buffers.from_numpy(runs.first_rows))
        self._spooled.append(self._spool.add_batch(batch))
        self._sources.append(runs.source)
        self._runs += batch.num_rows
        if self._runs >= 4 * self._checked_runs:
            self._check()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return (read() for read in self._spooled)

    def _check(self) -> None:
        if self._all_increasing or self._runs == self._checked_runs:
            return
        self._checked_runs = self._runs
        prints = np.concatenate([_fingerprints(batch.columns[:-1]) for batch in self._batches()])
        prints.sort()
        repeated = prints[1:][prints[1:] == prints[:-1]]
        if not len(repeated):
            return
        places: dict[tuple[object, ...], tuple[str, object]] = {}
        for batch, source in zip(self._batches(), self._sources, strict=True):
            suspects = batch.filter(np.isin(_fingerprints(batch.columns[:-1]), repeated))
            for *values, row in zip(*map(_exact_values, suspects.columns), strict=True):
                if tuple(values) in places:
                    first_source, first_row = places[tuple(values)]
                    raise DataError(
                        f"{quoted_list(self._names)} is {', '.join(map(repr, values))} in "
                        f"{first_source}, row {first_row}, and comes back in {source}, row {row}",
                        self._remedy(spans_files=first_source != source),
                    )
                places[tuple(values)] = source, row

    def _remedy(self, spans_files: bool) -> str:
        if spans_files and self._sources_are_shards:
            return (
                "a sequence cannot span shards, so write one file with -o FILE, after sorting by "
                "the id and by time if other rows lie between. If these are two sequences, add a "
                "column that tells them apart to `by=`, such as a partition's, or run each file by "
                "itself"
            )
        keys = ", ".join([*map(repr, self._names), *map(repr, self._times[:1])])
        advice = "Add the column that orders the steps, such as a time, unless they are in order"
        if self._times:
            advice = "Use another column for the time if that one does not order the steps"
        return (
            f"sort the rows first, by the id and then by time: sort([{keys}], "
            f"maintain_order=True) in Polars, or sort_values([{keys}], kind='stable') in "
            f"pandas. {advice}. If each run of an id is a sequence of its own, give `runs=True`"
        )


def time_columns(schema: pa.Schema, ids: Sequence[str]) -> list[str]:
    """The columns that may hold each step's time, likeliest first, for an error message's
    advice."""
    others = [field for field in schema if field.name not in ids]
    typed = [f.name for f in others if pa.types.is_timestamp(f.type)]
    named = [f.name for f in others if _TIME_NAME.fullmatch(f.name.lower())]
    return typed + named + [f.name for f in others if pa.types.is_date(f.type)]


def runs_of_shard(table: Input, scope: OutputScope) -> list[Runs]:
    """The runs that may continue in another shard: all, or the first and last if
    `only_adjacent`."""
    found: list[Runs] = []
    for _, runs in with_runs(table.read_batches(list(scope.ids)), scope.ids):
        if len(runs.first_rows):
            # As text, since one shard's ids may be of a wider type than another's.
            found.append(runs._replace(ids=list(map(scalar_texts, runs.ids))))
            if scope.only_adjacent:
                found = [found[0].part(slice(1)), found[-1].part(slice(-1, None))]
    return found


def refuse_split_sequences(shards: list[list[Runs]], scope: OutputScope) -> None:
    filled = list(filter(None, shards))
    if scope.only_adjacent:
        groups = [[earlier[-1], later[0]] for earlier, later in pairwise(filled)]
    else:
        groups = [[runs for shard in filled for runs in shard]]
    for group in groups:
        with SeenIds(scope.ids, sources_are_shards=True) as seen:
            for runs in group:
                seen.add(runs)
