"""Gathers the rows of a long table, one step each, into sequences."""

from contextlib import nullcontext

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_fault, offsets_of
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError, DataError, UsageError, quoted_list
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import find_column
from seqtool.layouts.companions import read_companion
from seqtool.layouts.metadata import get_metadata, set_metadata
from seqtool.layouts.regroup import RowBuffer, all_null, gathered, list_field
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform
from seqtool.transforms.pack.ids import SeenIds, run_starts, time_columns, with_runs


class GatheringRuns(Plan):
    """Makes a sequence of each run of rows with equal ids."""

    def __init__(self, transform: Transform, context: Context) -> None:
        schema, self._scope = context.schema, transform.scope
        ids = self._scope.ids
        for name in ids:
            find_column(schema, name, "by")
            if name in transform.drop:
                raise UsageError(f"{name!r} is the id, so it cannot be dropped")
        kept = kept_columns(transform, context)
        kept = [name for name in ids if name not in kept] + kept
        # What `unpack` repeated for every step goes back to one value per row.
        self._keys = [n for n in kept if n in ids or get_metadata(schema.field(n), "per") == "row"]
        self._steps = [name for name in kept if name not in self._keys]
        self._read = pa.schema([schema.field(name) for name in kept])
        fields = [
            set_metadata(field, "per", None)
            if field.name in self._keys
            else list_field(field, per="step")
            for field in self._read
        ]
        self.schema = carry_metadata(schema, fields, same_rows=False)

    def _gathered(self, steps: pa.RecordBatch) -> pa.RecordBatch:
        ids = self._scope.ids
        offsets = np.concatenate([[0], run_starts([steps[name] for name in ids]), [steps.num_rows]])
        for name in self._keys:
            if name not in ids and not np.isin(run_starts([steps[name]]), offsets).all():
                raise DataError(
                    f"column {name!r} had one value per sequence, but changes within a run of "
                    f"{quoted_list(ids)}",
                    "add it to `by=` to keep those sequences apart, or leave it out with `drop=` "
                    "to join them",
                )
        # One row of nulls is how a long table holds an empty sequence.
        lengths = np.diff(offsets)
        filled = (lengths > 1) | ~all_null(steps, self._steps)[offsets[:-1]]
        real = buffers.take_rows(
            steps.select(self._steps), np.flatnonzero(np.repeat(filled, lengths))
        )
        columns = gathered(real, offsets_of(lengths * filled))
        columns |= {name: buffers.take(steps[name], offsets[:-1]) for name in self._keys}
        return pa.record_batch([columns[name] for name in self.schema.names], schema=self.schema)

    def run(self, table: Input) -> Batches:
        backlog, ids = RowBuffer(self._read), self._scope.ids
        times = time_columns(table.schema, ids)
        with nullcontext() if self._scope.only_adjacent else SeenIds(ids, times=times) as seen:
            for source_batch, runs in with_runs(table.read_batches(self._read.names), ids):
                if seen:
                    seen.add(runs)
                # The batch's last run may go on in the next batch.
                numbers = source_batch.rows_in_source(np.arange(source_batch.batch.num_rows))
                last_starts = np.searchsorted(numbers, runs.first_rows[-1:])
                whole = backlog.rows + int(last_starts[0]) if len(last_starts) else 0
                backlog.add(source_batch.batch)
                rows = (
                    self._gathered(backlog.take(whole))
                    if whole
                    else buffers.empty_batch(self.schema)
                )
                yield rows, Tally(rows_read=source_batch.batch.num_rows)
        if backlog.rows:
            yield self._gathered(backlog.take(backlog.rows)), Tally()


class GatheringByOffsets(Plan):
    """Makes the sequences of a long table that has N+1 offsets at the top of one column."""

    def __init__(self, transform: Transform, context: Context, offsets: str) -> None:
        self._offsets, schema = offsets, context.schema
        kept = [name for name in kept_columns(transform, context) if name != offsets]
        self._read = pa.schema([schema.field(name) for name in kept])
        fields = [list_field(field, per="step") for field in self._read]
        self.schema = carry_metadata(schema, fields, same_rows=False)

    def check_input_filter(self) -> None:
        raise UsageError(
            "leaving out steps would move the offsets",
            "give a condition on whole sequences, such as 'len(x) > 2'",
        )

    def _all_offsets(self, table: Input) -> tuple[Array, int]:
        """The offsets, and the number of rows."""
        parts, count, rows = [np.zeros(0, np.int64)], 0, 0
        for source_batch in table.read_batches([self._offsets]):
            column = source_batch.batch.column(0)
            filled = len(column) - column.null_count
            if filled and (count < rows or column[:filled].null_count):
                reason = f"in column {self._offsets!r}, an offset follows a null"
                raise DataError(reason, source=source_batch.source)
            try:
                parts.append(read_companion(column[:filled], self._offsets).values)
            except BadRowsError as bad:
                raise source_batch.located_error(bad) from None
            count, rows = count + filled, rows + len(column)
        return np.concatenate(parts), rows

    def run(self, table: Input) -> Batches:
        table.allow_second_pass()
        offsets, rows = self._all_offsets(table)
        # Where the offsets outnumber the steps, nulls fill up the other columns.
        steps = int(offsets[-1]) if len(offsets) == rows > 0 and offsets[-1] < rows else rows
        if rows and (fault := offsets_fault(offsets, steps)):
            raise DataError(f"in column {self._offsets!r}, {fault}")
        backlog, done = RowBuffer(self._read), 0
        for source_batch in table.read_batches(self._read.names):
            backlog.add(source_batch.batch)
            ready = int(np.searchsorted(offsets, offsets[done] + backlog.rows, "right")) - 1
            batch_offsets, done = offsets[done : ready + 1] - offsets[done], ready
            columns = gathered(backlog.take(int(batch_offsets[-1])), batch_offsets)
            yield (
                pa.record_batch(columns, self.schema),
                Tally(rows_read=source_batch.batch.num_rows),
            )
        if not all_null(backlog.take(backlog.rows), self.schema.names).all():
            raise DataError(
                f"in column {self._offsets!r}, offsets end at {steps}, but more steps follow"
            )
