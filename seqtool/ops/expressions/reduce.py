"""Reductions over a sequence's steps, channel by channel, or over each frame. They skip nulls."""

import numpy as np

from seqtool.arrays import Array, Offsets, has_wrapped, offsets_of, ranges, to_host
from seqtool.arrow import buffers
from seqtool.errors import BadRowsError, DataError, Fault
from seqtool.kernels import lanes, pool
from seqtool.kernels.lanes import Lanes
from seqtool.ops.dispatch import as_float, dtype_name, split_sequences
from seqtool.ops.expressions.exact import OVERFLOW_REMEDY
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
    if op != "argmax":
        out = _reduce_matrix(op, term, values.reshape(len(values), 1), offsets, target).ravel()
        return term.with_values(out, None if op == "sum" else np.diff(offsets) > 0)
    out = lanes.argmax(to_host(values), Lanes.of_lists(offsets))
    if term.valid is not None:  # The nulls count as steps.
        out = np.append(np.flatnonzero(term.valid), 0)[offsets[:-1] + out] - term.levels[-1][:-1]
    return term.with_values(out, np.diff(offsets) > 0)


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


def _channel_lanes(term: Term) -> Lanes:
    *_, steps, frames = term.levels
    widths = _widths(term)
    lengths, strides = np.repeat(np.diff(steps), widths), np.repeat(widths, widths)
    return Lanes(ranges(frames[steps[:-1]], widths), lengths, strides)


def _reduce_frames(op: str, term: Term, target: pool.Target) -> Term:
    *outer, steps, frames = term.levels
    widths, lengths = _widths(term), np.diff(steps)
    shape = term._replace(levels=(*outer, offsets_of(widths)), axes=(*term.axes[:-2], CHANNEL))
    filled = None if op == "sum" else lengths > 0
    valid = None if filled is None else np.repeat(filled, widths)
    if op in ("first", "last"):
        starts = frames[steps[:-1]] if op == "first" else frames[steps[1:]] - widths
        return shape.picked(ranges(starts, widths), valid)._replace(valid_lists=filled)
    term.refuse_nulls()
    if op == "argmax":
        places = lanes.argmax(to_host(term.numbers()), _channel_lanes(term))
        return shape.with_values(places, valid)._replace(valid_lists=filled)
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
    if op == "len" and term.kind == "O" and buffers.is_string(term.values.type):
        import pyarrow.compute as pc  # Its import is slow.

        lengths = buffers.to_numpy(pc.utf8_length(term.values))
        return term.with_values(lengths.astype(np.int64), term.valid)
    if not term.has_unknown_type:
        term.require_lists(op)
    return term


def _depth(op: str, term: Term, axis: int | None) -> int:
    """The level of the steps or, with an axis of -1 or where there are none, the innermost."""
    depth = term.axes.index(STEP) if STEP in term.axes and axis is None else len(term.axes) - 1
    if len(term.axes) - depth > 2 and op != "len":
        reason = f"the steps of {term.name!r} are lists of lists, which {op} cannot take"
        raise DataError(reason, "give each step a row with `Unpack()`")
    return depth


def reduce_term(op: str, term: Term, axis: int | None, target: pool.Target) -> Term:
    if not term.axes:
        return _reduce_row_value(op, term)
    depth = _depth(op, term, axis)
    has_frames = depth + 1 < len(term.axes)
    if op == "len":
        result = term.with_values(np.diff(term.levels[depth]), None)
    elif has_frames and term.width != 1:
        return _reduce_frames(op, term, target)
    elif has_frames:  # Paddle's steps of shape [N, 1] are numbers.
        result = _reduce_scalar_steps(op, term._replace(levels=term.levels[:-1]), target)
    else:
        result = _reduce_scalar_steps(op, term, target)
    valid = all_valid([result.valid, None if has_frames else term.valid_lists])
    reduced = term.per_list(depth, result.values, valid)
    return reduced._replace(has_unknown_type=result.has_unknown_type)


def running_sums(term: Term, axis: int | None) -> Term:
    """Floats are summed in float64, and integers exactly. A null adds nothing, and stays null."""
    term.require_lists("cumsum")
    has_frames = _depth("cumsum", term, axis) + 1 < len(term.axes)
    along = _channel_lanes(term) if has_frames else Lanes.of_lists(term.levels[-1])
    values = to_host(term.numbers())
    if term.valid is not None:
        values = np.where(term.valid, values, values.dtype.type(0))
    sums = lanes.running_sums(values, along)
    largest = (
        0 if term.kind == "f" else max(int(values.max(initial=0)), -int(values.min(initial=0)))
    )
    if largest * int(along.lengths.max(initial=0)) >= 2**63:
        is_wrong = has_wrapped(sums, lanes.running_sums(values.astype(np.float64), along))
        fault = Fault(f"a sum does not fit {sums.dtype}", OVERFLOW_REMEDY)
        term.refuse(len(term.levels), np.flatnonzero(is_wrong), lambda _: fault)
    return term.with_values(sums, term.valid)
