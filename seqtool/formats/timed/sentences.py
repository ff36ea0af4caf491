"""A recording's words, gathered into sentences."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from seqtool.formats.timed.recordings import AlignedRecording, Entry, is_spoken
from seqtool.text.vocabulary.punctuation import closed_up

# Where a table has no sentences, a silence of this many seconds ends one.
_SENTENCE_PAUSE = 0.6
_CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Sentence(NamedTuple):
    entry: Entry
    words: Sequence[Entry]

    def spaces(self) -> list[bool]:
        """For each word, whether the text has a space before it."""
        text, at, found = self.entry["text"] or "", 0, []
        for word in ("" if each["text"] == "" else written(each) for each in self.words):
            start = text.find(word, at)
            found.append(start != at)
            at = start + len(word) if start >= 0 else at
        return found

    def spoken_words(self) -> list[tuple[Entry, bool]]:
        """Each written word that was spoken, and whether a space comes before it. Where `replace`
        has made several words of one, they are joined again."""
        found: list[tuple[Entry, bool]] = []
        is_spaced, text = False, None
        for word, has_space in zip(self.words, self.spaces(), strict=True):
            is_spaced, is_first = is_spaced or has_space, word["text"] != ""
            text = written(word) if is_first else text
            if not is_spoken(word):
                continue
            if text is None and found:
                last, was_spaced = found.pop()
                more = {"end_s": word["end_s"], "word": f"{last['word']} {word['word']}"}
                found.append(
                    (last | more | {"gap": (last["gap"] or 0) + (word["gap"] or 0)}, was_spaced)
                )
            else:
                found.append((word | {"text": text}, is_spaced))
            is_spaced, text = False, None
        return found


def written(word: Entry) -> str:
    """The word as the transcript has it, or else as it was encoded."""
    return str(word["text"] or word["word"] or "")


def one_line(text: str | None) -> str:
    """Collapses white space, line breaks included, and removes control codes."""
    return " ".join(_CONTROL_CODES.sub("", " ".join((text or "").split())).split())


def _sentence_from(words: Sequence[Entry]) -> Sentence:
    scores = [word["score"] for word in words if word["score"] is not None]
    entry = {
        "text": closed_up(" ".join(map(written, words))),
        "start": words[0]["start"],
        "start_s": words[0]["start_s"],
        "end_s": words[-1]["end_s"],
        "score": sum(scores) / len(scores) if scores else None,
        "gap": None,
    }
    return Sentence(entry, words)


def _is_pause(before: Entry, after: Entry) -> bool:
    if is_spoken(before) and is_spoken(after):
        return bool(after["start_s"] - before["end_s"] >= _SENTENCE_PAUSE)
    return is_spoken(before) or is_spoken(after)


def _split_at_pauses(words: Sequence[Entry]) -> list[Sentence]:
    starts = [i for i in range(len(words)) if i == 0 or _is_pause(words[i - 1], words[i])]
    return [_sentence_from(words[start:end]) for start, end in pairwise([*starts, len(words)])]


def sentences_of(recording: AlignedRecording) -> list[Sentence]:
    """All sentences, spoken or not, in order. If the table has none, pauses divide the words."""
    if not recording.sentences:
        return _split_at_pauses(recording.words)
    words = defaultdict(list)
    for word in recording.words:
        words[word["sentence"]].append(word)
    return [Sentence(entry, words[index]) for index, entry in enumerate(recording.sentences)]
