"""`CtcAlign`: aligns each transcript with its logits, to time its labels, words and sentences."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy
from seqtool.errors import Fault, check_choice, plural, refuse_rows
from seqtool.kernels.contract import UNKNOWN_WORD
from seqtool.layouts.layout import Column
from seqtool.ops.ctc.align import ctc_align, frame_losses
from seqtool.ops.ctc.greedy import blank_losses
from seqtool.ops.ctc.input import blank_class
from seqtool.ops.ctc.script import Script, ctc_align_script
from seqtool.ops.ctc.word_times import AlignmentPath, ignore_final_delimiter
from seqtool.ragged import Ragged
from seqtool.text.alignment.placement import TranscriptPlacement
from seqtool.text.alignment.sentences import SENTENCE_RULES, sentence_starts
from seqtool.text.alignment.transcripts import (
    EncodingError,
    Transcriber,
    Transcript,
    transcript_of_labels,
)
from seqtool.text.vocabulary.vocabulary import Vocabulary, ragged_integers
from seqtool.transforms.base.column_plan import BatchResults, RowRemark
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.ctc.alignment_columns import AlignmentColumns
from seqtool.transforms.ctc.frames import Frames
from seqtool.transforms.ctc.timed import TimedOptions
from seqtool.transforms.ctc.transcripts import (
    TranscriptOptions,
    TranscriptsPlan,
    TranscriptText,
    remark_on,
    skipped_figure,
    skipped_text_remarks,
    unalignable_remarks,
)

_RESULTS = ("path_score", "path_gap", "spans", "worst_gap", "words", "sentences", "unscripted")


@dataclass(frozen=True, kw_only=True)
class CtcAlign(TranscriptOptions, TimedOptions):
    """Finds when each part of a transcript was spoken. Adds the best path's `path_score`,
    `path_gap` and `spans`, and with a vocabulary also `worst_gap`, `words`, `sentences` and
    `unscripted`. A large `worst_gap` marks a doubtful row.

    strict: Whether to force all the text onto all the speech, as is always done for class ids.
        Otherwise speech that the text lacks is `unscripted`, and unspoken text gets null times.
    sentences: Where sentences end: "auto" by punctuation and blank lines, or "lines" at each line
        break. Without it, "auto" applies.
    """

    strict: bool = False
    sentences: str | None = None

    def plan(self, context: Context) -> Plan:
        check_choice("sentences", self.sentences or "auto", SENTENCE_RULES)
        return _Alignments(self.for_output(context, _RESULTS), context)

    def summary_figures(self, tally: Tally) -> list[str]:
        sums, figures = tally.sums, skipped_figure(tally)
        if sums["unspoken"]:
            figures.append(
                f"{sums['unspoken']:,} of {plural(sums['sentences'], 'sentence')} not spoken"
            )
        if sums["unscripted"]:
            figures.append(f"{plural(sums['unscripted'], 'part')} of the speech not in the text")
        if sums["unknown_word"]:
            figures.append(f"{plural(sums['unknown_word'], 'word')} that cannot be encoded")
        return figures


class _Aligned(NamedTuple):
    path_score: Array  # -inf where there is no path.
    path_gap: Array
    path: AlignmentPath
    remarks: list[RowRemark]


def _mismatch_counts(placing: TranscriptPlacement, path: AlignmentPath) -> dict[str, int]:
    is_spoken = placing.sentences.times.is_spoken
    return {
        "sentences": len(is_spoken),
        "unspoken": int((~is_spoken).sum()),
        "unscripted": len(placing.unscripted.gaps),
        "unknown_word": 0 if path.is_strict else int((path.labels == UNKNOWN_WORD).sum()),
    }


def _doubt_remarks(
    column: Column, placing: TranscriptPlacement, transcripts: list[Transcript]
) -> list[RowRemark]:
    words, remarks = placing.words.times, []
    for remark, applies in (
        ("with text that was not spoken", ~words.is_spoken),
        ("with a sentence that mostly cannot be encoded", placing.is_unchecked),
    ):
        if len(found := np.flatnonzero(applies)):
            sequences = words.rows[found]
            first = transcripts[sequences[0]]
            text = first.sentences[first.word_sentences[found[0] - words.offsets[sequences[0]]]]
            cause = repr(text if len(text) < 60 else text[:57] + "...")
            remarks += remark_on(column, remark, sequences, cause)
    return remarks


class _Alignments(TranscriptsPlan):
    def __init__(self, options: CtcAlign, context: Context) -> None:
        self._options = options
        self._adds_duration = "duration" not in kept_columns(options, context)
        self._transcriber = cache(self._new_transcriber)
        super().__init__(options, context)

    def _new_transcriber(self, vocabulary: Vocabulary) -> Transcriber:
        unknown = (self._options.unknown or "error") if self._options.strict else "unknown_word"
        return Transcriber(vocabulary, self.replacements, unknown)

    def _transcripts(self, texts: list[TranscriptText], vocabulary: Vocabulary) -> list[Transcript]:
        options, transcriber = self._options, self._transcriber(vocabulary)
        transcripts, faults = [], dict[int, Fault]()
        for index, text in enumerate(texts):
            if isinstance(text, str):
                starts = sentence_starts(text, options.sentences or "auto", options.language)
            else:
                starts = [0, *accumulate(len(sentence) + 1 for sentence in text[:-1])]
                text = "\n".join(text)
            try:
                transcripts.append(transcriber.transcript(text, starts))
            except EncodingError as error:
                faults[index] = error.fault
        refuse_rows(faults, faults.__getitem__, "text")
        return transcripts

    def _align_strictly(self, frames: Frames, labels: Ragged) -> _Aligned:
        column, vocabulary, settings = frames
        logits, closing = column.sequences(), vocabulary.delimiter if vocabulary else None
        is_closed = closing is not None and self.text is not None
        best = ctc_align(logits, labels, optional_last=is_closed, **settings)
        classes, lost = frame_losses(logits, labels, best, **settings)
        found, none = np.isfinite(best.path_score), np.zeros(len(lost.values), bool)
        ids = labels.values.ravel().astype(np.int64)
        path = AlignmentPath(ids, best.spans, best.scores.values, classes, lost.values, none, True)
        path = path if closing is None else ignore_final_delimiter(path, closing)
        gaps = Ragged.unchecked(path.lost, lost.offsets).reduce("sum")
        remarks = unalignable_remarks(column, labels, labels.lengths - is_closed, ~found)
        return _Aligned(best.path_score, gaps, path, remarks)

    def _align_to_script(
        self, frames: Frames, labels: Ragged, transcripts: list[Transcript]
    ) -> _Aligned:
        column, vocabulary, settings = frames
        script = Script(
            labels,
            ragged_integers([each.sentence_lengths for each in transcripts]),
            ragged_integers([each.sentence_characters for each in transcripts]),
        )
        delimiter = vocabulary.delimiter if vocabulary else None
        best = ctc_align_script(column.sequences(), script, delimiter=delimiter, **settings)
        lost, is_unscripted = best.lost.values, best.is_unscripted.values
        # Unscripted frames are scored as blanks, so that a spoken word that the text lacks adds
        # as much to the gap at a sentence's edge as within it.
        if len(heard := np.flatnonzero(is_unscripted)):
            lost[heard] = blank_losses(
                column.sequences(), heard, settings["blank"], settings["scores"]
            )
        path = AlignmentPath(
            labels.values, best.spans, best.scores.values, best.best, lost, is_unscripted, False
        )
        return _Aligned(best.path_score, best.path_gap, path, [])

    def _align(self, batch: pa.RecordBatch, frames: Frames) -> tuple[_Aligned, list[Transcript]]:
        column, vocabulary, _ = frames
        if self.text is None or vocabulary is None:
            labels = self.read_labels(batch, column)
            with column.naming_rows(self.operands):
                aligned = self._align_strictly(frames, labels)
            if vocabulary is None:
                return aligned, []
            rows = Ragged.unchecked(aligned.path.labels, labels.offsets).to_list()
            found = np.isfinite(aligned.path_score)
            return aligned, [
                transcript_of_labels(row * bool(has_path), vocabulary)
                for row, has_path in zip(rows, found, strict=True)
            ]
        texts = self.read_transcripts(batch, column)
        with column.naming_rows(self.operands):
            transcripts = self._transcripts(texts, vocabulary)
            labels = ragged_integers([each.labels for each in transcripts])
            if not self._options.strict:
                return self._align_to_script(frames, labels, transcripts), transcripts
            aligned = self._align_strictly(frames, labels)
        for index in np.flatnonzero(np.isinf(aligned.path_score)):
            transcripts[index] = Transcript(skipped=transcripts[index].skipped)
        return aligned, transcripts

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        frames = column, vocabulary, settings = self.read_frames(batch, width)
        (path_score, path_gap, path, remarks), transcripts = self._align(batch, frames)
        found = np.isfinite(path_score)
        frame_ms = self._options.frame_ms or (self.model.frame_ms if self.model else None)
        columns = AlignmentColumns(found, frame_ms)
        arrays = {"path_gap": from_numpy(path_gap, found)}
        skipped = {index: each.skipped for index, each in enumerate(transcripts) if each.skipped}
        sums = Counter(skipped=sum(map(len, skipped.values())))
        if vocabulary is None:
            arrays["spans"] = columns.spans(path, vocabulary)
        else:
            blank = blank_class(settings["blank"], column.nest.values.shape[1])
            placing = TranscriptPlacement(path, transcripts, vocabulary, blank)
            arrays["worst_gap"] = from_numpy(placing.worst_gaps(path_gap), found)
            arrays |= {"spans": columns.spans(path, vocabulary)} | columns.text(
                placing, transcripts
            )
            sums.update(_mismatch_counts(placing, path))
            remarks = remarks + _doubt_remarks(column, placing, transcripts)
        if self._adds_duration and frame_ms is not None:
            arrays["duration"] = from_numpy(column.sequences().lengths * frame_ms / 1000)
        score = self._options.as_ or "path_score", from_numpy(path_score, found)
        results = [column.per_sequence(name, values) for name, values in (score, *arrays.items())]
        return BatchResults(results, remarks + skipped_text_remarks(column, skipped), sums)
