"""Launches `ctc_script.cu`."""

from seqtool.arrays import Array
from seqtool.kernels.contract import Kernel, ScriptBatch
from seqtool.kernels.cuda.ctc_piece import CtcPiece, search_kernels
from seqtool.kernels.cuda.ctc_shape import max_threads, script_shape
from seqtool.kernels.cuda.runtime import Gpu
from seqtool.kernels.cuda.staging import Stage, run_in_pieces, staged_bytes


def load(gpu: Gpu, dtype: str) -> Kernel:
    kernels = search_kernels(gpu, "ctc_script", dtype)

    def ctc_script(
        score: Array,
        status: Array,
        spans: Array,
        means: Array,
        lost: Array,
        is_unscripted: Array,
        batch: ScriptBatch,
    ) -> None:
        rows = batch.rows

        def size(start: int, end: int) -> int:
            frames = int(rows.frame_offsets[end] - rows.frame_offsets[start])
            labels = rows.label_offsets[end] - rows.label_offsets[start]
            of_frames = staged_bytes(frames, rows.logits, lost, is_unscripted) + 16 * frames
            return of_frames + staged_bytes(labels, rows.labels, spans, means)

        def work(stage: Stage, start: int, end: int) -> None:
            piece = CtcPiece(gpu, stage, dtype, rows.part(start, end))
            sentences = batch.sentence_offsets[start], batch.sentence_offsets[end]
            leading = (
                *(stage.write(score[start:end], 0, end - start), piece.status),
                *(stage.write(array, *piece.label_span) for array in (spans, means)),
                *(stage.write(array, *piece.frame_span) for array in (lost, is_unscripted)),
                stage.upload(batch.sentence_offsets[start : end + 1]),
                stage.read(batch.sentence_ends, *sentences),
                stage.read(batch.skip_totals, *sentences),
                batch.delimiter,
                *stage.upload_together(
                    batch.free_costs[start:end], batch.unknown_word_costs[start:end]
                ),
            )
            for group in piece.groups():
                piece.launch_frames("float64", group)
                shape = script_shape(group.rows, group.frames, group.labels)
                piece.launch_lattice(kernels[max_threads(shape)], group, shape, *leading)
            status[start:end] = piece.statuses()

        arrays = score, spans, means, lost, is_unscripted, rows.logits, rows.labels
        run_in_pieces(gpu, arrays, len(status), size, work)

    return ctc_script
