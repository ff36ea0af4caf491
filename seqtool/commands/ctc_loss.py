from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of
from seqtool.arrow import buffers
from seqtool.arrow.nest import wrap
from seqtool.commands.ctc_columns import Problem, TranscriptsTransform, find_ctc_layouts
from seqtool.commands.ctc_options import Frames, Transcripts, frames_options, transcripts_options
from seqtool.commands.options import Shared, table_command
from seqtool.errors import UsageError
from seqtool.layouts.companions import sequences_of
from seqtool.ops.ctc_decode import ctc_decode
from seqtool.ops.ctc_loss import ctc_loss, ctc_loss_and_grad
from seqtool.ragged import Ragged
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.transform import Outcome, Result, as_rows

SCORE_NAMES = ("loss_per_frame", "loss_per_label", "gap")


class Extras(NamedTuple):
    with_scores: bool
    grad: bool
    norm_by_times: bool


def _closed(labels: Ragged, delimiter: int) -> Ragged:
    """Each sequence with the delimiter at its end, if it is not there yet."""
    ends, filled = labels.offsets[1:], labels.lengths > 0
    lacking = ~filled
    lacking[filled] = labels.values[ends[filled] - 1] != delimiter
    values = np.insert(labels.values, ends[lacking], delimiter)
    return Ragged.unchecked(values, offsets_of(labels.lengths + lacking))


@dataclass(frozen=True)
class CtcLoss(TranscriptsTransform):
    extras: Extras

    def _scores(self, problem: Problem, loss: Array) -> list[Array]:
        logits, vocabulary = sequences_of(problem.logits.nest), self.frames.vocabulary
        # A provider that is asked for by name serves the main kernel, and may not have this one.
        any_kernel: dict[str, Any] = self.settings | {"kernel": None}
        greedy = ctc_decode(logits, **any_kernel)
        if problem.optional_last and vocabulary and vocabulary.delimiter is not None:
            greedy = _closed(greedy, vocabulary.delimiter)
        greedy_loss = ctc_loss(logits, greedy, optional_last=problem.optional_last, **self.settings)
        counts = logits.lengths, problem.label_counts
        return [*(loss / np.maximum(count, 1) for count in counts), loss - greedy_loss]

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        problem = self.read_problem(batch)
        nest = problem.logits.nest
        settings: dict[str, Any] = self.settings | {"optional_last": problem.optional_last}
        gradients = []
        with as_rows(nest, self.operands):
            if self.extras.grad:
                settings["norm_by_times"] = self.extras.norm_by_times
                loss, grad = ctc_loss_and_grad(sequences_of(nest), problem.labels, **settings)
                gradients = [problem.logits.like(grad.values, keep_padding=False)]
            else:
                loss = ctc_loss(sequences_of(nest), problem.labels, **settings)
            numbers = [loss, *(self._scores(problem, loss) if self.extras.with_scores else ())]
        columns = [wrap(nest.outline(-1), buffers.from_numpy(each)) for each in numbers]
        return Outcome([*columns, *gradients], problem.unalignable(np.isinf(loss)))


def _plan(
    shared: Shared,
    frames: Frames,
    given: Transcripts,
    extras: Extras,
    schema: pa.Schema,
    carry: Carry,
) -> Plan:
    layouts = find_ctc_layouts(schema, frames, given)
    notes = layouts[0].record_per_sequence()
    results = [Result.named(shared.name, "loss", notes)]
    if extras.with_scores:
        results += [Result(name, notes=notes) for name in SCORE_NAMES]
    if extras.grad:
        results.append(Result.shaped_as(layouts[0], "grad", may_replace=False))
    return RowPlan(
        CtcLoss(layouts, tuple(results), frames, shared.on, None, given, extras), schema, carry
    )


@table_command("ctc-loss")
@frames_options
@transcripts_options
@click.option(
    "--scores",
    "with_scores",
    is_flag=True,
    help="Add `loss_per_frame`, `loss_per_label` and `gap`.",
)
@click.option("--grad", is_flag=True, help="Add `grad`, with respect to the logits.")
@click.option("--norm-by-times", is_flag=True, help="Divide the gradient by the frames.")
def command(shared: Shared, frames: Frames, transcripts: Transcripts, **flags: bool) -> Planner:
    """Add `loss`: each sequence's CTC negative log-likelihood.

    Softmax is applied inside, so logits and log-probabilities both work. A transcript that cannot
    be aligned has a loss of inf. `gap` is the loss minus that of the greedy transcript.

    \b
    Examples:
      seqtool ctc-loss speech.parquet --keep id --format tsv | sort -k2,2gr | head
      seqtool ctc-loss speech.parquet --text text --vocab vocab.json --scores -o scored.parquet
    """
    extras = Extras(**flags)
    if extras.norm_by_times and not extras.grad:
        raise UsageError("--norm-by-times changes only the gradient, so it needs --grad")
    return partial(_plan, shared, frames, transcripts, extras)
