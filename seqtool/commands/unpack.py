from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.commands.exploding import Explode
from seqtool.commands.options import Shared, column_option, names_in, table_command
from seqtool.errors import UsageError
from seqtool.ragged import Offsets, offsets_of
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers
from seqtool.tables import buffers
from seqtool.tables.columns import NUMBERS, find_column, noting, pick_column, recorded
from seqtool.tables.companions import offsets_column
from seqtool.tables.layout import LayoutOptions, all_layouts
from seqtool.tables.lists import anatomy
from seqtool.tables.metadata import carry_metadata
from seqtool.tables.nest import Level
from seqtool.tables.regroup import Backlog, entries_of, list_field


def _refuse_null_sequences(chunk: Chunk, name: str) -> None:
    if (valid := buffers.validity(chunk.batch.column(name))) is not None:
        raise chunk.error(int(valid.argmin()), name, "it is null, which offsets cannot express")


class StepsWithOffsets(Plan):
    """A long table, with N+1 offsets at the top of a column of their own."""

    def __init__(self, steps: Explode, offsets: str) -> None:
        if others := [name for name in steps.schema.names if name not in steps.opened]:
            raise UsageError(
                f"with --offsets only steps can be written, and {others[0]!r} has one value a "
                "sequence; leave it out with --drop, or use --by instead"
            )
        self._steps, self.notes = steps, steps.notes
        self.schema = carry_metadata(steps.schema, [*steps.schema, pa.field(offsets, pa.int64())])

    def _rows(self, columns: list[pa.Array], offsets: Offsets) -> pa.RecordBatch:
        count = len(columns[0])
        marks = buffers.spread(
            buffers.from_numpy(offsets[:count]), np.arange(len(offsets[:count])), count
        )
        return pa.RecordBatch.from_arrays([*columns, marks], schema=self.schema)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        inputs.allow_second_pass()
        lengths = [np.zeros(0, np.int64)]
        for chunk, _, own, _ in self._steps.opened_chunks(inputs, workers):
            _refuse_null_sequences(chunk, self._steps.opened[0])
            lengths.append(own)
        left = offsets_of(np.concatenate(lengths))
        for _, lists, _, entries in self._steps.opened_chunks(inputs, workers):
            rows = self._rows(list(entries.values()), left)
            left = left[rows.num_rows :]
            yield rows, Tally(rows_read=lists.num_rows)
        yield self._rows([pa.nulls(len(left), f.type) for f in self._steps.schema], left), Tally()


class SequencesWithOffsets(Plan):
    """Several sequences a row, beside their offsets."""

    def __init__(self, steps: Explode, per_row: int, offsets: str, source: pa.Schema) -> None:
        self._steps, self._per_row, self.notes = steps, per_row, steps.notes
        fields = [
            list_field(f, offsets=offsets)
            if f.name in steps.opened
            else list_field(noting(f), per="sequence")
            for f in steps.schema
        ]
        self.schema = carry_metadata(
            source, [*fields, pa.field(offsets, pa.list_(pa.int64()))], False
        )

    def _grouped(self, lists: pa.RecordBatch) -> pa.RecordBatch:
        groups = np.append(np.arange(0, lists.num_rows, self._per_row), lists.num_rows)
        columns = []
        for name in lists.schema.names:
            if name in self._steps.opened:
                lengths, entries = entries_of(lists.column(name))
                columns.append(Level(offsets_of(lengths)[groups]).wrap(entries))
            else:
                columns.append(Level(groups).wrap(lists.column(name)))
        offsets = offsets_column(offsets_of(lengths), groups)
        return pa.RecordBatch.from_arrays([*columns, offsets], schema=self.schema)

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        backlog = None
        for chunk, lists, _, _ in self._steps.opened_chunks(inputs, workers):
            _refuse_null_sequences(chunk, self._steps.opened[0])
            backlog = backlog or Backlog(lists.schema)
            backlog.add(lists)
            whole = backlog.rows - backlog.rows % self._per_row
            rows = self._grouped(backlog.take(whole)) if whole else buffers.no_rows(self.schema)
            yield rows, Tally(rows_read=lists.num_rows)
        if backlog and backlog.rows:
            yield self._grouped(backlog.take(backlog.rows)), Tally()


def _plan(
    columns: tuple[str, ...],
    by: str | None,
    offsets: str | None,
    per_row: int | None,
    options: LayoutOptions,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    for name in columns:
        if not anatomy(find_column(schema, name, "--column").type)[0]:
            raise UsageError(f"column {name!r} holds {schema.field(name).type}, not lists")
    packed = [field.name for field in schema if recorded(field, "per") == "step"]
    opened = list(columns) or packed or [pick_column(schema, None, NUMBERS)]
    of_numbers = buffers.is_number(anatomy(schema.field(opened[0]).type)[1])
    main = opened[0] if of_numbers else None
    layouts = all_layouts(schema, main, options)
    for layout in layouts.values():
        if describing := set(layout.columns[1:]) & set(opened):
            raise UsageError(
                f"{describing.pop()!r} describes {layout.name!r}; to unpack both as they are "
                "stored, give --lengths none"
            )
    if any(layout.companion("offsets") for layout in layouts.values()):
        raise UsageError("its rows hold several sequences; pipe it through seqtool pack first")
    if carry.keep is not None:
        carry = carry._replace(
            keep=(*carry.keep, *([by] if by and by in schema.names else []), *opened)
        )
    steps = Explode(opened, layouts, schema, carry, "step")
    if per_row is not None:
        offsets = offsets or f"{opened[0]}_offsets"
    if offsets in steps.schema.names:
        raise UsageError(f"the input already has a column {offsets!r}; give another --offsets")
    if offsets is not None:
        return (
            SequencesWithOffsets(steps, per_row, offsets, schema)
            if per_row
            else StepsWithOffsets(steps, offsets)
        )
    # Without some id, nothing would say where a sequence ends.
    if by not in schema.names and (by or steps.schema.names == steps.opened):
        return Explode(opened, layouts, schema, carry, "step", number_as=by or "row")
    return steps


@table_command("unpack", computes=False)
@click.option("-c", "--column", metavar="A,B", multiple=True, help="The lists, of equal lengths.")
@click.option("--by", metavar="COL", help="The id column; a new name gets the row's number.")
@click.option("--offsets", metavar="COL", help="Write offsets under this name, instead of an id.")
@click.option(
    "--per-row", type=click.IntRange(1, 1 << 30), metavar="N", help="Write N sequences a row."
)
@column_option("--lengths", help="True lengths, or a mask, of padded rows, or none.")
@column_option("--shape", help="[frames, classes] of flat rows, or none.")
def command(
    shared: Shared,
    column: tuple[str, ...],
    by: str | None,
    offsets: str | None,
    per_row: int | None,
    lengths: str | None,
    shape: str | None,
) -> Planner:
    """Undo `pack`: make a table with one step a row, or with several sequences a row.

    With one step a row, the other columns are repeated, and an empty sequence becomes one null.

    \b
    Examples:
      seqtool unpack tokens.parquet --format tsv
      seqtool unpack tokens.parquet --per-row 100 -o with_offsets.parquet
    """
    if by and (offsets or per_row):
        raise UsageError("give --by, or --offsets and --per-row, not both")
    return partial(
        _plan, names_in(column), by, offsets, per_row, LayoutOptions(None, lengths, shape)
    )
