"""Applies a shape, lengths or offsets column to the column that it describes."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from seqtool.errors import refuse_rows
from seqtool.ragged import Array, Offsets, offsets_fault, offsets_of, owners
from seqtool.tables.buffers import from_numpy
from seqtool.tables.lists import peel
from seqtool.tables.nest import Level, Nest, without_hidden

# (bad rows, the cause for one of them) -> raises if there are any.
Refuse = Callable[[Array, Callable[[int], str]], None]


def whole_numbers(nest: Nest, column: str) -> Nest:
    """Accepts floats that hold integers, as pandas makes of any integer column with a gap."""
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


def read_companion(array: pa.Array, name: str) -> Nest:
    nest = without_hidden(peel(array))
    nest.refuse_nulls(0, name)
    nest = whole_numbers(nest, name)
    return nest._replace(values=nest.values.astype(np.int64, copy=False))


def _row(nest: Nest, row: int) -> Array:
    return nest.values[slice(*nest.levels[0].offsets[row : row + 2])]


def by_width(nest: Nest, width: int, refuse: Refuse) -> Nest:
    counts = nest.levels[0].lengths
    refuse(
        np.flatnonzero(counts % width),
        lambda row: f"its {counts[row]} values are not whole frames of width {width}",
    )
    outer = nest.levels[0].offsets // width
    return nest.split(0, outer, Level.fixed(int(outer[-1]), width))


def by_shape(nest: Nest, shapes: Nest, refuse: Refuse) -> Nest:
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


def leading_run(flags: Array, offsets: Offsets) -> tuple[Offsets, Array]:
    """Each list's number of true flags, and the lists in which they are not all at the start."""
    rises = np.flatnonzero(flags[1:] & ~flags[:-1]) + 1
    lists = owners(offsets, rises)
    return np.diff(offsets_of(flags)[offsets]), np.unique(lists[offsets[lists] != rises])


def by_lengths(nest: Nest, lengths: Nest, refuse: Refuse) -> Nest:
    steps = nest.levels[0].lengths
    if not lengths.levels:
        true = lengths.values
        refuse(
            np.flatnonzero((true < 0) | (true > steps)),
            lambda row: f"the length {true[row]} does not fit its {steps[row]} steps",
        )
        return nest.trim(0, true)
    mask = lengths.levels[0]
    sizes = mask.lengths
    refuse(
        np.flatnonzero(sizes != steps),
        lambda row: f"the mask has {sizes[row]} entries for {steps[row]} steps",
    )
    true, scattered = leading_run(lengths.values == 1, mask.offsets)
    other = owners(mask.offsets, np.flatnonzero((lengths.values != 0) & (lengths.values != 1)))
    refuse(np.union1d(scattered, other), lambda _: "the mask is not ones followed by zeros")
    return nest.trim(0, true)


def by_offsets(nest: Nest, offsets: Nest, refuse: Refuse) -> Nest:
    steps, marks, level = nest.levels[0].lengths, offsets.values, offsets.levels[0]
    counts = level.lengths
    filled = counts > 0
    firsts, lasts = level.offsets[:-1][filled], level.offsets[1:][filled] - 1
    bad = ~filled & (steps > 0)
    bad[filled] = (marks[firsts] != 0) | (marks[lasts] != steps[filled])
    starts_sequence = np.ones(len(marks), bool)
    starts_sequence[lasts] = False
    falls = np.flatnonzero((marks[1:] < marks[:-1]) & starts_sequence[:-1])
    bad[owners(level.offsets, falls)] = True
    refuse(np.flatnonzero(bad), lambda row: offsets_fault(_row(offsets, row), steps[row]) or "")

    starts = (marks + np.repeat(nest.levels[0].offsets[:-1], counts))[starts_sequence]
    inner = Level(np.append(starts, nest.levels[0].offsets[-1]))
    return nest.split(0, offsets_of(counts - filled), inner)


def by_pad_value(nest: Nest, pad: int, column: str) -> Nest:
    depth = len(nest.levels) - 1
    true, scattered = leading_run(nest.values != pad, nest.levels[depth].offsets)
    refuse_rows(
        np.unique(nest.rows_of(depth, scattered)),
        lambda _: f"the padding value {pad} comes before a label; padding must be at the end",
        column,
    )
    return nest.trim(depth, true)


def offsets_column(offsets: Offsets, groups: Offsets) -> pa.Array:
    """For each group of the sequences, its own offsets from 0: what `by_offsets` reads."""
    counts = np.diff(groups) + 1
    bounds = offsets_of(counts)
    sequences = np.arange(bounds[-1]) - np.repeat(np.arange(len(counts)), counts)
    return Level(bounds).wrap(
        from_numpy(offsets[sequences] - np.repeat(offsets[groups[:-1]], counts))
    )
