from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Offsets, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.lists import anatomy
from seqtool.arrow.nest import Level
from seqtool.commands.exploding import Explode, Finding, Regrouping
from seqtool.commands.options import Shared, column_option, names_in, table_command
from seqtool.errors import UsageError
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import (
    NUMBERS,
    companions_of,
    find_column,
    listing,
    main_among,
    pick_column,
    recorded,
    sequence_columns,
    with_per,
)
from seqtool.layouts.companions import offsets_column
from seqtool.layouts.layout import Layout, LayoutOptions, find_layout, side_layout
from seqtool.layouts.regroup import Backlog, entries_of, list_field
from seqtool.layouts.sharing import Sharing
from seqtool.run.inputs import Chunk, Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.selection import carried_columns
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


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
            else with_per(f.with_type(pa.list_(f.type)).with_nullable(True), "sequence")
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


def _all_lists(schema: pa.Schema, options: LayoutOptions, carry: Carry) -> list[str]:
    """Those that are wanted, but for companions and what an earlier `unpack` has repeated."""
    describing = {options.lengths, options.shape}
    describing |= {c for name in sequence_columns(schema) for c in companions_of(schema, name)}
    lists = [f.name for f in schema if anatomy(f.type)[0] and f.name not in carry.drop]
    lists = [name for name in lists if name not in describing]
    lists = [name for name in lists if name in (carry.keep or ())] or lists
    lists = [name for name in lists if recorded(schema.field(name), "per") != "row"] or lists
    if not lists:
        raise UsageError("there is no column of lists to unpack")
    return lists


def _layouts(
    opened: list[str], main: str | None, schema: pa.Schema, options: LayoutOptions
) -> dict[str, Layout]:
    layouts = {} if main is None else {main: find_layout(schema, main, NUMBERS, options)}
    for name in opened:
        if name != main:
            layouts[name] = side_layout(schema, name, options)
    for layout in layouts.values():
        for companion in layout.companions:
            if companion.kind == "offsets":
                raise UsageError(
                    "its rows hold several sequences; pipe it through seqtool pack first, and "
                    "number them with --by NAME"
                )
            if companion.name in opened:
                raise UsageError(
                    f"{companion.name!r} describes {layout.name!r}; leave it out of -c to get the "
                    f"true steps, or give --{companion.kind} none to get all that is stored"
                )
    return layouts


def _regrouping(
    columns: tuple[str, ...],
    per_row: int | None,
    options: LayoutOptions,
    schema: pa.Schema,
    carry: Carry,
) -> Regrouping:
    for name in columns:
        if not anatomy(find_column(schema, name, "--column").type)[0]:
            raise UsageError(f"column {name!r} holds {schema.field(name).type}, not lists")
        if name in carry.drop:
            raise UsageError(f"{name!r} gives the rows, so it cannot be dropped")
    opened, remedy = list(dict.fromkeys(columns)), ""
    if not opened and per_row:
        # The other lists stay whole, one for each sequence, so nothing is repeated.
        packed = [field.name for field in schema if recorded(field, "per") == "step"]
        opened = [name for name in packed if name not in carry.drop]
        opened = opened or [pick_column(schema, None, NUMBERS, carry.drop)]
    elif not opened:
        opened = _all_lists(schema, options, carry)
        remedy = (
            f"; say with -c which of {listing(opened)} to spread, and --drop the others unless "
            "each step is to have a copy of them"
        )
    # Text has no companions of its own to find by name, but shares those of the numbers.
    main = main_among(schema, opened) or main_among(schema, sequence_columns(schema))
    if main not in opened and any(options):
        main = opened[0]
    layouts = _layouts(opened, main, schema, options)
    if carry.keep is not None:
        carry = carry._replace(keep=(*carry.keep, *opened))
    described = {name: layouts[name].columns[1:] for name in opened}
    kept = carried_columns(schema, carry, described, {}, applied=True)

    sharing = None if main is None else Sharing.among(schema, layouts[main], kept)
    for name in (carry.finding or Finding()).shared.steps:
        if sharing is not None:
            layouts[name] = sharing.layout_of(schema.field(name))
    layouts = {name: layouts[name] for name in opened if not layouts[name].is_plain}
    opened = [name for name in kept if name in opened]
    return Regrouping(kept, layouts, opened, "step", sharing, carry.finding, remedy)


def _plan(
    columns: tuple[str, ...],
    by: str | None,
    offsets: str | None,
    per_row: int | None,
    options: LayoutOptions,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    if carry.keep is not None and by and by in schema.names:
        carry = carry._replace(keep=(*carry.keep, by))
    regrouping = _regrouping(columns, per_row, options, schema, carry)
    steps = Explode(schema, regrouping)
    if per_row is not None:
        offsets = offsets or f"{steps.opened[0]}_offsets"
    if offsets is None:
        # Without some id, nothing would say where a sequence ends.
        if by in schema.names or (not by and steps.schema.names != steps.opened):
            return steps
        several = carry.is_one_of_several
        return Explode(
            schema, regrouping._replace(number_as=by or "row", is_one_of_several=several)
        )
    if steps.needs_survey:
        return steps
    if offsets in steps.schema.names:
        raise UsageError(f"the input already has a column {offsets!r}; give another --offsets")
    if per_row is None:
        return StepsWithOffsets(steps, offsets)
    return SequencesWithOffsets(steps, per_row, offsets, schema)


@table_command("unpack", computes=False)
@click.option(
    "-c", "--column", metavar="A,B", multiple=True, help="The lists to spread; default all."
)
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
