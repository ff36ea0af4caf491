from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seqtool.arrow.buffers import from_numpy
from seqtool.ops.ctc_decode import ctc_decode
from seqtool.text.recognition import recognition_errors
from seqtool.transforms.aggregate import Tally
from seqtool.transforms.base import Context, Plan
from seqtool.transforms.column_plan import Outcome
from seqtool.transforms.ctc import FrameOptions, FramesPlan, check_text_column, read_texts


@dataclass(frozen=True, kw_only=True)
class CtcDecode(FrameOptions):
    """Adds `decoded`; with a vocabulary also `hypothesis`, and with `ref` its `wer` and `cer`."""

    ref: str | None = None

    def plan(self, context: Context) -> Plan:
        return _Decoding(self, context)

    def figures(self, tally: Tally) -> list[str]:
        if self.ref is None:
            return []
        rates = {"wer": ("WER", "words"), "cer": ("CER", "characters")}
        if tally.sums["by token"]:
            rates = {"wer": ("token error rate", "tokens")}
        if not tally.sums["wer length"]:
            return ["no error rate, since no reference has a word"]
        figures = []
        for name, (title, unit) in rates.items():
            edits, length = tally.sums[f"{name} edits"], tally.sums[f"{name} length"]
            figures.append(f"{title} {100 * edits / length:.2f} % ({edits:,} of {length:,} {unit})")
        return figures


class _Decoding(FramesPlan):
    def __init__(self, options: CtcDecode, context: Context) -> None:
        super().__init__(options, context)
        self._options = options
        if options.ref is not None:
            self.require_vocabulary("`ref=`")
            check_text_column(context.schema, options.ref, "ref")
        self.arrange(
            options, context, [self.logits], also_reads=[options.ref] if options.ref else []
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        column, vocabulary, settings = self.read_frames(batch, width)
        options = self._options
        operands = {"logits": column.name, "text": options.ref or ""}
        with column.naming_rows(operands):
            decoded = ctc_decode(column.sequences(), **settings)
        results = [column.per_sequence(options.as_ or "decoded", decoded.to_arrow())]
        if vocabulary is None:
            return Outcome(results)
        hypotheses = vocabulary.decode(decoded)
        results.append(column.per_sequence("hypothesis", pa.array(hypotheses, pa.string())))
        if options.ref is None:
            return Outcome(results)

        texts = read_texts(batch, options.ref, column)
        # A row without a reference is still decoded, and counts in no rate.
        known = np.array([text is not None for text in texts], bool)
        with column.naming_rows(operands):
            references = vocabulary.references([self.spoken(text or "") for text in texts])
        sums = Counter({"by token": int(vocabulary.kind == "tokens")})
        both = recognition_errors(hypotheses, references, vocabulary)
        for name, errors in zip(("wer", "cer"), both, strict=True):
            results.append(column.per_sequence(name, from_numpy(errors.rates, known)))
            sums[f"{name} edits"] = int(errors.edits[known].sum())
            sums[f"{name} length"] = int(errors.lengths[known].sum())
        return Outcome(results, sums=sums)
