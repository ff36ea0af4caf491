"""Sequences to dense arrays, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrays import check_fill
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, wrap
from seqtool.errors import Fault, UsageError, check_choice, check_count, plural, refuse_rows
from seqtool.formats.metadata import carry_metadata
from seqtool.layouts.columns import NUMBERS, find_column
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column
from seqtool.ops.dense import AXIS_ORDERS, SIDES, cut_lengths, pad
from seqtool.ragged import Ragged
from seqtool.transforms.aggregate import Tally, merged
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Batches, Context, Input, Plan, Transform
from seqtool.transforms.carried import carried_columns
from seqtool.transforms.cat import Copying


@dataclass(frozen=True, kw_only=True)
class Pad(Transform, ColumnOptions):
    """A column as `values`, all padded to one length, beside their true `lengths`."""

    layout: str = "ntc"
    pad: float = 0
    side: str = "right"
    max_len: int | None = None

    @property
    def format_options(self) -> Mapping[str, Any]:
        return {
            **super().format_options,
            "write_order": self.layout,
            "write_side": self.side,
            "fill": self.pad,
            "max_len": self.max_len,
        }

    def plan(self, context: Context) -> Plan:
        check_choice("layout", self.layout, AXIS_ORDERS)
        check_choice("side", self.side, SIDES)
        check_count("max_len", self.max_len)
        if context.output_format == "npz":
            return _Sequences(self, context)
        if context.output_format is not None:
            raise UsageError("pad writes NumPy's .npz", "give -o NAME.npz")
        if self.layout != "ntc":
            raise UsageError("a table has a row for each sequence", "leave out `layout=`")
        return _PaddedTable(_Sequences(self, context), self)

    def figures(self, tally: Tally) -> list[str]:
        steps, sequences = tally.sums["cut steps"], tally.sums["cut sequences"]
        return (
            [f"{plural(steps, 'step')} cut from {plural(sequences, 'sequence')}"] if steps else []
        )


def _refuse_null_rows(column: pa.Array, name: str) -> None:
    if (valid := buffers.validity(column)) is not None:
        operand = name if name.isidentifier() else f'col("{name}")'
        remedy = f"leave such rows out with `where=` '{operand} is not None'"
        fault = Fault("an array cannot hold a null", remedy)
        refuse_rows(np.flatnonzero(~valid), lambda _: fault, name)


class _Sequences(Plan):
    """Brings any layout to a sequence a row, with steps of one shape, as the last column."""

    def __init__(self, options: Pad, context: Context) -> None:
        self._layout = layout = options.main_layout(context.schema, NUMBERS)
        self._options, self.notices = options, layout.notices()
        self.layouts, self.results = [layout], ()
        self._kept = [n for n in options.keep or () if n not in (layout.name, *options.drop)]
        for name in self._kept:
            type_ = find_column(context.schema, name, "keep").type
            stored = type_.value_type if pa.types.is_dictionary(type_) else type_
            fits = (
                buffers.is_number(type_) or pa.types.is_boolean(type_) or buffers.is_string(stored)
            )
            if not fits or name in ("values", "lengths"):
                raise UsageError(f"dense arrays cannot keep {name!r} ({type_}) beside them")
        self._widths: list[int | None] = [None] * (layout.step_depth - 1)
        nothing = buffers.no_rows(context.schema)
        check_fill(options.pad, layout.read(nothing).nest.values.dtype)
        self.schema = self._sequences(nothing)[0].schema

    def _cut(self, column: Column, tally: Tally) -> Column:
        if self._options.max_len is None:
            return column
        depth = self._layout.sequence_depth
        lengths = column.nest.levels[depth].lengths
        kept, skipped = cut_lengths(lengths, self._options.max_len, self._options.side)
        tally.sums["cut steps"] = int((lengths - kept).sum())
        tally.sums["cut sequences"] = int((lengths > kept).sum())
        return column._replace(nest=column.nest.trim(depth, kept, skipped))

    def _sequences(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Tally]:
        tally = Tally(rows_read=batch.num_rows)
        for name in (self._layout.name, *self._kept):
            _refuse_null_rows(batch[name], name)
        column = folded = self._cut(self._layout.read_without_nulls(batch), tally)
        for axis, width in enumerate(self._widths):
            self._widths[axis] = width or folded.nest.first_width()
            folded = folded.folded(self._widths[axis])
        sequences = folded.sequences()
        rows = folded.rows_of(np.arange(len(sequences)))
        columns = {name: buffers.take(batch.column(name), rows) for name in self._kept}
        levels = (
            Level(sequences.offsets, large=True),
            *column.nest.levels[len(folded.nest.levels) :],
        )
        columns[column.name] = wrap(levels, buffers.from_numpy(column.nest.values))
        return pa.record_batch(columns), tally

    def run(self, table: Input) -> Batches:
        reads = list(dict.fromkeys([*self._kept, *self._layout.reads]))
        for excerpt in table.excerpts(reads):
            yield on_good_rows(self._sequences, excerpt, reads, required=[]).value


class _PaddedTable(Plan):
    def __init__(self, sequences: _Sequences, options: Pad) -> None:
        self._sequences, self._options, self.notices = sequences, options, sequences.notices
        self.layouts, self.results = sequences.layouts, ()
        *kept, values = sequences.schema
        self.schema = pa.schema([*kept, values.with_name("values"), ("lengths", pa.int64())])

    def run(self, table: Input) -> Batches:
        parts = list(self._sequences.run(table))
        if parts:
            *kept, sequences = pa.concat_batches([batch for batch, _ in parts]).columns
            dense, lengths = pad(
                Ragged.from_arrow(sequences),
                fill=self._options.pad,
                side=self._options.side,
                max_len=self._options.max_len,
            )
            rows = Ragged.from_sequences(dense, dense.dtype).to_arrow().cast(sequences.type)
            batch = pa.record_batch([*kept, rows, buffers.from_numpy(lengths)], schema=self.schema)
            yield batch, merged(Tally(), (tally for _, tally in parts))


@dataclass(frozen=True, kw_only=True)
class Unpad(Transform):
    """The dense arrays of an .npz file, as one sequence a row."""

    layout: str | None = None
    side: str | None = None
    as_: str | None = None

    @property
    def format_options(self) -> Mapping[str, Any]:
        check_choice("layout", self.layout or "ntc", AXIS_ORDERS)
        check_choice("side", self.side or "right", SIDES)
        return {**super().format_options, "read_order": self.layout, "read_side": self.side}

    def plan(self, context: Context) -> Plan:
        if context.input_format != "npz":
            raise UsageError("this is no .npz file", "`Pack()` takes the padding off a table")
        # The reader has done the work; the sequences are its last column.
        *others, values = [name for name in context.schema.names if name not in context.joined]
        if self.as_ in (*others, *context.joined, ""):
            raise UsageError(f"the name {self.as_!r} is empty, or needed for another column")
        kept = carried_columns(self, context, also_keep=[values])
        names = {values: self.as_ or values}
        fields = [context.schema.field(name).with_name(names.get(name, name)) for name in kept]
        return Copying(kept, carry_metadata(context.schema, fields))
