"""Whether the tokens' mask or lengths belong to another column too: the rule of docs/layouts.md."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of, owners
from seqtool.arrow.lists import leaf_type, list_depth, stored_nest
from seqtool.arrow.nest import without_hidden
from seqtool.errors import Fault, refuse_rows
from seqtool.layouts.columns import NUMBERS, holds_sequences

TOKENS_LENGTHS = NUMBERS.companions["lengths"]  # No name ties these to a column.


def _has_word(name: str, pattern: str) -> bool:
    return bool(re.search(f"(^|[^a-z])({pattern})($|[^a-z])", name.lower()))


def is_label(name: str) -> bool:
    return _has_word(name, "labels?|targets?")


def is_score(name: str) -> bool:
    """A model gives these for the padding too, so they hold anything there."""
    return _has_word(name, "log_?p(rob)?s?|logits?|loss(es)?|nll|entrop(y|ies)")


def is_decoders(name: str) -> bool:
    return _has_word(name, "decoder")


def is_vector(field: pa.Field) -> bool:
    """One embedding a row, whose entries are no steps."""
    return list_depth(field.type) == 1 and _has_word(field.name, "embs?|embed[a-z]*|pool(ed|er)")


def _flat_numbers(schema: pa.Schema, names: tuple[str, ...]) -> str | None:
    """The first of those that is a list of numbers."""
    for name in names:
        if schema.get_field_index(name) >= 0:
            type_ = schema.field(name).type
            if holds_sequences(type_) and list_depth(type_) == 1:
                return name
    return None


def tokens_in(schema: pa.Schema) -> str | None:
    return _flat_numbers(schema, ("input_ids", "tokens"))


class Witness(NamedTuple):
    """Labels that are real where the mask has padding are a decoder's, and so are their scores."""

    column: str
    mask: str  # Or lengths.
    labels: str
    tokens: str | None

    @classmethod
    def find(cls, schema: pa.Schema, column: str, mask: str | None) -> "Witness | None":
        tokens, type_ = tokens_in(schema), schema.field(column).type
        if not holds_sequences(type_):
            return None
        if mask not in TOKENS_LENGTHS or not (tokens or mask == "attention_mask"):
            return None
        names: tuple[str, ...] = ("labels", "targets")
        if is_label(column):
            names = (*names, column) if is_score(column) else (column, *names)
        elif not (tokens and (is_score(column) or pa.types.is_floating(leaf_type(type_)))):
            return None
        labels = _flat_numbers(schema, names)
        return cls(column, mask, labels, tokens) if labels else None

    @property
    def reads(self) -> list[str]:
        return [name for name in self if name]

    def objections(self, batch: pa.RecordBatch) -> Array:
        """The rows in which the mask would hide real labels."""
        if not _flat_numbers(batch.schema, (self.labels,)):
            return np.zeros(0, np.int64)  # An earlier step has left them out.
        labels, mask = (without_hidden(stored_nest(batch[n])) for n in (self.labels, self.mask))
        level = labels.levels[0]
        if mask.levels:
            places, offsets = np.flatnonzero(mask.values == 0), mask.levels[0].offsets
            rows = owners(offsets, places)
            steps, fits = places - offsets[rows], np.diff(offsets) == level.lengths
        else:
            hidden = np.clip(level.lengths - mask.values.astype(np.int64), 0, level.lengths)
            rows = np.repeat(np.arange(len(hidden)), hidden)
            steps = np.arange(len(rows)) - offsets_of(hidden)[rows + 1] + level.lengths[rows]
            fits = stored_nest(batch[self.column]).levels[0].lengths == level.lengths
        kept = fits[rows]
        if labels.valid is not None:
            kept[kept] = labels.valid[level.offsets[rows[kept]] + steps[kept]]
        rows, steps = rows[kept], steps[kept]
        values = np.nan_to_num(labels.values[level.offsets[rows] + steps])
        is_real = np.zeros(len(rows), bool)
        is_real[1:] = (rows[1:] == rows[:-1]) & (values[1:] != values[:-1])
        if self.tokens and _flat_numbers(batch.schema, (self.tokens,)):
            tokens = without_hidden(stored_nest(batch[self.tokens]))
            at = np.flatnonzero((values > 0) & (steps < tokens.levels[0].lengths[rows]))
            is_real[at] |= (
                values[at] != tokens.values[tokens.levels[0].offsets[rows[at]] + steps[at]]
            )
        return np.unique(rows[is_real])

    def check(self, batch: pa.RecordBatch) -> None:
        subject = "it has" if self.labels == self.column else f"{self.labels!r} has"
        fault = Fault(
            f"{subject} real values where {self.mask!r} marks padding",
            f"if {self.column!r} is a decoder's, `lengths='none'` takes them whole, with their own "
            f"padding; if {self.mask!r} does describe it, give `lengths={self.mask!r}`",
        )
        refuse_rows(self.objections(batch), lambda _: fault, self.column)
