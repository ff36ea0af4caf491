"""The value of an expression for every row, and how values of different depths meet."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, owners, ranges, to_host
from seqtool.arrow import buffers
from seqtool.errors import DataError, Fault, refuse_rows

# What the entries of a level of lists are. A row may have several sequences, and a step channels.
SEQUENCE, STEP, CHANNEL = "sequence", "step", "channel"


class Term(NamedTuple):
    name: str  # Of the column that it takes its shape from.
    values: Any  # Flat. An Arrow array for what is neither a number nor a boolean, such as text.
    valid: Array | None = None
    levels: tuple[Offsets, ...] = ()  # From the rows down. Without any, it has a value a row.
    axes: tuple[str, ...] = ()  # For each level.
    width: int | None = None  # The channels of every step, if a type fixes them.
    valid_lists: Array | None = None  # Of the innermost.
    is_blank: bool = False  # All null, and so of whatever type is wanted.
    order: pa.Array | None = None  # If its values are ordered categories: those, rising.

    @property
    def kind(self) -> str:
        """NumPy's letter, which is O for an Arrow array."""
        return "O" if isinstance(self.values, pa.Array) else str(self.values.dtype.kind)

    def numbers(self) -> Array:
        if self.kind == "O":
            raise DataError(
                f"column {self.name!r} holds {self.values.type}, not numbers or sequences of them"
            )
        values: Array = self.values
        return values

    def with_values(self, values: Any, valid: Array | None) -> "Term":
        return self._replace(values=values, valid=valid, is_blank=False, order=None)

    def picked(self, places: Array, found: Array | None = None) -> "Term":
        """The values at those places, with nulls where none was found."""
        if self.kind == "O":
            values = buffers.take(self.values, buffers.from_numpy(places, found))
            return self._replace(values=values, valid=buffers.validity(values))
        which = slice(None) if found is None else found
        values, valid = np.zeros(len(places), self.values.dtype), np.zeros(len(places), bool)
        values[which] = to_host(self.values)[places[which]]
        valid[which] = True if self.valid is None else self.valid[places[which]]
        return self._replace(values=values, valid=None if valid.all() else valid)

    def refuse(self, depth: int, entries: Array, fault: Callable[[int], Fault | str]) -> None:
        """Makes bad rows of those lists of that depth; past the last depth, of those values."""
        rows = entries
        for offsets in reversed(self.levels[:depth]):
            rows = owners(offsets, rows)
        refuse_rows(
            np.unique(rows), lambda row: fault(int(entries[np.searchsorted(rows, row)])), self.name
        )


def all_valid(masks: Iterable[Array | None]) -> Array | None:
    given = [mask for mask in masks if mask is not None]
    return reduce(np.logical_and, given) if given else None


def _refuse_other_lengths(term: Term, model: Term) -> None:
    for depth, (own, expected) in enumerate(zip(term.levels, model.levels, strict=False)):
        if own is not expected and not np.array_equal(own, expected):
            has, wanted = np.diff(own), np.diff(expected)
            term.refuse(
                depth,
                np.flatnonzero(has != wanted),
                lambda at: f"it has a length of {has[at]} where {model.name!r} has {wanted[at]}",  # noqa: B023
            )


def _for_each_step(term: Term, model: Term) -> Term:
    """From a value for each channel of a sequence."""
    *outer, channels = term.levels
    _refuse_other_lengths(term._replace(levels=tuple(outer)), model)
    steps = model.levels[len(outer)]
    starts, widths = (np.repeat(x, np.diff(steps)) for x in (channels[:-1], np.diff(channels)))
    levels = (*outer, steps, offsets_of(widths))
    return term.picked(ranges(starts, widths))._replace(levels=levels, axes=model.axes)


def _shaped_like(term: Term, model: Term) -> Term:
    depth = len(term.axes)
    if term.axes[-1:] == (CHANNEL,) and (*term.axes[:-1], STEP, CHANNEL) == model.axes:
        term, depth = _for_each_step(term, model), depth + 1
    is_above = term.axes == model.axes[:depth] and term.axes in ((), (SEQUENCE,))
    if depth < len(model.axes) and not is_above:
        raise DataError(
            f"{model.name!r} and {term.name!r} are not nested alike",
            "`offsets=` and `width=` apply to all operands",
        )
    _refuse_other_lengths(term, model)
    if depth == len(model.axes):
        return term
    counts = np.diff(reduce(lambda bounds, offsets: offsets[bounds], model.levels[depth:]))
    if term.kind == "O":
        return term.picked(np.repeat(np.arange(len(counts)), counts))
    valid = None if term.valid is None else np.repeat(term.valid, counts)
    return term._replace(values=np.repeat(term.values, counts), valid=valid)


def aligned(terms: Sequence[Term]) -> tuple[Term, list[Term]]:
    """The first of the deepest, and all of them with a value for each of its values."""
    if len(terms) == 1:
        return terms[0], [terms[0]]
    model = max(terms, key=lambda term: len(term.axes))
    return model, [term if term is model else _shaped_like(term, model) for term in terms]
