"""Cuts a row into the passages that the page lists, and finds what a click on each part plays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqtool.formats.report.corrections import Correction, Corrections, is_misheard
from seqtool.formats.timed.recordings import AlignedRecording, Entry, is_spoken, without_nulls
from seqtool.formats.timed.sentences import sentences_of, written

_PASSAGE_WORDS = 60  # A text without full stops may be one sentence.
# Unspoken and unscripted passages have no gap. They are ranked by roughly their alignment cost.
_NATS_PER_CHARACTER = 2
# In seconds. A word's times may be only those of its labels, so a little more is played.
_MARGIN = 0.1
_AROUND_A_MISSING_WORD, _AROUND_A_MISSING_SENTENCE = 0.6, 2.0
_MOST_AFTER_A_MISHEARD_WORD = 1.0


class Span(NamedTuple):
    start: float
    end: float


class Word(NamedTuple):
    entry: Entry
    is_spaced: bool  # Whether a space comes before it.
    span: Span | None
    correction: Correction | None


class Passage(NamedTuple):
    """A sentence or a part of a long one, or else speech that the text lacks."""

    frame: float  # The sort key. An unspoken passage takes that of the word before it.
    gap: float
    text: str
    time: float | None  # When it starts, or should have.
    span: Span | None
    words: Sequence[Word] = ()
    missing: str = ""  # "unspoken" or "unscripted", for a passage without `words`.
    correction: Correction | None = None


def covering(spans: Sequence[Span | None]) -> Span | None:
    known = list(filter(None, spans))
    return Span(min(x.start for x in known), max(x.end for x in known)) if known else None


class _Timeline:
    """Finds the seconds to play. None lie outside the row, whose file may go on."""

    def __init__(self, recording: AlignedRecording) -> None:
        self._length = recording.duration or recording.length
        spoken = list(filter(is_spoken, [*recording.words, *recording.unscripted]))
        self._starts = np.sort([entry["start_s"] for entry in spoken])
        self._word_starts = np.sort([x["start_s"] for x in recording.words if is_spoken(x)])
        self._strays = defaultdict(list)  # The speech that each word's `heard` includes.
        for entry in filter(is_spoken, recording.unscripted):
            if entry["word_index"] in range(len(recording.words)):
                self._strays[id(recording.words[entry["word_index"]])].append(entry)

    def _span(self, start: float, end: float, margin: float = _MARGIN) -> Span | None:
        span = Span(max(0, start - margin), min(self._length, end + margin))
        return span if span.start < span.end else None

    def _next(self, starts: Any, time: float) -> float:
        index = np.searchsorted(starts, time)
        return float(starts[index]) if index < len(starts) else self._length

    def of(self, entry: Entry) -> Span | None:
        if not is_spoken(entry):
            return None
        heard = [entry, *self._strays.get(id(entry), ())]
        start, end = min(x["start_s"] for x in heard), max(x["end_s"] for x in heard)
        if "word" in entry and is_misheard(entry):  # `heard` reaches to the next word.
            end = min(self._next(self._starts, end), end + _MOST_AFTER_A_MISHEARD_WORD)
        return self._span(start, end)

    def after(self, time: float, margin: float) -> Span | None:
        """Where missing text should have been: between `time` and the next word."""
        return self._span(time, self._next(self._word_starts, time), margin)


def _passages(recording: AlignedRecording, corrections: Corrections) -> Iterator[Passage]:
    timeline, frame, time = _Timeline(recording), -1.0, 0.0
    for sentence in sentences_of(recording):
        edits = corrections.of_words(sentence.words)
        if sentence.entry["start"] is None:
            text, span = (
                sentence.entry["text"] or "",
                timeline.after(time, _AROUND_A_MISSING_SENTENCE),
            )
            gap, removal = _NATS_PER_CHARACTER * len(text), corrections.removal(sentence.words)
            yield Passage(frame, gap, text, span and time, span, (), "unspoken", removal)
            continue
        frame, words = sentence.entry["start"], []
        for entry, is_spaced, edit in zip(sentence.words, sentence.spaces(), edits, strict=True):
            if is_spoken(entry):
                span, time = timeline.of(entry), entry["end_s"]
            else:
                span = timeline.after(time, _AROUND_A_MISSING_WORD)
            words.append(Word(entry, is_spaced, span, edit))
        for start in range(0, len(words), _PASSAGE_WORDS):
            part = words[start : start + _PASSAGE_WORDS]
            first = next((x.entry for x in part if is_spoken(x.entry)), {})
            text = "".join(" " * x.is_spaced + written(x.entry) for x in part)
            gap, span = sum(x.entry["gap"] or 0 for x in part), covering([x.span for x in part])
            frame = first.get("start") or frame
            yield Passage(frame, gap, text, first.get("start_s"), span, part)
        frame = max([frame, *(entry["start"] or 0 for entry in sentence.words)])
    for entry in recording.unscripted:
        text, span, insertion = (
            entry["heard"] or "",
            timeline.of(entry),
            corrections.insertion(entry),
        )
        gap = _NATS_PER_CHARACTER * len(text)
        frame, time = entry["start"] or 0, entry["start_s"]
        yield Passage(frame, gap, text, time, span, (), "unscripted", insertion)


class ListedRow:
    """A row of the report's table, with its text and its passages in their own order."""

    def __init__(self, fields: dict[str, Any]) -> None:
        recording = AlignedRecording(
            duration=fields["duration"],
            words=without_nulls(fields.pop("words")),
            sentences=without_nulls(fields.pop("sentences")),
            unscripted=without_nulls(fields.pop("unscripted")),
        )
        text = fields["text"]
        if text is None:
            text = " ".join(each.entry["text"] or "" for each in sentences_of(recording))
        self.fields, self.length = fields, recording.length
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")  # As a text box would.
        passages = _passages(recording, Corrections(self.text, recording.words))
        self.passages = sorted(passages, key=lambda each: each.frame)
        # The places in `passages`, worst first.
        self.ranking = sorted(range(len(self.passages)), key=lambda i: -self.passages[i].gap)
