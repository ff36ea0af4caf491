"""What is particular to CUDA: where arrays live, pieces, streams, and the shapes of launches."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import seqtool
from seqtool import Ragged
from seqtool.arrays import offsets_of, on_device, to_host
from seqtool.kernels import contract, cuda, reference
from seqtool.kernels.contract import CtcBatch, Windows
from seqtool.kernels.cuda import ctc, ctc_shape, staging, transfer
from seqtool.kernels.graph import Node
from seqtool.ops.ctc.align import frame_losses
from seqtool.ops.ctc.script import ctc_align_script
from tests.cuda.emulator import EmulatedCupy
from tests.cuda.graphs import EVERY_OP, constant, given, long_chain
from tests.cuda.operands import arrays_of, moved
from tests.helpers.scripts import even_script
from tests.support import assert_losses, ctc_rows

SHAPES = [(30, 7), (0, 0), (200, 63), (90, 64), (400, 159), (400, 160), (1100, 20), (700, 600)]


def assert_same_bits(actual, expected):
    for got, wanted in zip(arrays_of(actual), arrays_of(expected), strict=True):
        np.testing.assert_array_equal(to_host(got), wanted, strict=True)


def kernel(name, like, device=None, **settings):
    """The CUDA provider's, or with the device "cpu" the reference's."""
    [provider] = reference.PROVIDERS if device == "cpu" else cuda.PROVIDERS
    return provider.load(name, like.dtype.name, 0, **settings)


def run_graph(graph, *inputs, device=None):
    out = np.empty_like(inputs[0])
    kernel("graph", out, device, graph=graph)(out, *inputs)
    return out


def extremes(x, device=None):
    low, high = np.empty((2, len(x), x.values.shape[1]))
    kernel("extremes", x.values, device)(low, high, x.values, x.offsets)
    return low, high


def round_trip(x, scales, integers=np.int8, round_down=False, device=None):
    q, back = np.empty_like(x.values, integers), np.empty_like(x.values)
    kernel("quantize", back, device)(q, x.values, x.offsets, scales, round_down)
    kernel("dequantize", back, device)(back, q, x.offsets, scales)
    return q, back


def align(logits, labels, optional_last=False, device="cuda"):
    provider = "reference" if device == "cpu" else None
    options = {"optional_last": optional_last, "device": device, "kernel": provider}
    return tuple(arrays_of(seqtool.ctc_align(logits, labels, **options)))


def argmax(logits, device=None):
    x, offsets = logits.values, logits.offsets
    best, status = np.empty(len(x), np.int64), np.empty(len(logits), np.int8)
    batch = CtcBatch(x, offsets, np.zeros(0, np.int64), offsets * 0, 0)
    kernel("ctc_argmax", x, device)(best, status, batch)
    assert not status.any()
    return best


def scales_for(x):
    return np.random.default_rng(5).uniform(1, 40, (len(x), x.values.shape[1]))


def there_and_back(logits, labels, **on):
    q, scales = seqtool.quantize(logits, **on)
    return q, seqtool.dequantize(q, scales, **on)


OPERATIONS = {
    "sigmoid": lambda logits, labels, **on: seqtool.activate(logits, "sigmoid", **on),
    "softmax": lambda logits, labels, **on: seqtool.activate(logits, "softmax", **on),
    "windows": lambda logits, labels, **on: seqtool.enumerate_windows(labels, 33, -1, **on),
    "hashes": lambda logits, labels, **on: seqtool.hash_windows(labels, 3, stride=2, **on),
    "full windows": lambda logits, labels, **on: seqtool.enumerate_windows(labels, 19, None, **on),
    "loss": seqtool.ctc_loss,
    "gradient": seqtool.ctc_loss_and_grad,
    "expression": lambda logits, labels, **on: seqtool.evaluate(
        "sigmoid(0.5 * x + 1) * x", {"x": logits}, **on
    ),
    "round trip": there_and_back,
    "alignment": seqtool.ctc_align,
    "decoding": lambda logits, labels, **on: seqtool.ctc_decode(logits, **on),
}


@pytest.fixture(params=OPERATIONS)
def operation(request):
    return OPERATIONS[request.param]


@pytest.fixture(scope="module")
def batch():
    shapes = [(frames, frames // 3) for frames in range(0, 120, 3)]
    return ctc_rows(np.random.default_rng(0), shapes, 29, "float32")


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
    provider.load("enumerate", "uint8", 0)(windows, tokens, Windows(offsets, offsets, 1), 0)
    assert out.get().tolist() == [0] * skip + tokens.tolist() + [0] * (40 - skip)


def test_windows_of_very_many_short_sequences(cupy):
    lengths = np.random.default_rng(1).choice([0, 0, 1, 2, 5], 60_000)
    tokens = Ragged(np.arange(lengths.sum(), dtype=np.int32), np.cumsum([0, *lengths]))
    for pad in (-1, None):
        expected = seqtool.enumerate_windows(tokens, 3, pad, kernel="baseline")
        assert_same_bits(seqtool.enumerate_windows(tokens, 3, pad, device="cuda"), expected)
    expected = seqtool.hash_windows(tokens, 3, kernel="baseline")
    assert_same_bits(seqtool.hash_windows(tokens, 3, device="cuda"), expected)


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


def test_many_threads_hold_the_memory_of_four_streams_at_most(emulator, batch):
    together = Barrier(16)

    def work(_):
        together.wait()
        seqtool.activate(batch[0], "relu", device="cuda")

    with ThreadPoolExecutor(together.parties) as threads:
        list(threads.map(work, range(together.parties)))
    assert len(emulator.streams_with_memory) <= 4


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
    monkeypatch.setattr(ctc_shape, "SCRATCH_BYTES", 1)
    for fan in (2, 5):
        monkeypatch.setattr(ctc_shape, "MAX_FAN", fan)
        assert_same_bits(seqtool.ctc_loss_and_grad(logits, labels, device="cuda"), together)


@pytest.mark.parametrize("label_type", [np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("shapes", [SHAPES[:6], SHAPES], ids=["short", "mixed"])
def test_resident_rows_give_the_bits_of_copied_ones(cupy, shapes, label_type):
    logits, labels = ctc_rows(np.random.default_rng(2), shapes, 29, "float32")
    logits[3][:] *= 100  # Too unlikely for float32 arithmetic.
    expected = seqtool.ctc_loss_and_grad(logits, labels, device="cuda")
    narrow = moved(cupy, Ragged(labels.values.astype(label_type), labels.offsets))
    assert_same_bits(seqtool.ctc_loss_and_grad(moved(cupy, logits), narrow), expected)
    assert_same_bits(seqtool.ctc_align(moved(cupy, logits), narrow), align(logits, labels))


def test_a_bad_resident_label_is_named(cupy):
    logits = moved(cupy, Ragged(np.zeros((4, 3), np.float32), [0, 2, 4]))
    with pytest.raises(seqtool.DataError, match="label -7 at position 0 is negative"):
        seqtool.ctc_loss(logits, moved(cupy, Ragged(np.array([1, -7], np.int32), [0, 1, 2])))


def test_resident_rows_are_split_to_fit_the_free_memory(emulator, batch):
    resident = [moved(emulator, ragged) for ragged in batch]
    expected = seqtool.ctc_loss(*resident).get()
    emulator.capacity = sum(emulator.blocks.values()) + 20_000
    assert_same_bits(seqtool.ctc_loss(*resident), expected)


def test_a_row_that_32_bits_cannot_count_is_refused(cupy, batch, monkeypatch):
    monkeypatch.setattr(ctc, "MAX_COUNT", 100)
    with pytest.raises(seqtool.SeqtoolError, match="at most 100 frames"):
        seqtool.ctc_loss(*batch, device="cuda")


def test_softmax_of_frames_sends_no_offsets(emulator, batch):
    logits = moved(emulator, batch[0])
    expected = seqtool.activate(batch[0], "softmax", kernel="reference")
    seqtool.activate(logits, "relu")  # The probe copies.
    emulator.copied_bytes = 0
    result = seqtool.activate(logits, "softmax")
    assert emulator.copied_bytes == 0
    np.testing.assert_allclose(result.values.get(), expected.values, rtol=1e-5)


@pytest.mark.parametrize("frames", [[], [0], [3, 5]], ids=str)
def test_resident_input_may_be_empty(cupy, operation, frames):
    offsets = offsets_of(frames)
    logits = Ragged(np.linspace(-2, 3, offsets[-1] * 5, dtype=np.float32).reshape(-1, 5), offsets)
    labels = Ragged(np.zeros(0, np.int32), offsets * 0)
    expected = operation(logits, labels, device="cuda")
    assert_same_bits(operation(moved(cupy, logits), moved(cupy, labels)), expected)


def test_ctc_with_fewer_strips_than_warps_and_more(cupy):
    shapes = [(2500, 2200), (700, 520)]
    logits, labels = ctc_rows(np.random.default_rng(3), shapes, 90, "float64")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, optional_last=True, device="cuda")
    expected = seqtool.ctc_loss_and_grad(logits, labels, optional_last=True, kernel="baseline")
    assert_losses(loss, expected[0], "float64")
    np.testing.assert_allclose(gradient.values, expected[1].values, rtol=0, atol=1e-8)


def test_the_gradient_of_an_hour_needs_bounded_scratch():
    hour = ctc_shape.loss_shape(100, 180_000, 50_000, 32, "float64", True)[1]
    assert hour.scratch_bytes < 350e6
    assert hour.blocks * hour.scratch_bytes <= ctc_shape.SCRATCH_BYTES


def test_an_hour_in_one_row(cupy):
    if isinstance(cupy, EmulatedCupy) or "tests.cuda.real_cupy" in sys.modules:
        pytest.skip("it would take the emulator many minutes")
    logits, labels = ctc_rows(np.random.default_rng(4), [(180_000, 50_000)], 32, "float32")
    loss, gradient = seqtool.ctc_loss_and_grad(logits, labels, device="cuda")
    expected, expected_gradient = seqtool.ctc_loss_and_grad(logits, labels, device="cpu")
    assert_losses(loss, expected, "float32")
    np.testing.assert_allclose(gradient.values, expected_gradient.values, rtol=0, atol=1e-4)


def assert_same_alignment(actual, expected):
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-10)
    np.testing.assert_array_equal(actual[1], expected[1])
    np.testing.assert_allclose(actual[2], expected[2], rtol=1e-6)


@pytest.mark.parametrize("optional_last", [False, True])
def test_alignments_do_not_depend_on_the_shape_of_the_launch(cupy, optional_last, monkeypatch):
    shapes = [*SHAPES, (16, 3), (32, 20), (257, 150), (450, 303), (450, 304), (5, 9)]
    logits, labels = ctc_rows(np.random.default_rng(6), shapes, 12, "float32", spread=0.7)
    logits.values.round(out=logits.values)  # Ties everywhere.
    together = align(logits, labels, optional_last)
    assert np.isfinite(together[0][:-1]).all()
    assert_same_alignment(together, align(logits, labels, optional_last, "cpu"))
    # One block takes every row in turn, with several levels of checkpoints.
    monkeypatch.setattr(ctc_shape, "SCRATCH_BYTES", 1)
    for fan, threads in [(2, 32), (5, 64)]:
        monkeypatch.setattr(ctc_shape, "MAX_FAN", fan)
        monkeypatch.setattr(ctc_shape, "MAX_THREADS", threads)
        assert_same_bits(align(logits, labels, optional_last), together)


def test_scripts_are_aligned_on_the_host_wherever_the_logits_are(cupy):
    shapes = [(30, 8), (0, 0), (0, 4), (200, 160)]
    logits, labels = ctc_rows(np.random.default_rng(6), shapes, 4, "float32")
    script = even_script(labels, 4)
    expected = ctc_align_script(logits, script, device="cpu")
    assert_same_bits(ctc_align_script(moved(cupy, logits), script), expected)
    assert_same_bits(ctc_align_script(logits, script, device="cuda"), expected)


def test_frame_losses_take_resident_arrays(cupy, batch):
    expected = frame_losses(*batch, seqtool.ctc_align(*batch))
    resident = [moved(cupy, ragged) for ragged in batch]
    assert_same_bits(frame_losses(*resident, seqtool.ctc_align(*resident)), expected)


def test_the_alignment_of_an_hour_needs_bounded_scratch():
    hour = ctc_shape.alignment_shape(100, 180_000, 50_000)
    assert hour.scratch_bytes < 175e6
    assert hour.blocks * hour.scratch_bytes <= ctc_shape.SCRATCH_BYTES


def test_the_alignment_of_an_hour_in_one_row(cupy):
    if isinstance(cupy, EmulatedCupy) or "tests.cuda.real_cupy" in sys.modules:
        pytest.skip("it would take the emulator many minutes")
    logits, labels = ctc_rows(np.random.default_rng(4), [(180_000, 50_000)], 32, "float32")
    expected = arrays_of(seqtool.ctc_align(logits, labels, device="cpu"))
    score, spans, _ = align(logits, labels)
    assert_losses(-score, -expected[0], "float32")
    np.testing.assert_array_equal(spans, expected[1])


def test_float32_subnormals_count(cupy):
    """Only a GPU can fail this. Without one, `test_compile.py` looks for flushing instructions."""
    logits, labels = ctc_rows(np.random.default_rng(7), [(40, 9), (70, 30)], 5, "float32", 1e-42)
    assert 0 < abs(logits.values).max() < np.finfo(np.float32).tiny
    assert_same_bits(argmax(logits), argmax(logits, "cpu"))
    assert_same_alignment(align(logits, labels), align(logits, labels, device="cpu"))
    assert_same_bits(extremes(logits), extremes(logits, "cpu"))
    scales = scales_for(logits) * 1e42
    assert_same_bits(round_trip(logits, scales), round_trip(logits, scales, device="cpu"))


@pytest.mark.parametrize("channels", [1, 3, 300])
def test_scaled_sequences_span_tiles_and_pieces(cupy, channels, monkeypatch):
    rng = np.random.default_rng(channels)
    lengths = [0, 3, 40_000 // channels, 0, *rng.integers(0, 4, 300), 0]
    x = Ragged(rng.normal(0, 3, (sum(lengths), channels)).astype(np.float32), offsets_of(lengths))
    scales = scales_for(x)
    expected = extremes(x, "cpu") + round_trip(x, scales, device="cpu")
    resident = moved(cupy, x)
    assert_same_bits(extremes(resident) + round_trip(resident, scales), expected)
    monkeypatch.setattr(staging, "PIECE_BYTES", 50_000)
    assert_same_bits(extremes(x) + round_trip(x, scales), expected)
    x[2][7, 0] = -np.inf  # Later pieces of the sequence must not hide it.
    np.testing.assert_array_equal(extremes(x)[1], extremes(x, "cpu")[1])


def test_a_scaled_sequence_need_not_fit_the_device(emulator):
    x = Ragged(np.linspace(-3, 2, 50_000).reshape(-1, 1), [0, 50_000])
    emulator.capacity = x.values.nbytes // 3
    assert_same_bits(extremes(x), extremes(x, "cpu"))
    assert_same_bits(round_trip(x, scales_for(x)), round_trip(x, scales_for(x), device="cpu"))


@pytest.mark.parametrize(("skip_x", "skip_q"), [(1, 1), (1, 2), (0, 3), (3, 0)])
def test_resident_scaled_arrays_need_no_alignment(cupy, skip_x, skip_q):
    x = Ragged(np.linspace(-3, 3, 8191, dtype=np.float32).reshape(-1, 1), [0, 5, 8191])
    scales, expected = scales_for(x), round_trip(x, scales_for(x), device="cpu")
    floats = cupy.asarray(np.pad(x.values, [(skip_x, 0), (0, 0)]))[skip_x:]
    q = cupy.asarray(np.zeros((skip_q + 8191, 1), np.int8))[skip_q:]
    kernel("quantize", floats)(q, floats, x.offsets, scales, False)
    kernel("dequantize", floats)(floats, q, x.offsets, scales)
    assert_same_bits((q, floats), expected)


@pytest.mark.parametrize("dtype", contract.FLOATS)
def test_a_graph_of_hundreds_of_nodes_rounds_at_each(cupy, dtype):
    graph = long_chain(100, 12)
    inputs = np.random.default_rng(8).normal(0, 1, (12, 2100)).astype(dtype)
    assert_same_bits(run_graph(graph, *inputs), run_graph(graph, *inputs, device="cpu"))


def test_graphs_that_differ_in_constants_share_a_kernel(emulator):
    x = np.arange(5.0)
    assert run_graph(Node("div", (given(0), constant(2.0))), x).tolist() == (x / 2).tolist()
    emulator.RawKernel = None
    assert run_graph(Node("div", (given(0), constant(3.0))), x).tolist() == (x / 3).tolist()


def test_the_back_end_says_what_it_takes(cupy):
    [provider] = cuda.PROVIDERS
    assert provider.why_unusable(graph=EVERY_OP, round_down=True) is None
    assert provider.why_unusable(graph=Node("erf", (given(0),))) == "it has no converter for erf"
    terms = [given(number) for number in range(512)]
    while len(terms) > 1:
        terms = [Node("add", pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
    assert "at most 500 columns and numbers" in provider.why_unusable(graph=terms[0])
    assert provider.explain(long_chain(1, 1)) == ["one fused kernel of 2 ops: mul, add"]


def test_a_number_for_each_sequence_joins_resident_values(cupy, batch):
    logits, weights = batch[0], np.linspace(1, 2, len(batch[0]), dtype=np.float32)
    result = seqtool.evaluate("x / w", {"x": moved(cupy, logits), "w": weights})
    assert on_device(result.values)
    assert_same_bits(result, logits.values / np.repeat(weights, logits.lengths)[:, None])
