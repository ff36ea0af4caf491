"""Decides whether the main column's mask or length also describes another column.

A mask is taken to describe every list that is as long as the main column. This module finds the
rows that cast doubt on that, so that the run stops and asks (docs/layouts.md).
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, Offsets, offsets_of, owners, ranges
from seqtool.arrow import buffers
from seqtool.arrow.lists import leaf_type, list_depth
from seqtool.arrow.unwrapping import entries_of, unwrapped
from seqtool.errors import BadRowsError, DataError, Fault
from seqtool.layouts.columns import LABELS, USUAL_NAMES, holds_sequences

# Columns with these name endings hold a different value at each step, even in the padding.
_VARYING_IN_PADDING = "logits logprobs log_probs logps loss nll entropy position_ids"
# Flat lists with these name endings have no steps, even where they are as long as the mask.
_VECTORS = ("emb", "embedding", "embeddings", "pooler_output")


def _first_list(schema: pa.Schema, names: tuple[str, ...]) -> str | None:
    present = (schema.field(name) for name in names if schema.get_field_index(name) >= 0)
    return next((field.name for field in present if holds_sequences(field.type)), None)


def _has_flat_numbers(batch: pa.RecordBatch, name: str | None) -> bool:
    """Whether the batch has that column as flat lists of numbers. An earlier stage of a command may
    have left the column out, or changed it."""
    if name is None or not _first_list(batch.schema, (name,)):
        return False
    return list_depth(batch.schema.field(name).type) == 1


class _Padding(NamedTuple):
    """The steps that a mask hides: the i-th is step `steps[i]` of row `rows[i]`."""

    widths: Offsets  # The number of steps in each row, including the padding.
    rows: Offsets
    steps: Offsets

    @classmethod
    def under(cls, mask: pa.Array, widths: Offsets) -> "_Padding":
        if not list_depth(mask.type):
            lengths = np.clip(buffers.to_numpy(unwrapped(mask)).astype(np.int64), 0, widths)
            rows = np.repeat(np.arange(len(widths)), widths - lengths)
            return cls(widths, rows, ranges(lengths, widths - lengths))
        sizes, flags = entries_of(mask)
        places, offsets = np.flatnonzero(buffers.to_numpy(flags) == 0), offsets_of(sizes)
        rows = owners(offsets, places)
        return cls(widths, rows, places - offsets[rows]).only((sizes == widths)[rows])

    def only(self, kept: Array) -> "_Padding":
        return self._replace(rows=self.rows[kept], steps=self.steps[kept])

    def values_in(self, column: pa.Array) -> tuple["_Padding", Array]:
        """The hidden steps that are not null, and their values, in rows as wide as `widths`."""
        sizes, entries = entries_of(column)
        own = self.only((sizes == self.widths)[self.rows])
        places = offsets_of(sizes)[own.rows] + own.steps
        if (valid := buffers.validity(entries := unwrapped(entries))) is not None:
            own, places = own.only(valid[places]), places[valid[places]]
        if not buffers.is_number(entries.type):  # Equal texts get equal numbers.
            return own, buffers.to_numpy(buffers.take(entries, places).dictionary_encode().indices)
        return own, np.nan_to_num(buffers.to_numpy(entries)[places])

    def rows_with_several_values(self, column: pa.Array) -> Array:
        own, values = self.values_in(column)
        changes = (own.rows[1:] == own.rows[:-1]) & (values[1:] != values[:-1])
        return np.asarray(own.rows[1:][changes])

    def rows_with_real_labels(self, labels: pa.Array, tokens: pa.Array | None) -> Array:
        """The rows whose hidden labels do not look like padding. Labels are padded with one
        repeated value: 0, a negative number, or the token at that step."""
        own, values = self.values_in(labels)
        own, values = own.only(values > 0), values[values > 0]
        several = self.rows_with_several_values(labels)
        if tokens is None:
            return several
        sizes, entries = entries_of(tokens)
        is_real = own.steps >= sizes[own.rows]
        places = (offsets_of(sizes)[own.rows] + own.steps)[~is_real]
        is_real[~is_real] = values[~is_real] != buffers.to_numpy(entries)[places]
        return np.append(several, own.rows[is_real])


class MaskCheck(NamedTuple):
    """Checks if a mask or length that is not named after `column` describes only `owner`."""

    column: str
    mask: str
    owner: str | None
    labels: str | None  # A labels column. If the mask hides real labels, they are a decoder's.
    allows_any_padding: bool

    @classmethod
    def of(cls, schema: pa.Schema, column: str, mask: str, allows_any: bool) -> "MaskCheck":
        is_float = pa.types.is_floating(leaf_type(schema.field(column).type))
        is_filled = column.endswith(tuple(_VARYING_IN_PADDING.split()))
        labels = column if column in LABELS.usual_names else None
        if is_float or (is_filled and not column.endswith("_ids")):
            labels = _first_list(schema, LABELS.usual_names)
        return cls(column, mask, _first_list(schema, USUAL_NAMES), labels, allows_any or is_filled)

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.column, self.mask, self.owner, self.labels) if name]

    def doubts(self, batch: pa.RecordBatch) -> dict[str, Array]:
        """Maps each reason to doubt that the mask describes the column to the rows that show it."""
        column, mask = batch[self.column], batch[self.mask]
        is_flat = list_depth(column.type) == 1 and not pa.types.is_nested(leaf_type(column.type))
        widths, found = entries_of(column)[0], {}
        is_unrelated = self.column.startswith("decoder") or (
            is_flat and self.column.endswith(_VECTORS)
        )
        looks_at_values = is_flat and not self.allows_any_padding
        has_labels = _has_flat_numbers(batch, self.labels)
        is_length = not list_depth(mask.type) and (is_flat or self.column not in USUAL_NAMES)
        if not (is_unrelated or looks_at_values or has_labels or is_length):
            return {}
        padding = _Padding.under(mask, widths)
        if is_unrelated:
            found["it may be as long as the padded steps only by chance"] = padding.rows
        if is_length and self.owner in batch.schema.names:
            is_other = entries_of(batch[self.owner])[0] != widths
            found[f"it is not as long as {self.owner!r}"] = padding.rows[is_other[padding.rows]]
        if has_labels:
            tokens = batch[self.owner] if _has_flat_numbers(batch, self.owner) else None
            subject = "it has" if self.labels == self.column else f"{self.labels!r} has"
            rows = padding.rows_with_real_labels(batch[self.labels], tokens)
            found[f"{subject} real values in the padding, as a decoder's labels do"] = rows
        if looks_at_values:
            found["it has different values in the padding"] = padding.rows_with_several_values(
                column
            )
        return {reason: np.unique(rows) for reason, rows in found.items() if len(rows)}

    def refuse_doubts(self, batch: pa.RecordBatch) -> None:
        if doubts := self.doubts(batch):
            reason, rows = next(iter(doubts.items()))
            fault = Fault(
                f"{self.mask!r} may not describe it, since {reason}",
                f"if its rows have no such padding, `lengths='none'` takes them whole; if they "
                f"have, give `lengths={self.mask!r}`",
            )
            raise BadRowsError(rows, lambda _: fault, self.column)


class UnclearColumn(NamedTuple):
    """A list column that may or may not have an entry for each step."""

    name: str
    reason: str
    fits_every_row: bool  # If so, naming the mask with `--lengths` settles it.

    def error(self, main: str, mask: str | None, if_it_has_not: str) -> DataError:
        remedy = f"if it has not, {if_it_has_not}"
        if self.fits_every_row:
            remedy += f"; if it has, give `lengths={mask!r}`"
        reason = f"it is unclear whether {self.name!r} has an entry for each step of {main!r}"
        return DataError(f"{reason}: {self.reason}", remedy)


class ColumnRelations(NamedTuple):
    """How the other columns relate to the main one."""

    steps: tuple[str, ...] = ()  # Lists with an entry for each of its steps.
    sequences: tuple[str, ...] = ()  # Lists with an entry for each of its sequences.
    unclear: tuple[UnclearColumn, ...] = ()
    lengths: tuple[str, ...] = ()  # Numbers that count its steps.


@dataclass
class Fit:
    """Counts the rows in which one column fits the main column, for each way of fitting."""

    rows: int = 0  # The rows that give evidence. Each count below is at most this.
    steps: int = 0
    sequences: int = 0
    lengths: int = 0
    # Scores of every token but the first are one shorter than the padded row.
    one_shorter: int = 0
    may_be_one_shorter: int = 0  # The same, for a command that cannot cut such scores.
    doubts: set[str] = field(default_factory=set)  # Reasons to doubt that the mask describes it.

    def add_doubts(self, mask: MaskCheck, batch: pa.RecordBatch, padded_rows: Array) -> None:
        if len(padded_rows):
            self.doubts.update(mask.doubts(buffers.take_rows(batch, padded_rows)))


class FitsByColumn(defaultdict[str, Fit]):
    """A `Fit` for each column name, counted by the first pass of the commands that cut or split
    rows. A column must fit in every row or in none."""

    def __init__(self, *_: object) -> None:
        super().__init__(Fit)

    def merge(self, later: Self) -> None:
        for name, fit in later.items():
            for key, theirs in vars(fit).items():
                ours = getattr(self[name], key)
                setattr(self[name], key, ours | theirs if key == "doubts" else ours + theirs)

    def verdict(self) -> ColumnRelations:
        steps, sequences, unclear, lengths = [], [], [], []
        for name, fit in sorted(self.items()):
            if not (rows := fit.rows):
                continue
            fitting = rows if fit.one_shorter == rows else fit.steps
            if fit.lengths == rows:
                lengths.append(name)
            elif fit.may_be_one_shorter == rows:
                if fitting == rows:
                    reason = "it may have no padding, or score each token but the first"
                    unclear.append(UnclearColumn(name, reason, False))
            elif fitting == rows and fit.doubts:
                unclear.append(UnclearColumn(name, max(fit.doubts), True))
            elif fitting == rows:
                steps.append(name)
            elif fit.sequences == rows:
                sequences.append(name)
            elif most := max(fitting, fit.sequences):
                unclear.append(UnclearColumn(name, f"it fits in {most:,} of {rows:,} rows", False))
        return ColumnRelations(tuple(steps), tuple(sequences), tuple(unclear), tuple(lengths))
