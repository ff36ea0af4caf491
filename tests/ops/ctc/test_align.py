"""Alignment and decoding, against brute force."""

import itertools
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from seqtool.ops.ctc.align import frame_losses
from seqtool.ops.ctc.script import ctc_align_script
from tests.helpers.scripts import even_script
from tests.support import ctc_rows


def state_paths(frames, labels):
    """Every way through the states blank, label, blank, ... that ends in one of the last two."""
    last = 2 * len(labels)
    for moves in itertools.product(range(3), repeat=frames):
        path = np.cumsum(moves).tolist()
        skips = [state for state, move in zip(path, moves, strict=True) if move == 2]
        if path[-1] in (last, last - 1) and all(
            state % 2 and state > 1 and labels[state // 2] != labels[state // 2 - 1]
            for state in skips
        ):
            yield path


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(frames=st.integers(1, 6), length=st.integers(0, 3), seed=st.integers(0, 9999))
def test_equals_brute_force_with_ties(on, dtype, frames, length, seed):
    logits, labels = ctc_rows(np.random.default_rng(seed), [(frames, length)], 3, dtype, 0.8)
    x, ids = logits.values.round().astype(float), labels.values.tolist()
    logits.values[:] = x
    best = seqtool.ctc_align(logits, labels, scores="logits", **on)

    def classes(path):
        return [ids[state // 2] if state % 2 else 0 for state in path]

    # Whole logits add up exactly. Preferring to stay means the highest states, last frame first.
    paths = list(state_paths(frames, ids))
    if not paths:
        assert best.path_score[0] == -np.inf
        assert not best.spans.values.any()
        return
    path = max(paths, key=lambda p: (x[range(frames), classes(p)].sum(), p[::-1]))
    probs = (np.exp(x) / np.exp(x).sum(1, keepdims=True))[range(frames), classes(path)]
    assert best.path_score[0] == pytest.approx(np.log(probs).sum(), abs=1e-5)
    for i in range(length):
        own = np.flatnonzero(np.array(path) == 2 * i + 1)
        assert best.spans.values[i].tolist() == [own[0], own[-1] + 1]
        assert best.scores.values[i] == pytest.approx(probs[own].mean(), rel=1e-6)


def test_a_known_tie(on):
    logits = Ragged([[-3.0, 0, -3], [-2, -2, -5], [-4, -4, 0]], [0, 3])
    best = seqtool.ctc_align(logits, Ragged([1, 2], [0, 2]), **on)
    assert best.path_score[0] == pytest.approx(-0.8486, abs=5e-5)
    assert best.spans.to_list() == [[[0, 1], [2, 3]]]


def test_an_optional_last_label_takes_the_better_path(on):
    logits = Ragged(5 * np.eye(3)[[1, 2, 0, 1, 0, 0]], [0, 3, 6])
    best = seqtool.ctc_align(logits, Ragged([1, 2, 1, 2], [0, 2, 4]), optional_last=True, **on)
    assert best.spans.to_list() == [[[0, 1], [1, 2]], [[0, 1], [0, 0]]]


def planted(frames, length):
    """Logits, labels and their spans: so clear that the best path is known without a search."""
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 32, length)
    starts = 3 * np.sort(rng.choice(frames // 3, length, replace=False))
    logits, path = rng.random((frames, 32), np.float32), np.zeros(frames, int)
    path[starts] = labels
    logits[np.arange(frames), path] = 40
    return Ragged(logits, [0, frames]), Ragged(labels, [0, length]), np.c_[starts, starts + 1]


@contextmanager
def under_a_gigabyte():
    """Native code allocates nothing, so NumPy sees it all. The rest is for Python and the input."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 0.8e9
    finally:
        tracemalloc.stop()


HOUR = 180_000, 50_000


def test_an_hour_in_one_row_takes_under_a_gigabyte():
    logits, labels, spans = planted(*HOUR)
    with under_a_gigabyte():
        assert np.array_equal(seqtool.ctc_align(logits, labels).spans.values, spans)


def test_an_hour_of_a_script_takes_under_a_gigabyte():
    logits, labels, spans = planted(*HOUR)
    # Ten minutes of the text are not spoken.
    labels.values[20_000:28_000] = np.random.default_rng(1).integers(1, 32, 8000)
    spans[20_000:28_000] = 0
    with under_a_gigabyte():
        best = ctc_align_script(logits, even_script(labels, 5, words_per_part=20))
    assert np.array_equal(best.spans.values, spans)


def test_the_gradient_of_an_hour_takes_under_a_gigabyte():
    """It would take a minute. A bad frame stops it once it has its memory, and a far shorter
    row is enough for more than one level of checkpoints."""
    logits, labels, _ = planted(*HOUR)
    logits.values[0, 0] = np.nan
    with under_a_gigabyte(), pytest.raises(seqtool.BadRowsError, match="frame 0 holds NaN"):
        seqtool.ctc_loss_and_grad(logits, labels)
    loss, gradient = seqtool.ctc_loss_and_grad(*planted(24_000, 7000)[:2])
    assert loss[0] < 1e-4
    assert abs(gradient.values).max() < 1e-4


def test_frame_losses_follow_the_path(on):
    frames = [[0, 5, 1], [2, 0, 4], [3, 1, 0], [0, 1, 2], [4, 0, 0], [0, 0, 1.0]]
    logits, labels = Ragged(frames, [0, 3, 3, 4, 6]), Ragged([1, 1, 2, 1], [0, 1, 1, 3, 4])
    best, lost = frame_losses(logits, labels, seqtool.ctc_align(logits, labels, **on), **on)
    assert best.to_list() == [[1, 2, 0], [], [2], [0, 2]]
    assert lost.to_list() == [[0, 2, 0], [], [np.inf], [0, 1]]


@given(paths=st.lists(st.lists(st.integers(0, 2), max_size=7), max_size=4), blank=st.integers(0, 2))
def test_greedy_merges_repeats_then_drops_blanks(on, paths, blank):
    paths = [*paths, [2, 2, 0, 2]]
    logits = Ragged.from_sequences([3 * np.eye(3)[path] for path in paths])
    expected = [[label for label, _ in itertools.groupby(path) if label != blank] for path in paths]
    assert seqtool.ctc_decode(logits, blank, **on).to_list() == expected


def test_decoding_refuses_nan(on):
    with pytest.raises(seqtool.BadRowsError, match="row 0: frame 1 holds NaN"):
        seqtool.ctc_decode(Ragged([[0, 2], [np.nan, 1]], [0, 2]), **on)
