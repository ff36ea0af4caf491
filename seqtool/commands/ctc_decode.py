from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.arrow import buffers
from seqtool.arrow.nest import wrap
from seqtool.commands.ctc_columns import FramesTransform, check_text_column, find_logits, read_texts
from seqtool.commands.ctc_options import Frames, frames_options
from seqtool.commands.options import Shared, column_option, table_command
from seqtool.errors import UsageError
from seqtool.layouts.companions import sequences_of
from seqtool.ops.ctc_decode import ctc_decode
from seqtool.run.plan import Carry, Plan, Planner
from seqtool.run.row_plan import RowPlan
from seqtool.run.tally import Tally
from seqtool.run.transform import Outcome, Result, as_rows
from seqtool.text.error_rates import Errors, character_errors, word_errors

_MEASURES = {"wer": (word_errors, "words"), "cer": (character_errors, "characters")}


@dataclass(frozen=True)
class CtcDecode(FramesTransform):
    reference: str | None

    @property
    def reads(self) -> list[str]:
        return [*super().reads, *filter(None, [self.reference])]

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        nest, vocabulary = self.read_logits(batch).nest, self.frames.vocabulary
        operands = {"logits": self.layouts[0].name, "text": self.reference or ""}
        with as_rows(nest, operands):
            decoded = ctc_decode(sequences_of(nest), **self.settings)
        columns = [decoded.to_arrow()]
        sums: Counter[str] = Counter()
        if vocabulary is not None:
            hypotheses = vocabulary.decode(decoded)
            columns.append(pa.array(hypotheses, pa.string()))
        if vocabulary is not None and self.reference is not None:
            texts = read_texts(batch.column(self.reference), nest, self.reference)
            # A row without a reference is still decoded, and counts in no rate.
            known = np.array([text is not None for text in texts], bool)
            with as_rows(nest, operands):
                references = vocabulary.normalise(
                    [t or "" for t in texts], self.frames.skip_unknown
                )
            for name, (measure, _) in _MEASURES.items():
                errors = measure(hypotheses, references)
                columns.append(buffers.from_numpy(errors.rates, known))
                sums[f"{name} edits"] = int(errors.edits[known].sum())
                sums[f"{name} length"] = int(errors.lengths[known].sum())
        return Outcome([wrap(nest.outline(-1), each) for each in columns], sums=sums)

    def figures(self, tally: Tally) -> list[str]:
        figures = []
        for name, (_, unit) in _MEASURES.items() if self.reference else ():
            edits, length = tally.sums[f"{name} edits"], tally.sums[f"{name} length"]
            rate = Errors(np.array(edits), np.array(length)).rates
            figures.append(f"{name.upper()} {100 * rate:.2f} % ({edits:,} of {length:,} {unit})")
        return figures


def _plan(
    shared: Shared, frames: Frames, reference: str | None, schema: pa.Schema, carry: Carry
) -> Plan:
    logits = find_logits(schema, frames)
    notes = logits.record_per_sequence()
    # `decoded` is itself a column of sequences, which the logits' lengths do not describe.
    results = [Result.named(shared.name, "decoded", logits.record() | notes)]
    if frames.vocabulary is not None:
        results.append(Result("hypothesis", notes=notes))
    if reference is not None:
        check_text_column(schema, reference, "--ref")
        results += [Result(name, notes=notes) for name in _MEASURES]
    return RowPlan(
        CtcDecode((logits,), tuple(results), frames, shared.on, None, reference), schema, carry
    )


@table_command("ctc-decode")
@frames_options
@column_option("--ref", "--text", "reference", help="The true text; adds `wer` and `cer`.")
def command(shared: Shared, frames: Frames, reference: str | None) -> Planner:
    """Add `decoded`: each frame's best class, with repeats merged and blanks dropped.

    --vocab adds the text as `hypothesis`. With --ref the summary has the corpus's error rates:
    all errors over all words, not a mean of the rows.

    \b
    Example:
      seqtool ctc-decode speech.parquet --vocab vocab.json --ref text --keep id
    """
    if reference is not None and frames.vocabulary is None:
        raise UsageError("--ref needs the model's --vocab")
    return partial(_plan, shared, frames, reference)
