"""`CtcDecode`: turns logits into labels and text, greedily or by beam search."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pyarrow as pa

from seqtool.arrays import Array, offsets_of, to_host
from seqtool.arrow.buffers import from_numpy, take, to_numpy
from seqtool.arrow.lists import is_list
from seqtool.arrow.unwrapping import unwrapped
from seqtool.errors import UsageError, check_choice, check_count
from seqtool.formats.model_files.vocabulary_files import MAX_BYTES
from seqtool.ops.ctc.boundaries import to_boundaries
from seqtool.ops.ctc.decoded_times import align_decoded
from seqtool.ops.ctc.greedy import ctc_decode, greedy_starts
from seqtool.ops.ctc.word_times import label_groups
from seqtool.ragged import Ragged
from seqtool.storage import locate
from seqtool.storage.side_inputs import SideInput
from seqtool.text.alignment.transcripts import concatenate_field, transcript_of_labels
from seqtool.text.vocabulary.vocabulary import Vocabulary
from seqtool.transforms.base.column_plan import BatchResults
from seqtool.transforms.base.input import SourceBatch
from seqtool.transforms.base.kept_columns import kept_columns
from seqtool.transforms.base.plan import Context, Plan
from seqtool.transforms.base.tally import Tally
from seqtool.transforms.base.transform import ScoredColumns
from seqtool.transforms.ctc.alignment_columns import AlignmentColumns
from seqtool.transforms.ctc.frames import Frames, FramesPlan
from seqtool.transforms.ctc.timed import TimedOptions
from seqtool.transforms.ctc.transcripts import check_text_column, read_texts

USUAL_BEAM, WIDEST_BEAM = 100, 100_000
# The keys of `NORMALISERS`, whose import would slow down decoding without a reference.
NORMALIZE_MODES = ("basic", "english", "none")
# In the input, these come from aligning another text. Timed text must not mix them with decoding's.
_TIMED_RESULTS = ("spans", "words", "sentences", "unscripted")


@dataclass(frozen=True, kw_only=True)
class CtcDecode(TimedOptions):
    """Adds `decoded`, the likeliest labels, and with a vocabulary `hypothesis`, their text.
    Decoding is greedy unless `beam`, `lm`, `hotwords` or `nbest` is given.

    ref: The column of true texts. Adds each row's error rates, `wer` and `cer`.
    normalize: With `ref`, how both texts are normalised: "basic", "english" or "none", as in `Wer`.
        Without it, "basic" applies, or "none" for phones.
    beam: The width of the beam search, up to 100,000. Without it, a search has a width of 100, or
        of `nbest` if that is larger.
    lm: The path of an n-gram language model: ARPA, KenLM's binary file, or a Hugging Face folder.
    alpha: The weight of `lm`. Without it, the weight in the model's folder is used, or else 0.5.
    beta: With `lm`, the score added for each word. Without it, the value in the model's folder is
        used, or else 1.5.
    spaced: With `lm`, whether the recogniser writes spaces between the words of Chinese, Thai and
        similar languages.
    hotwords: The path of a file of phrases to favour, one per line. A tab and a weight may follow a
        phrase, and otherwise its weight is 10.
    nbest: Adds `nbest`: up to this many hypotheses, best first, with their scores.
    words: Whether to add `words`: each word with its times and its confidence.
    """

    ref: str | None = None
    normalize: str | None = None
    beam: int | None = None
    lm: str | os.PathLike[str] | None = None
    alpha: float | None = None
    beta: float | None = None
    spaced: bool = False
    hotwords: str | os.PathLike[str] | None = None
    nbest: int | None = None
    words: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize is not None:
            check_choice("normalize", self.normalize, NORMALIZE_MODES)
            if self.ref is None:
                raise UsageError("there is nothing to compare", "`normalize=` needs `ref=`")
        check_count("beam", self.beam)
        check_count("nbest", self.nbest)
        if self.beam_width > WIDEST_BEAM:
            raise UsageError(f"a beam holds at most {WIDEST_BEAM:,} texts")
        if self.beam_width < (self.nbest or 0):
            reason = f"a beam of {self.beam} cannot hold {self.nbest} texts"
            raise UsageError(reason, f"give `beam={self.nbest}` or more")
        for name in ("lm", "hotwords"):
            if not isinstance(getattr(self, name), str | os.PathLike | None):
                raise UsageError(f"{name} must be a path")
        self._check_weight("alpha", self.alpha, may_be_negative=False)
        self._check_weight("beta", self.beta, may_be_negative=True)
        if self.spaced and self.lm is None:
            raise UsageError("there is no language model", "`spaced=True` needs `lm=`")

    def _check_weight(self, name: str, weight: object, may_be_negative: bool) -> None:
        if weight is None:
            return
        from seqtool.formats.model_files.language_models import MOST_WEIGHT

        if self.lm is None:
            raise UsageError("there is no language model", f"`{name}=` needs `lm=`")
        least = -MOST_WEIGHT if may_be_negative else 0
        if not (isinstance(weight, Real) and least <= float(weight) <= MOST_WEIGHT):
            raise UsageError(
                f"{name} must be from {least:.0f} to {MOST_WEIGHT:.0f}, not {weight!r}"
            )

    @property
    def is_greedy(self) -> bool:
        return all(each is None for each in (self.beam, self.lm, self.hotwords, self.nbest))

    @property
    def beam_width(self) -> int:
        return self.beam or max(USUAL_BEAM, self.nbest or 0)

    def side_inputs(self) -> Mapping[str, SideInput]:
        files = dict(super().side_inputs())
        if self.hotwords is not None:
            files["hotwords"] = SideInput.read(locate(self.hotwords), MAX_BYTES)
        if self.lm is not None:
            from seqtool.formats.model_files.language_models import model_files

            files |= model_files(locate(self.lm))
        return files

    def plan(self, context: Context) -> Plan:
        options = self.for_output(context, _TIMED_RESULTS)
        return _Decoding(
            replace(options, words=self.words or bool(context.output.timed_columns)), context
        )

    def summary_figures(self, tally: Tally) -> list[str]:
        if self.ref is None:
            return []
        from seqtool.transforms.wer.scoring import rate_lines  # Its imports are slow.

        units, normalize = {"WER": "word", "CER": "character"}, self.normalize or "basic"
        if tally.sums["by token"]:
            units, normalize = {"WER": "token"}, self.normalize or "none"
        return rate_lines(tally, units, normalize)

    @property
    def scored_column_names(self) -> tuple[str, ...]:
        return () if self.ref is None else (self.ref,)

    def scoring(self, schema: pa.Schema) -> ScoredColumns | None:
        return None if self.ref is None else ScoredColumns(self.ref, None, self.as_deleted)

    def as_deleted(self, references: pa.Array, place: str) -> Tally:
        from seqtool.transforms.wer.scoring import as_deleted  # Its imports are slow.

        while is_list((references := unwrapped(references)).type):
            references = references.flatten()
        return as_deleted(self.normalize or "basic", references.drop_null(), place)


class _Decoding(FramesPlan):
    def __init__(self, options: CtcDecode, context: Context) -> None:
        super().__init__(options, context)
        self._options, self._searcher = options, None
        self._clock = options.clock(self.model)
        self._adds_duration = "duration" in context.output.timed_columns and (
            "duration" not in kept_columns(options, context)
        )
        for name in ("ref", "lm", "hotwords", "words"):
            if getattr(options, name) not in (None, False):
                self.require_vocabulary(f"`{name}=`")
        if options.ref is not None:
            check_text_column(context.schema, options.ref, "ref")
        if not options.is_greedy:
            # Greedy decoding need not load the search's library.
            from seqtool.transforms.ctc.beam_search import Searcher

            self._searcher = Searcher(options, context.side_inputs, self.replacements)
            self.is_reusable = False  # The searcher gathers facts for the summary.
        self.set_up_output(
            options, context, [self.logits], also_reads=[options.ref] if options.ref else []
        )

    def _words(
        self, frames: Frames, vocabulary: Vocabulary, labels: Ragged, starts: Ragged | None
    ) -> pa.Array:
        logits = frames.column.sequences()
        labels = Ragged.unchecked(to_host(labels.values), labels.offsets)
        starts = greedy_starts(logits, **frames.settings) if starts is None else starts
        spans, means = align_decoded(logits, labels, starts, **frames.settings)
        rows = [transcript_of_labels(row, vocabulary) for row in labels.to_list()]
        ranges = np.array(
            [concatenate_field(rows, "firsts"), concatenate_field(rows, "ends")], np.int64
        ).T
        offsets = offsets_of([len(row.words) for row in rows])
        times, scores = label_groups(spans, means, Ragged.unchecked(ranges, offsets))
        if self._clock and not self._options.peaks:
            [times] = to_boundaries([times], logits.lengths, self._clock.frame_ms)
        texts = {"word": pa.array(concatenate_field(rows, "words"), pa.string())}
        return AlignmentColumns(np.ones(len(rows), bool), self._clock).timed(times, texts, scores)

    def compute(self, batch: pa.RecordBatch, width: int | None) -> BatchResults:
        frames = column, vocabulary, settings = self.read_frames(batch, width)
        options = self._options
        operands = {"logits": column.name, "text": options.ref or ""}
        with column.naming_rows(operands):
            if self._searcher is None:
                decoded, starts, nbest = ctc_decode(column.sequences(), **settings), None, None
            else:
                decoded, starts, nbest = self._searcher.decode(frames)
        arrays = {}
        if vocabulary is not None:
            hypotheses = vocabulary.decode(decoded)
            arrays["hypothesis"] = pa.array(hypotheses, pa.string())
        if nbest is not None:
            arrays["nbest"] = nbest
        if vocabulary is not None and options.words:
            arrays["words"] = self._words(frames, vocabulary, decoded, starts)
        if self._adds_duration and self._clock:
            arrays["duration"] = from_numpy(self._clock.seconds(column.sequences().lengths))
        first = options.as_ or "decoded", decoded.to_arrow()
        results = [column.per_sequence(name, values) for name, values in (first, *arrays.items())]
        facts = self._searcher.facts if self._searcher else ()
        if vocabulary is None or options.ref is None:
            return BatchResults(results, facts=facts)

        from seqtool.transforms.wer.scoring import decoding_errors, rates, sums_of

        texts = read_texts(batch, options.ref, column)
        # A row without a reference is still decoded, and counts in no rate.
        references = [self.spoken_text(text or "") for text in texts]
        hypotheses = ["" if text is None else h for text, h in zip(texts, hypotheses, strict=True)]
        with column.naming_rows(operands):
            measures = decoding_errors(references, hypotheses, vocabulary, options.normalize)
        for name, errors in measures.items():
            results.append(column.per_sequence(name.lower(), rates(*errors)))
        sums = Counter({**sums_of(measures), "by token": int(vocabulary.kind == "tokens")})
        return BatchResults(results, sums=sums, facts=facts)

    def count_without_results(self, source_batch: SourceBatch, rows: Array) -> Tally:
        if self._options.ref is None:
            return Tally()
        references = take(source_batch.batch[self._options.ref], from_numpy(rows))
        first = int(rows[to_numpy(references.is_valid()).argmax()])
        return self._options.as_deleted(references, source_batch.place(first))
