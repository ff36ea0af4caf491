"""Launches `ctc_argmax.cu`."""

from seqtool.arrays import Array
from seqtool.kernels.contract import CtcBatch, Kernel
from seqtool.kernels.cuda.runtime import Gpu, ceil_div
from seqtool.kernels.cuda.softmax import TEAM_BLOCK, team_size
from seqtool.kernels.cuda.source import source
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes


def load(gpu: Gpu, dtype: str) -> Kernel:
    text = source("ctc_argmax.cu", In=dtype)
    frames_kernel, rows_kernel = gpu.kernel(text, "ctc_argmax"), gpu.kernel(text, "ctc_statuses")

    def ctc_argmax(best: Array, status: Array, batch: CtcBatch) -> None:
        offsets, classes = batch.frame_offsets, batch.logits.shape[1]
        team, itemsize = team_size(classes), batch.logits.itemsize

        def size(start: int, end: int) -> int:
            frames = int(offsets[end] - offsets[start])
            return staged_bytes(frames, batch.logits, best) + itemsize * frames

        def work(stage: Stage, start: int, end: int) -> None:
            first, last = int(offsets[start]), int(offsets[end])
            logits = stage.read(batch.logits, first, last)
            peaks = stage.allocate((last - first) * itemsize) - first * itemsize
            stage.launch(
                frames_kernel,
                ceil_div((last - first) * team, TEAM_BLOCK),
                TEAM_BLOCK,
                *(stage.write(best, first, last), peaks, logits, first, last, classes, team),
            )
            stage.launch(
                rows_kernel,
                end - start,
                TEAM_BLOCK,
                stage.write(status[start:end], 0, end - start),
                *(logits, peaks, stage.upload(offsets[start : end + 1])),
                *(classes, batch.refuse_probabilities),
            )

        run_in_pieces(gpu, (best, batch.logits), len(status), size, work)

    return ctc_argmax
