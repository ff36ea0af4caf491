"""Every provider's kernels against `reference.py`, with outputs poisoned and fenced beforehand."""

import numpy as np
import pytest

from seqtool.arrays import offsets_of
from seqtool.kernels import contract
from seqtool.kernels.contract import CtcBatch, CtcStatus
from seqtool.ops.enumerate import place_windows
from tests.conftest import PROVIDERS
from tests.helpers.conformance import (
    GRAPHS,
    OUTSIDE,
    SMOOTH,
    SPECIALS,
    assert_smooth,
    assert_ulps,
    both,
    check_alignment,
    check_ctc,
    tolerance_of,
)
from tests.helpers.scripts import random_batch
from tests.support import assert_losses, ctc_rows

SIZES = [0, 1, 3, 15, 16, 17, 31, 33, 64, 100, 1027]


@pytest.fixture(scope="module", params=[*PROVIDERS, *OUTSIDE], ids=lambda provider: provider.name)
def provider(request):
    """Each provider that this machine can run, and the outside ones, which it must."""
    if request.param.device != "cuda" and (reason := request.param.why_unusable()):
        (pytest.fail if request.param.only_when_asked else pytest.skip)(reason)
    return request.param


def test_our_own_providers_have_every_kernel(provider):
    on_the_host = {"ctc_script"} if provider.device == "cuda" else set()
    kernels = {name: types for name, types in contract.KERNELS.items() if name not in on_the_host}
    assert provider.only_when_asked or provider.kernels == kernels


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize(
    "kernel", [*contract.UNARY, *contract.BINARY, *contract.WITH_NUMBER, "vclip"]
)
def test_elementwise(provider, kernel, dtype):
    rng, tolerance = np.random.default_rng(1), tolerance_of(provider)

    def operand(size):
        values = rng.permutation([*rng.normal(0, 8, size + 1), *SPECIALS]).astype(dtype)
        return values[1 : size + 1]

    for size in SIZES:
        inputs = [operand(size)]
        if kernel in contract.BINARY:
            inputs.append(operand(size))
        if kernel in contract.WITH_NUMBER:
            inputs.append(0.3)
        if kernel == "vclip":
            inputs += [-0.3, 7.0]
        [actual], [expected] = both(provider, kernel, dtype, [(size, dtype, size % 5)], *inputs)
        if kernel[1:] in SMOOTH:
            assert_smooth(actual, expected, tolerance.smooth_floor)
            continue
        ulps = tolerance.function_ulps if kernel in ("vexp", "vsigmoid", "vtanh", "vlog") else 0
        assert_ulps(actual, expected, ulps, tolerance.flushed_below)


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("name", GRAPHS)
def test_graph(provider, name, dtype):
    graph, rng = GRAPHS[name], np.random.default_rng(8)
    ops = [node.op for node in graph.in_order()]
    inexact = sum(op in ("exp", "sigmoid", "tanh", "log") for op in ops)
    tolerance = tolerance_of(provider)
    ulps = tolerance.function_ulps * inexact + len(ops) * (inexact and len(ops) > 2)
    for size in (0, 1, 37, 70_001):
        inputs = [rng.normal(0, 4, size).astype(dtype) for _ in range(ops.count("input"))]
        inputs[0][:5] = SPECIALS[:5][:size]
        outputs = [(size, dtype, size % 5)]
        [actual], [expected] = both(provider, "graph", dtype, outputs, *inputs, graph=graph)
        if name in SMOOTH:
            assert_smooth(actual, expected, tolerance.smooth_floor)
        else:
            assert_ulps(actual, expected, ulps, tolerance.flushed_below)


