"""Reads columns of text from a batch, and counts how they differ."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import empty_batch, from_numpy, is_string, to_numpy
from seqtool.arrow.lists import is_list
from seqtool.arrow.unwrapping import unwrapped_type
from seqtool.errors import BadRowsError, DataError, plural
from seqtool.layouts.columns import find_column
from seqtool.layouts.texts import read_texts
from seqtool.text.scoring.edits import Errors, WordEdits, character_edits
from seqtool.text.scoring.normalisers import NORMALISERS, Texts
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.transforms.base.bad_rows import on_good_rows
from seqtool.transforms.base.input import SourceBatch
from seqtool.transforms.base.tally import Tally

# Scoring takes many times the memory of the texts, and is quicker while they fit in a cache.
_GROWTH = 4
# A dictionary column is sized by its codes, each of which may stand for a whole sentence.
_GROWTH_OF_CODES = 100


def rates(edits: Array, lengths: Array) -> pa.Array:
    """Divides `edits` by `lengths`, giving null where the length is 0."""
    return from_numpy(edits / np.maximum(lengths, 1), lengths > 0)


def sums_of(measures: Mapping[str, Errors | None]) -> Counter[Any]:
    """Totals each measure's edits and lengths, for a tally from which `rate_lines` reads them."""
    return Counter(
        {
            (name, part): int(values.sum())
            for name, errors in measures.items()
            for part, values in (errors._asdict() if errors else {}).items()
        }
    )


def rate_lines(tally: Tally, units: Mapping[str, str], normalize: str) -> list[str]:
    """Summary lines such as "WER 12.50 % (1 of 8 words)". `units` has each measure's unit."""
    lines = []
    for name, unit in units.items():
        edits, length = tally.sums[name, "edits"], tally.sums[name, "lengths"]
        if length:
            lines.append(
                f"{name} {100 * edits / length:.2f} % ({edits:,} of {plural(length, unit)})"
            )
        else:
            inserted = f" ({edits:,} inserted)" if edits else ""
            lines.append(f"no {name}, as there are no reference {unit}s{inserted}")
    return [*lines, f"normaliser: {normalize}"]


def as_deleted(normalize: str, references: pa.Array, place: str) -> Tally:
    """Counts `references`, which got no hypothesis, as deleted. `place` locates the first one."""
    batch = pa.record_batch({"ref": references, "hyp": pa.nulls(len(references))})
    scorer = Scorer(batch.schema, {"ref": "ref", "hyp": "hyp"}, normalize, stops=False)
    tally = scorer.score(SourceBatch(batch, row_sources=[place] * len(batch))).tally
    tally.rows_read = 0
    return tally


def _edits_between(reference: Texts, hypothesis: Texts) -> tuple[WordEdits, Errors]:
    characters = character_edits(reference.characters, hypothesis.characters)
    return WordEdits(reference.words, hypothesis.words), characters


def decoding_errors(
    references: list[str], hypotheses: list[str], vocabulary: Vocabulary, normalize: str | None
) -> dict[str, Errors]:
    """The errors behind the WER and the CER. With a vocabulary of phones, both count tokens."""
    is_by_token = vocabulary.kind == "tokens"
    normalize = normalize or ("none" if is_by_token else "basic")
    sides = [vocabulary.references(references), hypotheses]
    if normalize == "basic":
        sides = list(map(vocabulary.lower_turkish_i, sides))
    try:
        texts = [NORMALISERS[normalize](pa.array(side, pa.large_string())) for side in sides]
    except BadRowsError as bad:
        raise bad.renumbered(bad.rows, "text") from None
    words, characters = _edits_between(*texts)
    return {"WER": words.errors, "CER": words.errors if is_by_token else characters}


class Scores(NamedTuple):
    rows: Array  # The good rows that have a reference. The arrays below cover only these.
    is_missing: Array  # Whether the hypothesis is null.
    words: WordEdits
    characters: Errors
    baseline: Errors | None  # The baseline's word errors.
    tally: Tally
    row_errors: dict[int, str]  # The message for each bad row. `tally` does not count them yet.


class Scorer:
    """Scores batches. `columns` maps `ref`, `hyp` and optionally `baseline` to column names."""

    def __init__(
        self, schema: pa.Schema, columns: dict[str, str], normalize: str, stops: bool
    ) -> None:
        self.stops = stops  # Whether a bad row stops the run.
        self.columns, self.normalize = list(columns.values()), normalize
        for option, name in columns.items():
            type_ = unwrapped_type(find_column(schema, name, option).type)
            if is_list(type_) and is_string(unwrapped_type(type_.value_type)):
                raise DataError(
                    f"column {name!r} holds lists of texts",
                    f"give each text a row with `Unpack(column={','.join(self.columns)})`",
                )
            if not (is_string(type_) or pa.types.is_null(type_)):
                raise DataError(f"column {name!r} holds {type_}, not text")
        are_coded = any(pa.types.is_dictionary(schema.field(name).type) for name in self.columns)
        self.growth = _GROWTH_OF_CODES if are_coded else _GROWTH
        self.score(SourceBatch(empty_batch(schema)))  # Fails now if the normaliser is missing.

    def _normalised(self, batch: pa.RecordBatch) -> list[Texts]:
        texts = []
        for name in self.columns:
            try:
                texts.append(NORMALISERS[self.normalize](batch[name].fill_null("")))
            except BadRowsError as bad:
                raise bad.renumbered(bad.rows, name) from None
        return texts

    def score(self, source_batch: SourceBatch) -> Scores:
        texts = {name: read_texts(source_batch.batch, name) for name in self.columns}
        source_batch = source_batch._replace(batch=pa.record_batch(texts))
        (reference, hypothesis, *others), rows, row_errors = on_good_rows(
            self._normalised, source_batch, self.columns, self.columns[:1], self.stops
        )
        words, characters = _edits_between(reference, hypothesis)
        baseline = WordEdits(reference.words, others[0].words).errors if others else None

        sums = sums_of({"WER": words.errors, "CER": characters, "baseline WER": baseline})
        tally = Tally(rows_read=source_batch.batch.num_rows, sums=sums)
        is_null = [to_numpy(texts[name].is_null()) for name in self.columns]
        remarks = {
            "not counted, for a null reference": np.setdiff1d(
                np.flatnonzero(is_null[0]), list(row_errors)
            )
        }
        for system, is_missing in zip(("hypothesis", "baseline"), is_null[1:], strict=False):
            remarks[f"counted as deleted, for a missing {system}"] = rows[is_missing[rows]]
        for text, found in remarks.items():
            if len(found):
                tally.remark(text, len(found), source_batch.place(int(found[0])))
        return Scores(rows, is_null[1][rows], words, characters, baseline, tally, row_errors)
