"""Alignment to a script: against brute force, on planted speech, and on real speech."""

import itertools
from functools import cache

import numpy as np
import pytest

import seqtool
from benchmarks import recordings
from seqtool import Ragged
from seqtool.arrays import offsets_of
from seqtool.kernels import reference
from seqtool.kernels.contract import WILDCARD
from seqtool.ops.ctc import script as script_module
from seqtool.ops.ctc.script import Script, ctc_align_script
from seqtool.ops.ctc.script_costs import (
    FREE_COST,
    OPENING_COST,
    SKIP_COST,
    SKIP_COST_IN_SPOKEN_SENTENCE,
    USUAL_CONTRAST,
    WILDCARD_COST,
)
from tests.helpers.scripts import even_script, random_batch
from tests.support import ctc_rows


def spelling_costs(reading, losses):
    """The cost of each way to fill the frames with the reading, from first label to last."""
    states = [state for label in reading for state in (label, 0)][:-1]
    for lengths in itertools.product(range(len(losses) + 1), repeat=len(states)):
        if sum(lengths) == len(losses) and all(lengths[::2]):
            between = zip(itertools.pairwise(reading), lengths[1::2], strict=True)
            if all(blanks or a != b or a == WILDCARD for (a, b), blanks in between):
                yield losses[np.arange(len(losses)), np.repeat(states, lengths)].sum()


def least_cost(batch):
    """Tries every way to share out one row's frames among readings, silences and asides."""
    losses = batch.rows.logits.max(1, keepdims=True) - batch.rows.logits
    silences, frames, words = [0, batch.delimiter], len(losses), len(batch.skip_costs)
    aside = losses[:, silences].min(1).clip(max=batch.free_costs[0])
    losses = np.c_[losses, np.delete(losses, silences, 1).min(1) + batch.wildcard_costs[0]]
    readings = np.split(batch.rows.labels, batch.label_offsets[1:-1])

    def skip(start, end):
        ends = batch.cutting_costs[start] + batch.cutting_costs[end]
        if batch.opening_costs[start : end + 1].all():
            ends = min(ends, batch.opening_costs[end])
        return batch.skip_costs[start:end].sum() + ends

    def choices(t, at, after):
        if t == frames:
            yield 0 if at == words else np.inf
            return
        yield losses[t, 0] + rest(t + 1, at, "silence")
        yield batch.opening_costs[at] * (after != "aside") + aside[t] + rest(t + 1, at, "aside")
        if at < words and not (after == "word" and batch.needs_blank[at]):
            own = readings[slice(*batch.reading_offsets[at : at + 2])]
            for reading, end in itertools.product(own, range(t + 1, frames + 1)):
                spelt = min(spelling_costs(reading, losses[t:end]), default=np.inf)
                yield spelt + rest(end, at + 1, "word")

    @cache
    def rest(t, at, after):
        ends = () if after == "skip" else range(at + 1, words + 1)
        return min([*choices(t, at, after), *(skip(at, to) + rest(t, to, "skip") for to in ends)])

    return rest(0, 0, "silence")


@pytest.mark.parametrize("delimiter", [0, 2])
def test_the_reference_equals_brute_force(delimiter):
    rng = np.random.default_rng(delimiter)
    for frames, length, _ in itertools.product(range(7), range(10), range(3)):
        logits, labels = ctc_rows(rng, [(frames, length)], 4, "float64", 3)
        logits.values.round(out=logits.values)
        batch = random_batch(rng, logits, labels, 2, delimiter=delimiter)
        score, gap, status = np.empty(1), np.empty(1), np.empty(1, np.int8)
        of_labels = np.empty((length, 2), int), np.empty(length)
        of_frames = np.empty(frames), np.empty(frames, bool)
        reference.ctc_script(score, gap, status, *of_labels, *of_frames, batch)
        log_peaks = logits.values.max(1) - np.logaddexp.reduce(logits.values, 1)
        assert gap[0] == least_cost(batch)
        assert score[0] == pytest.approx(log_peaks.sum() - gap[0])


ALPHABET = "_ abcdefghijklmnopqrstuvwxyz"
PAUSE = "_" * 12


def script_of(rows):
    """A row is its sentences. # is a wildcard, / parts a word's readings, and ( starts a remark."""
    words, starts, optional = [], [], []
    for sentence in itertools.chain(*rows):
        own = sentence.strip("()").split()
        for at, word in enumerate(own, 1):
            words.append([reading + " " * (at < len(own)) for reading in word.split("/")])
            starts.append(at == 1)
            optional.append(sentence[0] == "(")
    labels = [[ALPHABET.find(c) for c in reading] for word in words for reading in word]
    return Script(
        Ragged.from_sequences(labels),
        offsets_of(list(map(len, words))),
        offsets_of([len(" ".join(row).split()) for row in rows]),
        *map(np.array, ([len(word[0]) for word in words], starts, optional)),
    )


