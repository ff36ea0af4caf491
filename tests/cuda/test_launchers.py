"""What is particular to CUDA: where arrays live, pieces, streams, and the shapes of launches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import seqtool
from seqtool import Ragged
from seqtool.kernels import cuda
from seqtool.kernels.cuda import ctc_plan, staging, transfer
from seqtool.ragged import on_device, to_host
from tests.cuda.emulator import EmulatedCupy
from tests.support import assert_losses, ctc_rows

SHAPES = [(30, 7), (0, 0), (200, 63), (90, 64), (400, 159), (400, 160), (1100, 20), (700, 600)]


def arrays_of(result):
    parts = result if isinstance(result, tuple) else (result,)
    return [part.values if isinstance(part, Ragged) else part for part in parts]


def assert_same_bits(actual, expected):
    for got, wanted in zip(arrays_of(actual), arrays_of(expected), strict=True):
        np.testing.assert_array_equal(to_host(got), wanted, strict=True)


OPERATIONS = {
    "sigmoid": lambda logits, labels, **on: seqtool.activate(logits, "sigmoid", **on),
    "softmax": lambda logits, labels, **on: seqtool.activate(logits, "softmax", **on),
    "windows": lambda logits, labels, **on: seqtool.enumerate_windows(labels, 33, -1, **on),
    "full windows": lambda logits, labels, **on: seqtool.enumerate_windows(labels, 19, None, **on),
    "loss": seqtool.ctc_loss,
    "gradient": seqtool.ctc_loss_and_grad,
}


@pytest.fixture(params=OPERATIONS)
def operation(request):
    return OPERATIONS[request.param]


@pytest.fixture(scope="module")
def batch():
    shapes = [(frames, frames // 3) for frames in range(0, 120, 3)]
    return ctc_rows(np.random.default_rng(0), shapes, 29, "float32")


def moved(cupy, ragged):
    return Ragged(cupy.asarray(ragged.values), ragged.offsets)


def test_cupy_arrays_give_cupy_arrays_on_the_callers_stream(cupy, operation, batch):
    expected = operation(*batch, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        result = operation(*(moved(cupy, ragged) for ragged in batch))
        assert all(map(on_device, arrays_of(result)))
        assert_same_bits(result, expected)


def test_resident_values_are_not_copied(emulator, operation, batch):
    resident = [moved(emulator, ragged) for ragged in batch]
    result = operation(*resident)
    assert emulator.copied_bytes < batch[0].values.nbytes / 10
    assert_same_bits(result, operation(*batch, device="cuda"))


def test_labels_may_stay_on_the_host(cupy, batch):
    logits, labels = batch
    expected = seqtool.ctc_loss_and_grad(logits, labels, device="cuda")
    assert_same_bits(seqtool.ctc_loss_and_grad(moved(cupy, logits), labels), expected)


@pytest.mark.parametrize("skip", [1, 3, 16])
def test_resident_arrays_need_no_alignment(cupy, skip):
    [provider] = cuda.PROVIDERS
    x = np.arange(9000, dtype=np.float32)
    out = cupy.asarray(np.zeros(9100, np.float32))
    provider.load("vscal", "float32", 0)(out[skip : 8000 + skip], cupy.asarray(x)[4:8004], 2)
    assert out.get().tolist() == [0] * skip + (2 * x[4:8004]).tolist() + [0] * (1100 - skip)

    tokens, offsets = np.arange(1, 101, dtype=np.uint8), np.array([0, 100])
    out = cupy.asarray(np.zeros(140, np.uint8))
    windows = out[skip : 100 + skip].reshape(100, 1)
    provider.load("enumerate", "uint8", 0)(windows, tokens, offsets, offsets, 0)
    assert out.get().tolist() == [0] * skip + tokens.tolist() + [0] * (40 - skip)


def test_windows_of_very_many_short_sequences(cupy):
    lengths = np.random.default_rng(1).choice([0, 0, 1, 2, 5], 60_000)
    tokens = Ragged(np.arange(lengths.sum(), dtype=np.int32), np.cumsum([0, *lengths]))
    for pad in (-1, None):
        expected = seqtool.enumerate_windows(tokens, 3, pad, kernel="baseline")
        assert_same_bits(seqtool.enumerate_windows(tokens, 3, pad, device="cuda"), expected)


def test_pieces_and_slabs_change_nothing(cupy, operation, batch, monkeypatch):
    expected = operation(*batch, device="cuda")
    monkeypatch.setattr(staging, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(transfer, "SLAB_BYTES", 1000)
    assert_same_bits(operation(*batch, device="cuda"), expected)


def test_threads_share_a_device(cupy, operation, batch):
    expected = operation(*batch, device="cuda")
    with ThreadPoolExecutor(6) as threads:
        for result in threads.map(lambda _: operation(*batch, device="cuda"), range(6)):
            assert_same_bits(result, expected)


def test_work_is_split_to_fit_the_free_memory(emulator, operation, batch):
    expected = operation(*batch, device="cuda")
    emulator.capacity = emulator.peak_bytes // 8
    with ThreadPoolExecutor(3) as threads:
        for result in threads.map(lambda _: operation(*batch, device="cuda"), range(3)):
            assert_same_bits(result, expected)
    assert not emulator.blocks


def test_a_sequence_that_cannot_fit(emulator, batch):
    emulator.capacity = 5000
    with pytest.raises(seqtool.SeqtoolError, match="cuda:0 has too little free memory"):
        seqtool.ctc_loss(*batch, device="cuda")


@pytest.mark.parametrize("classes", [29, 200])
def test_ctc_rows_do_not_depend_on_the_shape_of_the_launch(cupy, classes, monkeypatch):
    logits, labels = ctc_rows(np.random.default_rng(2), SHAPES, classes, "float32")
    logits[3][:] *= 100  # Too unlikely for float32 arithmetic.
    loss, gradient = together = seqtool.ctc_loss_and_grad(logits, labels, device="cuda")
    expected, expected_gradient = seqtool.ctc_loss_and_grad(logits, labels, kernel="reference")
    assert_losses(loss, expected, "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient.values, rtol=0, atol=1e-4)
    for row in range(len(logits)):
        alone = [Ragged(each[row], [0, len(each[row])]) for each in (logits, labels)]
        result = seqtool.ctc_loss_and_grad(*alone, device="cuda")
        assert_same_bits(result, (loss[row : row + 1], gradient[row]))
    # One block takes every row in turn, with several levels of checkpoints.
    monkeypatch.setattr(ctc_plan, "SCRATCH_BYTES", 1)
    for fan in (2, 5):
        monkeypatch.setattr(ctc_plan, "MAX_FAN", fan)
        assert_same_bits(seqtool.ctc_loss_and_grad(logits, labels, device="cuda"), together)


def test_ctc_with_fewer_strips_than_warps_and_more(cupy):
    shapes = [(2500, 2200), (700, 520)]
    logits, labels = ctc_rows(np.random.default_rng(3), shapes, 90, "float64")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, optional_last=True, device="cuda")
    expected = seqtool.ctc_loss_and_grad(logits, labels, optional_last=True, kernel="baseline")
    assert_losses(loss, expected[0], "float64")
    np.testing.assert_allclose(gradient.values, expected[1].values, rtol=0, atol=1e-8)


def test_the_gradient_of_an_hour_needs_bounded_scratch():
    hour = ctc_plan.plan(100, 180_000, 50_000, 32, 8, True)
    assert hour.scratch_bytes < 350e6
    assert hour.blocks * hour.scratch_bytes <= ctc_plan.SCRATCH_BYTES


def test_an_hour_in_one_row(cupy):
    if isinstance(cupy, EmulatedCupy):
        pytest.skip("it would take the emulator many minutes")
    logits, labels = ctc_rows(np.random.default_rng(4), [(180_000, 50_000)], 32, "float32")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, device="cuda")
    expected, expected_gradient = seqtool.ctc_loss_and_grad(logits, labels, device="cpu")
    assert_losses(loss, expected, "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient.values, rtol=0, atol=1e-4)
