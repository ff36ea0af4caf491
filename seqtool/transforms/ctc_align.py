import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array
from seqtool.arrow.buffers import from_numpy
from seqtool.arrow.nest import Level
from seqtool.errors import UsageError
from seqtool.layouts.columns import find_column
from seqtool.ops.ctc_align import ctc_align, word_spans
from seqtool.ragged import Ragged
from seqtool.transforms.base import Context, Plan
from seqtool.transforms.column_plan import Outcome
from seqtool.transforms.ctc import TranscriptOptions, TranscriptsPlan


@dataclass(frozen=True, kw_only=True)
class CtcAlign(TranscriptOptions):
    """Adds each transcript's best path: `path_score`, `spans` and, with `text`, `words`."""

    frame_ms: float | None = None
    id: str | None = None

    def plan(self, context: Context) -> Plan:
        if self.frame_ms is not None and not 0 < self.frame_ms < math.inf:
            raise UsageError(f"no frame lasts {self.frame_ms} ms", "`frame_ms=` must be positive")
        if context.output_format != "ctm":
            if self.id is not None:
                raise UsageError("the output is not CTM", "give `keep=` instead of `id=`")
            return _Alignments(self, context)
        if self.on_error == "null":
            remedy = "with `on_error='null'`, write a table"
            raise UsageError("CTM has no place for a bad row's cause", remedy)
        recording = self.id or (self.keep[0] if self.keep else "id")
        find_column(context.schema, recording, "id")
        return _Alignments(replace(self, keep=[recording], drop=()), context._replace(in_path=()))


class _Alignments(TranscriptsPlan):
    def __init__(self, options: CtcAlign, context: Context) -> None:
        self._options = options
        super().__init__(options, context)

    def _timed(
        self, key: str, tokens: pa.Array, spans: Ragged, scores: Array, found: Array
    ) -> pa.Array:
        """For each sequence, a list of its tokens with their times."""
        numbers = {"start": spans.values[:, 0], "end": spans.values[:, 1], "score": scores}
        if (frame_ms := self._options.frame_ms) is not None:
            numbers |= {f"{end}_s": numbers[end] * frame_ms / 1000 for end in ("start", "end")}
        members = [tokens, *map(from_numpy, numbers.values())]
        return Level(spans.offsets, found).wrap(
            pa.StructArray.from_arrays(members, [key, *numbers])
        )

    def compute(self, batch: pa.RecordBatch, width: int | None) -> Outcome:
        utterances = self.read_utterances(batch, width)
        column, labels, closing = utterances
        with column.naming_rows(self.operands):
            best = ctc_align(
                column.sequences(), labels, optional_last=utterances.optional_last, **self.settings
            )
        found, on_path = np.isfinite(best.path_score), best.spans.values[:, 1] > 0
        labels, spans, scores = (each.keep(on_path) for each in (labels, best.spans, best.scores))
        labels = Ragged.unchecked(labels.values.astype(np.int64), labels.offsets)
        arrays = [
            (self._options.as_ or "path_score", from_numpy(best.path_score, found)),
            ("spans", self._timed("label", from_numpy(labels.values), spans, scores.values, found)),
        ]
        if self._options.text is not None and self.vocabulary is not None:
            words = [word for text in self.vocabulary.decode(labels) for word in text.split()]
            times = word_spans(spans, scores.values, np.asarray(labels.values == closing))
            arrays.append(
                ("words", self._timed("word", pa.array(words, pa.string()), *times, found))
            )
        results = [column.per_sequence(name, values) for name, values in arrays]
        return Outcome(results, utterances.unalignable(~found))