def scaled_steps(dtype, channels):
    """Sequences with their offsets, and a scale for each sequence and channel."""
    rng = np.random.default_rng(channels)
    offsets = offsets_of([0, *SIZES[: 11 if channels < 40 else 6], 0, 2])
    x = rng.normal(0, 3, (offsets[-1], channels)).astype(dtype)
    return x, offsets, rng.uniform(1, 60, (len(offsets) - 1, channels))


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("channels", [1, 3, 32, 301])
def test_extremes(provider, dtype, channels):
    x, offsets, _ = scaled_steps(dtype, channels)
    x[offsets[3] : offsets[4]] = 2
    x[offsets[4], 0], x[offsets[6] - 1, -1], x[-1, 0] = np.nan, -np.inf, np.inf
    for part in (offsets, offsets[3:7], offsets[:1]):
        outputs = [((len(part) - 1, channels), np.float64)] * 2
        (low, high), expected = both(provider, "extremes", dtype, outputs, x, part)
        np.testing.assert_array_equal(high, expected[1])
        np.testing.assert_array_equal(low[~np.isnan(high)], expected[0][~np.isnan(high)])


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("channels", [1, 3, 32, 301])
@pytest.mark.parametrize("kernel", contract.REDUCTIONS)
def test_reductions(provider, kernel, dtype, channels):
    x, offsets, _ = scaled_steps(dtype, channels)
    x[offsets[4], 0], x[offsets[6] - 1, -1], x[-1, 0] = np.nan, -np.inf, np.inf
    x[offsets[7] - 1, 0], x[offsets[3] : offsets[4]] = np.nan, np.finfo(dtype).smallest_subnormal
    for part in (offsets, offsets[3:7], offsets[:1]):
        outputs = [((len(part) - 1, channels), np.float64)]
        [actual], [expected] = both(provider, kernel, dtype, outputs, x, part)
        np.testing.assert_allclose(actual, expected, rtol=1e-11 if kernel == "reduce_sum" else 0)


def assert_scaled_in_float32(actual, expected, x, offsets, scales):
    """Each integer is the rounding of a product within 2 ** -22 of the true one."""
    steps, held = slice(offsets[0], offsets[-1]), np.iinfo(actual.dtype)
    products = (x[steps] * scales.repeat(np.diff(offsets), 0)).clip(held.min, held.max)
    assert (abs(actual[steps] - products) <= 0.5 + abs(products) * 2**-22).all()
    ties = abs(products) == 2.5
    np.testing.assert_array_equal(actual[steps][ties], expected[steps][ties])
    np.testing.assert_array_equal(np.delete(actual, steps, 0), np.delete(expected, steps, 0))


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("integers", contract.SCALED_INTEGERS)
@pytest.mark.parametrize("channels", [1, 3, 32, 301])
@pytest.mark.parametrize("round_down", [False, True])
def test_quantize_and_dequantize(provider, dtype, integers, channels, round_down):
    x, offsets, scales = scaled_steps(dtype, channels)
    scales *= 1e7 if integers == "int32" else 1
    # Ties, values just below a whole number, and saturation.
    hard = [0.5, 1.5, 2.5, -0.5, -1.5, -1e-30, 0.0, 3e38, -3e38, 127.5, 255.5, -128.5, 2**31, 3.0]
    x[offsets[5] : offsets[5] + len(hard)], scales[5] = np.array(hard)[:, None], 1
    for part in (slice(0, len(scales)), slice(3, 6), slice(2, 2)):
        described = offsets[part.start : part.stop + 1], scales[part]
        call = "quantize", dtype, [(x.shape, integers)], x, *described, round_down
        [quantized], [q] = both(provider, *call, integers=integers, round_down=round_down)
        call = "dequantize", dtype, [(x.shape, dtype)], q, *described
        [restored], [expected] = both(provider, *call, integers=integers)
        if tolerance_of(provider).scales_in_float32:
            assert_scaled_in_float32(quantized, q, x, *described)
            assert_ulps(restored, expected, 4)
        else:
            np.testing.assert_array_equal(quantized, q)
            np.testing.assert_array_equal(restored, expected)


