"""Speech whose true times are known, made from the outside data, to align to scripts.

The tests use these too.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

import seqtool
from seqtool import Ragged
from seqtool.arrays import offsets_of
from seqtool.kernels.contract import WILDCARD
from seqtool.ops.ctc.script import Script, ctc_align_script
from seqtool.text.vocabulary.vocabulary import ragged_integers

TOLERANCE = 5  # Frames.


def words_of(sentence):
    return re.findall(r"[\w'$]+", sentence.upper())


class Word(NamedTuple):
    text: str
    start: int
    end: int


class Utterance(NamedTuple):
    logits: np.ndarray
    words: list[Word]

    @property
    def text(self):
        return " ".join(word.text for word in self.words)


class Model(NamedTuple):
    """A speller, and the model's output for each utterance. The blank is 0."""

    spell_word: Callable[[str], list[int]]
    delimiter: int | None
    frame_seconds: float
    utterances: list[Utterance]

    def spell(self, sentence):
        between = [] if self.delimiter is None else [self.delimiter]
        words = words_of(sentence)
        return [label for word in words for label in between + self.spell_word(word)][
            len(between) :
        ]

    def script(self, rows):
        """Each row is a list of sentences."""
        between, words = [] if self.delimiter is None else [self.delimiter], []
        for sentence in (sentence for row in rows for sentence in row):
            own = words_of(sentence)
            for at, word in enumerate(own, 1):
                goes_on = at < len(own)
                words.append(
                    (self.spell_word(word) + between * goes_on, len(word) + goes_on, at == 1)
                )
        labels, characters, starts = zip(*words, strict=True)
        offsets = offsets_of([sum(len(words_of(sentence)) for sentence in row) for row in rows])
        flags = np.array(starts), np.zeros(len(words), bool)
        return Script(
            ragged_integers(labels),
            np.arange(len(words) + 1),
            offsets,
            np.array(characters),
            *flags,
        )

    def word_spans(self, logits, rows, **options):
        """The first and last frames of all the rows' words: [0, 0] for one that is left out."""
        script, frames = self.script(rows), Ragged.from_sequences(logits)
        spans = ctc_align_script(frames, script, 0, self.delimiter, **options).spans.values
        lasts = script.readings.offsets[1:] - 1
        lasts -= script.readings.values[lasts] == self.delimiter
        return np.stack([spans[script.readings.offsets[:-1], 0], spans[lasts, 1]], 1)

    def sentence_spans(self, logits, rows):
        counts = [len(words_of(sentence)) for row in rows for sentence in row]
        own = np.split(self.word_spans(logits, rows), np.cumsum(counts)[:-1])
        placed = [each[each[:, 1] > 0] for each in own]
        return np.array([(each.min(), each.max()) if len(each) else (0, 0) for each in placed])

    def count_placed(self, logits, sentences):
        return int((self.sentence_spans(logits, [[text] for text in sentences])[:, 1] > 0).sum())


def characters(data):
    """The real model: characters and a delimiter, every 20 ms."""
    vocabulary = json.loads((data / "speech/vocab.json").read_text())
    logits = Ragged.from_arrow(pq.read_table(data / "speech/speech.parquet")["logits"])
    rows = map(json.loads, (data / "speech/expected.jsonl").read_text().splitlines())

    def spell_word(word):
        return [vocabulary.get(character, WILDCARD) for character in word]

    said = [Utterance(logits[i], [Word(*w) for w in row["words"]]) for i, row in enumerate(rows)]
    return Model(spell_word, vocabulary["|"], 0.02, said)


def inferred(path, data):
    """A real subword model: what `seqtool infer` wrote for the speech's recordings. The words' true
    times are those of its own strict alignment."""
    texts = pq.read_table(data / "speech/speech.parquet", columns=["id", "text"])
    table = seqtool.apply(seqtool.CtcAlign(join=texts, strict=True, peaks=True), path)
    logits, spellings, said = Ragged.from_arrow(table["logits"]), {}, []
    assert np.bincount(logits.values.argmax(1)).argmax() == logits.values.shape[1] - 1  # The blank.
    for index, row in enumerate(table.select(["words", "spans"]).to_pylist()):
        words = [Word(word["text"], word["start"], word["end"]) for word in row["words"]]
        for text, start, end in words:
            spellings[text] = [x["label"] + 1 for x in row["spans"] if start <= x["start"] < end]
        said.append(Utterance(np.roll(logits[index], 1, 1), words))
    return Model(spellings.get, None, table["duration"][0].as_py() / len(logits[0]), said)


