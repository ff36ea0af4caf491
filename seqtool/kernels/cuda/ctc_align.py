"""Launches `ctc_align.cu`."""

from seqtool.arrays import Array
from seqtool.kernels.contract import CtcBatch, Kernel
from seqtool.kernels.cuda.ctc_piece import CtcPiece, search_kernels
from seqtool.kernels.cuda.ctc_shape import alignment_shape, max_threads
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes


def load(gpu: Gpu, dtype: str) -> Kernel:
    kernels = search_kernels(gpu, "ctc_align", dtype)

    def ctc_align(score: Array, status: Array, spans: Array, means: Array, batch: CtcBatch) -> None:
        def size(start: int, end: int) -> int:
            frames = int(batch.frame_offsets[end] - batch.frame_offsets[start])
            labels = batch.label_offsets[end] - batch.label_offsets[start]
            of_labels = staged_bytes(labels, batch.labels, spans, means)
            return staged_bytes(frames, batch.logits) + 16 * frames + of_labels

        def work(stage: Stage, start: int, end: int) -> None:
            piece = CtcPiece(gpu, stage, dtype, batch.part(start, end))
            scores = stage.write(score[start:end], 0, end - start)
            of_labels = [stage.write(array, *piece.label_span) for array in (spans, means)]
            for group in piece.groups():
                piece.launch_frames("float64", group)
                shape = alignment_shape(group.rows, group.frames, group.labels)
                kernel = kernels[max_threads(shape)]
                piece.launch_lattice(kernel, group, shape, scores, piece.status, *of_labels)
            status[start:end] = piece.statuses()

        arrays = score, spans, means, batch.logits, batch.labels
        run_in_pieces(gpu, arrays, len(status), size, work)

    return ctc_align
