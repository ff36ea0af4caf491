from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.errors import UsageError
from seqtool.ops.ctc_decode import greedy_loss
from seqtool.ops.ctc_loss import ctc_loss, ctc_loss_and_grad
from seqtool.transforms.base import Context, Plan
from seqtool.transforms.column_plan import Outcome
from seqtool.transforms.ctc import TranscriptOptions, TranscriptsPlan


@dataclass(frozen=True, kw_only=True)
class CtcLoss(TranscriptOptions):
    """Adds `loss`; with `scores` also `loss_per_frame`, `loss_per_label` and `gap`."""

    scores: bool = False
    grad: bool = False
    norm_by_times: bool = False

    def plan(self, context: Context) -> Plan:
        if self.norm_by_times and not self.grad:
            raise UsageError("only the gradient is divided", "`norm_by_times=` needs `grad=True`")
        return _Losses(self, context)


class _Losses(TranscriptsPlan):
    def __init__(self, options: CtcLoss, context: Context) -> None:
        self._options = options
        super().__init__(options, context)

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        options, utterances = self._options, self.read_utterances(batch, width)
        column, labels, closing = utterances
        logits, gradients = column.sequences(), []
        settings: dict[str, Any] = self.settings | {"optional_last": utterances.optional_last}
        with column.naming_rows(self.operands):
            if options.grad:
                settings["norm_by_times"] = options.norm_by_times
                loss, gradient = ctc_loss_and_grad(logits, labels, **settings)
                gradients.append(column.same_shape("grad", gradient.values, keep_padding=False))
            else:
                loss = ctc_loss(logits, labels, **settings)
            numbers = [(options.as_ or "loss", loss)]
            if options.scores:
                numbers += [
                    ("loss_per_frame", loss / np.maximum(logits.lengths, 1)),
                    ("loss_per_label", loss / np.maximum(utterances.label_counts, 1)),
                    ("gap", loss - greedy_loss(logits, closing, **self.settings)),
                ]
        results = [column.per_sequence(name, from_numpy(values)) for name, values in numbers]
        return Outcome([*results, *gradients], utterances.unalignable(np.isinf(loss)))
