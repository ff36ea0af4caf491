"""Launches `enumerate.cu`."""

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import Kernel
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

_THREADS, _PACKS = 256, 8
_TILE_BYTES = _THREADS * _PACKS * 16


def load(gpu: Gpu, dtype: str) -> Kernel:
    text = source("enumerate.cu", T=dtype, THREADS=_THREADS, PACKS=_PACKS)
    kernel = gpu.kernel(text, "enumerate")

    def enumerate_windows(
        out: Array, values: Array, offsets: Offsets, out_offsets: Offsets, pad: int
    ) -> None:
        win = out.shape[1]
        signed_pad = pad if pad < 2**63 else pad - 2**64
        # With padding the two are one array, which then crosses to the device once.
        same_offsets = offsets.ctypes.data == out_offsets.ctypes.data

        def size(start: int, end: int) -> int:
            steps, windows = offsets[end] - offsets[start], out_offsets[end] - out_offsets[start]
            return staged_bytes(steps, values) + staged_bytes(windows, out) + 16 * (end - start)

        def work(stage: Stage, start: int, end: int) -> None:
            first, last = int(out_offsets[start]), int(out_offsets[end])
            if first == last:
                return
            steps = stage.upload(offsets[start : end + 1])
            stage.launch(
                kernel,
                # The first tile may start up to 15 bytes early.
                ceil_div((last - first) * win * out.itemsize + 15, _TILE_BYTES),
                _THREADS,
                stage.write(out, first, last),
                stage.read(values, offsets[start], offsets[end]),
                steps,
                steps if same_offsets else stage.upload(out_offsets[start : end + 1]),
                end - start,
                win,
                signed_pad,
            )

        run_in_pieces(gpu, (out, values), len(offsets) - 1, size, work)

    return enumerate_windows