def softmax_segments(dtype):
    rng = np.random.default_rng(2)
    segments = [rng.normal(0, 3, size) for size in [*SIZES, 5000]]
    segments += [[0, -np.inf, 1], [-3e38, 2, 0], [1000, 1001], [-1000, -1001], [0, -200]]
    segments += [[1, np.nan], [np.inf, 1], [-np.inf, -np.inf], [5, 5]]
    return np.concatenate(segments).astype(dtype), offsets_of(list(map(len, segments)))


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("kernel", contract.SOFTMAX_SUMS)
def test_softmax_sums(provider, kernel, dtype):
    (x, offsets), eps = softmax_segments(dtype), np.finfo(dtype).eps
    for part in (offsets, offsets[3:9], offsets[:1]):
        outputs = [((len(part) - 1, 2), np.float64)]
        [actual], [expected] = both(provider, kernel, dtype, outputs, x, part)
        np.testing.assert_allclose(actual[:, 1], expected[:, 1], 24 * eps, 2 * eps)
        is_known = np.isfinite(expected[:, 1])
        np.testing.assert_array_equal(actual[is_known, 0], expected[is_known, 0])


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("kernel", contract.SEGMENTED)
def test_softmax(provider, kernel, dtype):
    (x, offsets), eps = softmax_segments(dtype), np.finfo(dtype).eps
    tolerance = {"rtol": 24 * eps, "atol": 1e-37 if kernel == "softmax" else 2 * eps}
    # A part of the offsets leaves the values outside it alone.
    for part in (offsets, offsets[3:9], offsets[:1]):
        [actual], [expected] = both(provider, kernel, dtype, [(len(x), dtype)], x, part)
        np.testing.assert_allclose(actual, expected, **tolerance)


def window_cases(win, padded):
    """Whole calls and parts of them, for each kind of stride and either side."""
    lengths = np.array([0, 0, *SIZES, 2, 1, 1, 0, 1200 if win > 16 else 9000, 4, 0])
    for stride, side in [(1, "right"), (1, "left"), (2, "left"), (win, "right"), (win + 3, "left")]:
        windows = place_windows(offsets_of(lengths), win, stride, side, padded)
        parts = [windows.part(5, 11), windows.part(0, 0)] if stride == 1 else []
        for part in (windows, *parts):
            yield windows.offsets[-1], windows.out_offsets[-1], part


