"""Launches `softmax.cu`."""

from bisect import bisect_left

import numpy as np

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import Kernel
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

TEAM_BLOCK = 256  # As in team.cuh.
# A team is the threads that share a segment. Each size but the last has a longest segment it takes.
_TEAM_SIZES = (4, 32, TEAM_BLOCK)
_TEAM_REACH = (64, 1024)


def team_size(length: int) -> int:
    return _TEAM_SIZES[bisect_left(_TEAM_REACH, length)]


def launches_for(stage: Stage, offsets: Offsets) -> list[tuple[int, int, int]]:
    """Each team size, with the address of its list of segments (0 for all) and their count.

    It allocates all its memory before anything is written, so that a retry finds `x` unchanged.
    """
    lengths = np.diff(offsets)
    if (size := team_size(lengths.min())) == team_size(lengths.max()):
        return [(size, 0, len(lengths))]
    ranks = np.searchsorted(_TEAM_REACH, lengths)
    teams = [(size, np.flatnonzero(ranks == rank)) for rank, size in enumerate(_TEAM_SIZES)]
    return [(size, stage.upload(chosen), len(chosen)) for size, chosen in teams]


def load(gpu: Gpu, dtype: str, *, take_log: bool) -> Kernel:
    kernel = gpu.kernel(source("softmax.cu", T=dtype), "softmax")

    def of_one_width(out: Array, x: Array, offsets: range) -> None:
        width, team = offsets.step, team_size(offsets.step)

        def size(start: int, end: int) -> int:
            return staged_bytes((end - start) * width, out, x)

        def work(stage: Stage, start: int, end: int) -> None:
            first, last, count = offsets[start], offsets[end], end - start
            skipped, blocks = first * x.itemsize, ceil_div(count * team, TEAM_BLOCK)
            arrays = stage.write(out, first, last) + skipped, stage.read(x, first, last) + skipped
            stage.launch(kernel, blocks, TEAM_BLOCK, *arrays, 0, 0, width, count, team, take_log)

        run_in_pieces(gpu, (out, x), len(offsets) - 1, size, work)

    def softmax(out: Array, x: Array, offsets: Offsets | range) -> None:
        if isinstance(offsets, range):
            return of_one_width(out, x, offsets)

        def size(start: int, end: int) -> int:
            return staged_bytes(offsets[end] - offsets[start], out, x) + 16 * (end - start)

        def work(stage: Stage, start: int, end: int) -> None:
            part, span = offsets[start : end + 1], (offsets[start], offsets[end])
            arrays = stage.write(out, *span), stage.read(x, *span), stage.upload(part)
            for team, listed, count in launches_for(stage, part):
                blocks = ceil_div(count * team, TEAM_BLOCK)
                stage.launch(kernel, blocks, TEAM_BLOCK, *arrays, listed, 0, count, team, take_log)

        run_in_pieces(gpu, (out, x), len(offsets) - 1, size, work)

    return softmax


def load_sums(gpu: Gpu, dtype: str, *, take_entropy: bool) -> Kernel:
    kernel = gpu.kernel(source("softmax.cu", T=dtype), "softmax_sums")

    def sums(out: Array, x: Array, offsets: Offsets) -> None:
        def size(start: int, end: int) -> int:
            return staged_bytes(offsets[end] - offsets[start], x) + 32 * (end - start)

        def work(stage: Stage, start: int, end: int) -> None:
            part, results = offsets[start : end + 1], stage.write(out[start:end], 0, end - start)
            arrays = results, stage.read(x, part[0], part[-1]), stage.upload(part)
            for team, listed, count in launches_for(stage, part):
                blocks = ceil_div(count * team, TEAM_BLOCK)
                stage.launch(kernel, blocks, TEAM_BLOCK, *arrays, listed, count, team, take_entropy)

        run_in_pieces(gpu, (x,), len(out), size, work)

    return sums
