"""Cuts a recording into clips for training, each of which holds exactly the speech of its text."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from seqtool.formats.timed.recordings import AlignedRecording, Entry, is_spoken
from seqtool.formats.timed.sentences import Sentence, one_line, sentences_of, written
from seqtool.text.vocabulary.punctuation import closed_up

# So that no sound is cut off, a clip gets up to this many seconds more at each end.
_MARGIN = 0.2
# In choosing where to cut, punctuation counts as this many seconds of silence.
_PUNCTUATION_SECONDS = 0.1
_SHORTEST_SHARE = 0.15  # A cut leaves at least this share of the speech on each side, if it can.

_Words = list[tuple[Entry, bool]]  # Each word, and whether a space comes before it.


class Clip(NamedTuple):
    start: float
    end: float
    text: str
    spoken_text: str | None
    score: float | None
    gap: float | None
    worst_gap: float | None  # The largest gap of a word.


def _without_strays(recording: AlignedRecording) -> AlignedRecording:
    """Takes the speech that the text lacks out of the words' gaps, since no clip holds it."""
    strays = Counter[int]()
    for entry in recording.unscripted:
        strays[entry["word_index"]] += entry["gap"] or 0
    return recording._replace(
        words=[
            word | {"gap": max(0, word["gap"] - strays[i])} if i in strays and word["gap"] else word
            for i, word in enumerate(recording.words)
        ]
    )


def _clip_of(words: _Words, sentence: Sentence) -> Clip:
    entries, whole = [word for word, _ in words], sentence.entry
    start, end = entries[0]["start_s"], entries[-1]["end_s"]
    scores, gaps = ([x[name] for x in entries if x[name] is not None] for name in ("score", "gap"))
    text, score, gap = whole["text"], whole["score"], whole["gap"]
    if not all(map(is_spoken, sentence.words)) or (start, end) != (
        whole["start_s"],
        whole["end_s"],
    ):
        text = "".join(" " * is_spaced + written(word) for word, is_spaced in words)
        score = sum(scores) / len(scores) if scores else None
        gap = None if gap is None else min(sum(gaps), gap)
    spoken = closed_up(" ".join(x["word"] or "" for x in entries))
    worst = None if gap is None else min(max(gaps, default=0), gap)
    return Clip(start, end, one_line(text), spoken, score, gap, worst)


def _cut_at_pauses(words: _Words, seconds: float) -> Iterator[_Words]:
    start, end = words[0][0]["start_s"], words[-1][0]["end_s"]
    if end - start <= seconds or len(words) == 1:
        yield words
        return

    def merit(index: int) -> tuple[bool, bool, float, float]:
        (before, _), (after, is_spaced) = words[index - 1 : index + 1]
        shorter = min(before["end_s"] - start, end - after["start_s"])
        pause = after["start_s"] - before["end_s"]
        pause += _PUNCTUATION_SECONDS * (not written(before)[-1:].isalnum())
        return shorter >= _SHORTEST_SHARE * (end - start), is_spaced, round(pause, 3), shorter

    cut = max(range(1, len(words)), key=merit)
    yield from _cut_at_pauses(words[:cut], seconds)
    yield from _cut_at_pauses(words[cut:], seconds)


def _clips_of_sentence(sentence: Sentence, asides: list[float], seconds: float) -> Iterator[Clip]:
    """Cuts the sentence where speech starts that it lacks, and then where it is too long."""
    if not sentence.words and is_spoken(entry := sentence.entry):
        times, gap = (entry["start_s"], entry["end_s"]), entry["gap"]
        yield Clip(*times, one_line(entry["text"]), None, entry["score"], gap, gap)
    spoken = sentence.spoken_words()
    for _, stretch in groupby(spoken, lambda word: bisect_right(asides, word[0]["start_s"])):
        for words in _cut_at_pauses(list(stretch), seconds):
            yield _clip_of(words, sentence)


def clips_of(recording: AlignedRecording, seconds: float) -> Iterator[Clip]:
    """Only a clip of one word can be longer than `seconds`. Margins stop halfway to any speech."""
    asides = [(x["start_s"], x["end_s"], None) for x in recording.unscripted if is_spoken(x)]
    starts = [start for start, _, _ in asides]
    clips = [
        (clip.start, clip.end, clip)
        for sentence in sentences_of(_without_strays(recording))
        for clip in _clips_of_sentence(sentence, starts, seconds)
    ]
    said = sorted([*clips, *asides], key=lambda each: each[0])
    for index, (start, end, clip) in enumerate(said):
        before = (start - said[index - 1][1]) / 2 if index else start
        after = (said[index + 1][0] - end) / 2 if index + 1 < len(said) else recording.length - end
        margin = min(_MARGIN, (seconds - (end - start)) / 2)
        before, after = (max(0, min(room, margin)) for room in (before, after))
        if clip:
            yield clip._replace(start=start - before, end=end + after)