@pytest.mark.parametrize("dtype", contract.WIDTHS)
@pytest.mark.parametrize("win", [1, 2, 3, 4, 7, 16, 33, 150, 1100])
@pytest.mark.parametrize("padded", [True, False])
def test_enumerate(provider, dtype, win, padded):
    rng, top = np.random.default_rng(3), int(np.iinfo(dtype).max)
    for steps, count, windows in window_cases(win, padded):
        inputs = rng.integers(0, top, steps, dtype), windows, top
        [actual], [expected] = both(provider, "enumerate", dtype, [((count, win), dtype)], *inputs)
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("dtype", contract.WIDTHS)
@pytest.mark.parametrize(
    ("win", "is_signed", "buckets"),
    [(1, True, 0), (2, False, 1), (13, True, 1000), (257, False, 2**63 + 5), (1100, True, 0)],
)
def test_hash_windows(provider, dtype, win, is_signed, buckets):
    rng, top = np.random.default_rng(3), np.iinfo(dtype).max
    for steps, count, windows in window_cases(win, padded=False):
        values = rng.integers(0, top, steps, dtype)
        values[: steps // 8] = rng.choice(np.array([0, top // 2, top], dtype), steps // 8)
        inputs = [(count, np.uint64)], values, windows, is_signed, buckets
        [actual], [expected] = both(provider, "hash_windows", dtype, *inputs)
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("optional_last", [False, True])
def test_alignment_breaks_ties_alike(provider, dtype, optional_last):
    shapes = [(6, 2), (9, 1), (30, 9), (40, 17), (200, 33), (2500, 700)]
    logits, labels = ctc_rows(np.random.default_rng(9), shapes, 4, dtype, spread=0.7)
    whole = logits.values.round()
    batch = CtcBatch(whole, logits.offsets, labels.values, labels.offsets, 0, False, optional_last)
    check_alignment(provider, batch, np.zeros(len(shapes)))


def check_script(provider, batch):
    rows = batch.rows
    dtype, count = rows.logits.dtype.name, len(rows.frame_offsets) - 1
    labels, frames = len(rows.labels), len(rows.logits)
    outputs = [(count, np.float64), (count, np.float64), (count, np.int8), ((labels, 2), np.int64)]
    outputs += [(labels, np.float64), (frames, np.float64), (frames, bool)]
    actual, expected = both(provider, "ctc_script", dtype, outputs, batch)
    status = actual[2]
    assert status.tolist() == expected[2].tolist()
    for row in np.flatnonzero(status):
        for *_, spans, means, lost, is_unscripted in (actual, expected):
            of_labels = slice(*rows.label_offsets[row : row + 2])
            of_frames = slice(*rows.frame_offsets[row : row + 2])
            spans[of_labels] = means[of_labels] = lost[of_frames] = is_unscripted[of_frames] = 0
    assert_losses(-actual[0][status == 0], -expected[0][status == 0], dtype)
    np.testing.assert_allclose(actual[1][status == 0], expected[1][status == 0], rtol=1e-12)
    np.testing.assert_allclose(actual[4], expected[4], rtol=1e-6, atol=1e-300)
    for exact in (3, 5, 6):
        np.testing.assert_array_equal(actual[exact], expected[exact])
    return status.tolist()


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize(("classes", "longest"), [(3, 2), (4, 9), (32, 4), (33, 1), (300, 3)])
def test_script_shapes(provider, dtype, classes, longest):
    shapes = [(0, 0), (0, 3), (1, 0), (1, 1), (1, 5), (5, 0), (4, 4), (17, 16), (17, 8), (3, 40)]
    shapes += [(40, 15), (50, 31), (70, 32), (36, 33), (90, 159), (90, 160)]
    rng, blank = np.random.default_rng(classes), classes // 2
    logits, labels = ctc_rows(rng, shapes, classes, dtype, 1, blank)
    batch = random_batch(rng, logits, labels, longest, blank, delimiter=longest % 2)
    check_script(provider, batch.part(6, 11))
    check_script(provider, batch.part(3, 3))
    logits.values[:] = logits.values.round()  # Whole numbers tie.
    check_script(provider, batch)


@pytest.mark.parametrize(("frames", "length", "longest"), [(1500, 900, 2), (3000, 2700, 20)])
def test_script_paths_cross_checkpoints(provider, frames, length, longest):
    """The speech follows stretches of the labels, and jumps far between them."""
    if provider.name == "reference":
        pytest.skip("it would only be compared with itself")
    rng = np.random.default_rng(longest)
    logits, labels = ctc_rows(rng, [(frames, length)], 6, "float32", 1)
    stretches = np.array_split(labels.values, 18)
    spoken = np.concatenate([stretches[i] for i in (0, 4, 5, 13, 16)])
    logits.values[np.sort(rng.choice(frames, len(spoken), replace=False)), spoken] += 4
    logits.values[:] = logits.values.round()
    check_script(provider, random_batch(rng, logits, labels, longest))


@pytest.mark.parametrize("mask", [-np.inf, -3e38])
def test_script_masks_and_statuses(provider, mask):
    rng = np.random.default_rng(11)
    logits, labels = ctc_rows(rng, [(30, 6)] * 9, 5, "float32")
    logits.values[:, :4][rng.random((len(logits.values), 4)) < 0.3] = mask
    logits[3][4, 2], logits[4][:], logits[5][:, 0] = np.nan, 0.2, mask
    batch = random_batch(rng, logits, labels, 3, delimiter=1, refuse_probabilities=True)
    batch.rows.labels[[0, 6, 12]] = -2, 0, 5
    bad = [CtcStatus.BAD_LABEL] * 3 + [CtcStatus.BAD_LOGIT, CtcStatus.PROBABILITIES]
    assert check_script(provider, batch) == bad + [CtcStatus.OK] * 4


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("classes", [1, 3, 32, 37, 1100])
def test_argmax(provider, dtype, classes):
    offsets = offsets_of([0, 50, 1, 4, 4, 4, 4, 9])
    logits = np.random.default_rng(10).normal(0, 1, (offsets[-1], classes)).round().astype(dtype)
    logits[3, :-1], logits[52, -1], logits[56, 0], logits[60] = -np.inf, np.nan, np.inf, -np.inf
    logits[63:67] = 1 / classes
    batch = CtcBatch(logits, offsets, np.zeros(0, np.int64), offsets * 0, 0, True)
    for start, end in ((0, 8), (2, 7)):
        outputs = [(len(logits), np.int64), (end - start, np.int8)]
        (best, status), expected = both(
            provider, "ctc_argmax", dtype, outputs, batch.part(start, end)
        )
        assert status.tolist() == expected[1].tolist()
        assert status[3 - start : 7 - start].tolist() == [CtcStatus.BAD_LOGIT] * 3 + [
            CtcStatus.PROBABILITIES
        ]
        good = np.r_[0:51, 67:76]
        np.testing.assert_array_equal(best[good], expected[0][good])


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("classes", [2, 5, 29, 32, 33, 70, 300])
@pytest.mark.parametrize("optional_last", [False, True])
def test_ctc_shapes(provider, dtype, classes, optional_last):
    shapes = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (5, 0), (4, 4), (17, 16), (17, 8)]
    shapes += [(40, 15), (40, 17), (50, 31), (70, 32), (36, 33), (120, 65)]
    blank = classes // 2
    logits, labels = ctc_rows(np.random.default_rng(classes), shapes, classes, dtype, blank=blank)
    check_ctc(provider, logits, labels, blank, optional_last=optional_last)
    check_ctc(provider, logits, labels, blank, part=(6, 11))
    check_ctc(provider, logits, labels, blank, part=(3, 3))


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("spread", [0.01, 10, 300, 1e4])
def test_ctc_from_flat_to_sharp_frames(provider, dtype, spread):
    logits, labels = ctc_rows(np.random.default_rng(4), [(90, 30), (200, 9)], 12, dtype, spread)
    check_ctc(provider, logits, labels, extreme=spread > 10)


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("mask", [-np.inf, -3e38, -1e30, -1e4])
def test_ctc_masks(provider, dtype, mask):
    rng = np.random.default_rng(5)
    logits, labels = ctc_rows(rng, [(30, 4)] * 12, 6, dtype)
    masked = rng.random(logits.values.shape) < 0.25
    masked[:, 5] = False
    logits.values[masked] = mask
    logits[0][:, 0] = mask  # No blanks at all.
    logits[1][:, 2] = mask  # No way to emit the first label.
    labels[1][0] = 2
    check_ctc(provider, logits, labels, extreme=True)


