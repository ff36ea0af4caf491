from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.commands.exploding import Explode
from seqtool.commands.options import Shared, column_option, layout_options, names_in, table_command
from seqtool.errors import BadRowsError, DataError, UsageError
from seqtool.ragged import Array, offsets_fault, offsets_of
from seqtool.run.inputs import Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers
from seqtool.tables import buffers
from seqtool.tables.columns import NUMBERS, find_column, listing, noting, pick_column, recorded
from seqtool.tables.companions import read_companion
from seqtool.tables.json_text import json_texts
from seqtool.tables.layout import LayoutOptions, all_layouts
from seqtool.tables.metadata import carry_metadata
from seqtool.tables.plain import plain
from seqtool.tables.regroup import Backlog, all_null, gathered, list_field


def _changes(column: pa.Array) -> Array:
    """Whether each value differs from the next. Nulls are alike, and so are NaNs."""
    column = json_texts(column) if pa.types.is_nested(column.type) else plain(column)
    if pa.types.is_null(column.type):
        return np.zeros(len(column) - 1, bool)
    codes = pc.dictionary_encode(column, null_encoding="encode").indices
    return np.asarray(np.diff(buffers.to_numpy(codes)) != 0)


class PackRuns(Plan):
    """A sequence for each run of rows with equal keys."""

    def __init__(self, by: tuple[str, ...], schema: pa.Schema, carry: Carry) -> None:
        self._by = list(by)
        for name in by:
            find_column(schema, name, "--by")
            if name in carry.drop:
                raise UsageError(f"{name!r} is what --by groups on, so it cannot be dropped")
        kept = carried_columns(schema, carry, {}, {})
        kept = [name for name in by if name not in kept] + kept
        # What `unpack` repeated for every step goes back to one value a row.
        self._keys = [n for n in kept if n in by or recorded(schema.field(n), "per") == "row"]
        self._steps = [name for name in kept if name not in self._keys]
        self._read = pa.schema([schema.field(name) for name in kept])
        fields = [
            noting(f) if f.name in self._keys else list_field(f, per="step") for f in self._read
        ]
        self.schema = carry_metadata(schema, fields, same_rows=False)

    def _run_starts(self, batch: pa.RecordBatch) -> Array:
        return np.flatnonzero(np.logical_or.reduce([_changes(batch[key]) for key in self._by])) + 1

    def _packed(self, steps: pa.RecordBatch) -> pa.RecordBatch:
        offsets = np.concatenate([[0], self._run_starts(steps), [steps.num_rows]])
        for name in set(self._keys) - set(self._by):
            if not np.isin(np.flatnonzero(_changes(steps[name])) + 1, offsets).all():
                raise DataError(
                    f"column {name!r} had one value a sequence, but changes within a run of "
                    f"{listing(self._by)}; add it to --by, or leave it out with --drop"
                )
        packed = gathered(steps, offsets, self.schema, self._keys)
        # One row of nulls is how a long table holds an empty sequence.
        empty = (np.diff(offsets) == 1) & all_null(steps, self._steps)[offsets[:-1]]
        if not empty.any():
            return packed
        real = buffers.take_rows(steps, np.flatnonzero(np.repeat(~empty, np.diff(offsets))))
        fields = pa.schema([self.schema.field(name) for name in self._steps])
        lists = gathered(real, offsets_of(np.diff(offsets) * ~empty), fields, [])
        columns = [(packed if n in self._keys else lists).column(n) for n in self.schema.names]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        backlog = Backlog(self._read)
        last_keys = buffers.no_rows(self._read).select(self._by)
        for chunk in inputs.chunks(self._read.names, workers):
            keys = chunk.batch.select(self._by)
            starts = self._run_starts(pa.concat_batches([last_keys, keys])) - last_keys.num_rows
            last_keys = keys[-1:]
            # The batch's last run may go on in the next batch.
            whole = backlog.rows + int(starts[-1]) if len(starts) else 0
            backlog.add(chunk.batch)
            packed = self._packed(backlog.take(whole)) if whole else buffers.no_rows(self.schema)
            yield packed, Tally(rows_read=chunk.batch.num_rows)
        if backlog.rows:
            yield self._packed(backlog.take(backlog.rows)), Tally()