def align(rows, contrast=16, delimiter=1, **options):
    """A row is its frames, a character each, and its sentences."""
    frames = [contrast * np.eye(len(ALPHABET))[list(map(ALPHABET.index, row[0]))] for row in rows]
    script = script_of([row[1] for row in rows])
    return ctc_align_script(Ragged.from_sequences(frames), script, 0, delimiter, **options)


def heard(frames, sentences):
    """The alignment of one row, and the frames of each reading that it uses."""
    best = align([(frames, sentences)])
    readings = np.split(best.spans.values, script_of([sentences]).readings.offsets[1:-1])
    return best, [frames[own[0, 0] : own[-1, 1]] for own in readings if own.any()]


@pytest.mark.parametrize("contrast", [4, 16, 32])
def test_costs_are_counted_where_they_arise(on, contrast):
    rows = [("xy_ab_cd_", ["ab", "mno", "cd"]), ("", ["ab"]), ("q _", []), ("ab", ["ab", "k"])]
    best = align(rows, contrast, **on)
    free, skip = FREE_COST * contrast, 2 * SKIP_COST * contrast  # A letter is also a label.
    spoken = [[3, 4], [4, 5], [0, 0], [0, 0], [0, 0], [6, 7], [7, 8]]
    assert best.spans.to_list() == [spoken, [[0, 0]] * 2, [], [[0, 1], [1, 2], [0, 0]]]
    assert best.lost.to_list() == [[free, free, *[0] * 7], [], [free, 0, 0], [0, 0]]
    gaps = [2 * free + 3 * skip, 4 * SKIP_COST * USUAL_CONTRAST, free, skip]
    assert best.path_gap == pytest.approx(gaps)
    assert np.flatnonzero(best.is_unscripted.values).tolist() == [0, 1, 9]
    assert "".join(ALPHABET[c] for c in best.best[0]) == rows[0][0]
    log_peak = -np.log1p((len(ALPHABET) - 1) * np.exp(-contrast))
    np.testing.assert_allclose(best.path_score, log_peak * best.best.lengths - best.path_gap)


def test_equal_labels_need_a_frame_between_sentences(on):
    best = align([("ab_bc", ["ab", "bc"]), ("abcd", ["ab", "cd"]), ("abbc", ["ab", "bc"])], **on)
    assert best.path_gap.tolist()[:2] == [0, 0]
    assert best.path_gap[2] > 0


START, END = "quick brown foxes", "jumped over lazy dogs"


@pytest.mark.parametrize(
    ("said", "written", "cost"),
    [
        ("ten ", "one/ten/six", 0),
        ("six ", "one/ten/six", 0),
        ("hmhmhmhm ", "", OPENING_COST + 8 * FREE_COST),
        ("", "which might", OPENING_COST + 12 * max(2 * SKIP_COST, SKIP_COST_IN_SPOKEN_SENTENCE)),
    ],
)
def test_readings_asides_and_skips_within_a_sentence(said, written, cost):
    best, words = heard(f"{START} {said}{END}", [f"{START} {written} {END}"])
    assert "".join(words).split() == f"{START} {said if written else ''}{END}".split()
    assert best.path_gap[0] == pytest.approx(16 * cost)


@pytest.mark.parametrize("frames", ["we won_so far", "we won_big laugh_so far"])
def test_a_remark_need_not_be_spoken(frames):
    best, words = heard(frames, ["we won", "(big laugh)", "so far"])
    assert "".join(words) == frames.replace("_", "")
    assert best.path_gap[0] == 0


@pytest.mark.parametrize(
    ("frames", "sentences", "taken"),
    [
        ("the cafe is shut", ["the caf# is shut"], ["e"]),
        ("in _twenty_ we won", ["in # we won"], ["twenty"]),
        ("at   six_ _ten  we won", ["at # # we won"], ["six", "ten"]),
        ("_twenty_", ["#"], ["twenty"]),
        (f"hi folks{PAUSE}twenty was fun", ["# was fun"], ["twenty"]),
        (f"it was twenty{PAUSE}thanks folks", ["it was #"], ["twenty"]),
        (f"we won ten{PAUSE}um{PAUSE}six days", ["we won #", "# days"], ["ten", "six"]),
        (f"at home{PAUSE}my aside{PAUSE}at six we won", ["at # we won"], ["six"]),
        (f"we won{PAUSE}", ["we won", "#"], [""]),
        ("we won", ["a # of them", "we won"], [""]),
    ],
)
def test_a_wildcard_gets_its_own_speech(frames, sentences, taken):
    best = align([(frames, sentences)])
    spans = best.spans.values[np.array(list("".join(sentences))) == "#"]
    assert [frames[start:end] for start, end in spans] == taken
    for start, end in spans:
        assert best.lost.values[start:end] == pytest.approx(16 * WILDCARD_COST)
        assert not best.is_unscripted.values[start:end].any()


def test_wildcards_need_no_delimiter_or_blank_between_them():
    assert align([("abxycd", ["ab##cd"])], delimiter=None).spans[0][:, 0].tolist() == [*range(6)]


