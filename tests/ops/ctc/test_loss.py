"""The CTC loss and gradient, against brute force, formulas and finite differences."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import seqtool
from seqtool import Ragged
from tests.support import assert_losses, ctc_rows

FLOATS = ["float32", "float64"]


def one(frames, labels, dtype="float32", classes=3):
    values = np.array(frames, dtype).reshape(len(frames), -1 if len(frames) else classes)
    return Ragged(values, [0, len(values)]), Ragged(np.array(labels, int), [0, len(labels)])


def softmax(logits):
    weights = np.exp(logits.astype(float) - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def over_all_paths(logits, transcripts, blank):
    probs = softmax(logits)
    total, shares = 0.0, np.zeros_like(probs)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [label for label, _ in itertools.groupby(path) if label != blank] in transcripts:
            cells = np.arange(len(path)), np.array(path, int)
            total += probs[cells].prod()
            shares[cells] += probs[cells].prod()
    return (-math.log(total), probs - shares / total) if total else (math.inf, shares)


@pytest.mark.parametrize("dtype", FLOATS)
@given(
    frames=st.integers(0, 6),
    length=st.integers(0, 4),
    blank=st.integers(0, 2),
    optional_last=st.booleans(),
    seed=st.integers(0, 999),
)
def test_equals_the_sum_over_all_paths(on, dtype, frames, length, blank, optional_last, seed):
    logits, labels = ctc_rows(np.random.default_rng(seed), [(frames, length)], 3, dtype, 3, blank)
    transcript = labels.values.tolist()
    transcripts = [transcript, transcript[:-1]] if optional_last else [transcript]
    expected, expected_gradient = over_all_paths(logits.values, transcripts, blank)
    options = {"scores": "logits", "optional_last": optional_last, **on}
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, blank, **options)
    assert_losses(loss, [expected], dtype)
    assert_losses(seqtool.ctc_loss(logits, labels, blank, **options), [expected], dtype)
    atol = 1e-5 if dtype == "float32" else 1e-12
    np.testing.assert_allclose(gradient.values, expected_gradient, atol=atol, rtol=0)


def test_gradient_equals_finite_differences(on):
    logits, labels = ctc_rows(np.random.default_rng(0), [(45, 19)], 7, "float64")
    _, gradient = seqtool.ctc_loss_and_grad(logits, labels, **on)
    for direction in np.random.default_rng(1).normal(size=(5, 45, 7)):
        up, down = (
            seqtool.ctc_loss(Ragged(logits.values + step * direction, logits.offsets), labels, **on)
            for step in (1e-5, -1e-5)
        )
        assert (gradient.values * direction).sum() == pytest.approx((up - down)[0] / 2e-5, abs=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("frames", "labels", "expected"),
    [
        ([[0, 0, 0]] * 3, [1], 1.504077),
        ([[0, 0, 0]] * 3, [2, 2], 3.295837),
        ([[0, 0, 0]] * 4, [], 4.394449),
        ([], [], 0),
        ([[0, -200, 0]], [1], 200.693147),
        ([[0, 0, -np.inf]] * 3, [1], 0.287682),
        ([[0, 0, -3e38]] * 3, [1], 0.287682),
        ([[0, 90, 0], [90, 0, 0]], [1], 0),
    ],
)
def test_known_losses(on, dtype, frames, labels, expected):
    loss, gradient = seqtool.ctc_loss_and_grad(*one(frames, labels, dtype), **on)
    assert loss.dtype == np.float64
    assert loss[0] == pytest.approx(expected, abs=2e-6)
    assert not np.signbit(loss[0])
    assert np.isfinite(gradient.values).all()


@pytest.mark.parametrize(
    ("frames", "labels"), [([[0, 0, 0]] * 2, [2, 2]), ([], [1]), ([[0, 0, -np.inf]] * 3, [2])]
)
def test_no_alignment_gives_inf_and_zeros(on, frames, labels):
    loss, gradient = seqtool.ctc_loss_and_grad(*one(frames, labels), **on)
    assert loss[0] == np.inf
    assert not gradient.values.any()


def test_a_label_behind_a_mask_costs_the_mask(on):
    loss, gradient = seqtool.ctc_loss_and_grad(*one([[0, 0, -3e38]] * 3, [2]), **on)
    assert loss[0] == pytest.approx(3e38, rel=1e-7)
    assert not gradient.values.any()


def log_choose(n, k):
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("frames", "length"), [(1000, 300), (20_000, 700)])
def test_long_uniform_rows_count_their_paths(on, dtype, frames, length):
    # Labels with no equal neighbours have C(T + L, 2L) alignments.
    logits, labels = one(np.full((frames, 3), 0.25), np.arange(length) % 2 + 1, dtype)
    expected = frames * math.log(3) - log_choose(frames + length, 2 * length)
    assert_losses(seqtool.ctc_loss(logits, labels, **on), [expected], dtype)


@pytest.mark.parametrize("frames", [1024, 30_000])
@pytest.mark.parametrize("gap", [0.37, 3.1, 14.0, 17.5])
@pytest.mark.parametrize("classes", [32, 301])
def test_rounding_does_not_add_up_over_equal_frames(on, frames, gap, classes):
    frame = np.array([0] + [-gap] * (classes - 1), np.float32)
    expected = frames * math.log1p((classes - 1) * math.exp(float(frame[1])))
    loss = seqtool.ctc_loss(*one(np.tile(frame, (frames, 1)), []), **on)
    assert_losses(loss, [expected], "float32")


@pytest.mark.parametrize(
    ("peak", "rest", "classes"), [(3, -5.1, 5000), (2.6, -5.7, 10_000), (1.7, -2.9, 90)]
)
def test_nor_does_the_rounding_of_the_gap_to_the_peak(on, peak, rest, classes):
    frame = np.array([peak] + [rest] * (classes - 1), np.float32)
    expected = 1024 * math.log1p((classes - 1) * math.exp(float(frame[1]) - float(frame[0])))
    operands = one(np.tile(frame, (1024, 1)), [])
    assert_losses(seqtool.ctc_loss(*operands, **on), [expected], "float32")
    assert_losses(-seqtool.ctc_align(*operands, **on).path_score, [expected], "float32")


@pytest.fixture(scope="module")
def twenty_thousand_frames():
    logits, labels = ctc_rows(np.random.default_rng(2), [(20_000, 600)], 8, "float32", 4)
    wide = Ragged(logits.values.astype(float), logits.offsets)
    return logits, labels, *seqtool.ctc_loss_and_grad(wide, labels, kernel="reference")


def test_gradient_at_twenty_thousand_frames(on, twenty_thousand_frames):
    logits, labels, expected, expected_gradient = twenty_thousand_frames
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, **on)
    assert_losses(loss, expected, "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient.values, atol=1e-4, rtol=0)


def test_results_do_not_depend_on_threads_or_batch(on):
    shapes = [(frames, frames // 4) for frames in range(10, 400, 9)]
    logits, labels = ctc_rows(np.random.default_rng(3), shapes, 29, "float32")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, threads=1, **on)
    threaded, threaded_gradient = seqtool.ctc_loss_and_grad(logits, labels, threads=3, **on)
    assert np.array_equal(loss, threaded)
    assert np.array_equal(gradient.values, threaded_gradient.values)
    for row in (0, 17, 43):
        alone, alone_gradient = seqtool.ctc_loss_and_grad(*one(logits[row], labels[row]), **on)
        assert alone[0] == loss[row]
        assert np.array_equal(alone_gradient.values, gradient[row])


def test_norm_by_times_divides_only_the_gradient(on):
    logits, labels = ctc_rows(np.random.default_rng(4), [(5, 2), (0, 0), (9, 3)], 4, "float64")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, **on)
    same, normed = seqtool.ctc_loss_and_grad(logits, labels, norm_by_times=True, **on)
    assert np.array_equal(loss, same)
    np.testing.assert_allclose(normed[0] * 5, gradient[0])
    np.testing.assert_allclose(normed[2] * 9, gradient[2])


@pytest.mark.parametrize("dtype", ["float16", "int8", "int64"])
def test_other_number_types(on, dtype):
    logits, labels = one([[1, 3, -2], [0, 2, 5], [4, 1, 1]], [1, 2], dtype)
    expected, expected_gradient = over_all_paths(logits.values.astype(float), [[1, 2]], 0)
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, **on)
    assert_losses(loss, [expected], "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient, atol=1e-5)


@pytest.mark.parametrize("classes", [3, 29, 1024])
def test_float16_gives_what_its_float32_gives(on, classes):
    shapes = [(7, 2), (0, 0), (150, 40), (1, 0), (1030, 3), (2, 5)]
    logits, labels = ctc_rows(np.random.default_rng(5), shapes, classes, "float16")
    widened = Ragged(logits.values.astype(np.float32), logits.offsets)
    expected, expected_gradient = seqtool.ctc_loss_and_grad(widened, labels, threads=1, **on)
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, threads=3, **on)
    assert np.array_equal(loss, expected)
    assert np.array_equal(seqtool.ctc_loss(logits, labels, **on), expected)
    np.testing.assert_array_equal(gradient.values, expected_gradient.values, strict=True)


def test_float16_at_the_ends_of_its_range(on):
    values = np.array([0, 6e-8, 6e-5, 6.11e-5, 0.333, 1, 65504, np.inf], np.float16)
    values = np.concatenate([-values, values[:-1]])
    frames = np.stack([np.zeros_like(values), values], 1)
    each = np.arange(len(values) + 1)
    operands = Ragged(frames, each), Ragged(np.zeros(0, int), each * 0)
    loss = seqtool.ctc_loss(*operands, scores="logits", **on)
    np.testing.assert_allclose(loss, np.logaddexp(0, values.astype(float)), rtol=1e-7, atol=2e-7)
    for bad, name in [(np.nan, "NaN"), (np.inf, r"\+inf")]:
        with pytest.raises(seqtool.BadRowsError, match=f"frame 1 holds {name}"):
            seqtool.ctc_loss(*one([[0, 0, 0], [0, bad, 0]], [1], "float16"), **on)


def assert_like_float64_reference(on, logits, labels):
    wide = Ragged(logits.values.astype(float), logits.offsets)
    expected, expected_gradient = seqtool.ctc_loss_and_grad(wide, labels, kernel="reference")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, **on)
    assert_losses(loss, expected, "float32")
    assert_losses(seqtool.ctc_loss(logits, labels, **on), expected, "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient.values, atol=1e-4, rtol=0)


@pytest.mark.parametrize("classes", [5, 32, 70])
def test_frames_at_any_level(on, classes):
    rng = np.random.default_rng(6)
    logits, labels = ctc_rows(rng, [(300, 40), (60, 9)], classes, "float32")
    levels = [*np.linspace(-300, 120, 356), -1e6, 1e6, -1e30, 1e30]
    logits.values[:] += rng.permutation(levels)[:, None]
    assert_like_float64_reference(on, logits, labels)


@pytest.mark.parametrize("classes", [5, 70])
@pytest.mark.parametrize("low_class", [0, 1])
def test_paths_through_very_low_logits(on, classes, low_class):
    lows = [-80, -87.5, -88.5, -180, -263.9, -264.1, -270, -1000]
    logits, labels = ctc_rows(np.random.default_rng(7), [(40, 12)] * len(lows), classes, "float32")
    labels.values[::12] = labels.values[1::12] = 1
    logits.values[:, low_class] = np.repeat(lows, 40) + logits.values[:, low_class] / 100
    assert_like_float64_reference(on, logits, labels)


def test_rounding_does_not_add_up_over_confident_log_probabilities(on):
    # Each frame takes about half a unit in the last place from the path, and adds about as much.
    rows = list(itertools.product([-6e-8, -1.8e-7], np.linspace(-17, -16.4, 7), [0.01, 0.05]))
    values = np.repeat([[blank, label, -30] for blank, label, _ in rows], 1024, 0)
    values[::1024, :2] = [[start, start] for *_, start in rows]
    each = np.arange(len(rows) + 1)
    logits, labels = Ragged(values.astype(np.float32), each * 1024), Ragged(each[1:] * 0 + 1, each)
    wide = Ragged(logits.values.astype(float), logits.offsets)
    expected = seqtool.ctc_loss(wide, labels, **on)
    assert_losses(seqtool.ctc_loss(logits, labels, **on), expected, "float32")


def test_negative_blank_counts_from_the_end(on):
    logits, labels = one([[1, 3, -2], [0, 2, 5]], [0])
    expected, _ = over_all_paths(logits.values, [[0]], 2)
    assert_losses(seqtool.ctc_loss(logits, labels, -1, **on), [expected], "float32")


def test_probabilities_are_refused_until_named(on):
    probs, labels = one([[0.25, 0.75, 0], [0.5, 0.25, 0.25]], [1])
    with pytest.raises(seqtool.BadRowsError, match="look like probabilities"):
        seqtool.ctc_loss(probs, labels, **on)
    expected = -math.log(0.75 * 0.5 + 0.75 * 0.25 + 0.25 * 0.25)
    assert_losses(seqtool.ctc_loss(probs, labels, scores="probs", **on), [expected], "float32")
    as_logits, _ = over_all_paths(probs.values, [[1]], 0)
    assert_losses(seqtool.ctc_loss(probs, labels, scores="logits", **on), [as_logits], "float32")
    with pytest.raises(seqtool.BadRowsError, match="frame 1 is not probabilities"):
        seqtool.ctc_loss(*one([[0, 1, 0], [2, -1, 0]], [1]), scores="probs", **on)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_probabilities_are_recognised_despite_padding_and_rounding(on, dtype):
    spread = [0.8, *[0.2 / 59] * 59]  # Rounded to two decimals, it adds up to 0.8.
    peaked = [1.001, -1e-4, *[0] * 58]
    for frames in ([np.round(spread, 2)], [peaked], [spread, [0] * 60], [[-7] * 60, spread]):
        logits = Ragged(np.array(frames, dtype), [0, len(frames)])
        with pytest.raises(seqtool.BadRowsError, match="look like probabilities"):
            seqtool.ctc_loss(logits, Ragged([1], [0, 1]), **on)
    probs = Ragged(np.array([peaked, np.round(spread, 2)], dtype), [0, 2])
    loss = seqtool.ctc_loss(probs, Ragged.from_sequences([[]]), scores="probs", **on)
    assert_losses(loss, [0], "float32")


@pytest.mark.parametrize(
    ("frame", "label", "message"),
    [
        ([0, 0, 0], 3, "labels, row 1: label 3 at position 0 is out of range.* 3 classes"),
        ([0, 0, 0], 1 << 62, "out of range"),
        ([0, 0, 0], -100, "negative; if it is padding, the sequence.s length"),
        ([0, 0, 0], 0, "is the blank"),
        ([0, np.nan, 0], 1, "logits, row 1: frame 1 holds NaN"),
        ([0, 0, np.inf], 1, r"frame 1 holds \+inf"),
        ([-np.inf] * 3, 1, "frame 1 is all -inf"),
    ],
)
def test_bad_rows_are_named(on, frame, label, message):
    logits = Ragged(np.array([[0, 0, 0], [0, 0, 0], frame], np.float32), [0, 1, 3])
    for function in (seqtool.ctc_loss, seqtool.ctc_loss_and_grad):
        with pytest.raises(seqtool.BadRowsError, match=message) as caught:
            function(logits, Ragged([1, label], [0, 1, 2]), **on)
        assert caught.value.rows == [1]


def test_wrong_calls():
    logits, labels = one([[0, 0, 0]], [1])
    with pytest.raises(seqtool.UsageError, match="blank 3 is not one of the 3 classes"):
        seqtool.ctc_loss(logits, labels, 3)
    with pytest.raises(seqtool.DataError, match="1 logit sequence, but 2 of labels"):
        seqtool.ctc_loss(logits, Ragged([1, 2], [0, 1, 2]))
    with pytest.raises(seqtool.DataError, match="one integer per step"):
        seqtool.ctc_loss(logits, Ragged([1.5], [0, 1]))
    with pytest.raises(seqtool.DataError, match=r"\[frames, classes\]"):
        seqtool.ctc_loss(Ragged([0.0, 1.0], [0, 2]), labels)
    with pytest.raises(seqtool.UsageError, match=r"expected a seqtool\.Ragged"):
        seqtool.ctc_loss(logits.values, labels)
