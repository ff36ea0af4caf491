"""Nested lists of numbers, as levels of offsets over one flat array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, owners
from seqtool.arrow import buffers
from seqtool.errors import DataError, Fault, refuse_rows


class Level(NamedTuple):
    """One depth of lists. List i holds entries offsets[i]:offsets[i + 1] of the next depth."""

    offsets: Offsets
    valid: Array | None = None  # False for each null list. None if no list is null.
    size: int | None = None  # The length of every list, if the type fixes it.
    large: bool = False
    entry: pa.Field | None = None  # The entries' name and nullability, as stored.

    @classmethod
    def fixed(cls, count: int, size: int, valid: Array | None = None) -> Level:
        return cls(np.arange(count + 1, dtype=np.int64) * size, valid, size)

    @property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    def resized(self, offsets: Offsets) -> Level:
        """Return a variable-length level with new offsets and the same nulls."""
        return Level(offsets, self.valid, large=self.large)

    def wrap(self, child: pa.Array) -> pa.Array:
        nulls = buffers.bitmap(self.valid)
        entry = child.type if self.entry is None else self.entry.with_type(child.type)
        if self.size is not None:
            type_, parts = pa.list_(entry, self.size), [nulls]
        elif self.large:
            type_, parts = pa.large_list(entry), [nulls, pa.py_buffer(self.offsets)]
        elif self.offsets[-1] < 1 << 31:
            type_, parts = pa.list_(entry), [nulls, pa.py_buffer(self.offsets.astype(np.int32))]
        else:
            raise DataError("the result has too many entries for a list", "save it as a large list")
        return pa.Array.from_buffers(type_, len(self.offsets) - 1, parts, children=[child])


def wrap(levels: tuple[Level, ...], array: pa.Array) -> pa.Array:
    for level in reversed(levels):
        array = level.wrap(array)
    return array


def _kept_validity(valid: Array | None, mask: Array) -> Array | None:
    return None if valid is None or valid[mask].all() else valid[mask]


class NestedLists(NamedTuple):
    """A column as flat values and one `Level` per depth of lists. Level 0 has one list per row.

    >>> levels = Level(np.array([0, 2, 3])), Level(np.array([0, 2, 4, 6]))
    >>> NestedLists(levels, np.arange(6)).to_list()
    [[[0, 1], [2, 3]], [[4, 5]]]
    """

    levels: tuple[Level, ...]
    values: Array
    valid: Array | None = None
    origin: Array | None = None  # A mask of the stored values that `trim` has kept. None for all.

    def to_list(self) -> list[Any]:
        return list(wrap(self.levels, buffers.from_numpy(self.values, self.valid)).to_pylist())

    def trim(self, depth: int, lengths: Offsets, skipped: Offsets | None = None) -> NestedLists:
        """Keep `lengths` entries of each list at `depth`, after skipping its first `skipped`.

        >>> lists = NestedLists((Level(np.array([0, 3, 5])),), np.arange(5))
        >>> lists.trim(0, np.array([2, 0])).to_list()
        [[0, 1], []]
        """
        level = self.levels[depth]
        levels = [*self.levels[:depth], level.resized(offsets_of(lengths))]
        if np.array_equal(lengths, level.lengths):
            return self._replace(levels=(*levels, *self.levels[depth + 1 :]))
        before = np.zeros_like(lengths) if skipped is None else skipped
        runs = np.stack([before, lengths, level.lengths - before - lengths], axis=1).ravel()
        keep = np.repeat(np.tile([False, True, False], len(lengths)), runs)
        for below in self.levels[depth + 1 :]:
            sizes = below.lengths
            levels.append(
                below._replace(
                    offsets=offsets_of(sizes[keep]), valid=_kept_validity(below.valid, keep)
                )
            )
            keep = np.repeat(keep, sizes)
        origin = keep
        if self.origin is not None:
            origin = self.origin.copy()
            origin[self.origin] = keep
        # One list keeps one run, which needs no copy. A row of logits may take a gigabyte.
        is_one_run = len(lengths) == 1 and len(keep)
        values = (
            self.values[keep.argmax() :][: levels[-1].offsets[-1]]
            if is_one_run
            else self.values[keep]
        )
        return NestedLists(tuple(levels), values, _kept_validity(self.valid, keep), origin)

    def split(self, depth: int, outer: Offsets, inner: Level) -> NestedLists:
        """Group the entries of each list at `depth` into the new level `inner`. `outer` has the
        offsets from those lists to their groups."""
        above = (*self.levels[:depth], self.levels[depth].resized(outer))
        return self._replace(levels=(*above, inner, *self.levels[depth + 1 :]))

    def outer_levels(self, depth: int | None = None) -> tuple[Level, ...]:
        """Return the levels above `depth` as variable-length lists, to hold a result."""
        return tuple(level.resized(level.offsets) for level in self.levels[:depth])

    def bounds(self, depth: int, below: int) -> Offsets:
        """Return offsets from the lists at `depth` to the lists, or values, at depth `below`."""
        bounds = np.arange(len(self.levels[depth].offsets), dtype=np.int64)
        for level in self.levels[depth:below]:
            bounds = level.offsets[bounds]
        return bounds

    def rows_of(self, depth: int, entries: Array) -> Offsets:
        """Return the row of each of `entries`: lists at `depth`, or values past the last level."""
        for level in reversed(self.levels[:depth]):
            entries = owners(level.offsets, entries)
        return entries

    def refuse_nulls(self, first_depth: int, column: str) -> None:
        masks = [*(level.valid for level in self.levels), self.valid]
        rows = [
            self.rows_of(depth, np.flatnonzero(~mask))
            for depth, mask in enumerate(masks)
            if depth >= first_depth and mask is not None
        ]
        if rows:
            cause = Fault("it holds a null", "remove or fill the nulls")
            refuse_rows(np.unique(np.concatenate(rows)), lambda _: cause, column)

    def first_width(self) -> int | None:
        """Return the innermost lists' length in the first row where it is uniform and not 0."""
        widths = self.levels[-1].lengths
        bounds = self.bounds(0, len(self.levels) - 1)
        for row in np.flatnonzero(bounds[1:] > bounds[:-1]):
            in_row = widths[bounds[row] : bounds[row + 1]]
            if in_row[0] and (in_row == in_row[0]).all():
                return int(in_row[0])
        return None

    def folded(self, width: int | None, column: str) -> NestedLists:
        """Turn the innermost lists, which must all be `width` long, into an axis of the values."""
        *outer, steps = self.levels
        if steps.size is None:
            width = width or self.first_width() or 0
            odd = np.flatnonzero(steps.lengths != width)
            rows = self.rows_of(len(outer), odd)

            def cause(row: int) -> str:
                in_row = steps.lengths[
                    self.rows_of(len(outer), np.arange(len(steps.lengths))) == row
                ]
                widths = np.unique(in_row).tolist()
                if len(widths) > 1:
                    return f"its frames are of unequal width, from {widths[0]} to {widths[-1]}"
                return f"its frames are of width {widths[0]}, where {width} was expected"

            refuse_rows(np.unique(rows), cause, column)
        else:
            width = steps.size
        shape = (len(steps.offsets) - 1, width, *self.values.shape[1:])
        return self._replace(levels=tuple(outer), values=self.values.reshape(shape))


def drop_values_under_nulls(nest: NestedLists) -> NestedLists:
    """Drop the values that are stored under null lists."""
    for depth in range(len(nest.levels)):
        level = nest.levels[depth]
        if level.valid is not None and level.lengths[~level.valid].any():
            nest = nest.trim(depth, level.lengths * level.valid)
    return nest
