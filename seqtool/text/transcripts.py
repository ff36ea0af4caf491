"""A transcript for aligning: its labels, and the words and sentences that they make up."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from seqtool.errors import Fault
from seqtool.ops.ctc_script import UNSPELT
from seqtool.text.replacements import Replacements
from seqtool.text.vocabulary import Vocabulary
from seqtool.text.words import WrittenWord, written_words
from seqtool.text.writing import UNSPACED_CHARACTER

_REMEMBERED_WORDS = 1 << 15
# A Chinese character takes about as long to say as this many letters.
_LETTERS_A_SYLLABLE = 3


class UnspeltError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Word(NamedTuple):
    word: str
    text: str
    sentence: int
    first: int  # Its labels are those from `first` up to `end`.
    end: int


class Sentence(NamedTuple):
    text: str
    labels: int
    characters: int


class Transcript(NamedTuple):
    labels: list[int]
    words: list[Word]
    sentences: list[Sentence]
    skipped: Sequence[str] = ()


class Transcriber:
    """With `unknown` of "error" or "skip" the labels are those of `Vocabulary.encode`. With
    "unspelt" they are a script's: a word that cannot be spelt is the label UNSPELT, and nothing
    stands between sentences."""

    def __init__(
        self, vocabulary: Vocabulary, replacements: Replacements | None, unknown: str
    ) -> None:
        self._vocabulary, self._replacements, self._unknown = vocabulary, replacements, unknown
        self._units = vocabulary.units
        self._spelt = lru_cache(_REMEMBERED_WORDS)(vocabulary.spelt)
        self._missing = lru_cache(_REMEMBERED_WORDS)(self._units.missing)
        self._labels = lru_cache(_REMEMBERED_WORDS)(self._units.labels)

    def _written(self, text: str, starts: Sequence[int], skipped: list[str]) -> list[WrittenWord]:
        def spell(word: str) -> str:
            spelt = self._spelt(word)
            if fault := self._vocabulary.ambiguity(spelt):
                raise UnspeltError(fault)
            if self._unknown == "unspelt" or not self._missing(spelt):
                return spelt
            if self._unknown == "error":
                raise UnspeltError(self._vocabulary.fault(spelt))
            skipped.extend(self._missing(spelt))
            return self._units.without_missing(spelt)

        return written_words(text, starts, self._vocabulary, self._replacements, spell)

    def _with_subwords(
        self, run: list[WrittenWord], is_first: bool
    ) -> Iterator[tuple[WrittenWord, list[int]]]:
        """The tokenizer sees the words together. Two that share a subword become one."""
        text = "".join(word.spelt if word.is_joined else f" {word.spelt}" for word in run)
        labels = iter(self._units.labels(text.lstrip() if is_first else text))
        held, own, lacking = None, [], 0
        for word in run:
            lacking += len(word.spelt.encode())
            while lacking > 0 and (label := next(labels, -1)) >= 0:
                own.append(label)
                lacking -= len(self._vocabulary.pieces[label].strip())
            if held is not None:
                space = "" if word.is_joined else " "
                word = held._replace(
                    spelt=held.spelt + word.spelt, text=held.text + space + word.text
                )
            held = word if lacking else None
            if not lacking:
                yield word, own
                own = []
        if held is not None or next(labels, None) is not None:
            reason = f"the tokenizer's subwords do not add up to the words of {text.strip()[:60]!r}"
            raise UnspeltError(Fault(reason, "write the text as the model was trained to"))

    def _with_labels(self, words: list[WrittenWord]) -> Iterator[tuple[WrittenWord, list[int]]]:
        if not self._vocabulary.is_subword:
            for word in words:
                yield word, [UNSPELT] if self._missing(word.spelt) else self._labels(word.spelt)
            return
        runs = groupby(words, lambda word: bool(self._missing(word.spelt)))
        for index, (is_unspelt, run) in enumerate(runs):
            if is_unspelt:
                yield from ((word, [UNSPELT]) for word in run)
            else:
                yield from self._with_subwords(list(run), index == 0)

    def transcript(self, text: str, sentence_starts: Sequence[int]) -> Transcript:
        """A sentence without a word is left out."""
        vocabulary, is_script = self._vocabulary, self._unknown == "unspelt"
        # Where the text is tokens, the delimiter is one that it writes out.
        between = [] if vocabulary.delimiter is None else [vocabulary.delimiter]
        implied = [] if vocabulary.kind == "tokens" else between
        skipped: list[str] = []
        whole = Transcript([], [], [], skipped)
        labels, bounds = whole.labels, list(pairwise([*sentence_starts, len(text)]))
        spelt = self._with_labels(self._written(text, sentence_starts, skipped))
        for number, own in groupby(spelt, lambda pair: pair[0].sentence):
            start, characters = len(labels), 0
            for word, ids in own:
                if not word.is_joined and len(labels) > (start if is_script else 0):
                    labels += implied
                labels += ids
                characters += _characters(word.spelt) + (not word.is_joined)
                if ids != between:
                    shown, place = vocabulary.shown(word.spelt), len(whole.sentences)
                    whole.words.append(
                        Word(shown, word.text, place, len(labels) - len(ids), len(labels))
                    )
            written = " ".join(text[slice(*bounds[number])].split())
            whole.sentences.append(Sentence(written, len(labels) - start, max(1, characters - 1)))
        if not is_script and labels[-1:] != between:
            labels += between
        return whole


def _characters(word: str) -> int:
    syllables = 0 if word.isascii() else len(UNSPACED_CHARACTER.findall(word))
    return len(word) + (_LETTERS_A_SYLLABLE - 1) * syllables


def transcript_of_labels(labels: list[int], vocabulary: Vocabulary) -> Transcript:
    """One sentence, whose words end at the tokens' spaces and at each Chinese character."""
    pieces = [vocabulary.pieces[label] for label in labels]
    cuts = {0, len(labels)}
    for at, piece in enumerate(pieces):
        stands_alone = labels[at] == vocabulary.delimiter or (
            not piece.isascii() and UNSPACED_CHARACTER.search(piece.decode(errors="ignore"))
        )
        if stands_alone or piece.startswith(b" "):
            cuts.add(at)
        if stands_alone or (piece.endswith(b" ") and piece.strip()):
            cuts.add(at + 1)
    words = []
    for first, end in pairwise(sorted(cuts)):
        if word := b"".join(pieces[first:end]).decode(errors="replace").strip():
            words.append(Word(word, word, 0, first, end))
    text = " ".join(b"".join(pieces).decode(errors="replace").split())
    return Transcript(labels, words, [Sentence(text, len(labels), len(text))] if words else [])
