"""softmax, entropy and gather. They work on the innermost lists, which in logits are the frames."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqtool.arrays import Array, offsets_of, to_host
from seqtool.arrow.sizing import batch_bounds
from seqtool.errors import DataError, Fault, plural
from seqtool.kernels import pool
from seqtool.kernels.contract import are_distributions
from seqtool.ops.activate import normalised
from seqtool.ops.dispatch import as_float, dtype_name, split_sequences
from seqtool.ops.elementwise import float_type, restore_float16
from seqtool.ops.expressions.indexing import Index, whole_numbers
from seqtool.ops.expressions.terms import CHANNEL, SEQUENCE, Term, all_valid

_CONVERTED_AT_ONCE = 1 << 18  # Values, where the kernels cannot read the type as it is.
_IGNORED_LABEL = -100


def _as_numbers(term: Term, op: str) -> Term:
    """Refuses nulls. As in `activate`, Paddle's steps of shape [N, 1] are numbers, not frames."""
    term.require_lists(op)
    term.refuse_nulls()
    if term.axes[-1] == CHANNEL and len(term.axes) > 1 and term.width == 1:
        return term._replace(levels=term.levels[:-1], axes=term.axes[:-1], valid_lists=None)
    if term.axes[0] == SEQUENCE and len(term.axes) == 3:
        fault = Fault("its frames have one class", "if they are steps, use `Activate()`")
        term.refuse(2, np.flatnonzero(np.diff(term.levels[2]) == 1), lambda _: fault)
    return term


def softmax(op: str, term: Term, target: pool.Target) -> Term:
    ends, dtype = _as_numbers(term, op).levels[-1], float_type(term.numbers().dtype)
    values = normalised(op, as_float(term.numbers()), ends, target)
    return term.with_values(restore_float16(values, dtype), None)


def _softmax_sums(kernel: str, term: Term, target: pool.Target) -> tuple[Array, Array]:
    """Each innermost list's peak, and the kernel's other number for it, in float64."""
    values, offsets = term.numbers(), term.levels[-1]
    dtype, out = as_float(values[:0]).dtype, np.empty((len(offsets) - 1, 2))
    run = pool.load(kernel, dtype_name(dtype), target)

    def run_range(start: int, end: int) -> None:
        if values.dtype == dtype or target.device != "cpu":
            return run(out[start:end], as_float(values), offsets[start : end + 1])
        for a, b in pairwise(batch_bounds(np.diff(offsets[start : end + 1]), _CONVERTED_AT_ONCE)):
            part = offsets[start + a : start + b + 1]
            run(out[start + a : start + b], as_float(values[part[0] : part[-1]]), part - part[0])

    split_sequences(target, len(out), lambda: offsets, run_range)
    return out[:, 0], out[:, 1]


def _refuse_probabilities(term: Term, peaks: Array) -> None:
    """Refuses a sequence whose frames are all probabilities, which softmax would flatten."""
    depth, offsets = max(0, len(term.levels) - 2), term.levels[-1]
    frames = term.levels[depth] if len(term.levels) > 1 else np.arange(len(offsets))
    others = offsets_of(~((peaks > 0) & (peaks <= 1.01)))[frames]

    def holds_probabilities(sequence: int) -> bool:
        ends = offsets[frames[sequence] : frames[sequence + 1] + 1]
        values, widths = to_host(term.values[ends[0] : ends[-1]]), np.diff(ends)
        is_even = widths.min() == widths.max() > 1
        return bool(is_even and are_distributions(values.reshape(len(widths), -1)).all())

    doubtful = np.flatnonzero((np.diff(others) == 0) & (np.diff(frames) > 0))
    fault = Fault(
        "it looks like probabilities, and entropy takes logits",
        "if so, write entropy(log(x)); if it holds logits, entropy(log_softmax(x))",
    )
    term.refuse(
        depth,
        np.array([x for x in doubtful.tolist() if holds_probabilities(x)], int),
        lambda _: fault,
    )


def entropy(term: Term, target: pool.Target) -> Term:
    term = _as_numbers(term, "entropy")
    peaks, nats = _softmax_sums("entropy", term, target)
    _refuse_probabilities(term, peaks)
    values = nats.astype(as_float(term.values[:0]).dtype)
    return term.per_list(len(term.levels) - 1, values, np.diff(term.levels[-1]) > 0)


class ChosenFrames(NamedTuple):
    """Stands for slices of a softmax of `source`, which `gather` need not compute or copy."""

    source: Term
    numbers: Term  # For each frame that the slices keep, its number in `source`.
    softmax_op: str | None = None

    @classmethod
    def all_of(cls, term: Term) -> "ChosenFrames":
        term.require_lists("gather")
        numbers = np.arange(len(term.levels[-1]) - 1)
        return cls(term, term.per_list(len(term.levels) - 1, numbers, term.valid_lists))


def _outside(id_: int, width: int) -> Fault:
    reason = f"the index {id_} is out of range for {plural(width, 'value')}"
    if id_ != _IGNORED_LABEL:
        return Fault(reason)
    return Fault(
        reason,
        "to leave such labels out of a mean, write "
        "sum(gather(x, clip(ids, 0, None)) * (ids >= 0)) / sum(ids >= 0)",
    )


def gather(frames: ChosenFrames, ids: Index, target: pool.Target) -> Term:
    source, offsets = frames.source, frames.source.levels[-1]
    is_flat = source.axes[-1] != CHANNEL and not source.has_unknown_type
    if is_flat and isinstance(ids, Term) and len(ids.axes) >= len(source.axes):
        raise DataError(
            f"gather takes frames, and each step of {source.name!r} is one value",
            "if its frames are stored as one flat list, give `width=`",
        )
    numbers, wanted = whole_numbers(ids, frames.numbers)
    found = all_valid([numbers.valid, wanted.valid])
    starts, widths = offsets[numbers.values], np.diff(offsets)[numbers.values]
    is_outside = ((wanted.values < 0) | (wanted.values >= widths)) & (
        True if found is None else found
    )
    blamed = wanted._replace(name=ids.name) if isinstance(ids, Term) else wanted
    blamed.refuse(
        len(wanted.levels),
        np.flatnonzero(is_outside),
        lambda at: _outside(wanted.values[at], widths[at]),
    )
    picked = source.picked(starts + wanted.values, found)
    if frames.softmax_op is None:
        return numbers.with_values(picked.values, picked.valid)
    source.refuse_nulls()
    peaks, log_sums = _softmax_sums("log_sum_exp", source, target)
    with np.errstate(all="ignore"):
        logs = picked.values - peaks[numbers.values] - log_sums[numbers.values]
        values = np.exp(logs) if frames.softmax_op == "softmax" else logs
        return numbers.with_values(values.astype(as_float(picked.values[:0]).dtype), picked.valid)
