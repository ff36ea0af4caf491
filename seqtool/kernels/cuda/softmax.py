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


def teams_for(lengths: Offsets) -> list[tuple[int, Offsets | None]]:
    """Each team size with its segments, or with None if it has them all."""
    if (size := team_size(lengths.min())) == team_size(lengths.max()):
        return [(size, None)]
    ranks = np.searchsorted(_TEAM_REACH, lengths)
    return [(size, np.flatnonzero(ranks == rank)) for rank, size in enumerate(_TEAM_SIZES)]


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
            # Allocate all memory before writing anything, so that a retry finds `x` unchanged.
            launches = []
            for team, chosen in teams_for(np.diff(part)):
                if chosen is None:
                    launches.append((team, 0, end - start))
                else:
                    launches.append((team, stage.upload(chosen), len(chosen)))
            for team, listed, count in launches:
                blocks = ceil_div(count * team, TEAM_BLOCK)
                stage.launch(kernel, blocks, TEAM_BLOCK, *arrays, listed, 0, count, team, take_log)

        run_in_pieces(gpu, (out, x), len(offsets) - 1, size, work)

    return softmax