def weakened(model, scale=1.0, noise=0.0):
    """With noise of that deviation on every logit, and then all of them scaled."""
    rng = np.random.default_rng(0)
    said = [
        Utterance((scale * (x + rng.normal(0, noise, x.shape))).astype(np.float32), words)
        for x, words in model.utterances
    ]
    return model._replace(utterances=said)


def _piece_speller(model, pieces):
    """Takes the longest piece each time. They are the letters, and the commonest runs of them."""
    words = [(0, *model.spell_word(w.text)) for each in model.utterances for w in each.words]
    runs = Counter(w[i : i + n] for w in words for n in range(2, 6) for i in range(len(w) - n + 1))
    letters = range(1, model.utterances[0].logits.shape[1])
    known = [(), *((c,) for c in letters), *((0, c) for c in letters)]  # 0 begins a word.
    known = list(dict.fromkeys(known + [run for run, _ in runs.most_common()]))[:pieces]
    ids = {piece: i for i, piece in enumerate(known)}

    def spell(letters):
        rest, labels = (0, *letters), []
        while rest:
            size = max(n for n in range(1, len(rest) + 1) if rest[:n] in ids)
            labels.append(ids[rest[:size]])
            rest = rest[size:]
        return labels

    return spell


def subwords(model, stride, pieces=512):
    """A simulated model of word pieces with no delimiter, and a frame for each `stride` of `model`.

    It has a spike for each piece of what `model` heard in a word's frames, mistakes included. The
    true pieces that differ from those share what the true word loses in `model`.
    """
    rng, spell_letters = np.random.default_rng(stride), _piece_speller(model, pieces)

    def spell_word(word):
        return spell_letters(model.spell_word(word))

    def simulate(real, real_words):
        logits = rng.normal(-15, 2, (len(real) // stride + 2, pieces)).astype(np.float32)
        logits[:, 0] = 0
        words, end = [], 0
        for word in real_words:
            own = real[word.start : word.end]
            heard = [c for c, _ in groupby(own.argmax(1)) if c not in (0, model.delimiter)]
            true, heard = spell_word(word.text), spell_letters(heard) if heard else []
            operands = (Ragged.from_sequences([x]) for x in (own, model.spell_word(word.text)))
            greedy = np.log(seqtool.activate(Ragged(own, [0, len(own)]), "softmax").values.max(1))
            loss = greedy.sum() - seqtool.ctc_align(*operands).path_score[0]
            start, count = max(end, word.start // stride), max(len(true), len(heard))
            needs_blanks = any(a == b for each in (true, heard) for a, b in pairwise(each))
            frames = start + np.arange(count) * max(1 + needs_blanks, len(own) // stride // count)
            logits[frames[: len(heard)], 0] = -abs(rng.normal(6, 2, len(heard)))
            logits[frames[: len(true)], true] = -loss / max(1, len(set(true) - set(heard)))
            logits[frames[: len(heard)], heard] = 0
            end = frames[-1] + 1
            words.append(Word(word.text, start, frames[len(true) - 1] + 1))
        return Utterance(logits, words)

    said = [simulate(*utterance) for utterance in model.utterances]
    return Model(spell_word, None, stride * model.frame_seconds, said)


class Recording(NamedTuple):
    logits: np.ndarray
    sentences: list[str]
    truth: np.ndarray  # Each sentence's span, or [0, 0] if it is not spoken.

    def count_right(self, spans):
        """(The spoken sentences that are within the tolerance, the others that are left out)."""
        is_spoken = self.truth[:, 1] > 0
        is_near = (abs(spans - self.truth) <= TOLERANCE).all(1) & (spans[:, 1] > 0)
        return np.array([is_near[is_spoken].sum(), (spans[~is_spoken, 1] == 0).sum()])


def joined(model, seed):
    """The utterances shuffled, with a sixth missing from the text and another from the audio."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(model.utterances))
    missing = rng.permutation(len(order))[: len(order) // 6 * 2]
    not_written, not_spoken = missing[::2], missing[1::2]
    logits, sentences, truth, frames = [], [], [], 0
    for at, i in enumerate(order):
        said = model.utterances[i]
        if at not in not_written:
            sentences.append(said.text)
            span = frames + said.words[0].start, frames + said.words[-1].end
            truth.append((0, 0) if at in not_spoken else span)
        if at not in not_spoken:
            logits.append(said.logits)
            frames += len(said.logits)
    return Recording(np.concatenate(logits), sentences, np.array(truth))


def openings(model, words):
    """The first few words of each utterance that has more, as utterances of their own."""
    longer = [said for said in model.utterances if len(said.words) > words]
    return [Utterance(x[: said[words].start], said[:words]) for x, said in longer]


def paired(utterances):
    return [said.logits for said in utterances], [said.text for said in utterances]


def with_a_wrong_word(model, words, trials=400):
    """The logits of openings of that many words, and their texts with one word replaced."""
    rng, short = np.random.default_rng(0), openings(model, words)
    others = [word.text for said in model.utterances for word in said.words]
    logits, texts = [], []
    for trial in range(trials):
        said = short[trial % len(short)]
        text = said.text.split()
        text[rng.integers(words)] = rng.choice([word for word in others if word not in text])
        logits.append(said.logits)
        texts.append(" ".join(text))
    return logits, texts


def share_near(spans, truth):
    return ((abs(spans - truth) <= TOLERANCE).all(1) & (spans[:, 1] > 0)).mean()


def _places_within(model, trials):
    """Yields an utterance, a place between two of its words, and another utterance."""
    rng, long = np.random.default_rng(0), [x for x in model.utterances if len(x.words) >= 4]
    for _ in range(trials):
        said, other = (long[i] for i in rng.choice(len(long), 2, replace=False))
        yield rng, said, int(rng.integers(1, len(said.words))), other


def with_an_aside(model, trials=200):
    """Logits with another utterance in mid-sentence, their texts, and the words' true spans."""
    logits, texts, truth = [], [], []
    for _, said, at, other in _places_within(model, trials):
        frame = said.words[at].start
        aside = other.logits[other.words[0].start :]
        logits.append(np.concatenate([said.logits[:frame], aside, said.logits[frame:]]))
        texts.append([said.text])
        truth += [np.add(word[1:], len(aside) * (i >= at)) for i, word in enumerate(said.words)]
    return logits, texts, np.array(truth)


def with_extra_words(model, trials=200):
    """Logits, texts with 3 to 7 more words in mid-sentence, and true spans: [0, 0] for those."""
    logits, texts, truth = [], [], []
    others = [word for said in model.utterances for word in said.words]
    for rng, said, at, _ in _places_within(model, trials):
        first = rng.integers(len(others) - 7)
        extra = [Word(word.text, 0, 0) for word in others[first : first + rng.integers(3, 8)]]
        words = [*said.words[:at], *extra, *said.words[at:]]
        logits.append(said.logits)
        texts.append([" ".join(word.text for word in words)])
        truth += [word[1:] for word in words]
    return logits, texts, np.array(truth)


def long_recording(model, frames, seed=0):
    """The model's words in a random order, so that no passage repeats, as logits and sentences. One
    sentence in twenty is missing from the text, and another from the speech."""
    rng = np.random.default_rng(seed)
    words = [
        (word.text, said.logits[word.start : after.start])
        for said in model.utterances
        for word, after in pairwise(said.words)
    ]
    logits, sentences, count = [], [], 0
    while count < frames:
        own, chance = (
            [words[i] for i in rng.integers(len(words), size=rng.integers(5, 25))],
            rng.random(),
        )
        sentences += [" ".join(text for text, _ in own).capitalize() + "."] * (chance > 0.05)
        if chance < 0.95:
            logits += [part for _, part in own]
            count += sum(len(part) for _, part in own)
    return np.concatenate(logits), sentences


def boundary_errors(data, **options):
    """[words, 2]: how many seconds later than the reference's each word starts and ends."""
    table = pq.read_table(data / "boundaries/spontaneous.parquet")
    align = seqtool.CtcAlign(**options)
    errors = []
    for row in seqtool.apply(align, table).select(["words", "reference"]).to_pylist():
        ours, theirs = [w for w in row["words"] if w["end"]], row["reference"]
        texts = ([word["word"].upper() for word in side] for side in (ours, theirs))
        for a, b, size in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
            errors += [
                (own["start_s"] - true["start_s"], own["end_s"] - true["end_s"])
                for own, true in zip(ours[a : a + size], theirs[b : b + size], strict=True)
            ]
    return np.array(errors)


def swapped(utterances):
    """Each utterance's logits, and the text of the next."""
    logits, texts = paired(utterances)
    return logits, texts[1:] + texts[:1]


def book(data):
    """In frames of 20 ms. Its true times include a little silence."""
    parts = json.loads((data / "book/truth.json").read_text())
    written = [part for part in parts if part["kind"] in ("ok", "unread")]
    truth = np.array([(part.get("start", 0), part.get("end", 0)) for part in written]) * 50
    return Recording(np.load(data / "book/book.npy"), [part["text"] for part in written], truth)
