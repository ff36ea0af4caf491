"""The plan of `Chunk` that writes a row for each piece of a sequence."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, ranges
from seqtool.arrow import buffers, sizing
from seqtool.arrow.nest import Level
from seqtool.errors import UsageError, quoted_list
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.kernels.blocks import joined_ranges
from seqtool.layouts.masks import FitsByColumn
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.chunk.cut_columns import CutColumns, LinedUp

START = "chunk_start"


def piece_counts(lengths: Offsets, size: int, stride: int) -> Offsets:
    """The number of pieces of each sequence. They stop at the first piece that reaches the
    sequence's end, or else at the last that starts before the end.

    >>> piece_counts(np.array([0, 4, 5, 6, 7]), size=4, stride=2).tolist()
    [1, 1, 2, 2, 3]
    """
    beyond_first: Offsets = np.maximum(lengths - max(size, stride), 0)
    return (beyond_first + stride - 1) // stride + 1


def cut(entries: dict[str, pa.Array], starts: Offsets, sizes: Offsets) -> dict[str, pa.Array]:
    """Takes the ranges given by `starts` and `sizes` from each column, and joins them."""
    if len(starts) and np.array_equal(starts[:-1] + sizes[:-1], starts[1:]):
        return {name: column.slice(starts[0], sizes.sum()) for name, column in entries.items()}
    if all(buffers.is_number(x.type) and not x.null_count for x in entries.values()):
        joined = {n: joined_ranges(buffers.to_numpy(x), starts, sizes) for n, x in entries.items()}
        return {name: buffers.from_numpy(values) for name, values in joined.items()}
    positions = ranges(starts, sizes)
    return {name: buffers.take(column, positions) for name, column in entries.items()}


def in_batches(piece_bytes: Array) -> Iterator[slice]:
    """Splits the pieces into batches, since overlap and repeated columns can multiply the size."""
    return starmap(slice, pairwise(sizing.batch_bounds(piece_bytes, sizing.BATCH_BYTES)))


def step_bytes(steps: pa.RecordBatch | dict[str, pa.Array]) -> float:
    """The mean bytes per step in all columns, plus 8 for the index by which the step is taken."""
    batch = pa.record_batch(steps)
    return 8 + sizing.batch_bytes(batch) / max(1, int(batch.num_rows))


class _Places(NamedTuple):
    """Where each piece comes from. A row without a sequence gets one piece, with `is_real`
    false."""

    rows: Offsets
    is_real: Array
    present_rows: Offsets  # This and `sequences` are positions in `LinedUp`, which omits null rows.
    sequences: Offsets
    starts: Offsets  # The piece's first step, counted within its sequence.
    positions: Offsets  # The same step, counted among all the steps of the batch.
    sizes: Offsets


class Pieces(Plan):
    def __init__(self, columns: CutColumns, context: Context, size: int, stride: int) -> None:
        self._columns, self._size, self._stride = columns, size, stride
        self.layouts = list(columns.cut.values())
        self.notices, self.needs_first_pass = list(columns.notices), columns.needs_first_pass
        if columns.whole_lists and not self.needs_first_pass:
            self.notices.append(
                f"every piece repeats the whole of {quoted_list(columns.whole_lists)}"
            )
        if START in columns.written:
            raise UsageError(
                f"the input already has a column {START!r}", "leave the old one out with `drop=`"
            )
        empty_batch = buffers.empty_batch(context.schema)
        lined_up = columns.line_up(empty_batch)
        trial = self._cut(empty_batch, lined_up, self._places(lined_up, np.zeros(0, np.int64), 0))
        fields = [columns.field(name, trial[name].type) for name in columns.written]
        fields.append(pa.field(START, pa.int64()))
        self.schema = carry_metadata(context.schema, fields, same_rows=False)

    def first_pass(self, table: Input) -> FitsByColumn:
        return self._columns.first_pass(table)

    def _places(self, lined_up: LinedUp, present: Array, row_count: int) -> _Places:
        counts = np.zeros(row_count, np.int64)
        counts[present] = lined_up.counts
        rows = np.repeat(np.arange(row_count), np.maximum(counts, 1))
        is_real = counts[rows] > 0
        lengths = np.zeros(len(rows), np.int64)
        lengths[is_real] = lined_up.lengths
        pieces = piece_counts(lengths, self._size, self._stride)
        owners = np.repeat(np.arange(len(rows)), pieces)
        starts = ranges(np.zeros_like(pieces), pieces) * self._stride
        return _Places(
            rows[owners],
            is_real[owners],
            np.searchsorted(present, rows)[owners],
            offsets_of(is_real)[owners],
            starts,
            offsets_of(lengths)[owners] + starts,
            np.minimum(lengths[owners] - starts, self._size),
        )

    def _cut(self, batch: pa.RecordBatch, lined_up: LinedUp, at: _Places) -> dict[str, pa.Array]:
        is_real = None if at.is_real.all() else at.is_real
        pieces = Level(offsets_of(at.sizes), is_real)
        columns = {name: buffers.take(batch[name], at.rows) for name in self._columns.repeated}
        columns |= self._columns.companions_for(pieces)
        for name, entries in lined_up.sequences.items():
            columns[name] = buffers.take(entries, buffers.from_numpy(at.sequences, is_real))
        for name, entries in cut(lined_up.steps, at.positions, at.sizes).items():
            columns[name] = pieces.wrap(entries)
            if name in lined_up.is_present and not lined_up.is_present[name].all():
                is_present = (
                    at.is_real & np.append(lined_up.is_present[name], False)[at.present_rows]
                )
                numbers = buffers.from_numpy(np.arange(len(is_present)), is_present)
                columns[name] = buffers.take(columns[name], numbers)
        return columns | {START: buffers.from_numpy(at.starts, is_real)}

    def _work(self, table: Input) -> Iterator[tuple[pa.RecordBatch, LinedUp, _Places, Tally]]:
        for source_batch, (lined_up, present, _) in self._columns.read(
            table, self._columns.repeated, lambda x: x
        ):
            batch = source_batch.batch.select(self._columns.repeated)
            row_count, steps = source_batch.batch.num_rows, int(lined_up.lengths.sum())
            places = self._places(lined_up, present, row_count)
            tally = Tally(rows_read=row_count)
            if self._stride > self._size:
                tally.sums = Counter({"steps between": steps - int(places.sizes.sum())})
            # Assumes that a row's repeated columns, such as its text, grow with its steps.
            shares = np.zeros(row_count)
            shares[present] = np.diff(offsets_of(lined_up.lengths)[offsets_of(lined_up.counts)])
            shares = np.maximum(shares / max(1, steps), 1 / row_count)
            piece_bytes = places.sizes * step_bytes(lined_up.steps)
            piece_bytes += shares[places.rows] * sizing.batch_bytes(batch)
            for part in in_batches(piece_bytes):
                yield batch, lined_up, _Places(*(each[part] for each in places)), tally
                tally = Tally()

    def run(self, table: Input) -> Batches:
        def build(
            work: tuple[pa.RecordBatch, LinedUp, _Places, Tally],
        ) -> tuple[pa.RecordBatch, Tally]:
            batch, lined_up, places, tally = work
            columns = self._cut(batch, lined_up, places)
            arrays = [columns[name] for name in self.schema.names]
            return pa.RecordBatch.from_arrays(arrays, schema=self.schema), tally

        return table.map(build, self._work(table))
