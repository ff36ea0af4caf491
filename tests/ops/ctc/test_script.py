"""Alignment to a script: against brute force, on planted speech, and on real speech."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from benchmarks import recordings
from seqtool import Ragged
from seqtool.kernels.contract import UNKNOWN_WORD, CtcBatch, ScriptBatch
from seqtool.ops.ctc.script import Script, ctc_align_script


def script_paths(labels, ends, frames):
    """Every sequence of states. State 2i is before label i, and is free if a sentence ends at i."""
    free = {0, *(2 * end for end in ends)}

    def following(state):
        yield state
        if state < 2 * len(labels):
            yield state + 1
        pair = labels[state // 2 :][:2]
        if state % 2 and len(pair) == 2 and (pair[0] != pair[1] or pair[0] == UNKNOWN_WORD):
            yield state + 2
        if state % 2 and state + 1 in free:
            yield from (later for later in free if later > state + 1)

    paths = [[state] for start in free for state in (start, start + 1) if state <= 2 * len(labels)]
    for _ in range(frames - 1):
        paths = [[*path, state] for path in paths for state in following(path[-1])]
    return [path for path in paths if path[-1] + path[-1] % 2 in free], free


sentences = st.lists(
    st.lists(st.sampled_from([1, 2, UNKNOWN_WORD]), min_size=1, max_size=2), max_size=4
)


@pytest.mark.parametrize("delimiter", [0, 2])
@given(sentences=sentences, frames=st.integers(1, 6), seed=st.integers(0, 9999))
def test_kernels_equal_brute_force_with_ties(provider, delimiter, sentences, frames, seed):
    rng = np.random.default_rng(seed)
    logits, skips = (
        rng.integers(-3, 1, (frames, 3)).astype(float),
        rng.integers(0, 4, len(sentences)),
    )
    labels, ends = (
        list(itertools.chain(*sentences)),
        np.cumsum(list(map(len, sentences)), dtype=int),
    )
    relative = logits - logits.max(1, keepdims=True)
    silence = relative[:, [0, delimiter]].max(1)
    paths, free = script_paths(labels, ends.tolist(), frames)

    def losses(path):
        for t, state in enumerate(path):
            label = labels[state // 2] if state % 2 else 0
            cost = 2 if state in free else 1 if label == UNKNOWN_WORD else None
            yield -relative[t, label] if cost is None else min(-silence[t], cost)

    def total(path):
        skipped = [cost for cost, end in zip(skips, ends, strict=True) if 2 * end - 1 not in path]
        return sum(losses(path)) + sum(skipped)

    # Whole numbers add up exactly. Preferring to stay means the highest states, last frame first.
    path = max(paths, key=lambda path: (-total(path), path[::-1]))

    offsets = [np.array([0, count]) for count in (frames, len(labels), len(sentences))]
    rows = CtcBatch(logits, offsets[0], np.array(labels, int), offsets[1], 0)
    costs = np.array([2.0]), np.array([1.0])
    batch = ScriptBatch(rows, offsets[2], ends, np.cumsum(skips, dtype=float), delimiter, *costs)
    score, status, spans = np.empty(1), np.empty(1, np.int8), np.empty((len(labels), 2), int)
    means, lost, is_unscripted = np.empty(len(labels)), np.empty(frames), np.empty(frames, bool)
    provider.load("ctc_script", "float64", 0)(
        score, status, spans, means, lost, is_unscripted, batch
    )

    denominators = np.exp(relative).sum(1)
    assert score[0] == pytest.approx(-total(path) - np.log(denominators).sum())
    assert lost.tolist() == list(losses(path))
    assert is_unscripted.tolist() == (np.isin(path, list(free)) & (silence < -2)).tolist()
    for i in range(len(labels)):
        own = np.flatnonzero(np.array(path) == 2 * i + 1)
        assert spans[i].tolist() == ([own[0], own[-1] + 1] if len(own) else [0, 0])
        assert means[i] * len(own) == pytest.approx((np.exp(-lost) / denominators)[own].sum())


ALPHABET = "_ abcdefghijklmnopqrstuvwxyz"
PAUSE = "_" * 12


def align(rows, contrast=16, delimiter=1, **on):
    """A row is its frames, a character each, and its sentences, where # is an unknown word."""
    frames = [contrast * np.eye(len(ALPHABET))[list(map(ALPHABET.index, row[0]))] for row in rows]
    labels = [[ALPHABET.find(c) for c in "".join(row[1])] for row in rows]
    lengths = Ragged.from_sequences([list(map(len, row[1])) for row in rows])
    script = Script(Ragged.from_sequences(labels), lengths, lengths)
    return ctc_align_script(Ragged.from_sequences(frames), script, 0, delimiter, **on)


