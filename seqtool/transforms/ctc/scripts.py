"""Encodes a batch's texts, and lets the speech choose how each number in them was read."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from seqtool.arrays import Array, offsets_of
from seqtool.errors import Fault, refuse_rows
from seqtool.ops.ctc.script import Script, ScriptAlignment, ctc_align_script
from seqtool.ragged import Ragged
from seqtool.text.alignment.sentences import sentence_starts
from seqtool.text.alignment.transcripts import (
    EncodingError,
    Transcriber,
    Transcript,
    concatenate_field,
)
from seqtool.text.vocabulary.vocabulary import ragged_integers
from seqtool.transforms.ctc.frames import Frames
from seqtool.transforms.ctc.transcripts import TranscriptText


def transcribe(
    texts: Sequence[TranscriptText], transcriber: Transcriber, rule: str, language: str | None
) -> list[Transcript]:
    """`rule` says where the sentences of a text end, unless it is a list of them."""
    transcripts, faults = [], dict[int, Fault]()
    for index, text in enumerate(texts):
        if isinstance(text, str):
            starts = sentence_starts(text, rule, language)
        else:
            starts = [0, *accumulate(len(sentence) + 1 for sentence in text[:-1])]
            text = "\n".join(text)
        try:
            transcripts.append(transcriber.transcript(text, starts))
        except EncodingError as error:
            faults[index] = error.fault
    refuse_rows(faults, faults.__getitem__, "text")
    return transcripts


def script_of(transcripts: Sequence[Transcript]) -> Script:
    def field(name: str, dtype: type) -> Array:
        return np.array(concatenate_field(transcripts, name), dtype)

    labels = ragged_integers([each.labels if each.words else [] for each in transcripts])
    starts = ragged_integers([each.label_offsets[:-1] for each in transcripts])
    offsets = starts.values + np.repeat(labels.offsets[:-1], starts.lengths)
    return Script(
        Ragged.unchecked(labels.values, np.append(offsets, len(labels.values))),
        offsets_of(field("reading_counts", np.int64)),
        offsets_of([len(each.written) for each in transcripts]),
        field("characters", np.int64),
        field("starts_part", bool),
        field("is_optional", bool),
    )


def align_scripts(
    frames: Frames, transcripts: list[Transcript]
) -> tuple[ScriptAlignment, list[Transcript]]:
    """Returns the alignment and the transcripts, both with only the readings that were chosen."""
    column, vocabulary, settings = frames
    delimiter = vocabulary.delimiter if vocabulary else None
    best = ctc_align_script(
        column.sequences(), script_of(transcripts), delimiter=delimiter, **settings
    )
    chosen, is_kept = (
        list(transcripts),
        Ragged.unchecked(np.ones(len(best.scores.values), bool), best.scores.offsets),
    )
    for row, each in enumerate(transcripts):
        if each.has_choices:
            chosen[row], kept = each.with_readings((best.spans[row][:, 1] > 0).tolist())
            is_kept[row][:] = False
            is_kept[row][kept] = True
    if not is_kept.values.all():
        spans, scores = (each.keep(is_kept.values) for each in (best.spans, best.scores))
        best = best._replace(spans=spans, scores=scores)
    return best, chosen


def with_numbers_settled(frames: Frames, transcripts: list[Transcript]) -> list[Transcript]:
    """For a strict alignment or a loss: gives each number the reading that the speech fits best."""
    if not any(each.has_choices for each in transcripts):
        return transcripts
    column, vocabulary, settings = frames
    delimiter = vocabulary.delimiter if vocabulary else None
    script = script_of([each if each.has_choices else Transcript() for each in transcripts])
    # The closing delimiter is optional, so it must not weigh on the choice.
    readings, words = script.readings, np.arange(len(script.characters))
    ends_text = np.repeat(np.isin(words + 1, script.word_offsets), np.diff(script.reading_offsets))
    lasts, is_kept = readings.offsets[1:][ends_text] - 1, np.ones(len(readings.values), bool)
    is_kept[lasts] = readings.values[lasts] != delimiter
    unclosed = script._replace(readings=readings.keep(is_kept))
    best = ctc_align_script(column.sequences(), unclosed, delimiter=delimiter, **settings)
    is_placed = Ragged.unchecked(is_kept.copy(), script.labels.offsets)
    is_placed.values[is_kept] = best.spans.values[:, 1] > 0
    return [
        each.with_readings(is_placed[row].tolist())[0] if each.has_choices else each
        for row, each in enumerate(transcripts)
    ]
