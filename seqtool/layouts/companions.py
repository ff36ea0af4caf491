"""Applies a shape, lengths or offsets column to the column that it describes.

>>> def applied(kind, companion):
...     nest = stored_lists(pa.array([[1, 2, 3, 4]]))
...     return APPLY[kind](nest, read_companion(pa.array(companion), ""), refuse_rows).to_list()
>>> applied("shape", [[2, 2]])
[[[1, 2], [3, 4]]]
>>> applied("lengths", [3]), applied("lengths", [[0, 1, 1, 0]])
([[1, 2, 3]], [[2, 3]])
>>> applied("sequence_lengths", [[1, 3]])
[[[1], [2, 3, 4]]]
>>> applied("offsets", [[0, 1, 4]]), applied("offsets", [[[0, 2], [0, 1, 4]]])
([[[1], [2, 3, 4]]], [[[1], [2, 3, 4]]])
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_fault, offsets_of, owners
from seqtool.arrow.buffers import from_numpy, to_numpy
from seqtool.arrow.lists import stored_lists
from seqtool.arrow.nest import Level, NestedLists, drop_values_under_nulls, wrap
from seqtool.errors import refuse_rows


class Refuse(Protocol):
    """A function that raises BadRowsError unless `rows` is empty."""

    def __call__(self, rows: Array, cause: Callable[[int], str], remedy: str = "") -> None: ...


def whole_numbers(nest: NestedLists, column: str) -> NestedLists:
    """Converts whole floats to integers. pandas stores integers as floats if any is missing."""
    if nest.values.dtype.kind != "f":
        return nest
    bad = np.flatnonzero((nest.values != np.floor(nest.values)) | ~(abs(nest.values) < 2.0**63))
    rows = nest.rows_of(len(nest.levels), bad)
    refuse_rows(
        np.unique(rows),
        lambda row: f"{nest.values[bad[np.searchsorted(rows, row)]]} is not a whole number",
        column,
    )
    return nest._replace(values=nest.values.astype(np.int64))


def read_companion(array: pa.Array, name: str) -> NestedLists:
    nest = drop_values_under_nulls(stored_lists(array))
    nest.refuse_nulls(0, name)
    nest = whole_numbers(nest, name)
    return nest._replace(values=nest.values.astype(np.int64, copy=False))


def refuse_fractions(nest: NestedLists, lengths: pa.Array, refuse: Refuse) -> None:
    """Refuses float lengths up to 1.0, since SpeechBrain's are fractions of the longest length."""
    if pa.types.is_floating(lengths.type):
        shares, steps = to_numpy(lengths.cast(pa.float64()).fill_null(0)), nest.levels[0].lengths
        refuse(
            np.flatnonzero((shares > 0) & (shares <= 1) & (steps > 1)),
            lambda row: f"the length {shares[row]:.3} may be a fraction of its {steps[row]} steps",
            "save the lengths as integers, which for SpeechBrain's are round(length * steps)",
        )


def _row(nest: NestedLists, row: int) -> Array:
    return nest.values[slice(*nest.levels[0].offsets[row : row + 2])]


def by_width(nest: NestedLists, width: int, refuse: Refuse) -> NestedLists:
    counts = nest.levels[0].lengths
    refuse(
        np.flatnonzero(counts % width),
        lambda row: f"its {counts[row]} values are not whole frames of width {width}",
    )
    outer = nest.levels[0].offsets // width
    return nest.split(0, outer, Level.fixed(int(outer[-1]), width))


def by_shape(nest: NestedLists, shapes: NestedLists, refuse: Refuse) -> NestedLists:
    counts = nest.levels[0].lengths

    def cause(row: int) -> str:
        shape = _row(shapes, row).tolist()
        return f"the shape {shape} is not [frames, classes] of its {counts[row]} values"

    # An empty array's shape is often just [0].
    ranks = shapes.levels[0].lengths
    refuse(np.flatnonzero((ranks != 2) & (counts > 0)), cause)
    starts = shapes.levels[0].offsets[:-1][ranks == 2]
    frames, widths = np.zeros((2, len(counts)), np.int64)
    frames[ranks == 2], widths[ranks == 2] = shapes.values[starts], shapes.values[starts + 1]
    # Frames of no width are refused too: nothing else would bound their number.
    fits = (frames >= 0) & (frames <= counts) & (frames * widths.astype(float) == counts)
    refuse(np.flatnonzero(~fits), cause)
    return nest.split(0, offsets_of(frames), Level(offsets_of(np.repeat(widths, frames))))


def _single_runs(flags: Array, offsets: Offsets) -> tuple[Offsets, Offsets, Array]:
    """Returns where each list's true flags start, how many there are, and the indices of the lists
    whose true flags are not contiguous."""
    opens = flags.copy()
    opens[1:] &= ~flags[:-1]
    firsts = offsets[:-1][np.diff(offsets) > 0]
    opens[firsts] = flags[firsts]
    places = np.flatnonzero(opens)
    lists = owners(offsets, places)
    starts = np.zeros(len(offsets) - 1, np.int64)
    starts[lists] = places - offsets[lists]
    scattered = np.unique(lists[1:][lists[1:] == lists[:-1]])
    return starts, np.diff(offsets_of(flags)[offsets]), scattered


