from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, Nest, wrap
from seqtool.commands.options import Placement, Shared, column_option, layout_options, table_command
from seqtool.errors import DataError, UsageError
from seqtool.layouts.columns import NUMBERS, pick_column
from seqtool.layouts.companions import sequences_of
from seqtool.layouts.layout import Column, Layout, LayoutOptions, find_layout
from seqtool.layouts.scaled import Scheme
from seqtool.ops.quantize import MASKS, ROUNDINGS, TYPES, largest_magnitudes, quantize, scales_for
from seqtool.ragged import Ragged
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, Transform, as_rows


@dataclass(frozen=True)
class Quantize(Transform):
    layouts: tuple[Layout]
    results: tuple[Result, Result]
    scheme: Scheme
    on: Placement
    scale: float | None  # As the user gave it.
    magnitudes: Array | None = None  # From the first pass.
    channels: int | None = None

    @property
    def _has_channels(self) -> bool:
        return MASKS[self.scheme.per][1] and self.layouts[0].step_depth > 1

    @property
    def is_settled(self) -> bool:
        return self.channels is not None or not self._has_channels

    def settled_by(self, batch: pa.RecordBatch) -> Quantize:
        return replace(self, channels=self._column(batch).nest.first_width())

    def _column(self, batch: pa.RecordBatch) -> Column:
        column = self.layouts[0].read(batch)
        column.nest.refuse_nulls(0, self.layouts[0].name)
        return column

    def _sequences(self, column: Column) -> tuple[Nest, Ragged]:
        """The levels down to the sequences, and each of those with all its values."""
        nest, depth = column.nest, self.layouts[0].sequence_depth
        if self._has_channels:
            nest = nest.as_steps(self.channels, self.layouts[0].name)
        return nest._replace(levels=nest.levels[: depth + 1]), sequences_of(nest, depth)

    @property
    def needs_survey(self) -> bool:
        return self.scale is None and not MASKS[self.scheme.per][0]

    def survey(self, batch: pa.RecordBatch) -> Array:
        outer, sequences = self._sequences(self._column(batch))
        with as_rows(outer, {"": self.layouts[0].name}):
            return largest_magnitudes(sequences, self.scheme.type, self.scheme.per, **self.on)

    def merged(self, survey: Array, later: Array) -> Array:
        if survey.size and later.size and survey.shape != later.shape:
            raise DataError(f"some inputs have {survey.size} channels and others {later.size}")
        return (
            np.maximum(survey, later) if survey.size == later.size else max(survey, later, key=len)
        )

    def informed(self, survey: Array) -> Quantize:
        return replace(
            self, magnitudes=survey, channels=survey.size if self._has_channels else None
        )

    def _scale_column(self, column: Column, outer: Nest, x: Ragged, scales: Array) -> pa.Array:
        per_sequence, per_channel = MASKS[self.scheme.per]
        if not per_sequence:
            scales = np.broadcast_to(scales, (len(outer.levels[0].lengths), *scales.shape))
        levels = outer.outline(-1) if per_sequence else ()
        if per_channel:
            # Where the type does not fix the channels, an empty sequence cannot tell them.
            open_ended = per_sequence and self._has_channels and column.nest.levels[-1].size is None
            listed = x.lengths > 0 if open_ended else np.ones(len(scales), bool)
            levels, scales = (*levels, Level(offsets_of(listed * scales.shape[1]))), scales[listed]
        return wrap(levels, buffers.from_numpy(scales.ravel()))

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        column = self._column(batch)
        outer, x = self._sequences(column)
        type_, per, rounding, _ = self.scheme
        scale = self.scale if self.magnitudes is None else scales_for(self.magnitudes, type_)
        if self.magnitudes is not None and type_ == "u8":
            self.survey(batch)  # A derived scale refuses negative values, unlike a given one.
        with as_rows(outer, {"": self.layouts[0].name}):
            q, scales = quantize(x, type_, per, rounding, scale, **self.on)
        return Outcome(
            [
                column.like(q.values, keep_padding=False),
                self._scale_column(column, outer, x, scales),
            ]
        )


def _plan(
    shared: Shared,
    column: str | None,
    options: LayoutOptions,
    scheme: Scheme,
    scale: float | None,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layout = find_layout(schema, pick_column(schema, column, NUMBERS), NUMBERS, options)
    scheme = scheme._replace(original=layout.read(buffers.no_rows(schema)).nest.values.dtype.name)
    integers = Result.shaped_as(layout, shared.name or layout.name, may_replace=True)
    scale_name = f"{integers.name}_scale"
    # The scales fit this layout alone, so no companion may be found by name later.
    notes = {"seqtool.offsets": "", "seqtool.lengths": "", "seqtool.shape": "", **integers.notes}
    results = (
        integers._replace(notes=notes | scheme.notes(scale_name)),
        Result(scale_name, may_replace=scale_name == layout.companion("scale")),
    )
    return RowPlan(Quantize((layout,), results, scheme, shared.on, scale), schema, carry)


@table_command("quantize")
@click.option("--type", "type_", type=click.Choice(list(TYPES)), default="s8", show_default=True)
@click.option("--per", type=click.Choice(list(MASKS)), help="What has a scale; default sequence.")
@click.option(
    "--round", "rounding", type=click.Choice(ROUNDINGS), default="nearest", show_default=True
)
@click.option("--scale", type=float, metavar="X", help="One given scale; larger values saturate.")
@column_option("-c", "--column", help="The sequences.")
@layout_options
def command(
    shared: Shared,
    type_: str,
    per: str | None,
    rounding: str,
    scale: float | None,
    column: str | None,
    layout: LayoutOptions,
) -> Planner:
    """Replace a column by scaled integers, and add `<column>_scale`.

    q = saturate(round(x * scale)), where the scale takes the largest magnitude to the type's
    maximum. Other commands read such a column as the floats that it stands for.

    \b
    Example:
      seqtool activate log-softmax speech.parquet | seqtool quantize -o small.parquet
    """
    if scale is not None and per not in (None, "tensor"):
        raise UsageError(f"--scale is one scale for everything, so it cannot be --per {per}")
    scheme = Scheme(type_, per or ("sequence" if scale is None else "tensor"), rounding, "")
    return partial(_plan, shared, column, layout, scheme, scale)
