from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_fault
from seqtool.arrow import buffers
from seqtool.commands.exploding import Explode, Finding, Regrouping
from seqtool.commands.options import Shared, column_option, layout_options, names_in, table_command
from seqtool.commands.pack_runs import PackRuns
from seqtool.errors import BadRowsError, DataError, UsageError
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import (
    NUMBERS,
    OTHER,
    TOKENS,
    companions_of,
    find_column,
    listing,
    named_companions,
    pick_column,
    recorded,
    sequence_columns,
)
from seqtool.layouts.companions import read_companion
from seqtool.layouts.layout import Layout, LayoutOptions, all_layouts, find_layout, side_layout
from seqtool.layouts.regroup import Backlog, all_null, gathered, list_field
from seqtool.layouts.sharing import Sharing
from seqtool.run.inputs import Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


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


def _layouts_beside(schema: pa.Schema, main: Layout, options: LayoutOptions) -> dict[str, Layout]:
    """Of the main column, and of those that cannot stay as they are when it is packed: they name
    one of its companions as their own, or have offsets as it has."""
    layouts = {main.name: main}
    for name in sequence_columns(schema):
        if name in main.columns or recorded(schema.field(name), "per") == "sequence":
            continue
        has_offsets = main.companion("offsets") and named_companions(schema, name, "offsets", OTHER)
        if has_offsets or set(companions_of(schema, name, is_main=False)) & set(main.columns):
            layouts[name] = side_layout(schema, name, options)
    return layouts


def _pack_rows(column: str | None, options: LayoutOptions, schema: pa.Schema, carry: Carry) -> Plan:
    lists = [n for n in sequence_columns(schema) if recorded(schema.field(n), "per") != "sequence"]
    usual = [name for name in lists if name in (*NUMBERS.usual_names, *TOKENS.usual_names)]
    if column is None and not lists:
        raise UsageError(
            "say which sequence a row belongs to with --by, or where the sequences end with "
            f"--offsets; the columns are {listing(schema.names, 40)}"
        )
    only = usual or lists
    name = pick_column(schema, column or (only[0] if len(only) == 1 else None), NUMBERS)
    main = find_layout(schema, name, NUMBERS, options)
    found = _layouts_beside(schema, main, options) if column else all_layouts(schema, name, options)
    layouts = {name: layout for name, layout in found.items() if not layout.is_plain}
    if not layouts:
        raise UsageError(
            f"{name!r} has no offsets, lengths or shape to apply; name them with --offsets, "
            "--lengths, --shape or --width, or to gather rows into sequences, give --by"
        )
    described = {name: layout.columns[1:] for name, layout in layouts.items()}
    kept = carried_columns(schema, carry, described, {}, applied=True)
    sharing = Sharing.among(schema, main, kept)
    shared = (carry.finding or Finding()).shared
    layouts |= {name: sharing.layout_of(schema.field(name)) for name in shared.steps}
    several = [name for name, layout in layouts.items() if layout.companion("offsets")]
    if several:
        several += [f.name for f in schema if recorded(f, "per") == "sequence"]
        several += shared.sequences
        if not set(several) & set(kept):
            if several[0] in carry.drop:
                raise UsageError(f"{several[0]!r} gives the rows, so it cannot be dropped")
            kept.append(several[0])
    layouts = {name: layouts[name] for name in kept if name in layouts}
    opened = [name for name in kept if name in several]
    kept = [name for name in kept if name not in {e.companion("offsets") for e in found.values()}]
    return Explode(schema, Regrouping(kept, layouts, opened, "sequence", sharing, carry.finding))


def _plan(
    by: tuple[str, ...],
    runs: bool,
    column: str | None,
    options: LayoutOptions,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    if by:
        return PackRuns(by, runs, schema, carry)
    offsets = options.offsets
    if offsets not in (None, "none") and buffers.is_number(
        find_column(schema, offsets, "--offsets").type
    ):
        return PackOffsets(offsets, schema, carry)
    return _pack_rows(column, options, schema, carry)


@table_command("pack", computes=False)
@click.option("--by", metavar="A,B", multiple=True, help="The id: each has one sequence.")
@click.option("--runs", is_flag=True, help="An id that comes back starts a new sequence.")
@column_option("-c", "--column", help="Pack only this, and what shares its companions.")
@layout_options
def command(
    shared: Shared, by: tuple[str, ...], runs: bool, column: str | None, layout: LayoutOptions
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
    if runs and not by:
        raise UsageError("--runs needs --by")
    return partial(_plan, names_in(by), runs, column, layout)
