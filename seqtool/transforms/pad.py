"""`Pad` and `Unpad`: convert sequences to dense arrays, and back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, check_fill, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, wrap
from seqtool.errors import Fault, UsageError, check_choice, check_count, plural, refuse_rows
from seqtool.formats import FORMATS
from seqtool.formats.arrays.padded import npz_row
from seqtool.formats.options import ReadOptions
from seqtool.formats.schema.foreign_metadata import carry_metadata
from seqtool.layouts.columns import NUMBERS, find_column
from seqtool.layouts.detection import ColumnOptions
from seqtool.layouts.layout import Column
from seqtool.ops.dense import AXIS_ORDERS, SIDES, cut_lengths, pad
from seqtool.ops.limits import refuse_beyond_memory
from seqtool.ragged import Ragged
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.input import Input
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Batches, Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import Transform
from seqtool.transforms.cat import Copying


@dataclass(frozen=True, kw_only=True)
class Pad(Transform, ColumnOptions):
    """Pads a column's sequences to one length, and gives them as `values` beside their true
    `lengths`. Other columns are carried only if `keep` names them.

    layout: The order of the axes in an .npz file: "ntc" is batch-major (sequence, step, channel),
        and "tnc" is time-major. A table is always "ntc". Default "ntc".
    pad: The value that fills up short sequences. Default 0.
    side: Where the padding goes: "right" or "left". Default "right".
    max_len: The length to pad to. Longer sequences are cut on the side of the padding. Without it,
        the longest sequence sets the length.
    """

    layout: str = "ntc"
    pad: float = 0
    side: str = "right"
    max_len: int | None = None

    def plan(self, context: Context) -> Plan:
        check_choice("layout", self.layout, AXIS_ORDERS)
        check_choice("side", self.side, SIDES)
        check_count("max_len", self.max_len)
        if context.output.format is FORMATS["npz"]:
            return _PaddedArrays(self, context)
        if context.output.format is not None:
            raise UsageError("pad writes NumPy's .npz", "give -o NAME.npz")
        if self.layout != "ntc":
            raise UsageError("a table has a row for each sequence", "leave out `layout=`")
        return _PaddedTable(self, context)

    def summary_figures(self, tally: Tally) -> list[str]:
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


class _Padding(Plan):
    """Gathers the sequences of the whole input, whatever their layout, and pads them."""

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
        nothing = buffers.empty_batch(context.schema)
        check_fill(options.pad, layout.read(nothing).nest.values.dtype)
        self._no_sequences = self._sequences(nothing)[0]
        self.schema = self._padded([]).schema

    def _as_output(self, values: Array, lengths: Array, others: pa.RecordBatch) -> pa.RecordBatch:
        raise NotImplementedError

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
        """Returns a row for each sequence, with the kept columns first and its steps last."""
        tally = Tally(rows_read=batch.num_rows)
        for name in (self._layout.name, *self._kept):
            _refuse_null_rows(batch[name], name)
        column = folded = self._cut(self._layout.read_without_nulls(batch), tally)
        for axis, width in enumerate(self._widths):
            self._widths[axis] = width or folded.nest.first_width()
            folded = folded.folded(self._widths[axis])
        sequences = folded.sequences()
        tally.rows_written = len(sequences)
        rows = folded.rows_of(np.arange(len(sequences)))
        columns = {name: buffers.take(batch.column(name), rows) for name in self._kept}
        levels = (
            Level(sequences.offsets, large=True),
            *column.nest.levels[len(folded.nest.levels) :],
        )
        columns[column.name] = wrap(levels, buffers.from_numpy(column.nest.values))
        return pa.record_batch(columns), tally

    def _padded(self, batches: list[pa.RecordBatch]) -> pa.RecordBatch:
        """Empties `batches`, so that their memory is free before the dense array is made."""
        batches.insert(0, self._no_sequences)
        parts = [Ragged.from_arrow(batch.columns[-1]) for batch in batches]
        filled = [part.values for part in parts if len(part.values)] or [parts[0].values]
        whole = Ragged(
            np.concatenate(filled), offsets_of(np.concatenate([x.lengths for x in parts]))
        )
        others = pa.concat_batches([batch.select(self._kept) for batch in batches])
        del parts, filled, batches[:]
        options = self._options
        dense = pad(whole, options.layout, options.pad, side=options.side, max_len=options.max_len)
        return self._as_output(*dense, others)

    def run(self, table: Input) -> Batches:
        batches, total = [], Tally()
        longest = size = 0
        for source_batch in table.read_batches(
            list(dict.fromkeys([*self._kept, *self._layout.reads]))
        ):
            batch, tally = on_good_rows(
                self._sequences, source_batch, source_batch.batch.schema.names, required=[]
            ).value
            batches.append(batch)
            total.merge(tally)
            part = Ragged.from_arrow(batch.columns[-1])
            longest, size = (
                max(longest, int(part.lengths.max(initial=0))),
                size + part.values.nbytes,
            )
            shape = (total.rows_written, self._options.max_len or longest, *part.values.shape[1:])
            remedy = "cut long sequences with `max_len=`, or take fewer rows at a time"
            refuse_beyond_memory(shape, part.values.dtype, size, remedy)
            yield buffers.empty_batch(self.schema), tally
        yield self._padded(batches), Tally()


class _PaddedArrays(_Padding):
    """Gives the padded arrays in the form that the .npz writer takes."""

    def _as_output(self, values: Array, lengths: Array, others: pa.RecordBatch) -> pa.RecordBatch:
        return npz_row(
            values, lengths, others, self._options.layout, self._options.side, self._layout.name
        )


class _PaddedTable(_Padding):
    """Gives `apply` a row for each sequence, with its padded `values` and its true length."""

    def _as_output(self, values: Array, lengths: Array, others: pa.RecordBatch) -> pa.RecordBatch:
        rows = Ragged.from_sequences(values, values.dtype).to_arrow()
        type_ = self._no_sequences.columns[-1].type
        rows = rows.cast(type_) if len(rows) else pa.nulls(0, type_)
        return pa.record_batch(
            [*others.columns, rows, buffers.from_numpy(lengths)], [*self._kept, "values", "lengths"]
        )


@dataclass(frozen=True, kw_only=True)
class Unpad(Transform):
    """Reads the dense arrays `values` and `lengths` of an .npz file as one sequence per row.

    layout: The order of the axes: "ntc" is batch-major, and "tnc" is time-major. It is needed only
        if `Pad` did not write the file and its shape fits both orders.
    side: Where the padding is: "right" or "left". It is needed only if `Pad` did not write the file
        and the padding is on the left.
    as_: The name of the column of sequences.
    """

    layout: str | None = None
    side: str | None = None
    as_: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("layout", self.layout or "ntc", AXIS_ORDERS)
        check_choice("side", self.side or "right", SIDES)

    def read_options(self) -> ReadOptions:
        return super().read_options()._replace(axis_order=self.layout, padding_side=self.side)

    def plan(self, context: Context) -> Plan:
        if context.stored.format is not FORMATS["npz"]:
            raise UsageError("this is no .npz file", "`Pack()` takes the padding off a table")
        # The reader has done the work; the sequences are its last column.
        values = context.stored.columns[-1]
        if self.as_ != values and self.as_ in (*context.schema.names, ""):
            raise UsageError(f"the name {self.as_!r} is empty, or needed for another column")
        kept = kept_columns(self, context, also_keep=[values])
        names = {values: self.as_ or values}
        fields = [context.schema.field(name).with_name(names.get(name, name)) for name in kept]
        return Copying(kept, carry_metadata(context.schema, fields))
