"""Launches `extremes.cu` and `rescale.cu`, in pieces that may end inside a sequence."""

from collections.abc import Callable
from functools import cache

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import SCALED_INTEGERS, Kernel
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

_THREADS = 256
_DEPTH = 32
_RUN, _RUNS = 4, 8


def _run_over_steps(
    gpu: Gpu,
    arrays: tuple[Array, ...],
    offsets: Offsets,
    work: Callable[[Stage, slice, Offsets], None],
) -> None:
    """Calls `work(stage, some sequences, their offsets cut to the piece's steps)`."""
    first, channels = int(offsets[0]), int(arrays[0].shape[1])

    def sequences(start: int, end: int) -> slice:
        after = np.searchsorted(offsets, [first + start, first + end - 1], "right")
        return slice(int(after[0]) - 1, int(after[1]))

    def size(start: int, end: int) -> int:
        count = len(offsets[sequences(start, end)])
        return staged_bytes(end - start, *arrays) + count * (16 * channels + 8)

    def work_on_steps(stage: Stage, start: int, end: int) -> None:
        met = sequences(start, end)
        work(stage, met, offsets[met.start : met.stop + 1].clip(first + start, first + end))

    run_in_pieces(gpu, arrays, int(offsets[-1]) - first if channels else 0, size, work_on_steps)


def load_extremes(gpu: Gpu, dtype: str) -> Kernel:
    kernel = gpu.kernel(source("extremes.cu", T=dtype, THREADS=_THREADS, DEPTH=_DEPTH), "extremes")

    def extremes(low: Array, high: Array, x: Array, offsets: Offsets) -> None:
        channels = x.shape[1]

        def work(stage: Stage, sequences: slice, part: Offsets) -> None:
            bands = ceil_div(channels, _THREADS)
            columns = ceil_div(channels, bands)
            tiles = ceil_div(int(part[-1] - part[0]), _THREADS // columns * _DEPTH)
            reach = np.zeros((len(part) - 1, channels, 2), dtype)
            totals = stage.upload(reach)
            stage.launch(
                kernel,
                tiles * bands,
                _THREADS,
                *(totals, stage.read(x, part[0], part[-1]), stage.upload(part)),
                *(len(reach), channels, columns, bands),
            )
            stage.download(reach, totals)
            above, below = reach[..., 0], reach[..., 1]
            above[~np.isfinite(np.maximum(above, below))] = np.nan
            np.maximum(high[sequences], above, out=high[sequences])
            np.minimum(low[sequences], 0 - below, out=low[sequences])

        low[:], high[:] = 0, 0
        _run_over_steps(gpu, (x,), offsets, work)

    return extremes


@cache
def rescale_source(given: str, result: str) -> str:
    limits = {}
    if result in SCALED_INTEGERS:
        limits = {"LOWEST": float(np.iinfo(result).min), "HIGHEST": float(np.iinfo(result).max)}
    return source(
        "rescale.cu", From=given, To=result, THREADS=_THREADS, RUN=_RUN, RUNS=_RUNS, **limits
    )


def load_rescale(gpu: Gpu, dtype: str) -> Kernel:
    """Both `quantize` and `dequantize`: the arrays' types tell which."""

    def rescale(
        out: Array, given: Array, offsets: Offsets, scales: Array, round_down: bool = False
    ) -> None:
        kernel = gpu.kernel(rescale_source(given.dtype.name, out.dtype.name), "rescale")
        channels = given.shape[1]

        def work(stage: Stage, sequences: slice, part: Offsets) -> None:
            first, last = int(part[0]), int(part[-1])
            stage.launch(
                kernel,
                # The first tile may start a few values early.
                ceil_div((last - first) * channels + _RUN - 1, _THREADS * _RUNS * _RUN),
                _THREADS,
                *(stage.write(out, first, last), stage.read(given, first, last)),
                *(stage.upload(part), stage.upload(scales[sequences])),
                *(len(part) - 1, channels, round_down),
            )

        _run_over_steps(gpu, (out, given), offsets, work)

    return rescale
