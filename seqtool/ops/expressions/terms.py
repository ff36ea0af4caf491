"""`Term`, the value of an expression for every row, and broadcasting between terms."""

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
    name: str  # The column that the term takes its shape from.
    values: Any  # Flat. An Arrow array for what is neither a number nor a boolean, such as text.
    valid: Array | None = None
    levels: tuple[Offsets, ...] = ()  # List offsets, outermost first. Empty for one value per row.
    axes: tuple[str, ...] = ()  # SEQUENCE, STEP or CHANNEL, for each level.
    width: int | None = None  # The channels of every step, if a type fixes them.
    valid_lists: Array | None = None  # Which of the innermost lists are not null.
    has_unknown_type: bool = False  # All values are null, so the term fits any type.
    order: pa.Array | None = None  # The categories from lowest to highest, if they are ordered.
    is_sliced: bool = False  # Whether its sequences may have other lengths than the column's.
    is_per_frame: bool = False  # Whether each value stands for a frame, and so for its channels.

    @property
    def kind(self) -> str:
        """NumPy's `dtype.kind` of the values, or "O" for an Arrow array."""
        return "O" if isinstance(self.values, pa.Array) else str(self.values.dtype.kind)

    def numbers(self) -> Array:
        if self.kind == "O":
            raise DataError(
                f"column {self.name!r} holds {self.values.type}, not numbers or sequences of them"
            )
        values: Array = self.values
        return values

    def with_values(self, values: Any, valid: Array | None) -> "Term":
        return self._replace(values=values, valid=valid, has_unknown_type=False, order=None)

    def picked(self, places: Array, found: Array | None = None) -> "Term":
        """Takes the values at the indices `places`, with a null where `found` is false."""
        if self.kind == "O":
            values = buffers.take(self.values, buffers.from_numpy(places, found))
            return self._replace(values=values, valid=buffers.validity(values))
        if found is None or found.all():
            values = to_host(self.values.take(places, 0))
            valid = None if self.valid is None else self.valid[places]
        else:
            present = self.picked(places[found])
            values, valid = np.zeros(len(places), self.values.dtype), found.copy()
            values[found], valid[found] = present.values, present.valid is None or present.valid
        return self._replace(values=values, valid=None if valid is None or valid.all() else valid)

    def per_list(self, depth: int, values: Any, valid: Array | None = None) -> "Term":
        """A term with one of these values for each of the lists at `depth`."""
        term = Term(self.name, values, valid, self.levels[:depth], self.axes[:depth])
        has_steps = STEP in term.axes
        return term._replace(is_sliced=has_steps and self.is_sliced, is_per_frame=has_steps)

    def require_lists(self, op: str) -> None:
        if not self.axes:
            raise DataError(f"{op} takes sequences, and {self.name!r} gives one value per row")

    def refuse_nulls(self) -> None:
        if self.valid is not None:
            hole = Fault("a frame holds a null", "remove or fill the nulls")
            self.refuse(len(self.levels), np.flatnonzero(~self.valid), lambda _: hole)

    def refuse(self, depth: int, entries: Array, fault: Callable[[int], Fault | str]) -> None:
        """Raises for the rows that contain `entries`, which are indices of the lists at `depth` or,
        past the last level, of the values."""
        rows = entries
        for offsets in reversed(self.levels[:depth]):
            rows = owners(offsets, rows)
        refuse_rows(
            np.unique(rows), lambda row: fault(int(entries[np.searchsorted(rows, row)])), self.name
        )


def all_valid(masks: Iterable[Array | None]) -> Array | None:
    given = [mask for mask in masks if mask is not None]
    return reduce(np.logical_and, given) if given else None


def _refuse_lengths(term: Term, template: Term, depth: int) -> None:
    has, needs = np.diff(term.levels[depth]), np.diff(template.levels[depth])

    def fault(at: int) -> Fault:
        reason = f"it has a length of {has[at]} where {template.name!r} has {needs[at]}"
        if not template.is_per_frame or has[at] < needs[at] or term.name == template.name:
            return Fault(reason)
        return Fault(
            reason,
            "if the rest is padding, name its mask or length with `lengths=`, or start with the "
            f"statement {term.name} = {term.name}[:len({template.name})]",
        )

    term.refuse(depth, np.flatnonzero(has != needs), fault)


def _refuse_other_lengths(term: Term, template: Term) -> None:
    for depth, (offsets, expected) in enumerate(zip(term.levels, template.levels, strict=False)):
        if offsets is not expected and not np.array_equal(offsets, expected):
            _refuse_lengths(term, template, depth)


def _repeat_per_step(term: Term, template: Term) -> Term:
    """Repeats a sequence's per-channel values for each of its steps."""
    *outer, channels = term.levels
    _refuse_other_lengths(term._replace(levels=tuple(outer)), template)
    steps = template.levels[len(outer)]
    starts, widths = (np.repeat(x, np.diff(steps)) for x in (channels[:-1], np.diff(channels)))
    levels = (*outer, steps, offsets_of(widths))
    return term.picked(ranges(starts, widths))._replace(levels=levels, axes=template.axes)


def _shaped_like(term: Term, template: Term) -> Term:
    depth = len(term.axes)
    if term.axes[-1:] == (CHANNEL,) and (*term.axes[:-1], STEP, CHANNEL) == template.axes:
        term, depth = _repeat_per_step(term, template), depth + 1
    is_above = term.axes == template.axes[:depth] and (
        term.is_per_frame or term.axes in ((), (SEQUENCE,))
    )
    if depth < len(template.axes) and not is_above:
        raise DataError(
            f"{template.name!r} and {term.name!r} are not nested alike",
            "`offsets=` and `width=` apply to all operands",
        )
    _refuse_other_lengths(term, template)
    if depth == len(template.axes):
        return term
    counts = np.diff(reduce(lambda bounds, offsets: offsets[bounds], template.levels[depth:]))
    if term.kind == "O":
        return term.picked(np.repeat(np.arange(len(counts)), counts))
    valid = None if term.valid is None else np.repeat(term.valid, counts)
    return term._replace(values=np.repeat(term.values, counts), valid=valid)


def broadcast(terms: Sequence[Term]) -> tuple[Term, list[Term]]:
    """Returns the first of the most deeply nested terms, and all the terms in its shape."""
    if len(terms) == 1:
        return terms[0], [terms[0]]
    template = max(terms, key=lambda term: len(term.axes))
    return template, [term if term is template else _shaped_like(term, template) for term in terms]
