"""Stores a term as a column, in the layout of the column that it takes its shape from."""

import numpy as np
import pyarrow as pa

from seqtool.arrays import offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import Level, wrap
from seqtool.layouts.columns import holds_sequences
from seqtool.layouts.layout import Column, Layout, Result
from seqtool.ops.expressions.terms import SEQUENCE, STEP, Term


def flat_array(term: Term) -> pa.Array:
    return term.values if term.kind == "O" else buffers.from_numpy(term.values, term.valid)


def as_plain_lists(name: str, term: Term, model: Layout) -> Result:
    *outer, innermost = term.levels
    if term.valid_lists is not None:  # Drops any values that lie under a null list.
        lengths = np.diff(innermost)
        term = term.picked(np.flatnonzero(np.repeat(term.valid_lists, lengths)))
        innermost = offsets_of(lengths * term.valid_lists)
    levels = (*map(Level, outer), Level(innermost, term.valid_lists))
    own_metadata = model.own_metadata() | ({"per": "sequence"} if term.axes[0] == SEQUENCE else {})
    return Result(name, wrap(levels, flat_array(term)), own_metadata)


def in_same_layout(name: str, term: Term, column: Column, may_gain_nulls: bool) -> Result:
    """Makes a result of `term` that is stored in the same layout as `column`."""
    # Padding that the result's type cannot hold becomes zeros.
    keeps_padding = holds_sequences(column.layout.field.type) and (
        term.kind == "f" or (term.kind != "b" and column.stored.values.dtype.kind != "f")
    )
    if not keeps_padding:
        column = column._replace(stored=column.stored._replace(valid=None))
    if may_gain_nulls or not keeps_padding:
        column = column.with_nulls(term.valid)
    return column.same_shape(name, term.values, keeps_padding)


def with_other_steps(
    name: str, term: Term, column: Column, batch: pa.RecordBatch, width: int | None
) -> list[Result]:
    """Makes the results of a term whose steps are not those that `column` stores, as after a slice.
    They have no padding. `width` is that of every frame, if the column's type fixes it."""
    depth, steps = term.axes.index(STEP), flat_array(term)
    if channels := term.levels[depth + 1 :]:
        frames = Level(channels[-1], term.valid_lists, width if term.valid_lists is None else None)
        steps = frames.wrap(steps)
        if width is not None and frames.size is None:
            steps = steps.cast(pa.list_(steps.type.value_type, width))
        steps = wrap(tuple(map(Level, channels[:-1])), steps)
    sequences = column._replace(nest=column.nest._replace(levels=column.nest.levels[: depth + 1]))
    return sequences.resized(name, steps, term.levels[depth], batch, not term.is_sliced)
