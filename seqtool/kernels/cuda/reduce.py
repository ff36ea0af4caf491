"""Launches `reduce.cu`."""

from seqtool.arrays import Array, Offsets
from seqtool.kernels.contract import Kernel
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, launches_for
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes

KINDS = {"reduce_sum": "Sum", "reduce_max": "Largest", "reduce_min": "Smallest"}


def load(name: str, gpu: Gpu, dtype: str) -> Kernel:
    kernel = gpu.kernel(source("reduce.cu", T=dtype, KIND=KINDS[name]), "reduce")

    def reduce(out: Array, x: Array, offsets: Offsets) -> None:
        channels = x.shape[1]

        def size(start: int, end: int) -> int:
            tables: int = 8 * (end - start) * (channels + 2)
            return staged_bytes(offsets[end] - offsets[start], x) + tables

        def work(stage: Stage, start: int, end: int) -> None:
            part, totals = offsets[start : end + 1], stage.write(out[start:end], 0, end - start)
            arrays = totals, stage.read(x, part[0], part[-1]), stage.upload(part)
            # With a thread for each channel, neighbouring threads read neighbouring values.
            launches = launches_for(stage, part) if channels == 1 else [(1, 0, end - start)]
            for team, listed, count in launches:
                blocks = ceil_div(count * channels * team, TEAM_BLOCK)
                stage.launch(kernel, blocks, TEAM_BLOCK, *arrays, listed, count, channels, team)

        run_in_pieces(gpu, (x,), len(out) if channels else 0, size, work)

    return reduce
