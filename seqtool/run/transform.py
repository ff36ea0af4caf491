"""A command that adds or replaces columns, row by row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrow.lists import anatomy
from seqtool.arrow.nest import Nest
from seqtool.errors import BadRowsError
from seqtool.layouts.layout import Layout
from seqtool.run.tally import Tally

# Narrow types that are computed in much wider ones.
_WIDENED = (pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16())


class Result(NamedTuple):
    """A column that a transform writes."""

    name: str
    may_replace: bool = False  # True if the user chose the name, or replacing is the command's job.
    notes: Mapping[str, str] = {}  # Its `seqtool.` field metadata, which names its companions.
    like: pa.Field | None = None  # If it comes out of this field's type, it keeps its metadata.

    @classmethod
    def named(cls, given: str | None, default: str, notes: Mapping[str, str] = {}) -> Result:
        return cls(default if given is None else given, given is not None, notes)

    @classmethod
    def shaped_as(cls, layout: Layout, name: str, may_replace: bool) -> Result:
        return cls(name, may_replace, layout.record("shape", "lengths", "offsets"), layout.field)


class Remark(NamedTuple):
    """Something that the summary says of some rows, such as "cannot be aligned"."""

    text: str
    rows: int
    first_row: int
    cause: str


class Outcome(NamedTuple):
    columns: Sequence[pa.Array]  # One for each result.
    remarks: Sequence[Remark] = ()
    sums: Counter[str] | None = None


class Transform:
    """Subclasses are small frozen dataclasses. `apply` never sees a row in which one of the
    layouts' own columns is null, and reports bad rows by raising BadRowsError."""

    layouts: tuple[Layout, ...]
    results: tuple[Result, ...]

    @property
    def required(self) -> list[str]:
        """A null in any of these columns gives a null result."""
        return [layout.name for layout in self.layouts]

    @property
    def reads(self) -> list[str]:
        return [*self.required, *(name for layout in self.layouts for name in layout.columns)]

    @property
    def growth(self) -> float:
        """Roughly how many times larger than the input the results are."""
        leaves = (anatomy(layout.field.type)[1] for layout in self.layouts)
        return max((8 / leaf.byte_width for leaf in leaves if leaf in _WIDENED), default=1)

    @property
    def is_settled(self) -> bool:
        """False while the transform has to learn something from the first good row."""
        return True

    def settled_by(self, batch: pa.RecordBatch) -> Transform:
        return self

    @property
    def needs_survey(self) -> bool:
        """Whether `survey` must see every batch, and `informed` their merger, before `apply`."""
        return False

    def survey(self, batch: pa.RecordBatch) -> Any:
        raise NotImplementedError

    def merged(self, survey: Any, later: Any) -> Any:
        raise NotImplementedError

    def informed(self, survey: Any) -> Transform:
        raise NotImplementedError

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        raise NotImplementedError

    def figures(self, tally: Tally) -> list[str]:
        return []


def sequence_prefix(nest: Nest, sequence: int) -> str:
    """Says which of its row's sequences this is, where a row has several."""
    first = int(nest.rows_of(len(nest.levels) - 1, np.array([sequence]))[0])
    for level in nest.levels[:-1]:
        first = int(level.offsets[first])
    return f"sequence {sequence - first}: " if len(nest.levels) > 1 else ""


@contextmanager
def as_rows(nest: Nest, columns: Mapping[str, str]) -> Iterator[None]:
    """Turns an operation's bad sequences into bad rows, and its operands into columns."""
    try:
        yield
    except BadRowsError as bad:
        sequences, cause = bad.rows, bad.cause
        rows = nest.rows_of(len(nest.levels) - 1, np.array(sequences))

        def row_cause(row: int) -> str:
            sequence = sequences[np.searchsorted(rows, row)]
            return sequence_prefix(nest, sequence) + cause(sequence)

        raise BadRowsError(np.unique(rows), row_cause, columns[bad.operand]) from None
