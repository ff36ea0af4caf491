"""Lines up the columns that have an entry for each step of a main column, whatever their layouts.

A column without a layout of its own may be stored as the main one is, or without its padding.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, ranges
from seqtool.arrow import buffers
from seqtool.arrow.lists import list_depth, stored_lists
from seqtool.arrow.unwrapping import entries_of
from seqtool.errors import BadRowsError
from seqtool.layouts.layout import Layout
from seqtool.layouts.regroup import as_lists


def _is_one_wide(layout: Layout) -> bool:
    """Whether the column may hold ids of shape [N, 1], as Paddle stores them."""
    if not layout.may_be_one_wide or not pa.types.is_integer(layout.leaf) or layout.scheme:
        return False
    sizes = [level.size for level in stored_lists(pa.nulls(0, layout.field.type)).levels]
    return sizes[1:] in ([None], [1]) or layout.width == 1


class Steps(NamedTuple):
    """The steps of one batch of a column, without padding. The column must have no null rows."""

    counts: Offsets  # The number of sequences in each row.
    lengths: Offsets  # The number of steps in each sequence.
    entries: pa.Array

    @classmethod
    def read(cls, layout: Layout, batch: pa.RecordBatch) -> "Steps":
        lists = batch[layout.name] if layout.is_plain else as_lists(layout, False, batch)
        counts = np.ones(len(lists), np.int64)
        if layout.boundaries:
            counts, lists = entries_of(lists)
        lengths, entries = entries_of(lists)
        if _is_one_wide(layout):
            entries = buffers.from_numpy(layout.read_ids(batch).nest.values)
        return cls(counts, lengths, entries)

    @property
    def row_steps(self) -> Offsets:
        return np.diff(offsets_of(self.lengths)[offsets_of(self.counts)])


class OtherColumn(NamedTuple):
    """One batch of another list column, compared row by row with the main column."""

    is_present: Array  # Whether each row is not null.
    fits: Array  # Whether each row, if not null, has an entry for each step.
    sizes: Offsets  # The number of entries in each row.
    starts: Offsets  # Where each row's entries start, after any padding.
    entries: pa.Array

    def lined_up(self, counts: Offsets) -> pa.Array:
        """Takes `counts[i]` entries from each row i. A null row gives that many nulls."""
        if np.array_equal(self.sizes, counts):
            return self.entries
        valid = None if self.is_present.all() else np.repeat(self.is_present, counts)
        return buffers.take(self.entries, buffers.from_numpy(ranges(self.starts, counts), valid))


class MainColumn:
    """One batch of the main column, which must have no null rows."""

    def __init__(self, layout: Layout, batch: pa.RecordBatch) -> None:
        self._batch, self.steps = batch, Steps.read(layout, batch)
        self._true_steps = self.stored_steps = self.steps.row_steps
        self._skipped = np.zeros_like(self._true_steps)  # The padding before each row's steps.
        if not (name := layout.companion("lengths")):
            return
        if not list_depth(batch.schema.field(name).type):
            self.stored_steps = entries_of(batch[layout.name])[0]
            if layout.width or layout.companion("shape"):
                self.stored_steps = layout.read(batch).stored_steps
            return
        self.stored_steps, mask = entries_of(batch[name])
        starts, flags = offsets_of(self.stored_steps)[:-1], buffers.to_numpy(mask)
        padded = np.flatnonzero((self._true_steps > 0) & (self._true_steps < self.stored_steps))
        if not flags[starts[padded]].all():
            ones = np.flatnonzero(flags)
            self._skipped[padded] = ones[np.searchsorted(ones, starts[padded])] - starts[padded]

    def compare(self, layout: Layout) -> OtherColumn:
        batch = self._batch
        is_present = buffers.validity(batch[layout.name])
        is_present = np.ones(batch.num_rows, bool) if is_present is None else is_present
        if layout.is_plain:
            sizes, entries = entries_of(batch[layout.name])
            is_padded = sizes == self.stored_steps
            starts = offsets_of(sizes)[:-1] + self._skipped * is_padded
            return OtherColumn(
                is_present, is_padded | (sizes == self._true_steps), sizes, starts, entries
            )
        rows = np.flatnonzero(is_present)
        try:
            steps_read = Steps.read(layout, buffers.take_rows(batch.select(layout.reads), rows))
        except BadRowsError as bad:
            raise bad.renumbered(rows[bad.rows], bad.operand, lambda _: "") from None
        sizes = np.zeros_like(self._true_steps)
        sizes[rows] = steps_read.row_steps
        return OtherColumn(
            is_present, sizes == self._true_steps, sizes, offsets_of(sizes)[:-1], steps_read.entries
        )