class PackOffsets(Plan):
    """The sequences of a long table that has N+1 offsets at the top of one column."""

    def __init__(self, offsets: str, schema: pa.Schema, carry: Carry) -> None:
        self._offsets = offsets
        steps = [schema.field(n) for n in carried_columns(schema, carry, {}, {}) if n != offsets]
        self._read = pa.schema([*steps, schema.field(offsets)])
        self.schema = carry_metadata(schema, [list_field(f, per="step") for f in steps], False)

    def _all_offsets(self, inputs: Inputs, workers: Workers) -> tuple[Array, int]:
        """The offsets, and the number of rows."""
        parts, count, rows = [np.zeros(0, np.int64)], 0, 0
        for chunk in inputs.chunks([self._offsets], workers):
            column = chunk.batch.column(0)
            filled = len(column) - column.null_count
            if filled and (count < rows or column[:filled].null_count):
                raise DataError(
                    f"{chunk.source}, column {self._offsets!r}: an offset follows a null"
                )
            try:
                parts.append(read_companion(column[:filled], self._offsets).values)
            except BadRowsError as bad:
                raise chunk.located(bad) from None
            count, rows = count + filled, rows + len(column)
        return np.concatenate(parts), rows

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        inputs.allow_second_pass()
        offsets, rows = self._all_offsets(inputs, workers)
        # Where the offsets outnumber the steps, nulls fill up the other columns.
        steps = int(offsets[-1]) if len(offsets) == rows > 0 and offsets[-1] < rows else rows
        where = f"{inputs.name}, column {self._offsets!r}"
        if rows and (fault := offsets_fault(offsets, steps)):
            raise DataError(f"{where}: {fault}")
        backlog, done = Backlog(self._read), 0
        for chunk in inputs.chunks(self._read.names, workers):
            backlog.add(chunk.batch)
            ready = int(np.searchsorted(offsets, offsets[done] + backlog.rows, "right")) - 1
            packed = buffers.no_rows(self.schema)
            if ready > done:
                own = offsets[done : ready + 1] - offsets[done]
                packed, done = gathered(backlog.take(int(own[-1])), own, self.schema, []), ready
            yield packed, Tally(rows_read=chunk.batch.num_rows)
        if not all_null(backlog.take(backlog.rows), self.schema.names).all():
            raise DataError(f"{where}: offsets end at {steps}, but more steps follow")


def _plan(
    by: tuple[str, ...], column: str | None, options: LayoutOptions, schema: pa.Schema, carry: Carry
) -> Plan:
    if by:
        return PackRuns(by, schema, carry)
    offsets = options.offsets
    if offsets not in (None, "none") and buffers.is_number(
        find_column(schema, offsets, "--offsets").type
    ):
        return PackOffsets(offsets, schema, carry)
    main = pick_column(schema, column, NUMBERS)
    layouts = all_layouts(schema, main, options)
    if not any(layout.companions or layout.width for layout in layouts.values()):
        raise UsageError("give --by COL or --offsets COL, to say where the sequences end")
    several = [name for name, layout in layouts.items() if layout.companion("offsets")]
    several += [f.name for f in schema if several and recorded(f, "per") == "sequence"]
    return Explode(several, layouts, schema, carry, unit="sequence")


@table_command("pack", computes=False)
@click.option("--by", metavar="A,B", multiple=True, help="Each run of equal values is a sequence.")
@column_option("-c", "--column", help="The sequences that the options below describe.")
@layout_options
def command(
    shared: Shared, by: tuple[str, ...], column: str | None, layout: LayoutOptions
) -> Planner:
    """Make a table with one sequence a row, as plain lists.

    From one step a row: give --by, or --offsets for a column of N+1 offsets followed by nulls. The
    other columns become lists.

    From several sequences a row, padded rows or flat rows: the column that describes them is
    applied and dropped.

    \b
    Examples:
      seqtool pack --by sentence_id steps.parquet | seqtool enumerate --win 3
      seqtool pack tokens_offsets.parquet -o tokens.parquet
    """
    if by and (column or any(layout)):
        raise UsageError("--by packs every other column, and takes no layout; choose with --keep")
    return partial(_plan, names_in(by), column, layout)