@pytest.mark.parametrize("dtype", contract.FLOATS)
def test_ctc_statuses(provider, dtype):
    logits, labels = ctc_rows(np.random.default_rng(6), [(6, 2)] * 10 + [(1, 3)], 37, dtype)
    labels[0][1], labels[1][0], labels[2][1], labels[3][0] = 37, -1, 0, 1 << 40
    logits[3][0, 0] = logits[4][5, 36] = logits[10][0, 3] = np.nan
    logits[5][2, 20] = np.inf
    logits[6][3] = -np.inf
    logits[7][:] = logits[8][:] = 1 / 37
    logits[8][5, 0] = 0.5
    label, logit, ok = CtcStatus.BAD_LABEL, CtcStatus.BAD_LOGIT, CtcStatus.OK
    expected = [label] * 4 + [logit] * 3 + [ok, ok, ok, logit]
    assert check_ctc(provider, logits, labels) == expected
    expected[7] = CtcStatus.PROBABILITIES
    assert check_ctc(provider, logits, labels, refuse_probabilities=True) == expected


@pytest.mark.parametrize("length", [0, 1, 31, 32, 33, 255, 256, 257, 639, 640, 1023, 1024, 1025])
def test_ctc_label_counts(provider, length):
    shapes = [(length + length // 8 + 3, length)]
    check_ctc(provider, *ctc_rows(np.random.default_rng(length), shapes, 30, "float32"))


def test_ctc_five_thousand_labels(provider):
    if provider.name == "reference":
        pytest.skip("it would only be compared with itself")
    check_ctc(provider, *ctc_rows(np.random.default_rng(7), [(5300, 5000)], 30, "float32"))
