"""Reads columns of text from a batch, and counts how they differ."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy, is_string, no_rows
from seqtool.arrow.lists import is_list
from seqtool.arrow.plain import plain
from seqtool.errors import BadRowsError, DataError
from seqtool.layouts.columns import find_column
from seqtool.text.edits import WordEdits, character_edits
from seqtool.text.error_rates import Errors
from seqtool.text.normalisers import NORMALISERS, Texts
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.bad_rows import on_good_rows
from seqtool.transforms.base import Excerpt

# Scoring takes many times the memory of the texts, and is quicker while they fit in a cache.
_GROWTH = 4
# A batch is sized by its codes, each of which may stand for a sentence.
_GROWTH_OF_CODES = 100


def rates(edits: Array, lengths: Array) -> pa.Array:
    """Null where there is nothing to divide by."""
    return from_numpy(edits / np.maximum(lengths, 1), lengths > 0)


class Scores(NamedTuple):
    rows: Array  # Those of the batch that have every text. The rest is of these alone.
    words: WordEdits
    characters: Errors
    baseline: Errors | None  # In words.
    tally: Tally
    causes: dict[int, str]  # Of the bad rows, which the tally does not have yet.


class Scorer:
    """`columns` are named by their options: `ref`, `hyp`, and perhaps `baseline`."""

    def __init__(
        self, schema: pa.Schema, columns: dict[str, str], normalize: str, stops: bool
    ) -> None:
        self.stops = stops  # At a bad row.
        self.columns, self._normalise = list(columns.values()), NORMALISERS[normalize]
        for option, name in columns.items():
            type_ = plain(pa.nulls(0, find_column(schema, name, option).type)).type
            if is_list(type_) and is_string(plain(pa.nulls(0, type_.value_type)).type):
                raise DataError(
                    f"column {name!r} holds lists of texts",
                    f"give each text a row with `Unpack(column={','.join(self.columns)})`",
                )
            if not (is_string(type_) or pa.types.is_null(type_)):
                raise DataError(f"column {name!r} holds {type_}, not text")
        are_coded = any(pa.types.is_dictionary(schema.field(name).type) for name in self.columns)
        self.growth = _GROWTH_OF_CODES if are_coded else _GROWTH
        self.score(Excerpt(no_rows(schema)))  # Fails now if the normaliser cannot be had.

    def _normalised(self, batch: pa.RecordBatch) -> list[Texts]:
        texts = []
        for name in self.columns:
            try:
                texts.append(self._normalise(batch[name]))
            except BadRowsError as bad:
                raise bad.renumbered(bad.rows, name) from None
        return texts

    def score(self, excerpt: Excerpt) -> Scores:
        texts = {name: plain(excerpt.batch[name]).cast(pa.large_string()) for name in self.columns}
        excerpt = excerpt._replace(batch=pa.record_batch(texts))
        (reference, hypothesis, *others), rows, causes = on_good_rows(
            self._normalised, excerpt, self.columns, self.columns, self.stops
        )
        words = WordEdits(reference.words, hypothesis.words)
        characters = character_edits(reference.characters, hypothesis.characters)
        baseline = WordEdits(reference.words, others[0].words).errors if others else None

        tally = Tally(rows_read=excerpt.batch.num_rows)
        measures = {"WER": words.errors, "CER": characters, "baseline WER": baseline}
        for name, errors in measures.items():
            if errors is not None:
                tally.sums[name, "edits"] = int(errors.edits.sum())
                tally.sums[name, "length"] = int(errors.lengths.sum())
        is_null = np.ones(tally.rows_read, bool)
        is_null[rows] = is_null[list(causes)] = False
        if len(nulls := np.flatnonzero(is_null)):
            tally.remark("not counted, for a null text", len(nulls), excerpt.place(int(nulls[0])))
        return Scores(rows, words, characters, baseline, tally, causes)
