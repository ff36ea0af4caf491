from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.ops.ctc_decode import ctc_decode
from seqtool.text.error_rates import Errors, character_errors, word_errors
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.base import Context, Plan
from seqtool.transforms.column_plan import Outcome
from seqtool.transforms.ctc import FrameOptions, FramesPlan, check_text_column, read_texts

_MEASURES = {"wer": (word_errors, "words"), "cer": (character_errors, "characters")}


@dataclass(frozen=True, kw_only=True)
class CtcDecode(FrameOptions):
    """Adds `decoded`; with `vocab` also `hypothesis`, and with `ref` its `wer` and `cer`."""

    ref: str | None = None

    def plan(self, context: Context) -> Plan:
        if self.ref is not None:
            self.require_vocabulary("`ref=`")
            check_text_column(context.schema, self.ref, "ref")
        return _Decoding(self, context)

    def figures(self, tally: Tally) -> list[str]:
        if self.ref is None:
            return []
        figures = []
        for name, (_, unit) in _MEASURES.items():
            edits, length = tally.sums[f"{name} edits"], tally.sums[f"{name} length"]
            rate = Errors(np.array(edits), np.array(length)).rates
            figures.append(f"{name.upper()} {100 * rate:.2f} % ({edits:,} of {length:,} {unit})")
        return figures


class _Decoding(FramesPlan):
    def __init__(self, options: CtcDecode, context: Context) -> None:
        super().__init__(options, context)
        self._options = options
        self.arrange(
            options, context, [self.logits], also_reads=[options.ref] if options.ref else []
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        column, options = self.read_logits(batch, width), self._options
        operands = {"logits": column.name, "text": options.ref or ""}
        with column.naming_rows(operands):
            decoded = ctc_decode(column.sequences(), **self.settings)
        results = [column.per_sequence(options.as_ or "decoded", decoded.to_arrow())]
        if self.vocabulary is None:
            return Outcome(results)
        hypotheses = self.vocabulary.decode(decoded)
        results.append(column.per_sequence("hypothesis", pa.array(hypotheses, pa.string())))
        if options.ref is None:
            return Outcome(results)

        texts = read_texts(batch, options.ref, column)
        # A row without a reference is still decoded, and counts in no rate.
        known = np.array([text is not None for text in texts], bool)
        with column.naming_rows(operands):
            skip = options.unknown == "skip"
            references = self.vocabulary.normalise([text or "" for text in texts], skip)
        sums: Counter[str] = Counter()
        for name, (measure, _) in _MEASURES.items():
            errors = measure(hypotheses, references)
            results.append(column.per_sequence(name, from_numpy(errors.rates, known)))
            sums[f"{name} edits"] = int(errors.edits[known].sum())
            sums[f"{name} length"] = int(errors.lengths[known].sum())
        return Outcome(results, sums=sums)