@pytest.mark.parametrize("contrast", [4, 16, 32])
def test_costs_are_counted_where_they_arise(on, contrast):
    rows = [("xy_ab_cd_", ["ab", "mno", "cd"]), ("", ["ab"]), ("q _", []), ("ab", ["ab", "k"])]
    best = align(rows, contrast, **on)
    free, skip = contrast / 8, 2 * 3 * contrast / 32
    spoken = [[3, 4], [4, 5], [0, 0], [0, 0], [0, 0], [6, 7], [7, 8]]
    assert best.spans.to_list() == [spoken, [[0, 0]] * 2, [], [[0, 1], [1, 2], [0, 0]]]
    lost = [[free, free, 0, 0, 0, 3 * skip, 0, 0, 0], [], [free, 0, 0], [0, skip]]
    assert best.lost.to_list() == lost
    assert best.path_gap.tolist() == [2 * free + 3 * skip, 2 * 3, free, skip]
    assert np.flatnonzero(best.is_unscripted.values).tolist() == [0, 1, 9]
    assert "".join(ALPHABET[c] for c in best.best[0]) == rows[0][0]
    log_peak = -np.log1p((len(ALPHABET) - 1) * np.exp(-contrast))
    np.testing.assert_allclose(best.path_score, log_peak * best.best.lengths - best.path_gap)


def test_equal_labels_need_a_frame_between_sentences(on):
    best = align([("ab_bc", ["ab", "bc"]), ("abcd", ["ab", "cd"]), ("abbc", ["ab", "bc"])], **on)
    assert best.path_gap.tolist()[:2] == [0, 0]
    assert best.path_gap[2] > 0


@pytest.mark.parametrize(
    ("frames", "sentences", "heard"),
    [
        ("in _twenty ten_ we won", ["in # we won"], ["twenty ten"]),
        (f"in twenty{PAUSE}ten we won", ["in # we won"], [f"twenty{PAUSE}ten"]),
        ("at   six_ _ten  we won", ["at # # we won"], ["six", "ten"]),
        ("_twenty ten_", ["#"], ["twenty ten"]),
        (f"hi folks{PAUSE}twenty ten was fun", ["# was fun"], ["twenty ten"]),
        (f"it was twenty ten{PAUSE}thanks folks", ["it was #"], ["twenty ten"]),
        (f"we won ten{PAUSE}um{PAUSE}six days", ["we won #", "# days"], ["ten", "six"]),
        (f"hi folks{PAUSE}one{PAUSE}we won", ["#", "we won"], ["one"]),
        (f"at home{PAUSE}my aside{PAUSE}at six we won", ["at # we won"], ["six"]),
        ("we   won", ["we # won"], [""]),
        (f"we won{PAUSE}", ["we won", "#"], [""]),
        ("we won", ["a # of them", "we won"], [""]),
    ],
)
def test_an_unknown_word_gets_its_own_speech(frames, sentences, heard):
    best = align([(frames, sentences)])
    is_unknown_word = np.array(list("".join(sentences))) == "#"
    spans = best.spans.values[is_unknown_word]
    assert [frames[start:end] for start, end in spans] == heard
    assert best.scores.values[is_unknown_word] == pytest.approx(
        np.sign(list(map(len, heard))), abs=1e-4
    )
    assert not any(best.is_unscripted.values[start:end].any() for start, end in spans)
    placed = best.spans.values[best.spans.values[:, 1] > 0]
    assert (np.diff(placed.ravel()) >= 0).all()


def test_unknown_words_need_no_delimiter_or_blank_between_them():
    assert align([("abxycd", ["ab##cd"])], delimiter=None).spans[0][:, 0].tolist() == [*range(6)]


def test_bad_input_is_refused():
    logits, one = Ragged(np.eye(3) * 9, [0, 3]), Ragged([2], [0, 1])
    with pytest.raises(seqtool.BadRowsError, match=r"label 3 .* out of range"):
        ctc_align_script(logits, Script(Ragged([UNKNOWN_WORD, 3], [0, 2]), one, one))
    with pytest.raises(seqtool.DataError, match="must hold all its labels"):
        ctc_align_script(logits, Script(one, one, one))
    with pytest.raises(seqtool.UsageError, match="delimiter 3 is not one of the 3 classes"):
        ctc_align_script(logits, Script(Ragged([1, 2], [0, 2]), one, one), 0, 3)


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
