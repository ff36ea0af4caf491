from dataclasses import dataclass
from functools import partial
from typing import Any

import click
import numpy as np
import pyarrow as pa

from seqtool.commands.ctc_columns import (
    CtcOptions,
    CtcTransform,
    ctc_options,
    find_ctc_layouts,
    unalignable,
)
from seqtool.commands.options import Shared, table_command
from seqtool.errors import UsageError
from seqtool.ops.ctc_loss import ctc_loss, ctc_loss_and_grad
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, as_rows
from seqtool.tables import buffers
from seqtool.tables.nest import wrap


@dataclass(frozen=True)
class CtcLoss(CtcTransform):
    grad: bool
    norm_by_times: bool

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        column = self.read_logits(batch)
        labels = self.read_labels(batch, column.nest)
        operands = column.nest.sequences(), labels, self.ctc.blank
        settings: dict[str, Any] = {"scores": self.ctc.scores, **self.on}
        gradients = []
        with as_rows(column.nest, self.operands):
            if self.grad:
                loss, grad = ctc_loss_and_grad(
                    *operands, norm_by_times=self.norm_by_times, **settings
                )
                gradients = [column.like(grad.values, keep_padding=False)]
            else:
                loss = ctc_loss(*operands, **settings)
        losses = wrap(column.nest.outline(-1), buffers.from_numpy(loss))
        return Outcome([losses, *gradients], unalignable(column.nest, labels, np.isinf(loss)))


def _plan(
    shared: Shared,
    ctc: CtcOptions,
    grad: bool,
    norm_by_times: bool,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layouts = find_ctc_layouts(schema, ctc)
    results = [Result.named(shared.name, "loss", layouts[0].record_per_sequence())]
    if grad:
        results.append(Result.shaped_as(layouts[0], "grad", may_replace=False))
    transform = CtcLoss(layouts, tuple(results), ctc, shared.on, None, grad, norm_by_times)
    return RowPlan(transform, schema, carry)


@table_command("ctc-loss")
@ctc_options
@click.option("--grad", is_flag=True, help="Add `grad`, with respect to the logits.")
@click.option("--norm-by-times", is_flag=True, help="Divide the gradient by the frames.")
def command(shared: Shared, ctc: CtcOptions, grad: bool, norm_by_times: bool) -> Planner:
    """Add `loss`: each sequence's CTC negative log-likelihood.

    Softmax is applied inside, so logits and log-probabilities both work. A transcript that cannot
    be aligned has a loss of inf.

    \b
    Example:
      seqtool ctc-loss speech.parquet --keep id --format tsv | sort -k2,2gr | head
    """
    if norm_by_times and not grad:
        raise UsageError("--norm-by-times changes only the gradient, so it needs --grad")
    return partial(_plan, shared, ctc, grad, norm_by_times)
