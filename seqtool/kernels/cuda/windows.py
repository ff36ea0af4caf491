"""Launches `enumerate.cu` and `hashes.cu`."""

from collections.abc import Callable

from seqtool.arrays import Array
from seqtool.kernels import window_hash
from seqtool.kernels.contract import Kernel, Windows
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

_WARP, _THREADS, _PACKS = 32, 128, 16
_BLOCK_BYTES = _THREADS * _PACKS * 16
_LEAST_SPAN = 4096


def _as_i64(bits: int) -> int:
    return bits if bits < 2**63 else bits - 2**64


def _run(
    gpu: Gpu,
    out: Array,
    values: Array,
    windows: Windows,
    launch: Callable[[Stage, Windows, tuple[int, ...]], None],
) -> None:
    """`launch` gets some of the sequences, and the arguments with which both kernels start."""
    offsets, out_offsets = windows.offsets, windows.out_offsets
    # With a window for each step the two are one array, which then crosses to the device once.
    same_offsets = offsets.ctypes.data == out_offsets.ctypes.data

    def size(start: int, end: int) -> int:
        steps, count = offsets[end] - offsets[start], out_offsets[end] - out_offsets[start]
        return staged_bytes(steps, values) + staged_bytes(count, out) + 16 * (end - start)

    def work(stage: Stage, start: int, end: int) -> None:
        if out_offsets[start] == out_offsets[end]:
            return
        part = windows.part(start, end)
        steps = stage.upload(part.offsets)
        arrays = (
            stage.write(out, out_offsets[start], out_offsets[end]),
            stage.read(values, offsets[start], offsets[end]),
            steps,
            steps if same_offsets else stage.upload(part.out_offsets),
        )
        launch(stage, part, (*arrays, end - start, part.win, part.stride, part.first))

    run_in_pieces(gpu, (out, values), len(offsets) - 1, size, work)


def load(gpu: Gpu, dtype: str) -> Kernel:
    text = source("enumerate.cu", T=dtype, THREADS=_THREADS, PACKS=_PACKS)
    kernel = gpu.kernel(text, "enumerate")

    def enumerate_windows(out: Array, values: Array, windows: Windows, pad: int) -> None:
        def launch(stage: Stage, part: Windows, arguments: tuple[int, ...]) -> None:
            size = int(part.out_offsets[-1] - part.out_offsets[0]) * part.win * out.itemsize
            # The first tile may start up to 15 bytes early.
            blocks = ceil_div(size + 15, _BLOCK_BYTES)
            stage.launch(kernel, blocks, _THREADS, *arguments, _as_i64(pad))

        _run(gpu, out, values, windows, launch)

    return enumerate_windows


def load_hashes(gpu: Gpu, dtype: str) -> Kernel:
    kernel = gpu.kernel(source("hashes.cu", T=dtype), "hash_windows")

    def hash_windows(
        out: Array, values: Array, windows: Windows, is_signed: bool, buckets: int
    ) -> None:
        reciprocal = (2**64 - 1) // buckets if buckets else 0
        top = pow(window_hash.BASE, windows.win, window_hash.PRIME)
        # A block reads a whole window before its first hash, so a window must be small beside
        # the block's span.
        span = max(_LEAST_SPAN, 8 * windows.win)
        settings = is_signed, _as_i64(buckets), _as_i64(reciprocal), top, span

        def launch(stage: Stage, part: Windows, arguments: tuple[int, ...]) -> None:
            starts = int(part.offsets[-1] - part.offsets[0]) - (part.win - 1)
            stage.launch(kernel, ceil_div(starts, span), _WARP, *arguments, *settings)

        _run(gpu, out, values, windows, launch)

    return hash_windows