def by_lengths(
    nest: NestedLists, lengths: NestedLists, refuse: Refuse, is_shared: bool = False
) -> NestedLists:
    """Removes each row's padding, given its length or its mask. If the mask `is_shared` with
    another column, a row that is not as long as the mask is left whole instead of refused."""
    steps = nest.levels[0].lengths
    if not lengths.levels:
        real_lengths = lengths.values
        refuse(
            np.flatnonzero((real_lengths < 0) | (real_lengths > steps)),
            lambda row: f"the length {real_lengths[row]} does not fit its {steps[row]} steps",
        )
        return nest.trim(0, real_lengths)
    mask = lengths.levels[0]
    sizes = mask.lengths
    refuse(
        np.flatnonzero((sizes != steps) & (not is_shared)),
        lambda row: f"the mask has {sizes[row]} entries for {steps[row]} steps",
    )
    starts, real_lengths, scattered = _single_runs(lengths.values == 1, mask.offsets)
    other = owners(mask.offsets, np.flatnonzero((lengths.values != 0) & (lengths.values != 1)))
    refuse(
        np.union1d(scattered, other),
        lambda _: "the mask is not one run of ones, with zeros before or after it",
    )
    return nest.trim(0, np.where(sizes == steps, real_lengths, steps), starts * (sizes == steps))


def row_sums(lists: NestedLists) -> Offsets:
    return np.diff(offsets_of(lists.values)[lists.levels[0].offsets])


def next_token_mask(
    mask: NestedLists, nest: NestedLists, name: str, is_guess: bool, refuse: Refuse
) -> NestedLists:
    """Shortens a mask that is one longer than a row of next-token scores: a score is real if the
    tokens on both sides of it are. With `is_guess`, such a row is refused if it has padding."""
    level, steps = mask.levels[0], nest.levels[0].lengths
    is_shifted = level.lengths == steps + 1
    if not is_shifted.any():
        return mask
    if is_guess:
        refuse(
            np.flatnonzero(is_shifted & (row_sums(mask) < level.lengths)),
            lambda row: f"the mask has {steps[row] + 1} entries for {steps[row]} steps",
            f"if it scores each token but the first, give `lengths={name!r}`; if it has no "
            "padding, `lengths='none'`",
        )
        return mask
    pairs = mask.values * np.where(
        np.repeat(is_shifted, level.lengths), np.roll(mask.values, -1), 1
    )
    return mask._replace(values=pairs).trim(0, level.lengths - is_shifted)


def misfit_offsets(lists: Level, marks: Array, totals: Array) -> Array:
    """The indices of the lists that are not sorted offsets from 0 to their entry in `totals`."""
    filled = lists.lengths > 0
    firsts, lasts = lists.offsets[:-1][filled], lists.offsets[1:][filled] - 1
    bad = ~filled & (totals > 0)
    bad[filled] = (marks[firsts] != 0) | (marks[lasts] != totals[filled])
    falls = np.setdiff1d(np.flatnonzero(marks[1:] < marks[:-1]), lasts)
    bad[owners(lists.offsets, falls)] = True
    return np.flatnonzero(bad)


def last_levels(lod: NestedLists) -> Array:
    """For each level of a Paddle LoD, whether it is its row's last: the one that counts steps."""
    rows = lod.levels[0]
    is_last = np.zeros(rows.offsets[-1], bool)
    is_last[rows.offsets[1:][rows.lengths > 0] - 1] = True
    return is_last


def _step_offsets(lod: NestedLists, refuse: Refuse) -> NestedLists:
    """Checks a Paddle LoD and returns each row's last level. A LoD is a list of levels of offsets:
    each counts the sequences of the next level, and the last counts steps."""
    rows, levels = lod.levels
    is_last = last_levels(lod)
    sequences_below = np.append(np.maximum(levels.lengths[1:] - 1, 0), 0)[: len(is_last)]
    bad = misfit_offsets(levels, lod.values, sequences_below)
    bad = bad[~is_last[bad]]
    bad_rows = owners(rows.offsets, bad)

    def cause(row: int) -> str:
        level = bad[np.searchsorted(bad_rows, row)]
        return (
            f"level {level - rows.offsets[row]} of the LoD does not rise from 0 to "
            f"{sequences_below[level]}, the number of sequences in the next level"
        )

    spans = "if these are the tokens' spans in a text, give `offsets='none'`"
    refuse(np.unique(bad_rows), cause, spans if (levels.lengths == 2).all() else "")
    last = lod.trim(1, levels.lengths * is_last)
    return NestedLists((Level(last.bounds(0, 2)),), last.values)