@pytest.mark.parametrize("repeats", [False, True])
def test_a_long_row_is_cut_unless_its_text_repeats(repeats, monkeypatch):
    rng, cuts, safe_cuts = np.random.default_rng(0), [], script_module.safe_cuts

    def sentence():
        words = (rng.permutation(list(ALPHABET[2:]))[: rng.integers(2, 8)] for _ in range(10))
        return " ".join(map("".join, words))

    def recorded_cuts(*arguments):
        for row, words, frames in safe_cuts(*arguments):
            cuts.extend(words)
            yield row, words, frames

    monkeypatch.setattr(script_module, "safe_cuts", recorded_cuts)
    said = [sentence() for _ in range(6)] * 10 if repeats else [sentence() for _ in range(60)]
    said[20] = aside = sentence()
    before, unspoken, after = [*said[:20], *said[21:40]], sentence(), said[40:]
    frames = PAUSE.join(said)
    rows = [("ab", ["ab"]), (frames, [*before, unspoken, *after]), ("_cd", ["cd"])]
    whole = align(rows, may_cut=False)
    assert not cuts
    best = align(rows)
    assert len(cuts) == 0 if repeats else len(cuts) >= 5
    assert best.spans.to_list() == whole.spans.to_list()
    own = np.flatnonzero(np.array(list(frames.replace(aside, "_" * len(aside)))) != "_")
    skipped = np.full(len(unspoken), len("".join(before)))
    np.testing.assert_array_equal(best.spans[1], np.insert(np.c_[own, own + 1], skipped, 0, 0))
    cost = FREE_COST * len(aside.replace(" ", "")) + 2 * SKIP_COST * len(unspoken)
    assert best.path_gap == pytest.approx([0, 16 * cost, 0])


def test_bad_input_is_refused():
    logits, script = Ragged(np.eye(3) * 9, [0, 3]), even_script(Ragged([1, 2], [0, 2]), 1)
    with pytest.raises(seqtool.BadRowsError, match=r"label 3 .* out of range"):
        ctc_align_script(logits, even_script(Ragged([WILDCARD, 3], [0, 2]), 2))
    with pytest.raises(seqtool.DataError, match="each reading a label"):
        ctc_align_script(logits, script._replace(readings=Ragged([1, 2], [0, 0, 2])))
    with pytest.raises(seqtool.DataError, match="each word needs a reading"):
        ctc_align_script(logits, script._replace(reading_offsets=np.array([0, 0, 2])))
    with pytest.raises(seqtool.UsageError, match="delimiter 3 is not one of the 3 classes"):
        ctc_align_script(logits, script, 0, 3)


@pytest.fixture(scope="module")
def real(shared):
    return recordings.characters(shared)


@pytest.fixture(scope="module", params=["characters", "flat", "40 ms", "80 ms"])
def model(request, real):
    if request.param.endswith("ms"):
        return recordings.subwords(real, int(request.param[:2]) // 20)
    return recordings.weakened(real, 0.25) if request.param == "flat" else real


def test_a_text_that_matches_keeps_its_word_times(real):
    logits = Ragged.from_sequences([said.logits for said in real.utterances])
    script = real.script([[said.text] for said in real.utterances])
    spans = ctc_align_script(logits, script, 0, real.delimiter).spans
    times = []
    for row, said in enumerate(real.utterances):
        letters = np.array(list(said.text)) != " "
        words = np.split(spans[row][letters], np.cumsum([len(w.text) for w in said.words])[:-1])
        times += [(word[0, 0], word[-1, 1]) for word in words]
    assert times == [word[1:] for said in real.utterances for word in said.words]
    assert len(times) == 498


def test_right_texts_are_placed_and_swapped_ones_are_not(model):
    assert model.count_placed(*recordings.paired(model.utterances)) == 50
    assert model.count_placed(*recordings.swapped(model.utterances)) == 0


def test_noise_does_not_leave_right_texts_out(real):
    noisy = recordings.weakened(real, noise=4)
    assert noisy.count_placed(*recordings.paired(noisy.utterances)) == 50


def test_one_wrong_word_in_six_seldom_leaves_a_sentence_out(model):
    logits, texts = recordings.with_a_wrong_word(model, 6)
    assert model.count_placed(logits, texts) >= 0.95 * len(texts)


def test_a_joined_recording(model):
    right = np.zeros(2)
    for seed in range(5):
        recording = recordings.joined(model, seed)
        right += recording.count_right(
            model.sentence_spans([recording.logits], [recording.sentences])
        )
    assert right.tolist() == [5 * 34, 5 * 8]


def test_the_book(real, shared):
    book = recordings.book(shared)
    spans = real.sentence_spans([book.logits], [book.sentences])
    assert abs(spans - book.truth).max() * 0.02 <= 0.4
    assert (spans[:, 1] > 0).tolist() == [True, True, True, False, True, True, True]
