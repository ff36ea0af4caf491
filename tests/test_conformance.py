"""Every provider's kernels against `reference.py`, with outputs poisoned and fenced beforehand."""

import numpy as np
import pytest

from seqtool.kernels import contract, reference
from seqtool.kernels.contract import CtcBatch, CtcStatus
from seqtool.ragged import offsets_of
from tests.support import assert_losses, ctc_rows

POISON = 0x5A
FENCE = 192
SIZES = [0, 1, 3, 15, 16, 17, 31, 33, 64, 100, 1027]
SPECIALS = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 88.7, -87.3, 709.7, -708.3, 3e38]


class Fenced:
    """An output array of junk, between fences that must come back untouched."""

    def __init__(self, shape, dtype, misalign=0):
        self.start = FENCE + misalign * np.dtype(dtype).itemsize
        self.end = self.start + int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.memory = np.full(self.end + FENCE, POISON, np.uint8)
        self.array = self.memory[self.start : self.end].view(dtype).reshape(shape)

    def checked(self):
        assert (self.memory[: self.start] == POISON).all()
        assert (self.memory[self.end :] == POISON).all()
        return self.array


def run(provider, kernel, dtype, outputs, *inputs):
    """The kernel's outputs, given as the arguments of `Fenced`."""
    if dtype not in provider.kernels.get(kernel, ()):
        pytest.skip(f"{provider.name} has no {kernel} for {dtype}")
    fenced = [Fenced(*output) for output in outputs]
    provider.load(kernel, dtype, 0)(*(output.array for output in fenced), *inputs)
    return [output.checked() for output in fenced]


def both(provider, *call):
    return run(provider, *call), run(reference.PROVIDERS[0], *call)


def assert_ulps(actual, expected, ulps):
    """Subnormal results may be flushed."""
    held = np.finfo(actual.dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    actual, expected = actual[finite], expected[finite]
    allowed = np.where(abs(expected) < held.tiny, held.tiny, ulps * np.spacing(abs(expected)))
    assert (abs(actual - expected) <= allowed).all()


def test_every_kernel_has_a_reference_and_a_case():
    covered = {*contract.UNARY, *contract.BINARY, *contract.WITH_NUMBER, *contract.SEGMENTED}
    assert covered | {"enumerate", "ctc_loss", "ctc_grad"} == set(contract.KERNELS)
    assert reference.PROVIDERS[0].kernels == contract.KERNELS


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("kernel", [*contract.UNARY, *contract.BINARY, *contract.WITH_NUMBER])
def test_elementwise(provider, kernel, dtype):
    rng = np.random.default_rng(1)

    def operand(size):
        values = rng.permutation([*rng.normal(0, 8, size + 1), *SPECIALS]).astype(dtype)
        return values[1 : size + 1]

    for size in SIZES:
        inputs = [operand(size)]
        if kernel in contract.BINARY:
            inputs.append(operand(size))
        if kernel in contract.WITH_NUMBER:
            inputs.append(0.3)
        [actual], [expected] = both(provider, kernel, dtype, [(size, dtype, size % 5)], *inputs)
        assert_ulps(actual, expected, 3 if kernel in ("vexp", "vsigmoid", "vtanh") else 0)


@pytest.mark.parametrize("dtype", contract.FLOATS)
@pytest.mark.parametrize("kernel", contract.SEGMENTED)
def test_softmax(provider, kernel, dtype):
    rng = np.random.default_rng(2)
    segments = [rng.normal(0, 3, size) for size in [*SIZES, 5000]]
    segments += [[0, -np.inf, 1], [-3e38, 2, 0], [1000, 1001], [-1000, -1001], [0, -200]]
    segments += [[1, np.nan], [np.inf, 1], [-np.inf, -np.inf], [5, 5]]
    x, offsets = np.concatenate(segments).astype(dtype), offsets_of(list(map(len, segments)))
    eps = np.finfo(dtype).eps
    tolerance = {"rtol": 24 * eps, "atol": 1e-37 if kernel == "softmax" else 2 * eps}
    # A part of the offsets leaves the values outside it alone.
    for part in (offsets, offsets[3:9], offsets[:1]):
        [actual], [expected] = both(provider, kernel, dtype, [(len(x), dtype)], x, part)
        np.testing.assert_allclose(actual, expected, **tolerance)


@pytest.mark.parametrize("dtype", contract.WIDTHS)
@pytest.mark.parametrize("win", [1, 2, 3, 4, 7, 16, 33, 150, 1100])
@pytest.mark.parametrize("padded", [True, False])
def test_enumerate(provider, dtype, win, padded):
    rng = np.random.default_rng(3)
    lengths = np.array([0, 0, *SIZES, 2, 1, 1, 0, 1200 if win > 16 else 9000, 4, 0])
    offsets = offsets_of(lengths)
    out_offsets = offsets if padded else offsets_of(np.maximum(lengths - win + 1, 0))
    top = np.iinfo(dtype).max
    values = rng.integers(0, top, offsets[-1], dtype)
    for part in (slice(None), slice(5, 12), slice(0, 1)):
        inputs = values, offsets[part], out_offsets[part], int(top)
        outputs = [((out_offsets[-1], win), dtype)]
        [actual], [expected] = both(provider, "enumerate", dtype, outputs, *inputs)
        assert np.array_equal(actual, expected)


def check_ctc(provider, logits, labels, blank=0, part=None, **flags):
    dtype = logits.values.dtype.name
    batch = CtcBatch(logits.values, logits.offsets, labels.values, labels.offsets, blank, **flags)
    batch = batch.part(*part) if part else batch
    count = len(batch.frame_offsets) - 1
    outputs = [(count, np.float64), (count, np.int8), (logits.values.shape, dtype)]
    (loss, status, gradient), expected = both(provider, "ctc_grad", dtype, outputs, batch)
    loss_alone, status_alone = run(provider, "ctc_loss", dtype, outputs[:2], batch)
    assert status.tolist() == status_alone.tolist() == expected[1].tolist()
    good = status == CtcStatus.OK
    assert_losses(loss[good], expected[0][good], dtype)
    assert_losses(loss_alone[good], expected[0][good], dtype)
    specified = np.ones(len(gradient), bool)
    for row in np.flatnonzero(~good):
        specified[slice(*batch.frame_offsets[row : row + 2])] = False
    atol = 1e-4 if dtype == "float32" else 1e-8
    np.testing.assert_allclose(gradient[specified], expected[2][specified], rtol=0, atol=atol)
    return status.tolist()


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
    check_ctc(provider, logits, labels)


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
    check_ctc(provider, logits, labels)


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
