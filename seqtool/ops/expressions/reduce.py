"""Reductions over the steps of each sequence, channel by channel. They skip null values."""

import numpy as np

from seqtool.arrays import Array, Offsets, offsets_of, ranges, to_host
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError, DataError, Fault
from seqtool.kernels import pool
from seqtool.ops.dispatch import as_float, dtype_name, split_sequences
from seqtool.ops.expressions.terms import CHANNEL, STEP, Term, all_valid
from seqtool.ragged import Ragged

KERNEL_OF = {"sum": "reduce_sum", "mean": "reduce_sum", "max": "reduce_max", "min": "reduce_min"}


def _reduce_floats(op: str, steps: Array, offsets: Offsets, target: pool.Target) -> Array:
    widened, out = as_float(steps), np.empty((len(offsets) - 1, steps.shape[1]))
    kernel = pool.load(KERNEL_OF[op], dtype_name(widened.dtype), target)
    split_sequences(
        target,
        len(out),
        lambda: offsets * steps.shape[1],
        lambda start, end: kernel(out[start:end], widened, offsets[start : end + 1]),
    )
    if op == "mean":
        out /= np.maximum(np.diff(offsets), 1)[:, None]
    return out.astype(steps.dtype) if op in ("max", "min") else out


def _reduce_integers(op: str, steps: Array, offsets: Offsets) -> Array:
    if op == "sum" and steps.itemsize < 8:  # These cannot overflow in a row that fits memory.
        out, filled = np.zeros((len(offsets) - 1, steps.shape[1]), np.int64), np.diff(offsets) > 0
        out[filled] = np.add.reduceat(steps, offsets[:-1][filled], dtype=np.int64)
        return out
    out = Ragged.unchecked(steps.view(np.uint8) if steps.dtype == bool else steps, offsets).reduce(
        op, 0
    )
    return out.astype(steps.dtype) if op in ("max", "min") else out


def _reduce_matrix(
    op: str, term: Term, steps: Array, offsets: Offsets, target: pool.Target
) -> Array:
    """Reduces [steps, channels] to [sequences, channels]."""
    if term.kind == "f":
        return _reduce_floats(op, steps, offsets, target)
    try:
        return _reduce_integers(op, to_host(steps), offsets)
    except BadRowsError as bad:
        term.refuse(len(term.levels) - 1, np.array(bad.rows), bad.fault)
        raise


def _reduce_scalar_steps(op: str, term: Term, target: pool.Target) -> Term:
    """Reduces sequences in which each step is one value."""
    offsets = term.levels[-1]
    if op in ("first", "last"):
        return term.picked(offsets[:-1] if op == "first" else offsets[1:] - 1, np.diff(offsets) > 0)
    values = term.numbers()
    if term.valid is not None:
        values, offsets = values[term.valid], offsets_of(term.valid)[offsets]
    out = _reduce_matrix(op, term, values.reshape(len(values), 1), offsets, target).ravel()
    return term.with_values(out, None if op == "sum" else np.diff(offsets) > 0)


def _widths(term: Term) -> Offsets:
    """Returns each sequence's frame width. An empty sequence has 0, unless the type fixes it."""
    *_, steps, frames = term.levels
    depth, lengths, frame_widths = len(term.levels) - 1, np.diff(steps), np.diff(frames)
    widths = np.full(len(lengths), term.width or 0)
    widths[lengths > 0] = frame_widths[steps[:-1][lengths > 0]]
    uneven = Fault(
        "its steps are of unequal width, so they have no channels to reduce",
        "if each inner list is a sequence, give it a row with `Unpack()`",
    )
    term.refuse(depth, np.flatnonzero(frame_widths != np.repeat(widths, lengths)), lambda _: uneven)
    return widths


def _reduce_frames(op: str, term: Term, target: pool.Target) -> Term:
    *outer, steps, frames = term.levels
    widths, lengths = _widths(term), np.diff(steps)
    shape = term._replace(levels=(*outer, offsets_of(widths)), axes=(*term.axes[:-2], CHANNEL))
    filled = None if op == "sum" else lengths > 0
    valid = None if filled is None else np.repeat(filled, widths)
    if op in ("first", "last"):
        starts = frames[steps[:-1]] if op == "first" else frames[steps[1:]] - widths
        return shape.picked(ranges(starts, widths), valid)._replace(valid_lists=filled)
    if term.valid is not None:
        hole = Fault("a frame holds a null", "remove or fill the nulls")
        term.refuse(len(term.levels), np.flatnonzero(~term.valid), lambda _: hole)
    values, by_sequence = term.numbers(), term._replace(levels=term.levels[:-1])
    dtype = _reduce_matrix(op, by_sequence, values[:0].reshape(0, 1), steps[:1], target).dtype
    out, sizes = np.zeros(widths.sum(), dtype), lengths * widths
    for width in np.unique(widths[sizes > 0]).tolist():
        has_width = widths == width
        part = values[np.repeat(has_width, sizes)] if sizes[~has_width].any() else values
        pooled = _reduce_matrix(
            op, by_sequence, part.reshape(-1, width), offsets_of(lengths * has_width), target
        )
        out[np.repeat(has_width, widths)] = pooled[has_width].ravel()
    return shape.with_values(out, valid)._replace(valid_lists=filled)


def _reduce_row_value(op: str, term: Term) -> Term:
    if term.has_unknown_type:
        return term
    if op == "len" and term.kind == "O" and buffers.is_string(term.values.type):
        import pyarrow.compute as pc  # Its import is slow.

        lengths = buffers.to_numpy(pc.utf8_length(term.values))
        return term.with_values(lengths.astype(np.int64), term.valid)
    raise DataError(f"{op} takes sequences, and {term.name!r} gives one value per row")


def reduce_term(op: str, term: Term, target: pool.Target) -> Term:
    """Reduces over the steps or, if an earlier reduction removed them, the innermost lists."""
    if not term.axes:
        return _reduce_row_value(op, term)
    depth = term.axes.index(STEP) if STEP in term.axes else len(term.axes) - 1
    below = len(term.axes) - 1 - depth
    if op == "len":
        result = term.with_values(np.diff(term.levels[depth]), None)
    elif below > 1:
        reason = f"the steps of {term.name!r} are lists of lists, which {op} cannot take"
        raise DataError(reason, "give each step a row with `Unpack()`")
    elif below and term.width != 1:
        return _reduce_frames(op, term, target)
    elif below:  # Paddle's steps of shape [N, 1] are numbers.
        result = _reduce_scalar_steps(op, term._replace(levels=term.levels[:-1]), target)
    else:
        result = _reduce_scalar_steps(op, term, target)
    valid = all_valid([result.valid, term.valid_lists])
    return Term(term.name, result.values, valid, term.levels[:depth], term.axes[:depth])._replace(
        has_unknown_type=result.has_unknown_type
    )