def by_offsets(nest: NestedLists, offsets: NestedLists, refuse: Refuse) -> NestedLists:
    if len(offsets.levels) == 2:
        offsets = _step_offsets(offsets, refuse)
    steps, marks, level = nest.levels[0].lengths, offsets.values, offsets.levels[0]
    refuse(
        misfit_offsets(level, marks, steps),
        lambda row: offsets_fault(_row(offsets, row), steps[row]) or "",
    )
    counts = level.lengths
    filled = counts > 0
    starts_sequence = np.ones(len(marks), bool)
    starts_sequence[level.offsets[1:][filled] - 1] = False
    starts = (marks + np.repeat(nest.levels[0].offsets[:-1], counts))[starts_sequence]
    inner = Level(np.append(starts, nest.levels[0].offsets[-1]))
    return nest.split(0, offsets_of(counts - filled), inner)


def misfit_lengths(lengths: NestedLists, totals: Array) -> Array:
    """The indices of the lists of lengths that do not add up to their entry in `totals`."""
    level = lengths.levels[0]
    bad = row_sums(lengths) != totals
    # A huge length could wrap the sum around.
    outside = (lengths.values < 0) | (lengths.values > np.repeat(totals, level.lengths))
    bad[owners(level.offsets, np.flatnonzero(outside))] = True
    return np.flatnonzero(bad)


def by_sequence_lengths(nest: NestedLists, lengths: NestedLists, refuse: Refuse) -> NestedLists:
    steps = nest.levels[0].lengths

    def cause(row: int) -> str:
        own = _row(lengths, row).tolist()
        if min(own, default=0) < 0:
            return f"the length {min(own)} is negative"
        return f"the lengths add up to {sum(own)}, but the number of steps is {steps[row]}"

    refuse(misfit_lengths(lengths, steps), cause)
    return nest.split(0, lengths.levels[0].offsets, Level(offsets_of(lengths.values)))


def refuse_other_lengths(split: NestedLists, lengths: NestedLists, refuse: Refuse) -> None:
    """Refuses lengths that disagree with the offsets that cut `split`. TorchRec saves both."""
    rows, sequences = split.levels[:2]
    bad = np.flatnonzero(rows.lengths != lengths.levels[0].lengths)
    if not len(bad):
        bad = np.unique(owners(rows.offsets, np.flatnonzero(sequences.lengths != lengths.values)))
    refuse(bad, lambda _: "the lengths disagree with the offsets")


APPLY: dict[str, Callable[[NestedLists, NestedLists, Refuse], NestedLists]] = {
    "shape": by_shape,
    "lengths": by_lengths,
    "offsets": by_offsets,
    "sequence_lengths": by_sequence_lengths,
}


def by_pad_value(nest: NestedLists, pad: int, column: str) -> NestedLists:
    depth = len(nest.levels) - 1
    starts, real_lengths, scattered = _single_runs(nest.values != pad, nest.levels[depth].offsets)
    refuse_rows(
        np.unique(nest.rows_of(depth, np.union1d(scattered, np.flatnonzero(starts)))),
        lambda _: f"the padding value {pad} comes before a label; padding must be at the end",
        column,
    )
    return nest.trim(depth, real_lengths)


def offsets_column(offsets: Offsets, groups: Offsets) -> pa.Array:
    """An offsets column as `by_offsets` reads it: offsets from 0 for each group of sequences."""
    counts = np.diff(groups) + 1
    bounds = offsets_of(counts)
    sequences = np.arange(bounds[-1]) - np.repeat(np.arange(len(counts)), counts)
    return Level(bounds).wrap(
        from_numpy(offsets[sequences] - np.repeat(offsets[groups[:-1]], counts))
    )


def with_upper_levels(column: pa.Array, new: pa.Array) -> pa.Array:
    """The column to replace the offsets `column` after its sequences have changed in length. That
    is `new`, unless `column` is a LoD, in which case `new` replaces only its last level."""
    lod = read_companion(column, "")
    if len(lod.levels) < 2:
        return new
    # A row without sequences may have no level, or an empty one, where `new` has a lone 0.
    counts = lod.levels[1].lengths * last_levels(lod)
    marks = lod.values.copy()
    had_marks = np.diff(offsets_of(counts)[lod.levels[0].offsets]) > 0
    stored = stored_lists(new)
    new_marks = stored.values[np.repeat(had_marks, stored.levels[0].lengths)]
    marks[np.repeat(counts > 0, lod.levels[1].lengths)] = new_marks
    return wrap(lod.outer_levels(), from_numpy(marks))


def upper_groups(column: pa.Array) -> pa.Array:
    """For each sequence of a LoD, the number of its group in each upper level, outermost first."""
    rows = []
    for levels in column.to_pylist():
        *upper, last = levels or [[]]
        path = [np.arange(max(0, len(last) - 1))]
        for level in reversed(upper):
            path.insert(0, owners(np.array(level), path[0]))
        rows.append(np.stack(path, axis=1)[:, :-1].tolist())
    return pa.array(rows, pa.list_(pa.list_(pa.int64())))
