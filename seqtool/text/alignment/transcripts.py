"""Encodes a transcript for alignment, recording which labels form each word and sentence."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from seqtool.errors import Fault
from seqtool.kernels.contract import WILDCARD
from seqtool.text.alignment.numbers import Numbers
from seqtool.text.alignment.sentences import language_code, remark_spans
from seqtool.text.vocabulary.punctuation import UNSPACED_CHARACTER, closed_up
from seqtool.text.vocabulary.replacements import Replacements
from seqtool.text.vocabulary.units import MISSING
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.text.vocabulary.words import WordSplitter, WrittenWords

_CACHED_WORDS = 1 << 15
# A Chinese character takes about as long to say as this many letters.
_LETTERS_PER_SYLLABLE = 3
# A character that cannot be encoded may be heard as this many labels, up to a limit for its word.
_WILDCARDS_EACH, _MOST_WILDCARDS = (1, 0, 2, 3, 4, 5, 6, 8), 40


class EncodingError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _Reading(NamedTuple):
    spoken: str
    labels: list[int]


class _Word(NamedTuple):
    readings: Sequence[_Reading]
    written: str
    is_joined: bool


@dataclass
class Transcript:
    """A word has one reading, except that a number has several until `with_readings` picks one."""

    labels: list[int] = field(default_factory=list)
    # For each reading: its normalised text, and the range of its labels.
    words: list[str] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    # For each word. `Script` explains the last three.
    reading_counts: list[int] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    word_sentences: list[int] = field(default_factory=list)
    characters: list[int] = field(default_factory=list)
    starts_part: list[bool] = field(default_factory=list)
    is_optional: list[bool] = field(default_factory=list)

    sentences: list[str] = field(default_factory=list)
    numbers: int = 0  # How many words were read out.
    unencodable: list[int] = field(default_factory=list)  # The words that have wildcards.
    skipped: list[str] = field(default_factory=list)

    @property
    def has_choices(self) -> bool:
        return len(self.words) > len(self.written)

    @property
    def label_offsets(self) -> list[int]:
        """From the readings to the labels. A delimiter counts with the reading before it."""
        return [0, *self.firsts[1:], len(self.labels)] if self.words else [0]

    def with_readings(self, is_placed: Sequence[bool]) -> tuple["Transcript", list[int]]:
        """Keeps each word's reading whose labels are placed, or else its first. Also returns the
        places of the labels that are kept."""
        kept, bounds = list[int](), self.label_offsets
        chosen = replace(self, words=[], firsts=[], ends=[], reading_counts=[1] * len(self.written))
        for start, end in pairwise([0, *accumulate(self.reading_counts)]):
            own = next((r for r in range(start, end) if is_placed[self.firsts[r]]), start)
            chosen.words.append(self.words[own])
            chosen.firsts.append(len(kept) + self.firsts[own] - bounds[own])
            chosen.ends.append(len(kept) + self.ends[own] - bounds[own])
            kept += range(bounds[own], bounds[own + 1])
        chosen.labels = [self.labels[at] for at in kept]
        return chosen, kept


class Transcriber:
    """Turns texts into `Transcript`s.

    If `unknown` is "error" or "skip", the labels are those of `Vocabulary.encode`, but for numbers.
    If it is "wildcard", they suit a `Script`: what cannot be encoded gets the label WILDCARD, and
    there is no delimiter after a sentence, or on either side of a remark.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        replacements: Replacements | None,
        unknown: str,
        language: str | None,
    ) -> None:
        self._vocabulary, self._replacements, self._unknown = vocabulary, replacements, unknown
        self._units, self._language = vocabulary.units, language
        self._closing = [] if vocabulary.delimiter is None else [vocabulary.delimiter]
        # A text of tokens, such as phones, writes out its delimiters, so none is inserted.
        self._between = [] if vocabulary.kind == "tokens" else self._closing
        cached = lru_cache(_CACHED_WORDS)
        self._normalise, self._missing = cached(self._normalise_word), cached(self._units.missing)
        self._as_written = cached(lambda word: (_Reading(word, self._units.labels(word)),))
        self._read_out = cached(self._spoken_forms)

    @cached_property
    def _numbers(self) -> Numbers | None:
        """A model that has digits, as one for OCR does, reads a number as it is written."""
        is_literal = self._vocabulary.kind == "tokens" or not self._missing("1")
        return None if is_literal else Numbers(language_code(self._language))

    def _spoken_forms(self, word: str, before: str = "", after: str = "") -> list[str]:
        vocabulary = self._vocabulary
        forms = self._numbers.readings(word, before, after) if self._numbers else []
        plain = (vocabulary.without_punctuation(closed_up(form)) for form in forms)
        normalised = dict.fromkeys(map(vocabulary.normalise_characters, plain))
        return [x for x in normalised if x and not any(map(self._missing, x.split()))]

    def _normalise_word(self, word: str) -> str:
        normalised = self._vocabulary.normalise_characters(word)
        if fault := self._vocabulary.ambiguity(normalised):
            raise EncodingError(fault)
        if self._unknown == "wildcard" or not self._missing(normalised):
            return normalised
        if self._read_out(normalised):
            return normalised
        if self._unknown == "error":
            raise EncodingError(self._vocabulary.fault(normalised))
        return self._units.without_missing(normalised)

    def _with_wildcards(self, word: str, space: str) -> list[_Reading]:
        labels = self._units.labels(space + word)
        labels += [MISSING] * (MISSING not in labels)  # A tokenizer may drop what it lacks.
        counts = [
            n for n in _WILDCARDS_EACH if n <= 1 or n * labels.count(MISSING) <= _MOST_WILDCARDS
        ]
        ways = (
            [x for x in labels for x in ([WILDCARD] * n if x == MISSING else [x])] for n in counts
        )
        return [_Reading(word, way) for way in ways if way]

    def _other_readings(self, given: WrittenWords, is_first: bool) -> dict[int, list[_Reading]]:
        """The readings of the words that are not spoken as they are written, by their places."""
        found = {}
        words, is_missing = given.normalised, list(map(bool, map(self._missing, given.normalised)))
        for at, word in enumerate(words if any(is_missing) else ()):
            if not (is_missing[at] or (at and is_missing[at - 1])):
                continue
            own, earlier = given.written[at], given.written[at - 1] if at else ""
            is_attached = earlier.endswith(("-", "\u2013", "/")) and earlier[-2:-1].isdecimal()
            before = earlier + ("" if is_attached else " ") + "-" * own.lstrip("(").startswith("-")
            point = "0." * (own.lstrip("(-")[:1] == "." and own.lstrip("(-")[1:2].isdecimal())
            forms = self._read_out(point + word, before, "".join(words[at + 1 : at + 2]))
            starts_text = given.is_joined[at] or (is_first and not at)
            space = " " if self._vocabulary.is_subword and not starts_text else ""
            if forms := forms or (self._read_out(word) if is_missing[at] else []):
                found[at] = [_Reading(x, self._units.labels(space + x)) for x in forms]
            elif is_missing[at]:
                found[at] = self._with_wildcards(word, space)
        return found

    def _subwords(self, given: WrittenWords, run: list[int], is_first: bool) -> Iterator[_Word]:
        """Tokenizes the words together, and yields each with its labels. Words that share a subword
        are merged."""
        text = "".join(("" if given.is_joined[at] else " ") + given.normalised[at] for at in run)
        labels = iter(self._units.labels(text.lstrip() if is_first else text))
        spoken, written, is_joined, own, bytes_left = "", "", False, list[int](), 0
        for at in run:
            is_joined = is_joined if spoken else given.is_joined[at]
            written += (" " if spoken and not given.is_joined[at] else "") + given.written[at]
            spoken += given.normalised[at]
            bytes_left += len(given.normalised[at].encode())
            while bytes_left > 0 and (label := next(labels, -1)) >= 0:
                own.append(label)
                bytes_left -= len(self._vocabulary.pieces[label].strip())
            if not bytes_left:
                yield _Word([_Reading(spoken, own)], written, is_joined)
                spoken, written, own = "", "", []
        if spoken or next(labels, None) is not None:
            reason = f"the tokenizer's subwords do not add up to the words of {text.strip()[:60]!r}"
            raise EncodingError(Fault(reason, "write the text as the model was trained to"))

    def _encoded(
        self, given: WrittenWords, others: dict[int, list[_Reading]], is_first: bool
    ) -> list[Any]:
        """Returns a `_Word`, or a plain tuple like one, for each word."""
        if not self._vocabulary.is_subword:
            readings: list[Sequence[_Reading]] = list(map(self._as_written, given.normalised))
            for at, own in others.items():
                readings[at] = own
            return list(zip(readings, given.written, given.is_joined, strict=True))
        words: list[_Word] = []
        for is_other, run in groupby(range(len(given.written)), others.__contains__):
            if is_other:
                words += [_Word(others[at], given.written[at], given.is_joined[at]) for at in run]
            else:
                words += self._subwords(given, list(run), is_first and not words)
        return words

    def _add(self, given: WrittenWords, goes_on: bool, whole: Transcript) -> None:
        """Adds a part's words. If it `goes_on`, its last word is followed by a delimiter too."""
        others = self._other_readings(given, not whole.labels)
        words, labels = self._encoded(given, others, not whole.labels), whole.labels
        are_spaced = [*(not word[2] for word in words[1:]), goes_on]
        for (readings, written, _), is_spaced in zip(words, are_spaced, strict=True):
            if readings[0].labels == self._closing:
                labels += self._closing
                continue
            if others and WILDCARD in readings[0].labels:
                whole.unencodable.append(len(whole.written))
            whole.written.append(written)
            whole.reading_counts.append(len(readings))
            whole.characters.append(_spoken_length(readings[0].spoken) + is_spaced)
            for spoken, own in readings:
                whole.words.append(
                    spoken if spoken.isascii() else self._vocabulary.restore_special_tokens(spoken)
                )
                whole.firsts.append(len(labels))
                labels += own
                whole.ends.append(len(labels))
                if is_spaced:
                    labels += self._between
        whole.numbers += sum(own[0].spoken != given.normalised[at] for at, own in others.items())

    def _refuse_foreign(self, whole: Transcript) -> None:
        """Refuses a text of mostly unknown words, as in another alphabet: any speech fits it."""
        firsts = [0, *accumulate(whole.reading_counts)]
        unknown = (whole.words[firsts[at]] for at in whole.unencodable)
        foreign = [
            x for x in unknown if 2 * len(self._units.without_missing(x)) < sum(map(str.isalpha, x))
        ]
        if len(foreign) > max(2, len(whole.written) / 2):
            cause = self._vocabulary.fault(foreign[0]).reason
            remedy = "give the text as the model writes it, or another model"
            raise EncodingError(Fault(f"most of its words cannot be encoded: {cause}", remedy))

    def transcript(self, text: str, sentence_starts: Sequence[int]) -> Transcript:
        whole, vocabulary, is_script = Transcript(), self._vocabulary, self._unknown == "wildcard"
        splitter = WordSplitter(text, vocabulary, self._replacements, self._normalise)
        remarks = list(chain.from_iterable(remark_spans(text))) if is_script else []
        bounds = [*sentence_starts, len(text)]
        parts = [part for span in pairwise(bounds) for part in _parts(splitter, *span, remarks)]
        last_sentence = -1
        for index, (start, given) in enumerate(parts, 1):
            if (sentence := bisect_right(bounds, start) - 1) != last_sentence:
                whole.sentences.append(
                    " ".join(text[bounds[sentence] : bounds[sentence + 1]].split())
                )
                last_sentence = sentence
            is_joined = index < len(parts) and parts[index][1].is_joined[0]
            self._add(given, not (is_script or is_joined), whole)
            count = len(whole.written) - len(whole.word_sentences)
            whole.word_sentences += [len(whole.sentences) - 1] * count
            whole.starts_part += [True, *[False] * (count - 1)][:count]
            whole.is_optional += [bisect_right(remarks, start) % 2 == 1] * count
        if is_script and not whole.words:
            whole.labels.clear()
        elif not is_script and whole.labels[-1:] != self._closing:
            whole.labels += self._closing
        if whole.unencodable:
            self._refuse_foreign(whole)
        if self._unknown == "skip":
            spoken = self._replacements.applied(text)[0] if self._replacements else text
            words = vocabulary.normalise_characters(vocabulary.without_punctuation(spoken)).split()
            whole.skipped = [
                x for word in words for x in self._missing(word) if not self._read_out(word)
            ]
        return whole


def _parts(
    splitter: WordSplitter, start: int, end: int, remarks: Sequence[int]
) -> Iterator[tuple[int, WrittenWords]]:
    """Cuts a sentence at the ends of `remarks`, and yields each part's start and words. Punctuation
    that would be a part of its own stays with a neighbour."""
    starts = [start]
    if cuts := remarks[bisect_right(remarks, start) : bisect_left(remarks, end)]:
        trial = copy(splitter)  # It remembers the word before.
        starts = [a for a, b in pairwise([start, *cuts, end]) if trial.words(a, b).written]
    for own, span in zip(starts, pairwise([start, *starts[1:], end]), strict=False):
        if (given := splitter.words(*span)).written:
            yield own, given


def _spoken_length(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + (_LETTERS_PER_SYLLABLE - 1) * len(UNSPACED_CHARACTER.findall(text))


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
    whole.is_optional = [False] * len(whole.words)
    if whole.words:
        whole.sentences.append(" ".join(b"".join(pieces).decode(errors="replace").split()))
    return whole


def concatenate_field(transcripts: Iterable[Transcript], name: str) -> list[Any]:
    """Concatenates the list attribute `name` of all the transcripts."""
    return list(chain.from_iterable(map(attrgetter(name), transcripts)))
