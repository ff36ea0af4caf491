"""The two ways in which `Unpack` writes offsets instead of an id."""

import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level
from seqtool.arrow.unwrapping import entries_of
from seqtool.errors import BadRowsError, UsageError
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.companions import offsets_column
from seqtool.layouts.metadata import set_metadata
from seqtool.layouts.regroup import RowBuffer, gathered, list_field
from seqtool.transforms.base.input import Input, SourceBatch
from seqtool.transforms.base.plan import Batches, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.pack.spreading import Spreading


def _refuse_null_sequences(source_batch: SourceBatch, name: str) -> None:
    if (valid := buffers.validity(source_batch.batch.column(name))) is not None:
        cause = "it is null, which offsets cannot express"
        raise source_batch.located_error(BadRowsError([int(valid.argmin())], lambda _: cause, name))


class StepsWithOffsets(Plan):
    """A long table, with N+1 offsets at the top of a column of their own."""

    results = ()  # Leaving out one of its rows would move the offsets.

    def __init__(self, steps: Spreading, offsets: str) -> None:
        if others := [name for name in steps.schema.names if name not in steps.spread]:
            raise UsageError(
                f"beside offsets only steps can be written, and {others[0]!r} has one value per "
                "sequence",
                "leave it out with `drop=`, or use `by=` instead",
            )
        self._steps, self.notices, self.layouts = steps, steps.notices, steps.layouts
        self.schema = carry_metadata(steps.schema, [*steps.schema, pa.field(offsets, pa.int64())])

    def _rows(self, columns: list[pa.Array], offsets: Offsets) -> pa.RecordBatch:
        count = len(columns[0])
        batch_offsets = offsets[:count]
        marks = buffers.spread(
            buffers.from_numpy(batch_offsets), np.arange(len(batch_offsets)), count
        )
        return pa.RecordBatch.from_arrays([*columns, marks], schema=self.schema)

    def run(self, table: Input) -> Batches:
        table.allow_second_pass()
        lengths = [np.zeros(0, np.int64)]
        for source_batch, flattened in self._steps.flattened(table):
            _refuse_null_sequences(source_batch, self._steps.spread[0])
            lengths.append(flattened.lengths)
        left = offsets_of(np.concatenate(lengths))
        for source_batch, flattened in self._steps.flattened(table):
            rows = self._rows(list(flattened.entries.values()), left)
            left = left[rows.num_rows :]
            yield rows, Tally(rows_read=source_batch.batch.num_rows)
        yield self._rows([pa.nulls(len(left), f.type) for f in self._steps.schema], left), Tally()


class SequencesWithOffsets(Plan):
    """Writes several sequences per row, beside their offsets."""

    def __init__(self, steps: Spreading, per_row: int, offsets: str, source: pa.Schema) -> None:
        self._steps, self._per_row, self.notices = steps, per_row, steps.notices
        self.results, self.layouts, fields = (), steps.layouts, []
        for field in steps.schema:
            if field.name in steps.spread:
                fields.append(list_field(field, offsets=offsets))
            else:
                lists = field.with_type(pa.list_(field.type)).with_nullable(True)
                fields.append(set_metadata(lists, "per", "sequence"))
        fields.append(pa.field(offsets, pa.list_(pa.int64())))
        self.schema = carry_metadata(source, fields, same_rows=False)

    def _grouped(self, lists: pa.RecordBatch) -> pa.RecordBatch:
        groups = np.append(np.arange(0, lists.num_rows, self._per_row), lists.num_rows)
        columns = gathered(lists, groups)
        for name in self._steps.spread:
            lengths, entries = entries_of(lists.column(name))
            columns[name] = Level(offsets_of(lengths)[groups]).wrap(entries)
        offsets = offsets_column(offsets_of(lengths), groups)
        return pa.RecordBatch.from_arrays([*columns.values(), offsets], schema=self.schema)

    def run(self, table: Input) -> Batches:
        backlog = None
        for source_batch, flattened in self._steps.flattened(table):
            _refuse_null_sequences(source_batch, self._steps.spread[0])
            backlog = backlog or RowBuffer(flattened.lists.schema)
            backlog.add(flattened.lists)
            whole = backlog.rows - backlog.rows % self._per_row
            rows = self._grouped(backlog.take(whole)) if whole else buffers.empty_batch(self.schema)
            yield rows, Tally(rows_read=flattened.lists.num_rows)
        if backlog and backlog.rows:
            yield self._grouped(backlog.take(backlog.rows)), Tally()
