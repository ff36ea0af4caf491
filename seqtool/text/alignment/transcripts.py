"""Encodes a transcript for alignment, recording which labels form each word and sentence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from seqtool.errors import Fault
from seqtool.kernels.contract import UNKNOWN_WORD
from seqtool.text.vocabulary.punctuation import UNSPACED_CHARACTER
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.text.vocabulary.words import WordSplitter, WrittenSentence

_CACHED_WORDS = 1 << 15
# A Chinese character takes about as long to say as this many letters.
_LETTERS_PER_SYLLABLE = 3


class EncodingError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _Word(NamedTuple):
    normalised: str
    written: str
    is_joined: bool
    labels: list[int]


@dataclass
class Transcript:
    labels: list[int] = field(default_factory=list)
    # For each word: its normalised and written forms, its sentence, and the range of its labels.
    words: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    word_sentences: list[int] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    # For each sentence: its text, and how many labels and characters it has.
    sentences: list[str] = field(default_factory=list)
    sentence_lengths: list[int] = field(default_factory=list)
    sentence_characters: list[int] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class Transcriber:
    """Turns texts into `Transcript`s.

    If `unknown` is "error" or "skip", the labels are those of `Vocabulary.encode`. If it is
    "unknown_word", they suit a `Script`: a word that cannot be encoded gets the label UNKNOWN_WORD,
    and there is no delimiter between sentences.
    """

    def __init__(
        self, vocabulary: Vocabulary, replacements: Replacements | None, unknown: str
    ) -> None:
        self._vocabulary, self._replacements, self._unknown = vocabulary, replacements, unknown
        self._units = vocabulary.units
        self._closing = [] if vocabulary.delimiter is None else [vocabulary.delimiter]
        # A text of tokens, such as phones, writes out its delimiters, so none is inserted.
        self._between = [] if vocabulary.kind == "tokens" else self._closing
        cached = lru_cache(_CACHED_WORDS)
        self._normalise, self._labels = cached(self._normalise_word), cached(self._word_labels)
        self._missing = cached(self._units.missing)

    def _normalise_word(self, word: str) -> str:
        normalised = self._vocabulary.normalise_characters(word)
        if fault := self._vocabulary.ambiguity(normalised):
            raise EncodingError(fault)
        if self._unknown == "unknown_word" or not self._missing(normalised):
            return normalised
        if self._unknown == "error":
            raise EncodingError(self._vocabulary.fault(normalised))
        return self._units.without_missing(normalised)

    def _word_labels(self, normalised: str) -> list[int]:
        if not self._missing(normalised):
            return self._units.labels(normalised)
        # A model that has digits reads text as it is written, so it can check the 222 of £222.
        rest = self._units.without_missing(normalised)
        is_literal = not self._missing("1") and any(map(str.isalnum, rest))
        return self._units.labels(rest) if is_literal else [UNKNOWN_WORD]

    def _subwords(self, run: list[_Word], is_first: bool) -> Iterator[_Word]:
        """Tokenizes the words together, and yields each with its labels. Words that share a subword
        are merged."""
        text = "".join(word.normalised if word.is_joined else f" {word.normalised}" for word in run)
        labels = iter(self._units.labels(text.lstrip() if is_first else text))
        pending, bytes_left = None, 0
        for word in run:
            bytes_left += len(word.normalised.encode())
            if pending is not None:
                written = pending.written + ("" if word.is_joined else " ") + word.written
                word = pending._replace(
                    normalised=pending.normalised + word.normalised, written=written
                )
            while bytes_left > 0 and (label := next(labels, -1)) >= 0:
                word.labels.append(label)
                bytes_left -= len(self._vocabulary.pieces[label].strip())
            pending = word if bytes_left else None
            if not bytes_left:
                yield word
        if pending is not None or next(labels, None) is not None:
            reason = f"the tokenizer's subwords do not add up to the words of {text.strip()[:60]!r}"
            raise EncodingError(Fault(reason, "write the text as the model was trained to"))

    def _with_labels(self, sentence: WrittenSentence, is_first: bool) -> Iterable[Sequence[Any]]:
        """Returns the sentence's three per-word lists, and a fourth with each word's labels."""
        if not self._vocabulary.is_subword:
            return *sentence[1:], list(map(self._labels, sentence.normalised))
        words: list[_Word] = []
        given = (_Word(*each, []) for each in zip(*sentence[1:], strict=True))
        for is_unknown_word, run in groupby(
            given, lambda word: bool(self._missing(word.normalised))
        ):
            if is_unknown_word:
                words += [word._replace(labels=[UNKNOWN_WORD]) for word in run]
            else:
                words += list(self._subwords(list(run), is_first and not words))
        return zip(*words, strict=True)

    def _add(self, sentence: WrittenSentence, whole: Transcript) -> None:
        normalised, written, is_joined, word_labels = self._with_labels(
            sentence, not whole.sentences
        )
        labels, start, between = whole.labels, len(whole.labels), self._between
        first_between = start if self._unknown == "unknown_word" else 0
        for word, text, joined, ids in zip(
            normalised, written, is_joined, word_labels, strict=True
        ):
            if not joined and len(labels) > first_between:
                labels += between
            if ids != self._closing:
                whole.words.append(
                    word if word.isascii() else self._vocabulary.restore_special_tokens(word)
                )
                whole.written.append(text)
                whole.firsts.append(len(labels))
                whole.ends.append(len(labels) + len(ids))
            labels += ids
        whole.word_sentences += [len(whole.sentences)] * (
            len(whole.words) - len(whole.word_sentences)
        )
        whole.sentences.append(sentence.text)
        whole.sentence_lengths.append(len(labels) - start)
        whole.sentence_characters.append(
            _spoken_length("".join(normalised)) + is_joined[1:].count(False)
        )

    def _refuse_foreign(self, whole: Transcript) -> None:
        """Refuses a text of mostly unknown words, as in another alphabet: any speech fits it."""
        unknown_words = compress(
            whole.words, (whole.labels[at] == UNKNOWN_WORD for at in whole.firsts)
        )
        foreign = [word for word in unknown_words if not any(map(str.isdigit, word))]
        if len(foreign) > max(2, len(whole.words) / 2):
            cause = self._vocabulary.fault(foreign[0]).reason
            remedy = "give the text as the model writes it, or another model"
            raise EncodingError(Fault(f"most of its words cannot be encoded: {cause}", remedy))

    def transcript(self, text: str, sentence_starts: Sequence[int]) -> Transcript:
        whole, vocabulary = Transcript(), self._vocabulary
        splitter = WordSplitter(text, vocabulary, self._replacements, self._normalise)
        for sentence in splitter.sentences(sentence_starts):
            self._add(sentence, whole)
        if self._unknown != "unknown_word" and whole.labels[-1:] != self._closing:
            whole.labels += self._closing
        if self._unknown == "unknown_word" and UNKNOWN_WORD in whole.labels:
            self._refuse_foreign(whole)
        if self._unknown == "skip":
            spoken = self._replacements.applied(text)[0] if self._replacements else text
            normalised = vocabulary.normalise_characters(vocabulary.without_punctuation(spoken))
            whole.skipped = [unit for word in normalised.split() for unit in self._missing(word)]
        return whole


def _spoken_length(text: str) -> int:
    syllables = 0 if text.isascii() else len(UNSPACED_CHARACTER.findall(text))
    return len(text) + (_LETTERS_PER_SYLLABLE - 1) * syllables


def transcript_of_labels(labels: list[int], vocabulary: Vocabulary) -> Transcript:
    """Makes a one-sentence transcript, split into words at spaces and at Chinese characters."""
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
    whole = Transcript(labels)
    for first, end in pairwise(sorted(cuts)):
        if word := b"".join(pieces[first:end]).decode(errors="replace").strip():
            whole.words.append(word)
            whole.firsts.append(first)
            whole.ends.append(end)
    whole.written, whole.word_sentences = whole.words, [0] * len(whole.words)
    if whole.words:
        whole.sentences.append(" ".join(b"".join(pieces).decode(errors="replace").split()))
    return whole


def concatenate_field(transcripts: Iterable[Transcript], name: str) -> list[Any]:
    """Concatenates the list attribute `name` of all the transcripts."""
    return list(chain.from_iterable(map(attrgetter(name), transcripts)))
