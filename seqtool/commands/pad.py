import json
from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import check_fill
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, wrap
from seqtool.commands.options import Shared, column_option, layout_options, table_command
from seqtool.errors import UsageError, refuse_rows
from seqtool.layouts.columns import NUMBERS, find_column, pick_column
from seqtool.layouts.layout import LayoutOptions, find_layout
from seqtool.ops.dense import LAYOUTS
from seqtool.run.bad_rows import on_good_rows
from seqtool.run.inputs import Inputs
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.tally import Tally
from seqtool.run.workers import Workers


class Pad(Plan):
    """Brings any layout to a sequence a row, with steps of one shape, for the .npz writer."""

    own_format = "npz"

    def __init__(
        self,
        column: str | None,
        options: LayoutOptions,
        dense: str,
        fill: float,
        schema: pa.Schema,
        carry: Carry,
    ) -> None:
        if carry.format != "npz":
            raise UsageError("pad writes NumPy's .npz; give -o NAME.npz")
        self._layout = find_layout(schema, pick_column(schema, column, NUMBERS), NUMBERS, options)
        self.notes = self._layout.notes()
        self._kept = [
            name for name in carry.keep or () if name not in (self._layout.name, *carry.drop)
        ]
        for name in self._kept:
            type_ = find_column(schema, name, "--keep").type
            plain = buffers.is_number(type_) or pa.types.is_boolean(type_) or "string" in str(type_)
            if not plain or pa.types.is_nested(type_) or name in ("values", "lengths"):
                raise UsageError(f"an .npz file cannot keep {name!r} ({type_}) beside its arrays")
        self._widths: list[int | None] = [None] * (self._layout.step_depth - 1)
        nothing = buffers.no_rows(schema)
        check_fill(fill, self._layout.read(nothing).nest.values.dtype)
        metadata = {"seqtool.dense": json.dumps({"layout": dense, "fill": fill})}
        self.schema = self._sequences(nothing).schema.with_metadata(metadata)

    def _sequences(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        name, nest = self._layout.name, self._layout.read(batch).nest
        nest.refuse_nulls(0, name)
        for kept in self._kept:
            if (valid := buffers.validity(batch.column(kept))) is not None:
                refuse_rows(
                    np.flatnonzero(~valid), lambda _: "an .npz file cannot hold a null", kept
                )
        folded = nest
        for axis, width in enumerate(self._widths):
            self._widths[axis] = width or folded.first_width()
            folded = folded.as_steps(self._widths[axis], name)
        depth = len(folded.levels) - 1
        rows = buffers.from_numpy(nest.rows_of(depth, np.arange(len(folded.levels[-1].lengths))))
        levels = Level(folded.levels[-1].offsets, large=True), *nest.levels[depth + 1 :]
        columns = {kept: buffers.take(batch.column(kept), rows) for kept in self._kept}
        return pa.record_batch(columns | {name: wrap(levels, buffers.from_numpy(nest.values))})

    def run(self, inputs: Inputs, workers: Workers) -> Iterator[tuple[pa.RecordBatch, Tally]]:
        reads = list(dict.fromkeys([*self._kept, *self._layout.columns]))
        for chunk in inputs.chunks(reads, workers):
            sequences = on_good_rows(self._sequences, chunk, reads, [], stop=True).value
            yield sequences, Tally(rows_read=chunk.batch.num_rows)


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


@table_command("pad", computes=False, formats=["npz"])
@click.option(
    "--layout",
    "dense",
    type=click.Choice(LAYOUTS),
    default="ntc",
    help="Batch-major (default) or time-major.",
)
@click.option(
    "--pad", "fill", type=_number, default="0", metavar="V", help="What fills the rest; default 0."
)
@column_option("-c", "--column", help="The sequences.")
@layout_options
def command(
    shared: Shared, dense: str, fill: float, column: str | None, layout: LayoutOptions
) -> Planner:
    """Write a column as dense NumPy arrays `values` and `lengths`, ready for PyTorch.

    Other columns are written only if --keep names them.

    \b
    Example:
      seqtool pad speech.parquet --layout tnc --keep id -o logits.npz
    """
    return partial(Pad, column, layout, dense, fill)
