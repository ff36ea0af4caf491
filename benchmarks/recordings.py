"""Speech whose true times are known, made from the outside data, to align to scripts.

The tests use these too.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

import seqtool
from seqtool import Ragged
from seqtool.kernels.contract import UNKNOWN_WORD
from seqtool.ops.ctc.script import Script, ctc_align_script

TOLERANCE = 5  # Frames.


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
        words = re.findall(r"[\w'$]+", sentence.upper())
        return [label for word in words for label in between + self.spell_word(word)][
            len(between) :
        ]

    def script(self, rows):
        """Each row is a list of sentences."""
        spelt = [[self.spell(sentence) for sentence in row] for row in rows]
        labels = [[label for sentence in row for label in sentence] for row in spelt]
        lengths, characters = ([list(map(len, row)) for row in each] for each in (spelt, rows))
        return Script(*(Ragged.from_sequences(x, np.int64) for x in (labels, lengths, characters)))

    def sentence_spans(self, logits, rows):
        """The first and last frames of all the rows' sentences: [0, 0] for one that is left out."""
        script = self.script(rows)
        spans = ctc_align_script(Ragged.from_sequences(logits), script, 0, self.delimiter).spans
        own = np.split(spans.values, np.cumsum(script.sentence_lengths.values)[:-1])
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
        return [vocabulary[c] for c in word] if set(word) <= set(vocabulary) else [UNKNOWN_WORD]

    said = [Utterance(logits[i], [Word(*w) for w in row["words"]]) for i, row in enumerate(rows)]
    return Model(spell_word, vocabulary["|"], 0.02, said)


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
        letters = model.spell_word(word)
        return letters if letters == [UNKNOWN_WORD] else spell_letters(letters)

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
