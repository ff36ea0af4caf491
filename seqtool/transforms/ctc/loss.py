"""`CtcLoss`: the CTC loss of each transcript, with optional scores and gradient."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.errors import UsageError
from seqtool.ops.ctc.greedy import greedy_loss, loss_with_optional_delimiter
from seqtool.ops.ctc.loss import ctc_loss, ctc_loss_and_grad
from seqtool.ragged import Ragged
from seqtool.text.vocabulary.vocabulary import ragged_integers
from seqtool.transforms.base.column_plan import BatchResults
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.ctc.frames import Frames
from seqtool.transforms.ctc.transcripts import (
    TranscriptOptions,
    TranscriptsPlan,
    numbers_figure,
    skipped_figure,
    skipped_text_remarks,
    unalignable_remarks,
)


@dataclass(frozen=True, kw_only=True)
class CtcLoss(TranscriptOptions):
    """Adds `loss`: the CTC negative log-likelihood of each transcript. Softmax is applied inside,
    so logits and log-probabilities both work. A transcript that cannot be aligned gets inf.

    scores: Whether to add `loss_per_frame`, `loss_per_label` and `gap`, which is the loss minus
        that of the greedy transcript.
    grad: Whether to add `grad`, the gradient of the loss with respect to the logits.
    norm_by_times: With `grad`, whether to divide the gradient by the number of frames.
    """

    scores: bool = False
    grad: bool = False
    norm_by_times: bool = False

    def plan(self, context: Context) -> Plan:
        if self.norm_by_times and not self.grad:
            raise UsageError("only the gradient is divided", "`norm_by_times=` needs `grad=True`")
        return _Losses(self, context)

    def summary_figures(self, tally: Tally) -> list[str]:
        return skipped_figure(tally) + numbers_figure(tally, self.language)


class _Losses(TranscriptsPlan):
    def __init__(self, options: CtcLoss, context: Context) -> None:
        self._options = options
        super().__init__(options, context)

    def _labels_of(
        self, batch: pa.RecordBatch, frames: Frames
    ) -> tuple[Ragged, dict[int, list[str]], int]:
        """Returns the labels, what each row has skipped, and how many numbers were read out."""
        column, vocabulary, _ = frames
        if self.text is None or vocabulary is None:
            return self.read_labels(batch, column), {}, 0
        texts = self.read_transcripts(batch, column)
        with column.naming_rows(self.operands):
            spoken = list(map(self.spoken_text, texts))
            labels, unknown = vocabulary.encode_counting(spoken, skip_unknown=True, close=True)
            if not unknown:
                return labels, {}, 0
            # Only these rows go word by word, which is slower.
            from seqtool.transforms.ctc.scripts import transcribe, with_numbers_settled

            doubtful = [text if row in unknown else "" for row, text in enumerate(texts)]
            transcriber = self.transcriber(vocabulary, allows_wildcards=False)
            found = transcribe(doubtful, transcriber, "auto", self._options.language)
            found = with_numbers_settled(frames, found)
        rows = [
            found[row].labels if row in unknown else own for row, own in enumerate(labels.to_list())
        ]
        skipped = {row: found[row].skipped for row in unknown if found[row].skipped}
        return ragged_integers(rows), skipped, sum(each.numbers for each in found)

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        options, frames = self._options, self.read_frames(batch, width)
        column, vocabulary, settings = frames
        labels, skipped, read_out = self._labels_of(batch, frames)
        # Some models end every utterance with the delimiter and some do not.
        closing = vocabulary.delimiter if vocabulary else None
        is_closed = closing is not None and self.text is not None
        logits, counts, gradients = column.sequences(), labels.lengths - is_closed, []
        with column.naming_rows(self.operands):
            if options.grad:
                loss, gradient = ctc_loss_and_grad(
                    logits,
                    labels,
                    norm_by_times=options.norm_by_times,
                    optional_last=is_closed,
                    **settings,
                )
                gradients.append(column.same_shape("grad", gradient.values, keep_padding=False))
            else:
                loss = ctc_loss(logits, labels, optional_last=is_closed, **settings)
            numbers = [(options.as_ or "loss", loss)]
            if options.scores:
                is_as_greedy = is_closed or closing is None
                comparable_loss = (
                    loss
                    if is_as_greedy
                    else loss_with_optional_delimiter(logits, labels, closing, **settings)
                )
                numbers += [
                    ("loss_per_frame", loss / np.maximum(logits.lengths, 1)),
                    ("loss_per_label", loss / np.maximum(counts, 1)),
                    ("gap", comparable_loss - greedy_loss(logits, closing, **settings)),
                ]
        results = [column.per_sequence(name, from_numpy(values)) for name, values in numbers]
        remarks = unalignable_remarks(
            column, labels, counts, np.isinf(loss)
        ) + skipped_text_remarks(column, skipped)
        sums = Counter(skipped=sum(map(len, skipped.values())), numbers=read_out)
        return BatchResults([*results, *gradients], remarks, sums)
