"""`CtcAlign`: aligns each transcript with its logits, to time its labels, words and sentences."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy
from seqtool.errors import check_choice, plural
from seqtool.layouts.layout import Column
from seqtool.ops.ctc.align import ctc_align, frame_losses
from seqtool.ops.ctc.greedy import blank_losses
from seqtool.ops.ctc.input import blank_class
from seqtool.ops.ctc.word_times import AlignmentPath, ignore_final_delimiter
from seqtool.ragged import Ragged
from seqtool.text.alignment.placement import TranscriptPlacement
from seqtool.text.alignment.sentences import SENTENCE_RULES
from seqtool.text.alignment.transcripts import (
    Transcript,
    transcript_of_labels,
)
from seqtool.text.vocabulary.vocabulary import ragged_integers
from seqtool.transforms.base.column_plan import BatchResults, RowRemark
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.outdated import is_computed_duration
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.ctc.alignment_columns import AlignmentColumns
from seqtool.transforms.ctc.frames import Frames
from seqtool.transforms.ctc.scripts import align_scripts, transcribe, with_numbers_settled
from seqtool.transforms.ctc.timed import TimedOptions
from seqtool.transforms.ctc.transcripts import (
    TranscriptOptions,
    TranscriptsPlan,
    numbers_figure,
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
        Otherwise speech that the text lacks is `unscripted`, and unspoken words get null times.
    sentences: Where sentences end: "auto" by punctuation and blank lines, or "lines" at each line
        break. Without it, "auto" applies.
    """

    strict: bool = False
    sentences: str | None = None

    def plan(self, context: Context) -> Plan:
        check_choice("sentences", self.sentences or "auto", SENTENCE_RULES)
        return _Alignments(self.for_output(context, _RESULTS), context)

    def summary_figures(self, tally: Tally) -> list[str]:
        sums, figures = tally.sums, skipped_figure(tally) + numbers_figure(tally, self.language)
        if sums["unspoken"]:
            figures.append(
                f"{sums['unspoken']:,} of {plural(sums['sentences'], 'sentence')} not spoken"
            )
        if sums["unspoken words"]:
            figures.append(
                f"{plural(sums['unspoken words'], 'word')} of other sentences not spoken"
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
    contrasts: Array  # For each row: about what a wrong label costs. 0 for a strict path.


def _mismatch_counts(placing: TranscriptPlacement) -> dict[str, int]:
    is_spoken, sentences = placing.sentences.times.is_spoken, placing.sentence_of[placing.is_missed]
    return {
        "sentences": len(is_spoken),
        "unspoken": len(np.unique(sentences[~is_spoken[sentences]])),
        "unspoken words": int(is_spoken[sentences].sum()),
        "unscripted": len(placing.unscripted.gaps),
        "unknown_word": int(placing.is_unchecked.sum()),
    }


def _doubt_remarks(
    column: Column, placing: TranscriptPlacement, transcripts: list[Transcript]
) -> list[RowRemark]:
    words, remarks = placing.words.times, []
    for remark, applies in (
        ("with text that was not spoken", placing.is_missed),
        ("with a word that cannot be encoded", placing.is_unchecked),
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
        self._adds_duration = "duration" not in kept_columns(options, context) or (
            is_computed_duration(context.schema.field("duration"))  # A bad row's was null.
        )
        super().__init__(options, context)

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
        return _Aligned(best.path_score, gaps, path, remarks, np.zeros(len(gaps)))

    def _align_to_script(
        self, frames: Frames, transcripts: list[Transcript]
    ) -> tuple[_Aligned, list[Transcript]]:
        column, _, settings = frames
        best, transcripts = align_scripts(frames, transcripts)
        labels = ragged_integers([each.labels for each in transcripts])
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
        return _Aligned(best.path_score, best.path_gap, path, [], best.contrasts), transcripts

    def _align(self, batch: pa.RecordBatch, frames: Frames) -> tuple[_Aligned, list[Transcript]]:
        (column, vocabulary, _), options = frames, self._options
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
            transcriber = self.transcriber(vocabulary, allows_wildcards=not options.strict)
            rule = options.sentences or "auto"
            transcripts = transcribe(texts, transcriber, rule, options.language)
            if not options.strict:
                return self._align_to_script(frames, transcripts)
            transcripts = with_numbers_settled(frames, transcripts)
            aligned = self._align_strictly(frames, ragged_integers([t.labels for t in transcripts]))
        for index in np.flatnonzero(np.isinf(aligned.path_score)):
            transcripts[index] = Transcript(skipped=transcripts[index].skipped)
        return aligned, transcripts

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        frames = column, vocabulary, settings = self.read_frames(batch, width)
        (path_score, path_gap, path, remarks, contrasts), transcripts = self._align(batch, frames)
        found = np.isfinite(path_score)
        clock = self._options.clock(self.model)
        columns = AlignmentColumns(found, clock)
        arrays = {"path_gap": from_numpy(path_gap, found)}
        skipped = {index: each.skipped for index, each in enumerate(transcripts) if each.skipped}
        sums = Counter(skipped=sum(map(len, skipped.values())))
        sums["numbers"] = sum(each.numbers for each in transcripts)
        if vocabulary is None:
            arrays["spans"] = columns.spans(path, vocabulary)
        else:
            blank = blank_class(settings["blank"], column.nest.values.shape[1])
            placing = TranscriptPlacement(path, transcripts, vocabulary, blank, contrasts)
            if clock and not self._options.peaks:
                placing.reach_boundaries(clock.frame_ms)
            arrays["worst_gap"] = from_numpy(placing.worst_gaps(path_gap), found)
            arrays |= {"spans": columns.spans(path, vocabulary)} | columns.text(
                placing, transcripts
            )
            sums.update(_mismatch_counts(placing))
            remarks = remarks + _doubt_remarks(column, placing, transcripts)
        if self._adds_duration and clock:
            arrays["duration"] = from_numpy(clock.seconds(column.sequences().lengths))
        score = self._options.as_ or "path_score", from_numpy(path_score, found)
        results = [column.per_sequence(name, values) for name, values in (score, *arrays.items())]
        return BatchResults(results, remarks + skipped_text_remarks(column, skipped), sums)
