"""Builds an alignment's columns: each sequence's labels, words, sentences and unscripted speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy
from seqtool.arrow.nest import Level
from seqtool.kernels.contract import WILDCARD
from seqtool.ops.ctc.word_times import AlignmentPath, Stretches
from seqtool.text.alignment.placement import TranscriptPlacement
from seqtool.text.alignment.transcripts import Transcript, concatenate_field
from seqtool.text.vocabulary.vocabulary import Vocabulary


def _texts(values: list[str] | None, valid: Array | None = None) -> pa.Array:
    return pa.array(values or [], pa.string(), mask=None if valid is None else ~valid)


class FrameClock(NamedTuple):
    frame_ms: float
    offset_ms: float  # When the first frame starts.

    def seconds(self, frames: Array) -> Array:
        return (frames * self.frame_ms + self.offset_ms) / 1000


class AlignmentColumns:
    """Builds columns of timed records. `found` is false for the sequences that have no path."""

    def __init__(self, found: Array, clock: FrameClock | None) -> None:
        self._found, self._clock = found, clock

    def timed(
        self, parts: Stretches, first: dict[str, pa.Array], scores: Array | None, **last: pa.Array
    ) -> pa.Array:
        """A list of records per sequence, with the members `first`, the times, and then `last`."""
        numbers = {"start": parts.starts, "end": parts.ends}
        if scores is not None:
            numbers["score"] = scores
        if self._clock:
            numbers |= {f"{e}_s": self._clock.seconds(numbers[e]) for e in ("start", "end")}
        members = first | {k: from_numpy(v, parts.is_spoken) for k, v in numbers.items()} | last
        records = pa.StructArray.from_arrays(list(members.values()), list(members))
        return Level(parts.offsets, self._found).wrap(records)

    def spans(self, path: AlignmentPath, vocabulary: Vocabulary | None) -> pa.Array:
        """The `spans` column. It omits wildcards, and a skipped optional last label."""
        is_listed = path.spans.values[:, 1] > 0 if path.is_strict else path.labels != WILDCARD
        kept, labels = path.spans.keep(is_listed), from_numpy(path.labels[is_listed])
        tokens = {}
        if vocabulary is not None:
            names = list(vocabulary.tokens)
            if vocabulary.delimiter is not None:
                names[vocabulary.delimiter] = " "
            tokens["token"] = _texts(names).take(labels)
        parts = Stretches(kept.offsets, *kept.values.T)
        return self.timed(parts, {"label": labels}, path.scores[is_listed], **tokens)

    def text(
        self, placing: TranscriptPlacement, transcripts: Sequence[Transcript]
    ) -> dict[str, pa.Array]:
        words, sentences, unscripted = placing.words, placing.sentences, placing.unscripted
        return {
            "words": self.timed(
                words.times,
                {"word": _texts(concatenate_field(transcripts, "words"))},
                words.scores,
                text=_texts(concatenate_field(transcripts, "written")),
                gap=from_numpy(words.gaps, placing.has_gap),
                heard=_texts(words.heard, words.times.is_spoken),
                sentence=from_numpy(
                    np.array(concatenate_field(transcripts, "word_sentences"), np.int64)
                ),
            ),
            "sentences": self.timed(
                sentences.times,
                {"text": _texts(concatenate_field(transcripts, "sentences"))},
                sentences.scores,
                gap=from_numpy(sentences.gaps, sentences.times.is_spoken),
            ),
            "unscripted": self.timed(
                unscripted.times,
                {"heard": _texts(unscripted.heard)},
                None,
                gap=from_numpy(unscripted.gaps),
                word_index=from_numpy(placing.counted_in, placing.counted_in >= 0),
            ),
        }
